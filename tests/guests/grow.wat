;; Grows its memory for as long as it can.
(func $act (param $event i32) (param $outcome i32) (loop $again (drop (memory.grow (i32.const 16))) (br $again)))

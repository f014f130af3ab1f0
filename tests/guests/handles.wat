;; Makes resources of its own and drops none.
(func $act (param $event i32) (param $outcome i32) (loop $again (drop (call $new (i32.const 1))) (br $again)))

;; Never returns.
(func $act (param $event i32) (param $outcome i32) (loop $again (br $again)))

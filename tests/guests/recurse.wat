;; Recurses without end.
(func $act (param $event i32) (param $outcome i32) (call $act (local.get $event) (local.get $outcome)))

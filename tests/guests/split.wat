;; Splits the event into three copies.
(data (i32.const 283) "\01")
(func $act (param $event i32) (param $outcome i32) (call $put (local.get $outcome) (i32.const 3) (i32.const 1024) (i32.const 3)))

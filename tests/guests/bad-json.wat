;; Returns a row that is cut short.
(data (i32.const 1024) "{\"note\":")
(func $act (param $event i32) (param $outcome i32) (call $edit (local.get $outcome) (i32.const 4) (i32.const 1024) (i32.const 8)))

;; Sets the column id.
(data (i32.const 1024) "{\"id\":0}")
(func $act (param $event i32) (param $outcome i32) (call $edit (local.get $outcome) (i32.const 4) (i32.const 1024) (i32.const 8)))

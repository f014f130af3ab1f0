;; Chooses partition -1.
(data (i32.const 281) "\04")
(func $act (param $event i32) (param $outcome i32) (call $edit (local.get $outcome) (i32.const 68) (i32.const -1) (i32.const 0)))

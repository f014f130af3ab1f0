;; Returns a string from outside its memory.
(func $act (param $event i32) (param $outcome i32) (call $edit (local.get $outcome) (i32.const 4) (i32.const -100) (i32.const 50)))

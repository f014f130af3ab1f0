;; Sets the topic without saying so in its plan.
(data (i32.const 1024) "other")
(func $act (param $event i32) (param $outcome i32) (call $edit (local.get $outcome) (i32.const 56) (i32.const 1024) (i32.const 5)))

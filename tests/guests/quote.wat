;; Fails the event with its row as the reason.
(func $act (param $event i32) (param $outcome i32)
  (call $put (local.get $outcome) (i32.const 4) (i32.load offset=20 (local.get $event)) (i32.load offset=24 (local.get $event))))

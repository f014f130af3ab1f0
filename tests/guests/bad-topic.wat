;; Uses the row as the topic's name.
(data (i32.const 281) "\02")
(func $act (param $event i32) (param $outcome i32)
  (call $edit (local.get $outcome) (i32.const 56) (i32.load offset=20 (local.get $event)) (i32.load offset=24 (local.get $event))))

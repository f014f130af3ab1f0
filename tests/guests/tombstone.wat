;; Makes a tombstone of the event.
(data (i32.const 281) "\20")
(func $act (param $event i32) (param $outcome i32) (call $edit (local.get $outcome) (i32.const 88) (i32.const 2) (i32.const 0)))

;; Sets the column email to the last digit of the number of events that this instance has seen.
(global $seen (mut i32) (i32.const 0))
(data (i32.const 1024) "{\"email\":\"0\"}")
(func $act (param $event i32) (param $outcome i32)
  (global.set $seen (i32.add (global.get $seen) (i32.const 1)))
  (i32.store8 (i32.const 1034) (i32.add (i32.const 48) (i32.rem_u (global.get $seen) (i32.const 10))))
  (call $edit (local.get $outcome) (i32.const 4) (i32.const 1024) (i32.const 13)))

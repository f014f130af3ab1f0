;; Returns 32 MiB as its reason for failing.
(func $act (param $event i32) (param $outcome i32)
  (call $put (local.get $outcome) (i32.const 4)
    (call $allocate (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 0x200_0000)) (i32.const 0x200_0000)))

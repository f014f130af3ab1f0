;; Prints all that the host has ever put into its memory.
(import "wasi:cli/stdout@0.2.0" "get-stdout" (func $stdout (result i32)))
(import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush" (func $write (param i32 i32 i32 i32)))
(data (i32.const 1024) "\n")
(func $act (param $event i32) (param $outcome i32)
  (local $at i32)
  (local.set $at (i32.const 8192))
  (loop $again
    (call $write (call $stdout) (local.get $at) (i32.const 200) (i32.const 32))
    (call $write (call $stdout) (i32.const 1024) (i32.const 1) (i32.const 32))
    (br_if $again (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 150))) (global.get $heap)))))

;; Asks the host for resources and drops none.
(import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $after (param i64) (result i32)))
(func $act (param $event i32) (param $outcome i32) (loop $again (drop (call $after (i64.const 1))) (br $again)))

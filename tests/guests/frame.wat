;; A transform named "test" that keeps every event, except that it hands each event whose row has a
;; `!` to $act. The other files here define $act, and take the place of the word in capitals.
;;
;; By default its plan reads all granted columns and may write any. A file changes that by putting
;; bytes into the plan, at 256: writes at +12, reads-parts +24, writes-parts +25, discards +26,
;; splits +27. Its own data starts at 1024.
;;
;; An outcome is a case (keep, discard, edit, split, fail) and, at +4, its contents. Those of a patch
;; are data at +4, old-data +16, remove +28, key +40, topic +56, partition +68, headers +76, body +88.
(module
  (import "[export]weir:transform/step@1.0.0" "[resource-new]transform" (func $new (param i32) (result i32)))
  BEHAVIOUR
  (memory (export "memory") 2)
  (global $heap (mut i32) (i32.const 8192))
  (global $outcomes (mut i32) (i32.const 0))
  (data (i32.const 128) "{\"transforms\":[{\"name\":\"test\"}]}")
  (data (i32.const 284) "\01")

  (func $allocate (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
    (global.get $heap)
    (global.set $heap (i32.and (i32.add (i32.add (global.get $heap) (local.get $size)) (i32.const 7)) (i32.const -8)))
    (if (i32.ge_u (i32.shr_u (global.get $heap) (i32.const 16)) (memory.size))
      (then (drop (memory.grow (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 1)))))))

  ;; Sets a case or an option's flag, and the string or list after it.
  (func $put (param $at i32) (param $case i32) (param $start i32) (param $length i32)
    (i32.store (local.get $at) (local.get $case))
    (i32.store offset=4 (local.get $at) (local.get $start))
    (i32.store offset=8 (local.get $at) (local.get $length)))

  ;; Makes the outcome an edit that sets one part.
  (func $edit (param $outcome i32) (param $part i32) (param $start i32) (param $length i32)
    (i32.store (local.get $outcome) (i32.const 2))
    (call $put (i32.add (local.get $outcome) (local.get $part)) (i32.const 1) (local.get $start) (local.get $length)))

  (func $is_marked (param $event i32) (result i32)
    (local $left i32)
    (local.set $left (i32.mul (i32.load8_u offset=16 (local.get $event)) (i32.load offset=24 (local.get $event))))
    (loop $scan
      (if (local.get $left) (then
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br_if $scan (i32.ne (i32.load8_u (i32.add (i32.load offset=20 (local.get $event)) (local.get $left))) (i32.const 33)))
        (return (i32.const 1)))))
    (i32.const 0))

  (func (export "weir:transform/step@1.0.0#describe") (result i32)
    (call $put (i32.const 12) (i32.const 0) (i32.const 128) (i32.const 32))
    (i32.const 16))

  (func (export "weir:transform/step@1.0.0#[static]transform.bind") (param i32) (result i32)
    (call $put (i32.const 16) (i32.const 0) (call $new (i32.const 1)) (i32.const 0))
    (i32.const 16))

  (func (export "weir:transform/step@1.0.0#[method]transform.plan") (param i32) (result i32)
    (i32.const 256))

  (func (export "weir:transform/step@1.0.0#[method]transform.apply") (param i32) (param $event i32) (param $left i32) (result i32)
    (local $first i32) (local $outcome i32)
    (global.set $outcomes (local.get $left))
    (local.set $first (call $allocate (i32.const 0) (i32.const 0) (i32.const 4)
      (i32.mul (i32.add (local.get $left) (i32.const 1)) (i32.const 116))))
    (local.set $outcome (local.get $first))
    (loop $each
      (if (call $is_marked (local.get $event)) (then (call $act (local.get $event) (local.get $outcome))))
      (local.set $event (i32.add (local.get $event) (i32.const 128)))
      (local.set $outcome (i32.add (local.get $outcome) (i32.const 116)))
      (br_if $each (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
    (call $put (i32.const 12) (i32.const 0) (local.get $first) (global.get $outcomes))
    (i32.const 16)))

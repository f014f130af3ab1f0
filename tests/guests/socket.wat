;; Traps unless it can make a TCP or UDP socket. It connects to nothing.
(import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $tcp (param i32 i32)))
(import "wasi:sockets/udp-create-socket@0.2.0" "create-udp-socket" (func $udp (param i32 i32)))
(func $act (param $event i32) (param $outcome i32)
  (call $tcp (i32.const 0) (i32.const 32))
  (call $udp (i32.const 0) (i32.const 40))
  (br_if 0 (i32.eqz (i32.and (i32.load8_u (i32.const 32)) (i32.load8_u (i32.const 40)))))
  unreachable)

;; Discards the event without saying so in its plan.
(func $act (param $event i32) (param $outcome i32) (i32.store (local.get $outcome) (i32.const 1)))

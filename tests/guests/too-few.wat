;; Returns no outcome.
(func $act (param $event i32) (param $outcome i32) (global.set $outcomes (i32.const 0)))

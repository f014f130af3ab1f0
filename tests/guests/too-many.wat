;; Returns one outcome more than it got events.
(func $act (param $event i32) (param $outcome i32) (global.set $outcomes (i32.add (global.get $outcomes) (i32.const 1))))

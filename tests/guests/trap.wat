;; Traps.
(func $act (param $event i32) (param $outcome i32) unreachable)

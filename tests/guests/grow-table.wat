;; Grows a table for as long as it can.
(table $table 0 funcref)
(func $act (param $event i32) (param $outcome i32) (loop $again (drop (table.grow $table (ref.null func) (i32.const 1_000_000))) (br $again)))

;; Adds two columns, with white space and more digits than a double has.
(data (i32.const 1024) "{\"z\": [1.10 ], \"a\":9007199254740993}")
(func $act (param $event i32) (param $outcome i32) (call $edit (local.get $outcome) (i32.const 4) (i32.const 1024) (i32.const 36)))

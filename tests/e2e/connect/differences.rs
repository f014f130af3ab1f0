//! Where Weir departs from Connect on purpose. Each has a row in docs/connect-differences.md.

use serde_json::{Value, json};

use super::trial::{Input, Trial};
use Expected::{Fails, Gives};

pub struct Difference {
    pub name: &'static str,
    pub trial: Trial,
    /// A JSON pointer into the list of messages.
    at: &'static str,
    connect: Expected,
    weir: Expected,
}

enum Expected {
    Gives(Value),
    /// With this in the log, which is looked at only for Weir.
    Fails(&'static str),
}

impl Difference {
    pub fn assert_holds(&self, connect: &Value, weir: &Value, log: &str, context: &str) {
        for (expected, messages) in [(&self.connect, connect), (&self.weir, weir)] {
            let failed = messages.as_array().unwrap().contains(&json!("fails"));
            let holds = match expected {
                Gives(value) => {
                    !failed && messages.pointer(self.at).unwrap_or(&Value::Null) == value
                }
                Fails(cause) => failed && log.contains(cause),
            };
            assert!(holds, "{context}");
        }
    }
}

fn absent() -> Vec<Input> {
    vec![Input {
        table: "t",
        seconds: 0,
        row: json!({"id": 1}),
        tombstone: false,
    }]
}

fn row(value: Value) -> Vec<Input> {
    vec![Input {
        row: json!({"id": 1, "v": value}),
        ..absent().remove(0)
    }]
}

fn tombstone() -> Vec<Input> {
    vec![Input {
        tombstone: true,
        ..row(json!(7)).remove(0)
    }]
}

fn two_tables() -> Vec<Input> {
    ["a", "b"]
        .map(|table| Input {
            table,
            ..absent().remove(0)
        })
        .into()
}

pub fn all() -> Vec<Difference> {
    let case = |name, steps, weir_steps, (inputs, at, connect, weir)| Difference {
        name,
        trial: Trial {
            connect: steps,
            weir: weir_steps,
            inputs,
            overlook_id: false,
        },
        at,
        connect,
        weir,
    };
    vec![
        case(
            "Masking a key column",
            json!([{"type": "MaskField$Value", "fields": "id"}]),
            "{ use = 'mask', config = { columns = ['id'], with = 'zero' } }",
            (
                absent(),
                "/0/key",
                Gives(json!({"id": 1})),
                Fails("key column id"),
            ),
        ),
        case(
            "Masking a column that is not there",
            json!([{"type": "MaskField$Value", "fields": "v"}]),
            "{ use = 'mask', config.columns = ['v'] }",
            (
                absent(),
                "/0/value",
                Gives(json!({"id": 1, "v": null})),
                Gives(json!({"id": 1})),
            ),
        ),
        case(
            "Masking a number with text",
            json!([{"type": "MaskField$Value", "fields": "v", "replacement": "***"}]),
            "{ use = 'mask', config.columns = ['v'] }",
            (row(json!(7)), "/0/value/v", Fails(""), Gives(json!("***"))),
        ),
        case(
            "Dropping a key column",
            json!([{"type": "ReplaceField$Value", "exclude": "id"}]),
            "{ use = 'drop', config.columns = ['id'] }",
            (
                absent(),
                "/0/key",
                Gives(json!({"id": 1})),
                Fails("key column id"),
            ),
        ),
        case(
            "Renaming a key column",
            json!([{"type": "ReplaceField$Value", "renames": "id:no"}]),
            "{ use = 'rename', config.columns.id = 'no' }",
            (
                absent(),
                "/0/key",
                Gives(json!({"id": 1})),
                Gives(json!({"no": 1})),
            ),
        ),
        case(
            "Renaming to a name in use",
            json!([{"type": "ReplaceField$Value", "renames": "v:id"}]),
            "{ use = 'rename', config.columns.v = 'id' }",
            (
                row(json!(7)),
                "/0/value",
                Gives(json!({"id": 7})),
                Fails("two columns named id"),
            ),
        ),
        case(
            "Inserting a name in use",
            json!([{"type": "InsertField$Value", "static.field": "v", "static.value": "x"}]),
            "{ use = 'insert', config.values.v = 'x' }",
            (
                row(json!(7)),
                "/0/value/v",
                Gives(json!("x")),
                Fails("already has a column"),
            ),
        ),
        case(
            "Inserting a number",
            json!([{"type": "InsertField$Value", "static.field": "v", "static.value": "2"}]),
            "{ use = 'insert', config.values.v = 2 }",
            (absent(), "/0/value/v", Gives(json!("2")), Gives(json!(2))),
        ),
        case(
            "Inserting the time",
            json!([{"type": "InsertField$Value", "timestamp.field": "v"}]),
            "{ use = 'insert', config.timestamp = 'v' }",
            (
                absent(),
                "/0/value/v",
                Gives(json!(0)),
                Gives(json!("1970-01-01T00:00:00+00:00")),
            ),
        ),
        case(
            "Casting 300 to `int8`",
            json!([{"type": "Cast$Value", "spec": "v:int8"}]),
            "{ use = 'cast', config = { columns = ['v'], to = 'int8' } }",
            (
                row(json!(300)),
                "/0/value/v",
                Gives(json!(44)),
                Fails("range"),
            ),
        ),
        case(
            "Casting 1.5 to an integer",
            json!([{"type": "Cast$Value", "spec": "v:int32"}]),
            "{ use = 'cast', config = { columns = ['v'], to = 'int32' } }",
            (
                row(json!(1.5)),
                "/0/value/v",
                Gives(json!(1)),
                Fails("has a fraction"),
            ),
        ),
        case(
            "Casting 1e39 to `float32`",
            json!([{"type": "Cast$Value", "spec": "v:float32"}]),
            "{ use = 'cast', config = { columns = ['v'], to = 'float32' } }",
            (
                row(json!(1e39)),
                "/0/value/v",
                Gives(json!("Infinity")),
                Fails("range"),
            ),
        ),
        case(
            "Casting to an integer beyond 2^53",
            json!([{"type": "Cast$Value", "spec": "v:int64"}]),
            "{ use = 'cast', config = { columns = ['v'], to = 'int64' } }",
            (
                row(json!("9007199254740993")),
                "/0/value/v",
                Gives(json!(9_007_199_254_740_993_i64)),
                Gives(json!("9007199254740993")),
            ),
        ),
        case(
            "Casting 0.5 to `boolean`",
            json!([{"type": "Cast$Value", "spec": "v:boolean"}]),
            "{ use = 'cast', config = { columns = ['v'], to = 'boolean' } }",
            (
                row(json!(0.5)),
                "/0/value/v",
                Gives(json!(false)),
                Gives(json!(true)),
            ),
        ),
        case(
            "Casting `yes` to `boolean`",
            json!([{"type": "Cast$Value", "spec": "v:boolean"}]),
            "{ use = 'cast', config = { columns = ['v'], to = 'boolean' } }",
            (
                row(json!("yes")),
                "/0/value/v",
                Gives(json!(false)),
                Fails("neither true"),
            ),
        ),
        case(
            "Casting an array to text",
            json!([{"type": "Cast$Value", "spec": "v:string"}]),
            "{ use = 'cast', config = { columns = ['v'], to = 'text' } }",
            (
                row(json!([1])),
                "/0/value/v",
                Fails(""),
                Gives(json!("[1]")),
            ),
        ),
        case(
            "Flattening an empty object",
            json!([{"type": "Flatten$Value"}]),
            "{ use = 'flatten' }",
            (
                row(json!({"a": {}})),
                "/0/value",
                Gives(json!({"id": 1})),
                Gives(json!({"id": 1, "v.a": {}})),
            ),
        ),
        case(
            "Flattening two values to one name",
            json!([{"type": "Flatten$Value"}]),
            "{ use = 'flatten' }",
            (
                row(json!({"a": {"b": 1}, "a.b": 2})),
                "/0/value/v.a.b",
                Gives(json!(2)),
                Fails("the same name"),
            ),
        ),
        case(
            "Hoisting a row",
            json!([{"type": "HoistField$Value", "field": "row"}]),
            "{ use = 'hoist', config.name = 'row' }",
            (
                row(json!(7)),
                "/0/value",
                Gives(json!({"row": {"id": 1, "v": 7}})),
                Gives(json!({"id": 1, "row": {"v": 7}})),
            ),
        ),
        case(
            "Hoisting a tombstone",
            json!([{"type": "HoistField$Value", "field": "row"}]),
            "{ use = 'hoist', config.name = 'row' }",
            (
                tombstone(),
                "/0/value",
                Gives(json!({"row": null})),
                Gives(json!(null)),
            ),
        ),
        case(
            "Extracting an object as the row",
            json!([{"type": "ExtractField$Value", "field": "v"}]),
            "{ use = 'extract', config = { column = 'v', to = 'row' } }",
            (
                row(json!({"a": 2})),
                "/0/value",
                Gives(json!({"a": 2})),
                Gives(json!({"id": 1, "a": 2})),
            ),
        ),
        case(
            "Extracting a null as the value",
            json!([{"type": "ExtractField$Value", "field": "v"}, {"type": "Filter", "predicate": "RecordIsTombstone"}]),
            "{ use = 'extract', config = { column = 'v', to = 'value' } }, \
             { use = 'filter', when.tombstone = true }",
            (
                row(json!(null)),
                "/0/topic",
                Gives(json!(null)),
                Gives(json!("t")),
            ),
        ),
        case(
            "Extracting a column that is not there",
            json!([{"type": "ExtractField$Value", "field": "v"}]),
            "{ use = 'extract', config = { column = 'v', to = 'value' } }",
            (
                absent(),
                "/0/value",
                Gives(json!(null)),
                Fails("does not carry it"),
            ),
        ),
        case(
            "Converting a number with no unit given",
            json!([{"type": "TimestampConverter$Value", "field": "v", "target.type": "string", "format": "yyyy"}]),
            "{ use = 'timestamp', config = { columns = ['v'], to = 'text' } }",
            (
                row(json!(1792053000)),
                "/0/value/v",
                Gives(json!("1970")),
                Fails("needs its unit"),
            ),
        ),
        case(
            "Converting microseconds",
            json!([
                {"type": "TimestampConverter$Value", "field": "v", "target.type": "unix", "unix.precision": "microseconds"},
            ]),
            "{ use = 'timestamp', config = { columns = ['v'], from = 'micros', to = 'micros' } }",
            (
                row(json!(1234)),
                "/0/value/v",
                Gives(json!(1000)),
                Gives(json!(1234)),
            ),
        ),
        case(
            "Converting 30 February",
            json!([{"type": "TimestampConverter$Value", "field": "v", "target.type": "unix", "format": "yyyy-MM-dd"}]),
            "{ use = 'timestamp', config = { columns = ['v'], to = 'millis' } }",
            (
                row(json!("1970-02-30")),
                "/0/value/v",
                Gives(json!(5_184_000_000_i64)),
                Fails("not a time"),
            ),
        ),
        case(
            "A key from a column that is not there",
            json!([{"type": "ValueToKey", "fields": "v"}]),
            "{ use = 'key', config.columns = ['v'] }",
            (
                absent(),
                "/0/key",
                Gives(json!({"v": null})),
                Fails("does not carry it"),
            ),
        ),
        case(
            "A key for a tombstone",
            json!([{"type": "ValueToKey", "fields": "v"}]),
            "{ use = 'key', config.columns = ['v'] }",
            (tombstone(), "/0/key", Fails(""), Gives(json!({"v": 7}))),
        ),
        case(
            "A header that is set twice",
            json!([
                {"type": "InsertHeader", "header": "h", "value.literal": "a"},
                {"type": "InsertHeader", "header": "h", "value.literal": "b"},
            ]),
            "{ use = 'header', config.insert.h = 'a' }, { use = 'header', config.insert.h = 'b' }",
            (
                absent(),
                "/0/headers/h",
                Gives(json!(["a", "b"])),
                Gives(json!("b")),
            ),
        ),
        case(
            "A header from a column that is not there",
            json!([{"type": "HeaderFrom$Value", "operation": "copy", "fields": "v", "headers": "h"}]),
            "{ use = 'header', config.copy.v = 'h' }",
            (
                absent(),
                "/0/headers",
                Gives(json!({"h": null})),
                Gives(json!({})),
            ),
        ),
        case(
            "A header from a tombstone's column",
            json!([{"type": "HeaderFrom$Value", "operation": "copy", "fields": "v", "headers": "h"}]),
            "{ use = 'header', config.copy.v = 'h' }",
            (tombstone(), "/0/headers/h", Fails(""), Gives(json!("7"))),
        ),
        case(
            "Routing to an illegal topic",
            json!([{"type": "RegexRouter", "regex": ".*", "replacement": "a b"}]),
            "{ use = 'route', config = { pattern = '.*', replacement = 'a b' } }",
            (
                absent(),
                "/0/topic",
                Gives(json!("a b")),
                Fails("its topic `a b`"),
            ),
        ),
        case(
            "Routing two tables to one topic",
            json!([{"type": "RegexRouter", "regex": ".*", "replacement": "all"}]),
            "{ use = 'route', config.topic = 'all' }",
            (
                two_tables(),
                "/1/key",
                Gives(json!({"id": 1})),
                Fails("table_in_key"),
            ),
        ),
        case(
            "A filter with no predicate",
            json!([{"type": "Filter"}]),
            "{ use = 'filter' }",
            (absent(), "", Gives(json!([])), Fails("`when`")),
        ),
    ]
}

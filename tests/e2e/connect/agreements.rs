//! Chains that mean the same on both sides, and the records that are generated for them.

use fastrand::Rng;
use serde_json::{Value, json};

use super::trial::{Input, Trial};

const RECORDS: usize = 60;

fn text(random: &mut Rng) -> String {
    let letters = [
        'a', 'Z', '7', ' ', '"', '\\', '\n', 'é', '漢', '😀', '/', '{',
    ];
    (0..random.usize(..12))
        .map(|_| letters[random.usize(..letters.len())])
        .collect()
}

/// Any JSON but an empty object.
fn document(random: &mut Rng, depth: u32) -> Value {
    match random.u32(..if depth == 0 { 4 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i32(..).into(),
        3 => text(random).into(),
        4 => (0..random.usize(..3))
            .map(|_| document(random, depth - 1))
            .collect(),
        _ => ["a", "b", "é"][..random.usize(1..=3)]
            .iter()
            .map(|&name| (name, document(random, depth - 1)))
            .collect(),
    }
}

fn input(random: &mut Rng, id: usize, tombstones: bool) -> Input {
    let year = random.u32(1900..2100);
    let month = random.u32(1..=12);
    let day = random.u32(1..=28);
    let hour = random.u32(..24);
    let minute = random.u32(..60);
    let milli = random.u32(..1000);
    let row = json!({
        "id": id,
        "name": text(random),
        "maybe": random.bool().then(|| text(random)),
        "small": random.i8(..),
        "large": random.i64(-(1 << 52)..1 << 52),
        "digits": random.i16(..).to_string(),
        "ratio": f64::from(random.i16(..)) / 8.0,
        "flag": random.bool(),
        "word": random.choice(["true", "TRUE", "false", "False"]),
        "millis": random.i64(-2_000_000_000_000..4_000_000_000_000),
        "when": format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:07.{milli:03}"),
        "place": {"city": text(random), "zip": random.u16(..)},
        "doc": document(random, 3),
    });
    let table = ["shop.orders", "shop.users", "audit.log"][random.usize(..3)];
    Input {
        table,
        seconds: random.i64(0..4_000_000_000),
        row,
        tombstone: tombstones && id % 4 == 1,
    }
}

pub fn all() -> Vec<Trial> {
    let mut random = Rng::with_seed(20);
    let mut trials = Vec::new();
    let groups = [
        Group {
            chains: on_rows(),
            tombstones: false,
            overlook_id: false,
        },
        Group {
            chains: on_tombstones_too(),
            tombstones: true,
            overlook_id: false,
        },
        Group {
            chains: around_the_key(),
            tombstones: false,
            overlook_id: true,
        },
    ];
    for group in groups {
        for (connect, weir) in group.chains {
            let inputs = (0..RECORDS)
                .map(|id| input(&mut random, id, group.tombstones))
                .collect();
            trials.push(Trial {
                connect,
                weir,
                inputs,
                overlook_id: group.overlook_id,
            });
        }
    }
    trials
}

/// Chains that are tried in the same way.
struct Group {
    chains: Chains,
    /// Whether some of the records are tombstones.
    tombstones: bool,
    overlook_id: bool,
}

/// Each chain's steps for Connect, and for Weir.
type Chains = Vec<(Value, &'static str)>;

fn on_rows() -> Chains {
    vec![
        (
            json!([{"type": "ReplaceField$Value", "exclude": "name,doc"}]),
            "{ use = 'drop', config.columns = ['name', 'doc'] }",
        ),
        (
            json!([{"type": "ReplaceField$Value", "include": "id,maybe,doc"}]),
            "{ use = 'keep', config.columns = ['id', 'maybe', 'doc'] }",
        ),
        (
            json!([{"type": "MaskField$Value", "fields": "name,maybe,large,ratio,flag,doc"}]),
            "{ use = 'mask', config = { columns = ['name', 'maybe', 'large', 'ratio', 'flag', \
             'doc'], with = 'zero' } }",
        ),
        (
            json!([{"type": "MaskField$Value", "fields": "name,maybe", "replacement": "gone"}]),
            "{ use = 'mask', config = { columns = ['name', 'maybe'], text = 'gone' } }",
        ),
        (
            json!([{"type": "ValueToKey", "fields": "name,small,maybe"}]),
            "{ use = 'key', config.columns = ['name', 'small', 'maybe'] }",
        ),
        (
            json!([{"type": "ValueToKey", "fields": "name"}, {"type": "ExtractField$Key", "field": "name"}]),
            "{ use = 'extract', config = { column = 'name', to = 'key' } }",
        ),
        (
            json!([
                {"type": "HeaderFrom$Value", "operation": "copy", "fields": "name,large", "headers": "n,l"},
                {"type": "HeaderFrom$Value", "operation": "move", "fields": "maybe,flag", "headers": "m,f"},
            ]),
            "{ use = 'header', config = { copy = { name = 'n', large = 'l' }, \
             move = { maybe = 'm', flag = 'f' } } }",
        ),
        (
            json!([{"type": "partitioner", "field": "name", "partitions": "1000"}]),
            "{ use = 'partition', config = { columns = ['name'], partitions = 1000 } }",
        ),
        (
            json!([{"type": "partitioner", "field": "large", "partitions": "7"}]),
            "{ use = 'partition', config = { columns = ['large'], partitions = 7 } }",
        ),
        (
            json!([{"type": "hmac", "field": "name", "key": "clé"}, {"type": "hmac", "field": "large", "key": "clé"}]),
            "{ use = 'hash', config = { columns = ['name', 'large'], key = 'clé' } }",
        ),
    ]
}

fn around_the_key() -> Chains {
    vec![
        (
            json!([{"type": "ReplaceField$Value", "exclude": "id"}, {"type": "HoistField$Value", "field": "row"}]),
            "{ use = 'hoist', config.name = 'row' }",
        ),
        (
            json!([{"type": "ExtractField$Value", "field": "place"}]),
            "{ use = 'extract', config = { column = 'place', to = 'row' } }",
        ),
    ]
}

fn on_tombstones_too() -> Chains {
    let tag_shop = json!({
        "type": "InsertHeader", "header": "shop", "value.literal": "yes",
        "predicate": "TopicNameMatches", "pattern": "shop\\..*",
    });
    vec![
        (
            json!([{"type": "ReplaceField$Value", "renames": "name:maybe,maybe:name,doc:body"}]),
            "{ use = 'rename', config.columns = { name = 'maybe', maybe = 'name', doc = 'body' } }",
        ),
        (
            json!([{
                "type": "InsertField$Value", "static.field": "env", "static.value": "prod",
                "topic.field": "to", "timestamp.field": "at",
            }]),
            "{ use = 'insert', config = { values.env = 'prod', topic = 'to', timestamp = 'at' } },
             { use = 'timestamp', config = { columns = ['at'], to = 'millis' } }",
        ),
        (
            json!([{"type": "Cast$Value", "spec": "large:string,ratio:string,flag:string,maybe:string,digits:int16"}]),
            "{ use = 'cast', config = { columns = ['large', 'ratio', 'flag', 'maybe'], \
             to = 'text' } },
             { use = 'cast', config = { columns = ['digits'], to = 'int16' } }",
        ),
        (
            json!([{"type": "Cast$Value", "spec": "small:int8,flag:int8,ratio:int32,digits:float32,word:boolean"}]),
            "{ use = 'cast', config = { columns = ['small', 'flag'], to = 'int8' } },
             { use = 'cast', config = { columns = ['ratio'], to = 'int32', fraction = 'truncate' } \
                 },
             { use = 'cast', config = { columns = ['digits'], to = 'float32' } },
             { use = 'cast', config = { columns = ['word'], to = 'boolean' } }",
        ),
        (
            json!([{"type": "Cast$Value", "spec": "small:boolean,large:float64,digits:int64"}]),
            "{ use = 'cast', config = { columns = ['small'], to = 'boolean' } },
             { use = 'cast', config = { columns = ['large'], to = 'float64' } },
             { use = 'cast', config = { columns = ['digits'], to = 'int64' } }",
        ),
        (json!([{"type": "Flatten$Value"}]), "{ use = 'flatten' }"),
        (
            json!([{"type": "Flatten$Value", "delimiter": "__"}]),
            "{ use = 'flatten', \
            config.delimiter = '__' }",
        ),
        (
            json!([{"type": "ExtractField$Value", "field": "place.city", "field.syntax.version": "V2"}]),
            "{ use = 'extract', config = { column = 'place/city', to = 'value' } }",
        ),
        (
            json!([{
                "type": "TimestampConverter$Value", "field": "millis", "target.type": "string",
                "format": "dd/MM/yyyy HH:mm:ss.SSSZ",
            }]),
            "{ use = 'timestamp', config = { columns = ['millis'], from = 'millis', to = 'text', \
             format = '%d/%m/%Y %T.%3f%z' } }",
        ),
        (
            json!([{
                "type": "TimestampConverter$Value", "field": "when", "target.type": "unix",
                "format": "yyyy-MM-dd HH:mm:ss.SSS", "unix.precision": "microseconds",
            }]),
            "{ use = 'timestamp', config = { columns = ['when'], from_format = '%F %T.%3f', \
             to = 'micros' } }",
        ),
        (
            json!([{"type": "RegexRouter", "regex": "(?<db>s\\w+)\\.(.*)", "replacement": "$2_of.${db}$10"}]),
            r"{ use = 'route', config = { pattern = '(?<db>s\w+)\.(.*)', replacement = '$2_of.${db}$10' } }",
        ),
        (
            json!([{"type": "TimestampRouter"}]),
            "{ use = 'route', \
            config.topic = '{topic}-{date}' }",
        ),
        (
            json!([
                {"type": "TimestampRouter", "topic.format": "${timestamp}.${topic}", "timestamp.format": "yy-DDD-HHmm"},
            ]),
            "{ use = 'route', config.topic = '{date:%y-%j-%H%M}.{topic}' }",
        ),
        (
            json!([
                tag_shop,
                {"type": "InsertHeader", "header": "v", "value.literal": "2"},
                {"type": "DropHeaders", "headers": "shop"},
            ]),
            "{ use = 'header', config.insert.shop = 'yes', when.topic = 'shop.*' },
             { use = 'header', config = { insert.v = 2, drop = ['shop'] } }",
        ),
        (
            json!([{"type": "Filter", "predicate": "TopicNameMatches", "pattern": ".*s", "negate": "true"}]),
            "{ use = 'filter', when.not.topic = '*s' }",
        ),
        (
            json!([
                {"type": "RegexRouter", "regex": "shop.users", "replacement": "people"},
                {"type": "Filter", "predicate": "TopicNameMatches", "pattern": "shop.*"},
            ]),
            "{ use = 'route', config = { pattern = 'shop.users', replacement = 'people' } },
             { use = 'filter', when.topic = 'shop*' }",
        ),
        (
            json!([tag_shop, {"type": "Filter", "predicate": "HasHeaderKey", "name": "shop"}]),
            "{ use = 'header', config.insert.shop = 'yes', when.topic = 'shop.*' },
             { use = 'filter', when.header = 'shop' }",
        ),
        (
            json!([tag_shop, {"type": "Filter", "predicate": "HasHeaderKey", "name": "shop", "negate": "true"}]),
            "{ use = 'header', config.insert.shop = 'yes', when.topic = 'shop.*' },
             { use = 'filter', when.not.header = 'shop' }",
        ),
        (
            json!([{"type": "Filter", "predicate": "RecordIsTombstone"}]),
            "{ use = 'filter', \
            when.tombstone = true }",
        ),
        (
            json!([{"type": "Filter", "predicate": "RecordIsTombstone", "negate": "true"}]),
            "{ use = 'filter', when.not.tombstone = true }",
        ),
    ]
}

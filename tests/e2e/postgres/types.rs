//! Seeded random values of every built-in type, alone and in arrays.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::rig::{Rig, members};
use crate::source::random::{many, pick};

const ROWS: usize = 40;

/// Types that a statement cannot make a value of.
const INTERNAL: [&str; 7] = [
    "gtsvector",
    "pg_brin_bloom_summary",
    "pg_brin_minmax_multi_summary",
    "pg_dependencies",
    "pg_mcv_list",
    "pg_ndistinct",
    "pg_node_tree",
];

fn text(random: &mut Rng) -> String {
    let pieces = [
        "a", " ", "\"", "'", "\\", "\t", "\n", "\r", "\u{1}", ",", ";", "{", "}", "NULL", "\\N",
        "é", "😀",
    ];
    many(random, 0..6, "", |random| pick(random, &pieces))
}

fn date(random: &mut Rng, rest: &str) -> String {
    let month = random.u8(1..=12);
    let day = random.u8(1..=28);
    match random.u8(..8) {
        0 => pick(random, &["infinity", "-infinity"]),
        1 => format!("{:04}-{month:02}-{day:02}{rest} BC", random.u32(1..4700)),
        2 => format!("{}-{month:02}-{day:02}{rest}", random.u32(10_000..290_000)),
        _ => format!("{:04}-{month:02}-{day:02}{rest}", random.u32(1..10_000)),
    }
}

fn json(random: &mut Rng, depth: u8) -> String {
    let string = |random: &mut Rng| serde_json::to_string(&text(random)).unwrap();
    match random.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => pick(
            random,
            &["null", "true", "1.10", "-0", "1e99", "9007199254740993"],
        ),
        1 | 2 => string(random),
        3 => format!(
            "[ {}\n]",
            many(random, 0..3, " , ", |random| json(random, depth - 1))
        ),
        _ => format!(
            "{{{} }}",
            many(random, 0..3, ",\t", |r| format!(
                "{} : {}",
                string(r),
                json(r, depth - 1)
            ))
        ),
    }
}

/// Text that the type accepts as input.
fn input(kind: &str, random: &mut Rng) -> String {
    let digits = |random: &mut Rng| many(random, 1..20, "", |random| random.digit(10).to_string());
    let hex = |random: &mut Rng, bytes| {
        many(random, bytes, "", |random| format!("{:02x}", random.u8(..)))
    };
    let point = |random: &mut Rng| format!("({},{})", random.f64() - 0.5, random.i32(..));
    let time = format!(
        "{}:{}:{}.{}",
        random.u8(..24),
        random.u8(..60),
        random.u8(..60),
        random.u32(..1000)
    );
    let zone = format!(
        "{}{}",
        pick(random, &["+", "-"]),
        pick(random, &["00", "08", "05:30", "01:02:03"])
    );
    if let Some(prefix) = kind.strip_suffix("multirange") {
        return format!(
            "{{{}}}",
            many(random, 0..3, ",", |random| input(
                &format!("{prefix}range"),
                random
            ))
        );
    }
    if let Some(prefix) = kind.strip_suffix("range") {
        let bound_kind = match prefix {
            "num" => "numeric",
            "ts" => "timestamp",
            "tstz" => "timestamptz",
            same => same,
        };
        let bound = input(bound_kind, random);
        return pick(
            random,
            &[
                "empty",
                &format!("[\"{bound}\",)"),
                &format!("(,\"{bound}\")"),
            ],
        );
    }
    match kind {
        "bool" => random.bool().to_string(),
        "int2" => random.i16(..).to_string(),
        "int4" => random.i32(..).to_string(),
        "int8" => (random.i64(..) >> random.u32(..20)).to_string(),
        "oid" | "xid" | "cid" | "xid8" => random.u32(..).to_string(),
        "float4" => format!("{:e}", f32::from_bits(random.u32(..))),
        "float8" => format!("{:e}", f64::from_bits(random.u64(..))),
        "numeric" if random.u8(..8) == 0 => {
            pick(random, &["NaN", "-Infinity", "1e400", "1e-400", "0.000"])
        }
        "numeric" => format!(
            "{}{}.{}",
            pick(random, &["", "-"]),
            digits(random),
            digits(random)
        ),
        "money" => format!(
            "{}.{:02}",
            random.i64(..) >> random.u32(8..60),
            random.u8(..100)
        ),
        "text" | "varchar" | "bpchar" | "name" | "refcursor" => text(random),
        "char" => pick(random, &["a", "\"", "\\", " ", ""]),
        "bytea" => format!("\\x{}", hex(random, 0..500)),
        "bit" | "varbit" => many(random, 0..70, "", |random| random.digit(2).to_string()),
        "uuid" => hex(random, 16..17),
        "json" | "jsonb" => json(random, 3),
        "jsonpath" => format!("$.a[{}] ? (@ == \"x\")", random.u8(..)),
        "xml" => format!("<a b=\"{}\">é\n&amp;</a>", random.u8(..)),
        "date" => date(random, ""),
        "time" => pick(random, &[&time, &time, "24:00"]),
        "timetz" => format!("{time}{zone}"),
        "timestamp" => date(random, &format!(" {time}")),
        "timestamptz" => date(random, &format!(" {time}{zone}")),
        "interval" => format!("{} months {} days -{time}", random.i16(..), random.i16(..)),
        "inet" => pick(
            random,
            &["10.1.2.3", "10.1.2.3/8", "::ffff:1.2.3.4", "2001:db8::1/64"],
        ),
        "cidr" => format!("10.{}.0.0/16", random.u8(..)),
        "macaddr" => hex(random, 6..7),
        "macaddr8" => hex(random, 8..9),
        "point" => point(random),
        "line" | "lseg" | "box" => format!("({},{})", point(random), point(random)),
        "path" | "polygon" => format!("({})", many(random, 1..4, ",", point)),
        "circle" => format!("<{},{}>", point(random), random.f64()),
        "tid" => format!("({},{})", random.u32(..), random.u16(..)),
        "pg_lsn" => format!("{:X}/{:X}", random.u32(..), random.u32(..)),
        "pg_snapshot" | "txid_snapshot" => format!("10:300:{}", random.u8(10..)),
        "tsvector" => format!("'a b':{} é", random.u8(1..)),
        "tsquery" => pick(random, &["a & !b", "'x y':* <-> é"]),
        "int2vector" | "oidvector" => many(random, 0..4, " ", |random| random.u8(..).to_string()),
        "aclitem" => pick(random, &["=r/postgres", "postgres=arw/postgres"]),
        "regclass" | "regtype" => pick(random, &["pg_class", "every"]),
        "regcollation" => "\"C\"".into(),
        "regconfig" | "regdictionary" => "simple".into(),
        "regnamespace" => "public".into(),
        "regoper" => "||/".into(),
        "regoperator" => "+(int4,int4)".into(),
        "regproc" => "now".into(),
        "regprocedure" => "abs(int4)".into(),
        "regrole" => "postgres".into(),
        other => panic!("no values are made for the built-in type {other}"),
    }
}

#[test]
fn every_built_in_type_has_the_same_bytes_from_snapshot_and_stream() {
    let rig = Rig::new("", &["every"]);
    let built_in = "SELECT typname FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace
                    AND typtype IN ('b', 'r', 'm') AND typoutput <> 'array_out'::regproc";
    let kinds = rig.db.rows(built_in).concat().into_iter().flatten();
    let kinds: BTreeSet<_> = kinds
        .filter(|kind| !INTERNAL.contains(&kind.as_str()))
        .collect();
    assert!(kinds.len() > 70, "{kinds:?}");
    let columns: String = kinds
        .iter()
        .map(|kind| format!(r#", "{kind}" "{kind}", "_{kind}" "_{kind}""#))
        .collect();
    rig.db.execute(&format!(
        "CREATE TABLE every(id int PRIMARY KEY{columns}); ALTER TABLE every REPLICA IDENTITY FULL"
    ));

    let mut random = Rng::with_seed(20);
    // A row of everything would not fit a page, so each has a third of the types.
    let row = |id: usize| {
        let mut literal = |kind: &str| match random.u8(..10) {
            0 => format!(r#"NULL::"{kind}""#),
            _ => format!(
                r#"'{}'::"{kind}""#,
                input(kind, &mut random).replace('\'', "''")
            ),
        };
        let values = kinds.iter().enumerate().map(|(index, kind)| {
            let one = literal(kind);
            let a = literal(kind);
            let b = literal(kind);
            let c = literal(kind);
            match (index % 3 == id % 3, id % 2) {
                (false, _) => ", NULL, NULL".to_owned(),
                (true, 0) => format!(r#", {one}, ARRAY[{a}, {b}, {c}]::"_{kind}""#),
                (true, _) => {
                    format!(r#", {one}, ARRAY[ARRAY[{a}]::"_{kind}", ARRAY[{b}]::"_{kind}"]"#)
                }
            }
        });
        format!(
            "INSERT INTO every VALUES ({id}{});",
            values.collect::<String>()
        )
    };
    let fill: String = (0..ROWS * 3).map(row).collect();
    rig.db.execute(&fill);
    let read = rig.events();
    rig.db.execute(&format!("DELETE FROM every; {fill}"));
    let mut changes = rig.events();
    let inserted = changes.split_off(ROWS * 3);
    changes.sort_by_key(|event| members(&event.key)["id"].get().parse::<u32>().unwrap());
    assert_eq!((read.len(), inserted.len()), (ROWS * 3, ROWS * 3));
    for ((read, deleted), inserted) in read.iter().zip(&changes).zip(&inserted) {
        assert_eq!(members(&read.data).len(), 1 + 2 * kinds.len());
        assert_eq!(read.data, inserted.data);
        assert_eq!(Some(&read.data), deleted.old.as_ref());
    }

    // Where the server's own JSON has the contract's form, it is the oracle.
    for column in [
        "bool", "_bool", "_int4", "text", "_text", "_varchar", "_bpchar", "_uuid", "_time", "_box",
    ] {
        let stored = rig.db.rows(&format!(
            r#"SELECT coalesce(to_json("{column}"), 'null') FROM every ORDER BY id"#
        ));
        for (event, stored) in read.iter().zip(stored.concat()) {
            assert_eq!(
                Some(members(&event.data)[column].get()),
                stored.as_deref(),
                "{column}"
            );
        }
    }
}

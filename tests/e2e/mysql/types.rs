//! Random tables of random values: a row has the same key and data from a snapshot as from the log.
//! `WEIR_SEED` repeats a run.

use std::collections::BTreeMap;

use fastrand::Rng;
use weir_tests::{Flavor, Mysql, faults};

use super::rig::{Event, FLAVORS, Rig, events};
use crate::source::random::{many, pick};

const ROWS: usize = 12;
const ZONES: [&str; 4] = ["SYSTEM", "+05:45", "-11:00", "+13:00"];
const CHARSETS: [&str; 10] = [
    "utf8mb4", "utf8mb3", "latin1", "ascii", "utf16", "utf16le", "utf32", "ucs2", "sjis", "gbk",
];

struct Type {
    declared: String,
    can_be_key: bool,
    value: Box<dyn Fn(&mut Rng) -> String>,
}

/// One of each type, with random lengths, precisions and character sets. The server clamps what
/// does not fit.
fn types(flavor: Flavor, random: &mut Rng) -> Vec<Type> {
    let mut all = Vec::new();
    let mut add = |declared: String, can_be_key, value: Box<dyn Fn(&mut Rng) -> String>| {
        all.push(Type {
            declared,
            can_be_key,
            value,
        });
    };
    for kind in ["tinyint", "smallint", "mediumint", "int", "bigint"] {
        let sign = pick(random, &["", "unsigned", "zerofill"]);
        add(
            format!("{kind} {sign}"),
            true,
            Box::new(|random| (random.i128(..) >> random.u32(63..128)).to_string()),
        );
    }
    add(
        format!("bit({})", random.u8(1..=64)),
        true,
        Box::new(|random| (random.u64(..) >> random.u32(..64)).to_string()),
    );
    let precision = random.u8(1..=65);
    let scale = random.u8(..=precision.min(30));
    add(
        format!("decimal({precision},{scale})"),
        true,
        Box::new(move |random| decimal(random, precision - scale, scale)),
    );
    for kind in [
        "float",
        "double",
        "float(12,3)",
        "double(20,5)",
        "float unsigned",
        "double zerofill",
    ] {
        add(kind.into(), false, Box::new(float));
    }
    add(
        "year".into(),
        true,
        Box::new(|random| (random.u16(1900..=2155) * u16::from(random.u8(..8) > 0)).to_string()),
    );
    add(
        "date".into(),
        true,
        Box::new(|random| format!("'{}'", date(random, 0..=9999))),
    );
    add(
        format!("time({})", random.u8(..=6)),
        true,
        Box::new(|random| format!("'{}'", span(random))),
    );
    for (kind, years) in [("datetime", 0..=9999), ("timestamp", 1970..=2037)] {
        let value = move |random: &mut Rng| {
            format!("'{} {}'", date(random, years.clone()), clock(random, 24))
        };
        add(
            format!("{kind}({})", random.u8(..=6)),
            true,
            Box::new(value),
        );
    }
    let fixed = random.u8(1..=100);
    let varying = random.u8(1..=150);
    for kind in [
        &format!("char({fixed})"),
        &format!("varchar({varying})"),
        "tinytext",
        "text",
        "mediumtext",
        "longtext",
    ] {
        let charset = pick(random, &CHARSETS);
        let declared = format!("{kind} CHARSET {charset}");
        add(
            declared,
            kind.contains("char"),
            Box::new(move |random| format!("CONVERT('{}' USING {charset})", text(random))),
        );
    }
    for kind in [
        &format!("binary({fixed})"),
        &format!("varbinary({varying})"),
        "tinyblob",
        "blob",
        "mediumblob",
        "longblob",
    ] {
        add(kind.into(), kind.contains("binary"), Box::new(bytes));
    }
    for (kind, count) in [
        ("enum", random.choice([1, 255, 256]).unwrap()),
        ("set", random.u64(1..=64)),
    ] {
        let labels: Vec<_> = (0..count).map(|label| format!("'é{label}'")).collect();
        let declared = format!(
            "{kind}({}) CHARSET {}",
            labels.join(","),
            pick(random, &["utf8mb4", "latin1", "utf16"])
        );
        let most = if kind == "enum" {
            count
        } else {
            u64::MAX >> (64 - count)
        };
        add(
            declared,
            true,
            Box::new(move |random| random.u64(..=most).to_string()),
        );
    }
    add(
        "geometry".into(),
        false,
        Box::new(|random| format!("LINESTRING(POINT({}, 0), POINT(0, 0))", float(random))),
    );
    add(
        "json".into(),
        false,
        Box::new(move |random| format!("JSON_ARRAY({})", document(random, flavor, 3))),
    );
    if flavor == Flavor::Mariadb {
        // A UUID whose version is above 7 must have a variant that allows for it.
        let uuid = |random: &mut Rng| {
            format!(
                "'{:032x}'",
                random.u128(..) << random.u32(..64) & !(8 << 76)
            )
        };
        add("uuid".into(), true, Box::new(uuid));
        add(
            "inet6".into(),
            true,
            Box::new(|random| format!("x'{:032x}'", random.u128(..) << random.u32(..128))),
        );
        add(
            "inet4".into(),
            true,
            Box::new(|random| format!("x'{:08x}'", random.u32(..) << random.u32(..32))),
        );
        add(
            "text COMPRESSED".into(),
            false,
            Box::new(|random| format!("REPEAT('{}', 20)", text(random))),
        );
    }
    all
}

fn decimal(random: &mut Rng, whole: u8, fraction: u8) -> String {
    let mut digits = |most: u8| {
        many(random, 0..usize::from(most) + 1, "", |random| {
            pick(random, &["0", "0", "1", "5", "9"])
        })
    };
    let whole = digits(whole);
    let fraction = digits(fraction);
    format!("{}0{whole}.{fraction}0", pick(random, &["", "-"]))
}

fn float(random: &mut Rng) -> String {
    match random.u8(..4) {
        0 => pick(
            random,
            &[
                "0e0",
                "-0e0",
                "1e15",
                "1e16",
                "1e-15",
                "1e-16",
                "5e-324",
                "1.7976931348623157e308",
            ],
        ),
        1 => format!("{}e{}", random.i16(..), random.i8(-20..20)),
        2 => format!(
            "{:e}",
            (random.f64() - 0.5) * 10f64.powi(random.i32(-45..40))
        ),
        _ => format!("{:e}", f64::from_bits(random.u64(..) & !(1 << 52))),
    }
}

fn date(random: &mut Rng, years: std::ops::RangeInclusive<u16>) -> String {
    format!(
        "{:04}-{:02}-{:02}",
        random.u16(years),
        random.u8(..=12),
        random.u8(..=31)
    )
}

fn clock(random: &mut Rng, hours: u16) -> String {
    let fraction = random.u32(..1_000_000) * u32::from(random.bool());
    format!(
        "{:02}:{:02}:{:02}.{fraction:06}",
        random.u16(..hours),
        random.u8(..60),
        random.u8(..60)
    )
}

fn span(random: &mut Rng) -> String {
    let hours = if random.bool() { 1 } else { 839 };
    pick(random, &["", "-"]) + &clock(random, hours)
}

/// As between single quotes.
fn text(random: &mut Rng) -> String {
    let pieces = [
        "a", "Z", " ", "''", "\"", r"\\", r"\n", r"\t", r"\0", "\u{1f}", "\u{7f}", "é", "€", "表",
        "😀", "NULL",
    ];
    many(random, 0..30, "", |random| pick(random, &pieces))
}

fn bytes(random: &mut Rng) -> String {
    format!(
        "x'{}'",
        many(random, 0..70, "", |random| pick(
            random,
            &["00", "00", "20", "41", "fb", "ff"]
        ))
    )
}

fn document(random: &mut Rng, flavor: Flavor, depth: u8) -> String {
    let inner = |random: &mut Rng| document(random, flavor, depth - 1);
    let kinds = if flavor == Flavor::Mysql { 13 } else { 12 };
    match random.u8(if depth == 0 { 4 } else { 0 }..kinds) {
        0 | 1 => format!("JSON_ARRAY({})", many(random, 0..5, ", ", inner)),
        2 | 3 => {
            let member = |random: &mut Rng| format!("'{}', {}", text(random), inner(random));
            format!("JSON_OBJECT({})", many(random, 0..5, ", ", member))
        }
        4 => pick(
            random,
            &[
                "NULL",
                "TRUE",
                "FALSE",
                "18446744073709551615",
                "CAST(70000 AS UNSIGNED)",
            ],
        ),
        5 => (random.i64(..) >> random.u32(..64)).to_string(),
        6 | 7 => float(random),
        8 => decimal(random, 30, 20),
        9 => format!("'{}'", text(random)),
        // Past 64 KiB a document is laid out with wider offsets.
        10 => format!(
            "REPEAT('x', {})",
            if random.u8(..10) == 0 { 70_000 } else { 200 }
        ),
        11 => pick(
            random,
            &[
                "DATE'0001-02-03'",
                "TIME'-100:02:03.04'",
                "TIMESTAMP'2031-02-03 04:05:06.7'",
            ],
        ),
        _ => bytes(random),
    }
}

struct Table {
    name: String,
    columns: Vec<Type>,
    key: Vec<usize>,
}

impl Table {
    fn new(name: String, flavor: Flavor, width: usize, random: &mut Rng) -> Self {
        let mut columns = types(flavor, random);
        random.shuffle(&mut columns);
        let first_key = columns.iter().position(|column| column.can_be_key).unwrap();
        columns.truncate(width.max(first_key + 1));
        let mut key: Vec<_> = (0..columns.len())
            .filter(|&index| columns[index].can_be_key)
            .collect();
        random.shuffle(&mut key);
        key.truncate(random.usize(1..=3));
        Self { name, columns, key }
    }

    fn create(&self, random: &mut Rng) -> String {
        let mut parts = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            let traits = if self.key.contains(&index) {
                "NOT NULL".into()
            } else {
                pick(random, &["NULL", "NULL", "NULL INVISIBLE"])
            };
            parts.push(format!("c{index} {} {traits}", column.declared));
        }
        let computed = format!(
            "computed int AS (turn * 2) {}",
            pick(random, &["VIRTUAL", "STORED"])
        );
        for extra in ["turn int".into(), computed] {
            parts.insert(random.usize(..=parts.len()), extra);
        }
        let key: Vec<_> = self
            .key
            .iter()
            .map(|index| format!("c{index} {}", pick(random, &["", "", "DESC"])))
            .collect();
        format!(
            "CREATE TABLE {}({}, PRIMARY KEY ({}));\n",
            self.name,
            parts.join(", "),
            key.join(", ")
        )
    }

    fn random_row(&self, random: &mut Rng) -> String {
        let mut values = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            let is_null = !self.key.contains(&index) && random.u8(..6) == 0;
            values.push(if is_null {
                "NULL".into()
            } else {
                (column.value)(random)
            });
        }
        values.join(", ")
    }

    fn insert(&self, random: &mut Rng) -> String {
        let names: Vec<_> = (0..self.columns.len())
            .map(|index| format!("c{index}"))
            .collect();
        let rows: Vec<_> = (0..ROWS).map(|_| self.random_row(random)).collect();
        format!(
            "INSERT IGNORE INTO {}(turn, {}) VALUES (1, {});\n",
            self.name,
            names.join(", "),
            rows.join("), (1, ")
        )
    }
}

/// Rows by their table and key.
type Images<'a> = BTreeMap<(&'a str, &'a str), &'a str>;

#[derive(Clone, Copy)]
enum Image {
    Before,
    After,
}

/// Returns one image of each event of one operation.
fn images<'a>(events: &'a [Event], operation: &str, image: Image) -> Images<'a> {
    let mut images = Images::new();
    for event in events.iter().filter(|event| event.operation == operation) {
        let row = match image {
            Image::Before => event.old.as_ref().unwrap(),
            Image::After => &event.data,
        };
        images.insert((&event.table, &event.key), row);
    }
    images
}

#[track_caller]
fn assert_same(read: &Images<'_>, logged: &Images<'_>) {
    assert!(
        read.keys().eq(logged.keys()),
        "{:?}\n{:?}",
        read.keys(),
        logged.keys()
    );
    for ((key, read), logged) in read.iter().zip(logged.values()) {
        let same = read
            .chars()
            .zip(logged.chars())
            .take_while(|(read, logged)| read == logged)
            .count();
        let near = |row: &str| {
            row.chars()
                .skip(same.saturating_sub(100))
                .take(200)
                .collect::<String>()
        };
        assert!(
            read == logged,
            "{key:?}\n  read {}\nlogged {}",
            near(read),
            near(logged)
        );
    }
}

#[test]
fn any_row_of_any_table_has_the_same_bytes_from_a_snapshot_as_from_the_log() {
    let seed = faults::seed();
    println!("WEIR_SEED={seed}");
    for flavor in FLAVORS {
        let hostile = "ANSI_QUOTES,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES,PIPES_AS_CONCAT";
        let server = Mysql::builder(flavor)
            .setting("sql_mode", hostile)
            .setting("character_set_server", "latin1")
            .start();
        let mut random = Rng::with_seed(seed);
        for zone in ZONES {
            let table = |width| Table::new(format!("t{width}"), flavor, width, &mut random);
            let tables = [1, 5, 6, 7, 14, 15, 23, 50].map(table);
            let session = format!(
                "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '{}';",
                pick(&mut random, &ZONES)
            );
            let mut for_all_tables = |statement: fn(&Table, &mut Rng) -> String| {
                let mut sql = session.clone();
                for table in &tables {
                    sql += &statement(table, &mut random);
                }
                sql
            };
            let rig = Rig::at(
                &server,
                &format!(
                    "SET GLOBAL time_zone = '{zone}'; {}",
                    for_all_tables(Table::create)
                ),
                &["*"],
            );
            rig.catch_up();
            rig.db.execute(&for_all_tables(Table::insert));
            let first = events(&rig.run(&["--resnapshot", "*"]).expect_success().stdout);
            rig.db.execute(&for_all_tables(|table, _| {
                format!("UPDATE {} SET turn = 2;", table.name)
            }));
            let second = events(&rig.run(&["--resnapshot", "*"]).expect_success().stdout);
            rig.db.execute(&for_all_tables(|table, _| {
                format!("DELETE FROM {};", table.name)
            }));

            let before = images(&first, "READ", Image::After);
            let after = images(&second, "READ", Image::After);
            assert!(before.len() >= tables.len());
            assert_same(&before, &images(&first, "INSERT", Image::After));
            assert_same(&before, &images(&second, "UPDATE", Image::Before));
            assert_same(&after, &images(&second, "UPDATE", Image::After));
            assert_same(&after, &images(&rig.events(), "DELETE", Image::Before));
        }
    }
}

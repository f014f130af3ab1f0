//! The rows that go in, and the check of what comes out.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use weir_tests::{Record, TopicReader};

/// A row is a copy of one of this many, under an id of its own, so that the server can write a load by itself.
pub const SAMPLES: u64 = 5_000;
const COPIED: &str = "customer_id, email, name, status, amount, paid, card, created_at";

/// What is written to the database.
#[derive(Clone, Copy)]
pub struct Load {
    pub rows: u64,
    pub transaction_rows: u64,
    /// Transactions take turns among them.
    pub tables: u64,
    /// Integers, each of which holds its number.
    pub more_columns: usize,
    /// How often `note` repeats its 100 characters.
    pub note_repeats: usize,
    pub is_of_updates: bool,
}

impl Load {
    pub fn usual(rows: u64) -> Self {
        Self {
            rows,
            transaction_rows: 100,
            tables: 1,
            more_columns: 0,
            note_repeats: 1,
            is_of_updates: false,
        }
    }

    /// The ids must not wrap around the samples.
    pub fn insert(&self, first: u64, last: u64) -> String {
        let (table, base) = (
            table(first / self.transaction_rows % self.tables),
            first - first % SAMPLES,
        );
        format!(
            "INSERT INTO {table} (order_id, {COPIED}, note) SELECT order_id + {base}, {COPIED}, repeat(note, {}) \
             FROM samples WHERE order_id BETWEEN {} AND {} ORDER BY order_id",
            self.note_repeats,
            first - base,
            last - base
        )
    }
}

pub fn table(number: u64) -> String {
    if number == 0 {
        "orders".into()
    } else {
        format!("orders{number}")
    }
}

pub fn create_table(name: &str, instant: &str, more_columns: usize) -> String {
    let more: String = (0..more_columns)
        .map(|number| format!(", c{number} int DEFAULT {number}"))
        .collect();
    format!(
        "CREATE TABLE {name} (
            order_id bigint PRIMARY KEY, customer_id bigint, email text, name text, status text, amount numeric(12,2),
            paid boolean, card text, created_at {instant}, note text{more})"
    )
}

/// What the row with this id is a copy of.
pub fn sample(id: u64) -> &'static Map<String, Value> {
    static ALL: LazyLock<Vec<Value>> = LazyLock::new(|| (0..SAMPLES).map(make_sample).collect());
    ALL[(id % SAMPLES) as usize]
        .as_object()
        .expect("a row is an object")
}

fn make_sample(id: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(id);
    let customer = random.u32(1..100_000);
    let [day, hour, minute, second] = [1..29, 0..24, 0..60, 0..60].map(|range| random.u8(range));
    json!({
        "order_id": id,
        "customer_id": customer,
        "email": format!("customer{customer}@example.com"),
        "name": format!("Customer {customer}"),
        "status": random.choice(["new", "paid", "shipped", "returned"]),
        "amount": f64::from(random.u32(100..100_000)) / 100.0,
        "paid": random.bool(),
        "card": format!("4{:015}", random.u64(..10_u64.pow(15))),
        "created_at": format!("2026-01-{day:02}T{hour:02}:{minute:02}:{second:02}+00:00"),
        "note": (0..100).map(|_| random.alphanumeric()).collect::<String>(),
    })
}

#[derive(Clone, Copy)]
pub enum Envelope {
    Weir,
    Debezium,
    /// In the value alone.
    Avro,
}

/// Fails unless the topic holds each row exactly once, with `email` masked, `card` gone and all else as written.
pub fn verify(topic: TopicReader, load: &Load, envelope: Envelope, is_stream: bool) {
    let mut seen = vec![false; load.rows as usize];
    topic.read_to_end(|record| {
        let id = verify_record(&record, load, envelope, is_stream);
        assert!(
            !std::mem::replace(&mut seen[id as usize], true),
            "a repeated row: {record:?}"
        );
    });
    assert_eq!(
        seen.iter().filter(|seen| !**seen).count(),
        0,
        "rows are missing from the topic"
    );
}

/// Returns the row's id.
pub fn verify_record(record: &Record, load: &Load, envelope: Envelope, is_stream: bool) -> u64 {
    let id = record.key_json()["order_id"]
        .as_u64()
        .filter(|id| *id < load.rows);
    let id = id.unwrap_or_else(|| panic!("a key that was never written: {record:?}"));
    let (written, text) = (
        sample(id),
        String::from_utf8_lossy(record.value.as_deref().unwrap_or_default()),
    );
    let holds = |column: &str| text.contains(written[column].as_str().expect("text"));
    assert!(
        !holds("email") && !holds("card"),
        "personal data in {record:?}"
    );
    let (row, field, operations) = match envelope {
        Envelope::Weir => ("data", "operation", ["READ", "INSERT", "UPDATE"]),
        Envelope::Debezium => ("after", "op", ["r", "c", "u"]),
        Envelope::Avro => {
            assert!(
                text.starts_with('\0') && holds("name") && holds("note"),
                "not the row, in Avro: {record:?}"
            );
            return id;
        }
    };
    let value = record.value_json();
    let operation = operations[usize::from(is_stream) + usize::from(load.is_of_updates)];
    assert!(value[field] == operation, "a wrong operation: {record:?}");
    assert!(
        !load.is_of_updates || value["oldData"] == value[row],
        "a wrong before image: {record:?}"
    );
    for (column, written) in written {
        let found = value[row].get(column);
        let right = match column.as_str() {
            "order_id" => found.and_then(Value::as_u64) == Some(id),
            "card" => found.is_none(),
            "email" => found.is_some_and(Value::is_string),
            "amount" => found.and_then(Value::as_f64) == written.as_f64(),
            // MySQL's booleans are numbers.
            "paid" => {
                found == Some(written)
                    || found.and_then(Value::as_u64) == written.as_bool().map(u64::from)
            }
            "created_at" => found.and_then(whole_seconds) == whole_seconds(written),
            "note" => {
                found.and_then(Value::as_str)
                    == written
                        .as_str()
                        .map(|note| note.repeat(load.note_repeats))
                        .as_deref()
            }
            _ => found == Some(written),
        };
        assert!(
            right,
            "{column}, written as {written}, is wrong in {record:?}"
        );
    }
    assert!(
        (0..load.more_columns).all(|number| value[row][format!("c{number}")] == number),
        "{record:?}"
    );
    id
}

/// The programs spell UTC and a zero fraction differently.
fn whole_seconds(time: &Value) -> Option<&str> {
    time.as_str()?.get(.."2026-01-01T00:00:00".len())
}

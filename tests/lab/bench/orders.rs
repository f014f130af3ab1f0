//! The rows that the benchmark writes, and the SQL that writes them.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

/// A row is a copy of one of this many, under an id of its own, so that the server can write a load
/// by itself.
pub const SAMPLES: u64 = 5_000;
const COPIED: &str = "customer_id, email, name, status, amount, paid, card, created_at";

/// What is written to the database.
#[derive(Clone, Copy)]
pub struct Load {
    pub rows: u64,
    pub transaction_rows: u64,
    /// How many tables there are. Transactions take turns among them.
    pub tables: u64,
    /// How many integer columns follow the usual ten. Each holds its own number.
    pub more_columns: usize,
    /// How often `note` repeats its 100 characters.
    pub note_repeats: usize,
    /// Whether the rows are there beforehand, and the load updates each of them.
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

    /// Returns a statement that inserts the rows with these ids, which must not wrap around the
    /// samples.
    pub fn insert(&self, first: u64, last: u64) -> String {
        let table = table_name(first / self.transaction_rows % self.tables);
        let base = first - first % SAMPLES;
        format!(
            "INSERT INTO {table} (order_id, {COPIED}, note) SELECT order_id + {base}, {COPIED}, \
             repeat(note, {}) \
             FROM samples WHERE order_id BETWEEN {} AND {} ORDER BY order_id",
            self.note_repeats,
            first - base,
            last - base
        )
    }
}

pub fn table_name(number: u64) -> String {
    if number == 0 {
        "orders".into()
    } else {
        format!("orders{number}")
    }
}

pub fn create_table(name: &str, instant_type: &str, more_columns: usize) -> String {
    let more: String = (0..more_columns)
        .map(|number| format!(", c{number} int DEFAULT {number}"))
        .collect();
    format!(
        "CREATE TABLE {name} (
            order_id bigint PRIMARY KEY, customer_id bigint, email text, name text, status text,
            amount numeric(12,2), paid boolean, card text, created_at {instant_type},
            note text{more})"
    )
}

/// Returns what the row with this id is a copy of.
pub fn sample(id: u64) -> &'static Map<String, Value> {
    static ALL: LazyLock<Vec<Value>> = LazyLock::new(|| (0..SAMPLES).map(make_sample).collect());
    ALL[(id % SAMPLES) as usize]
        .as_object()
        .expect("a row is an object")
}

fn make_sample(id: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(id);
    let customer = random.u32(1..100_000);
    let day = random.u8(1..29);
    let hour = random.u8(0..24);
    let minute = random.u8(0..60);
    let second = random.u8(0..60);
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

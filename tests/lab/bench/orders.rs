//! The rows that go in, and the check of what comes out.

use serde_json::{Value, json};
use weir_tests::{Record, TopicReader};

/// The most rows in one statement, so that a transaction of any size can be written.
const STATEMENT_ROWS: u64 = 1_000;

/// The databases differ only in their name for an instant.
pub fn create_table(instant: &str) -> String {
    format!(
        "CREATE TABLE orders (
            order_id bigint PRIMARY KEY, customer_id bigint, email text, name text, status text, amount numeric(12,2),
            paid boolean, card text, created_at {instant}, note text)"
    )
}

/// The row with this id, the same every time.
fn row(id: u64) -> Value {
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
        "created_at": format!("2026-01-{day:02}T{hour:02}:{minute:02}:{second:02}Z"),
        "note": (0..100).map(|_| random.alphanumeric()).collect::<String>(),
    })
}

/// Rows 1 to `rows`: for each transaction, the rows of each of its statements.
pub fn statements(rows: u64, transaction_rows: u64) -> impl Iterator<Item = impl Iterator<Item = Vec<Value>>> {
    (1..=rows).step_by(transaction_rows as usize).map(move |first| {
        let last = rows.min(first.saturating_add(transaction_rows - 1));
        let statement = move |from: u64| (from..=last.min(from + STATEMENT_ROWS - 1)).map(row).collect();
        (first..=last).step_by(STATEMENT_ROWS as usize).map(statement)
    })
}

/// Where a program's messages hold the row and the operation, and which operation they must name.
pub struct Envelope {
    pub row_field: &'static str,
    pub operation_field: &'static str,
    pub operation: &'static str,
}

/// Fails unless the topic holds each row exactly once, with `email` masked, `card` gone and all else as written.
pub fn verify(topic: TopicReader, rows: u64, envelope: &Envelope) {
    let mut seen = vec![false; rows as usize];
    topic.read_to_end(|record| {
        let id = record.key_json()["order_id"].as_u64().filter(|id| (1..=rows).contains(id));
        let id = id.unwrap_or_else(|| panic!("a key that was never written: {record:?}"));
        assert!(!std::mem::replace(&mut seen[id as usize - 1], true), "a repeated row: {record:?}");
        verify_record(&record, &row(id), envelope);
    });
    assert_eq!(seen.iter().filter(|seen| !**seen).count(), 0, "rows are missing from the topic");
}

fn verify_record(record: &Record, written: &Value, envelope: &Envelope) {
    let value = record.value_json();
    assert!(value[envelope.operation_field] == envelope.operation, "a wrong operation: {record:?}");
    for (column, written) in written.as_object().expect("a row is an object") {
        let found = value[envelope.row_field].get(column);
        let right = match column.as_str() {
            "card" => found.is_none(),
            "email" => found.and_then(Value::as_str).is_some_and(|email| !email.contains("customer")),
            "amount" => found.and_then(Value::as_f64) == written.as_f64(),
            // MySQL's booleans are numbers.
            "paid" => found == Some(written) || found.and_then(Value::as_u64) == written.as_bool().map(u64::from),
            "created_at" => found.and_then(whole_seconds) == whole_seconds(written),
            _ => found == Some(written),
        };
        assert!(right, "{column}, written as {written}, is wrong in {record:?}");
    }
}

/// The programs spell UTC and a zero fraction differently.
fn whole_seconds(time: &Value) -> Option<&str> {
    time.as_str()?.get(.."2026-01-01T00:00:00".len())
}

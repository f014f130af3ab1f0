//! Rows go into a real PostgreSQL, and masked records come out of a real Kafka.

use weir_tests::{Record, Runtime, guest};

use crate::servers;

const TOPIC: &str = "public.orders";

const CHANGES: [&str; 3] = [
    "INSERT INTO orders VALUES (3, 'third@example.net', '3782 822463 10005', 'new', 7.25)",
    "UPDATE orders SET status = 'shipped' WHERE order_id = 1",
    "DELETE FROM orders WHERE order_id = 2",
];

pub fn run() {
    let mask = guest("mask");
    let (database, kafka) = servers::start();

    println!("\nRows in public.orders:\n");
    let rows = database.rows(
        "SELECT concat_ws(' | ', order_id, email, card, status, amount) FROM orders ORDER BY 1",
    );
    for row in rows.concat().into_iter().flatten() {
        println!("    {row}");
    }

    let url = database.url();
    let bootstrap = kafka.bootstrap();
    let arguments = [
        "run",
        "--source",
        &url,
        "--table",
        "public.orders",
        "--transform",
        &mask,
        "--kafka",
        &bootstrap,
    ];
    println!("\n$ runtime {}", arguments.join(" "));
    let runtime = Runtime::new();
    let mut weir = runtime.start(arguments);
    let mut reader = kafka.reader(TOPIC);
    let mut show_next = |count| {
        let mut records = Vec::new();
        weir.wait_until("records in Kafka", || {
            records.extend(reader.poll());
            records.len() >= count
        });
        for record in &records {
            show(record);
        }
    };

    println!("\nThe snapshot, read back from the topic {TOPIC}:\n");
    show_next(rows.len());
    for change in CHANGES {
        println!("\n{change}\n");
        database.execute(change);
        show_next(1);
    }

    println!("\nWeir's log:\n");
    let finished = weir.terminate().expect_success();
    for line in finished.stderr.lines() {
        println!("    {line}");
    }
}

fn show(record: &Record) {
    println!("    {} {}", record.key_text(), record.value_text());
    assert!(
        !record.value_text().contains("@example."),
        "an e-mail address reached Kafka"
    );
}

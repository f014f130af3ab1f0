//! The time from a commit to a consumer, under a steady trickle.

use std::thread;
use std::time::{Duration, Instant};

use weir_tests::Kafka;

use super::orders::Load;
use super::source::Source;
use super::trial::{Launch, Mode, Trial};

/// Twenty seconds at 2,000 rows a second. The first half is not counted.
const ROWS: u64 = 40_000;
const TRANSACTION_ROWS: u64 = 2;
const PERIOD: Duration = Duration::from_millis(1);

/// Returns the 99th percentile of the delay, in milliseconds, from just before a transaction is
/// sent.
pub fn p99(kafka: &Kafka, prepare: impl Fn(&Trial<'_>) -> Launch) -> f64 {
    let load = Load {
        transaction_rows: TRANSACTION_ROWS,
        ..Load::usual(ROWS)
    };
    let source = Source::postgres(&load);
    let trial = Trial::new(Mode::Stream, &load, &source, kafka);
    let mut launch = prepare(&trial);
    let mut reader = kafka.reader(&trial.topic());
    let mut session = source.connect();
    let expected = trial.expected(launch.envelope);
    let process = (launch.start)();
    let mut write = move |first: u64| {
        let sent = Instant::now();
        session
            .run(&load.insert(first, first + TRANSACTION_ROWS - 1))
            .expect("write rows");
        sent
    };
    // The first transaction's arrival shows that the program is ready.
    let mut sent = vec![write(0)];
    let mut arrived = Vec::new();
    for _ in 0..TRANSACTION_ROWS {
        arrived.push((reader.receive(), Instant::now()));
    }
    let writer = thread::spawn(move || {
        let began = Instant::now();
        for number in 1..ROWS / TRANSACTION_ROWS {
            thread::sleep((PERIOD * number as u32).saturating_sub(began.elapsed()));
            sent.push(write(number * TRANSACTION_ROWS));
        }
        sent
    });
    for _ in TRANSACTION_ROWS..ROWS {
        arrived.push((reader.receive(), Instant::now()));
    }
    let sent = writer.join().expect("the writer");
    process.terminate();
    let mut delays = Vec::new();
    for (id, (record, at)) in (0..).zip(arrived) {
        assert_eq!(expected.verify_record(&record), id);
        if id >= ROWS / 2 {
            let transaction = (id / TRANSACTION_ROWS) as usize;
            delays.push(at - sent[transaction]);
        }
    }
    delays.sort();
    let p99 = delays[delays.len() * 99 / 100];
    eprintln!("  median {:.1?}, p99 {p99:.1?}", delays[delays.len() / 2]);
    p99.as_secs_f64() * 1e3
}

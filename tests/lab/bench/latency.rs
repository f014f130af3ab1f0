//! From a commit to a consumer, under a steady trickle.

use std::thread;
use std::time::{Duration, Instant};

use weir_tests::Kafka;

use super::orders::{Load, verify_record};
use super::source::Source;
use super::trial::{Launch, Mode, Trial};

/// Twenty seconds at 2,000 rows a second. The first half is not counted.
const ROWS: u64 = 40_000;
const TRANSACTION_ROWS: u64 = 2;
const PERIOD: Duration = Duration::from_millis(1);

/// The 99th percentile, in milliseconds, from just before a transaction is sent.
pub fn p99(kafka: &Kafka, prepare: impl Fn(&Trial<'_>) -> Launch) -> f64 {
    let load = Load {
        transaction_rows: TRANSACTION_ROWS,
        ..Load::usual(ROWS)
    };
    let source = Source::postgres(&load);
    let trial = Trial::new(Mode::Stream, &load, &source, kafka);
    let (mut launch, mut reader, mut session) = (
        prepare(&trial),
        kafka.reader(&trial.topic()),
        source.connect(),
    );
    let (process, envelope) = ((launch.start)(), launch.envelope);
    let mut write = move |first: u64| {
        let sent = Instant::now();
        session
            .run(&load.insert(first, first + TRANSACTION_ROWS - 1))
            .expect("write rows");
        sent
    };
    // The first transaction's arrival shows that the program is ready.
    let mut sent = vec![write(0)];
    let mut arrived: Vec<_> = (0..TRANSACTION_ROWS)
        .map(|_| (reader.receive(), Instant::now()))
        .collect();
    let writer = thread::spawn(move || {
        let began = Instant::now();
        for number in 1..ROWS / TRANSACTION_ROWS {
            thread::sleep((PERIOD * number as u32).saturating_sub(began.elapsed()));
            sent.push(write(number * TRANSACTION_ROWS));
        }
        sent
    });
    arrived.extend((TRANSACTION_ROWS..ROWS).map(|_| (reader.receive(), Instant::now())));
    let sent = writer.join().expect("the writer");
    process.terminate();
    let mut delays = Vec::new();
    for (id, (record, at)) in (0..).zip(arrived) {
        assert_eq!(verify_record(&record, &load, envelope, true), id);
        delays.extend((id >= ROWS / 2).then(|| at - sent[(id / TRANSACTION_ROWS) as usize]));
    }
    delays.sort();
    let p99 = delays[delays.len() * 99 / 100];
    eprintln!("  median {:.1?}, p99 {p99:.1?}", delays[delays.len() / 2]);
    p99.as_secs_f64() * 1e3
}

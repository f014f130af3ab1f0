//! What one request in flight costs over a slow link, and what wins it back safely.
//!
//! Every contender writes the same records to a topic of its own, all at once, through a proxy that delays
//! each byte. Time runs from the first record's arrival at the broker to the last one's, so start-up is left out.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use weir_tests::{Kafka, PATIENCE, Runtime, unique_name, wait_for, wait_within};

const VALUE_BYTES: usize = 1000;
/// What Weir's window counts for one of these records.
const RECORD_BYTES: usize = 1580;
/// Asking more often would load the broker.
const SAMPLING: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// Round trips to try, in milliseconds. With 0 the machine is the limit
    #[arg(long, value_delimiter = ',', default_value = "0,100,200,400")]
    round_trips: Vec<u64>,
    #[arg(long, default_value_t = 48)]
    partitions: i32,
    /// Records of about 1 kB in each run; at least four windows' worth
    #[arg(long, default_value_t = 12_000)]
    records: i64,
    /// The window in MiB. A small one keeps the link the limit on a small machine
    #[arg(long, default_value_t = 4)]
    window: usize,
}

enum Contender {
    /// A bare producer with Weir's settings, but for this many requests in flight.
    Plain(u8),
    /// `runtime run`, with this `[kafka]` key.
    Weir(String),
}

pub fn run(options: &Options) {
    let (kafka, runtime) = (Kafka::builder().proxied().start(), Runtime::new());
    // The envelope makes up the rest of a value.
    let note = "x".repeat(VALUE_BYTES - 120);
    let rows: String = (0..options.records)
        .map(|id| format!("{{\"id\":{id},\"note\":\"{note}\"}}\n"))
        .collect();
    runtime.write("rows", rows);
    let wider = format!("window={}MiB", options.window * 2);
    let keys = ["producers=1", "client.linger.ms=100", &wider, "producers=5"];
    let contenders: Vec<_> = [1, 5]
        .map(Contender::Plain)
        .into_iter()
        .chain(keys.map(|key| Contender::Weir(key.into())))
        .collect();

    let heads: String = contenders
        .iter()
        .map(|contender| match contender {
            Contender::Plain(in_flight) => format!(" Plain, {in_flight} in flight |"),
            Contender::Weir(key) => format!(" Weir, {key} |"),
        })
        .collect();
    println!(
        "Records a second\n\n| Round trip |{heads}\n|--:|{}",
        "--:|".repeat(contenders.len())
    );
    let topics: Vec<_> = contenders.iter().map(|_| unique_name("flight")).collect();
    topics
        .iter()
        .for_each(|topic| kafka.create_topic(topic, options.partitions, &[]));
    for &round_trip in &options.round_trips {
        kafka
            .proxies()
            .for_each(|proxy| proxy.set_delay(Duration::from_millis(round_trip) / 2));
        let cells: String = thread::scope(|scope| {
            let start = |(contender, topic)| {
                let (kafka, runtime) = (&kafka, &runtime);
                scope.spawn(move || measure(kafka, runtime, contender, topic, options))
            };
            let runs: Vec<_> = contenders
                .iter()
                .zip(topics.iter().map(String::as_str))
                .map(start)
                .collect();
            runs.into_iter()
                .map(|run| format!(" {:.0} |", run.join().expect("the run ends well")))
                .collect()
        });
        println!("| {round_trip} ms |{cells}");
    }
}

/// Records a second.
fn measure(
    kafka: &Kafka,
    runtime: &Runtime,
    contender: &Contender,
    topic: &str,
    options: &Options,
) -> f64 {
    let (reader, brokers) = (kafka.reader(topic), kafka.proxied_bootstrap());
    let reach = |count| {
        wait_within(PATIENCE * 5, "records to arrive", || {
            thread::sleep(SAMPLING);
            Some((
                reader.end_offsets().filter(|&end| end >= count)?,
                Instant::now(),
            ))
        })
    };
    let (before, _) = reach(0);
    let rate = thread::scope(|scope| {
        let running = match contender {
            Contender::Plain(in_flight) => {
                scope.spawn(|| produce(&brokers, topic, *in_flight, options));
                None
            }
            Contender::Weir(key) => {
                let (name, window) = (
                    unique_name("flight"),
                    format!("window={}MiB", options.window),
                );
                let source = [
                    "run",
                    "--source=rows",
                    "--key=id",
                    "--table",
                    topic,
                    "--name",
                    &name,
                ];
                Some(
                    runtime.start(
                        source
                            .into_iter()
                            .chain(["--kafka", &brokers, "--opt", &window, "--opt", key]),
                    ),
                )
            }
        };
        let ((first, start), (last, end)) = (reach(before + 1), reach(before + options.records));
        running
            .into_iter()
            .for_each(|running| _ = running.wait().expect_success());
        (last - first) as f64 / (end - start).as_secs_f64()
    });
    assert_eq!(
        reach(0).0 - before,
        options.records,
        "every record arrives once"
    );
    rate
}

fn produce(brokers: &str, topic: &str, in_flight: u8, options: &Options) {
    let (in_flight, queued) = (
        in_flight.to_string(),
        ((options.window << 20) / RECORD_BYTES).to_string(),
    );
    let settings = [
        ("bootstrap.servers", brokers),
        ("max.in.flight", &in_flight),
        ("enable.idempotence", "true"),
        ("enable.gapless.guarantee", "true"),
        ("message.timeout.ms", "0"),
        ("partitioner", "murmur2_random"),
        ("linger.ms", "3"),
        ("queue.buffering.max.messages", &queued),
    ];
    let config: ClientConfig = settings
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    let producer: ThreadedProducer<DefaultProducerContext> =
        config.create().expect("create a producer");
    let value = "x".repeat(VALUE_BYTES);
    for id in 0..options.records {
        let key = format!("{{\"id\":{id}}}");
        wait_for("room in the queue", || {
            match producer.send(BaseRecord::to(topic).key(&key).payload(&value)) {
                Ok(()) => Some(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => None,
                Err((error, _)) => panic!("produce: {error}"),
            }
        });
    }
    producer.flush(PATIENCE).expect("flush the producer");
}

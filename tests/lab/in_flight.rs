//! What one request in flight costs over a slow link, and what wins it back safely.
//!
//! Every contender writes the same records to a topic of its own, all at once, through a proxy that
//! delays each byte. Time runs from the first record's arrival at the broker to the last one's, so
//! start-up is left out.

use std::thread;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use weir_tests::{
    Kafka, Process, Runtime, TopicReader, WAIT_LIMIT, unique_name, wait_for, wait_within,
};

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

impl Contender {
    fn title(&self) -> String {
        match self {
            Self::Plain(in_flight) => format!("Plain, {in_flight} in flight"),
            Self::Weir(key) => format!("Weir, {key}"),
        }
    }
}

/// How many records a topic had at a moment.
struct Progress {
    records: i64,
    at: Instant,
}

/// The proxied broker, and the folder in which Weir finds its rows.
struct Experiment<'a> {
    kafka: Kafka,
    runtime: Runtime,
    options: &'a Options,
}

pub fn run(options: &Options) {
    let experiment = Experiment::start(options);
    let contenders = [
        Contender::Plain(1),
        Contender::Plain(5),
        Contender::Weir("producers=1".into()),
        Contender::Weir("client.linger.ms=100".into()),
        Contender::Weir(format!("window={}MiB", options.window * 2)),
        Contender::Weir("producers=5".into()),
    ];
    let titles: Vec<_> = contenders.iter().map(Contender::title).collect();
    println!("Records a second\n");
    println!("| Round trip | {} |", titles.join(" | "));
    println!("|--:|{}", "--:|".repeat(contenders.len()));

    let topics: Vec<_> = contenders.iter().map(|_| unique_name("flight")).collect();
    for topic in &topics {
        experiment
            .kafka
            .create_topic(topic, options.partitions, &[]);
    }
    for &round_trip in &options.round_trips {
        for proxy in experiment.kafka.proxies() {
            proxy.set_delay(Duration::from_millis(round_trip) / 2);
        }
        let mut row = format!("| {round_trip} ms |");
        thread::scope(|scope| {
            let mut runs = Vec::new();
            for (contender, topic) in contenders.iter().zip(&topics) {
                runs.push(scope.spawn(|| experiment.records_per_second(contender, topic)));
            }
            for run in runs {
                row += &format!(" {:.0} |", run.join().expect("the run ends well"));
            }
        });
        println!("{row}");
    }
}

impl<'a> Experiment<'a> {
    fn start(options: &'a Options) -> Self {
        let kafka = Kafka::builder().proxied().start();
        let runtime = Runtime::new();
        // The envelope makes up the rest of a value.
        let note = "x".repeat(VALUE_BYTES - 120);
        let rows: String = (0..options.records)
            .map(|id| format!("{{\"id\":{id},\"note\":\"{note}\"}}\n"))
            .collect();
        runtime.write("rows", rows);
        Self {
            kafka,
            runtime,
            options,
        }
    }

    fn records_per_second(&self, contender: &Contender, topic: &str) -> f64 {
        let reader = self.kafka.reader(topic);
        let brokers = self.kafka.proxied_bootstrap();
        let before = wait_for_records(&reader, 0).records;
        let rate = thread::scope(|scope| {
            let weir = match contender {
                Contender::Plain(in_flight) => {
                    scope.spawn(|| produce(&brokers, topic, *in_flight, self.options));
                    None
                }
                Contender::Weir(key) => Some(self.start_weir(&brokers, topic, key)),
            };
            let first = wait_for_records(&reader, before + 1);
            let last = wait_for_records(&reader, before + self.options.records);
            if let Some(weir) = weir {
                weir.wait().expect_success();
            }
            (last.records - first.records) as f64 / (last.at - first.at).as_secs_f64()
        });
        let arrived = wait_for_records(&reader, 0).records - before;
        assert_eq!(arrived, self.options.records, "every record arrives once");
        rate
    }

    fn start_weir(&self, brokers: &str, topic: &str, key: &str) -> Process {
        let name = unique_name("flight");
        let window = self.options.window;
        let command = format!(
            "run --source=rows --key=id --table {topic} --name {name} --kafka {brokers} \
             --opt window={window}MiB --opt {key}"
        );
        self.runtime.start(command.split(' '))
    }
}

/// Waits until the topic has at least `count` records.
fn wait_for_records(reader: &TopicReader, count: i64) -> Progress {
    wait_within(WAIT_LIMIT * 5, "records to arrive", || {
        thread::sleep(SAMPLING);
        let records = reader.end_offsets()?;
        let at = Instant::now();
        (records >= count).then_some(Progress { records, at })
    })
}

fn produce(brokers: &str, topic: &str, in_flight: u8, options: &Options) {
    let queued = (options.window << 20) / RECORD_BYTES;
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("max.in.flight", in_flight.to_string())
        .set("enable.idempotence", "true")
        .set("enable.gapless.guarantee", "true")
        .set("message.timeout.ms", "0")
        .set("partitioner", "murmur2_random")
        .set("linger.ms", "3")
        .set("queue.buffering.max.messages", queued.to_string());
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
    producer.flush(WAIT_LIMIT).expect("flush the producer");
}

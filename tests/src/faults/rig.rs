//! A pipeline with all that surrounds it: writers, a database and three brokers behind proxies, and an auditor.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use super::Source;
use super::audit::{Audit, Totals};
use super::writers::{TABLE, Writers};
use crate::{Kafka, Process, Proxy, Runtime, TopicReader, wait_until};

const PARTITIONS: usize = 6;
/// After how long Weir gives up a silent database, and its Kafka client a silent broker.
pub const TIME_OUT: Duration = Duration::from_secs(3);
/// With these two, a snapshot lasts long enough to be struck several times, while its source is still reading.
const SMALL_WINDOW: [&str; 2] = ["--opt", "kafka.window=1MiB"];
const SLOW_NETWORK: Duration = Duration::from_millis(10);

pub struct Rig {
    weir: Option<Process>,
    writers: Writers,
    reader: TopicReader,
    /// The table's full name, which is also its topic's.
    pub table: String,
    pub audit: Audit,
    pub source: Arc<dyn Source>,
    pub to_database: Proxy,
    pub kafka: Kafka,
    pub outage: Duration,
    runtime: Runtime,
    arguments: Vec<String>,
    /// Whether a stop in this episode ran out of time for its acknowledgements, and said so.
    pub stop_timed_out: bool,
    is_slowed: bool,
    /// A statement from which on every change must be streamed.
    first_serial: u64,
}

impl Rig {
    /// Starts all but the pipeline.
    pub fn start(source: impl Source + 'static, random: Rng, outage: Duration) -> Self {
        let kafka = Kafka::builder()
            .nodes(3)
            .proxied()
            .property("broker.session.timeout.ms", "4000");
        // A broker that is back soon leads again, so that losing it means something the next time too.
        let kafka = kafka
            .property("leader.imbalance.check.interval.seconds", "5")
            .start();
        let source: Arc<dyn Source> = Arc::new(source);
        let (writers, to_database) = (
            Writers::start(source.clone(), random),
            Proxy::start(source.port()),
        );
        let table = source.enrol(TABLE);
        kafka.create_topic(&table, PARTITIONS as i32, &[("min.insync.replicas", "2")]);
        let arguments = format!(
            "run --name faults --state-dir state --source {} --table {table} --transform mask --set columns=email \
             --kafka {} --opt source.stall_timeout={time_out}ms \
             --opt kafka.client.socket.timeout.ms={time_out}",
            source.url(to_database.port()),
            kafka.proxied_bootstrap(),
            time_out = TIME_OUT.as_millis(),
        );
        Self {
            weir: None,
            writers,
            reader: kafka.reader(&table),
            table,
            audit: Audit::default(),
            source,
            to_database,
            kafka,
            outage,
            runtime: Runtime::new(),
            arguments: arguments.split(' ').map(str::to_owned).collect(),
            stop_timed_out: false,
            is_slowed: false,
            first_serial: 0,
        }
    }

    /// Brings the pipeline to where an episode starts: early in a snapshot, or streaming.
    pub fn begin(&mut self, in_snapshot: bool) {
        let is_first = self.weir.is_none();
        (self.is_slowed, self.stop_timed_out) = (in_snapshot, false);
        self.kafka.proxies().for_each(|proxy| {
            proxy.set_delay(if in_snapshot {
                SLOW_NETWORK
            } else {
                Duration::ZERO
            })
        });
        if is_first {
            self.launch(&[]);
        } else if in_snapshot {
            self.terminate();
            self.launch(&["--resnapshot", &self.table.clone()]);
        } else {
            return;
        }
        let reads = self.audit.reads;
        self.wait_until("a snapshot to begin", |rig| rig.audit.reads > reads);
        if is_first {
            self.first_serial = self.writers.serial();
        }
        if !in_snapshot {
            self.catch_up();
        }
    }

    pub fn launch(&mut self, more: &[&str]) {
        let window = SMALL_WINDOW.iter().filter(|_| self.is_slowed);
        let arguments = self
            .arguments
            .iter()
            .map(String::as_str)
            .chain(window.chain(more).copied());
        self.weir = Some(self.runtime.start(arguments));
    }

    pub fn take_process(&mut self) -> Process {
        self.weir.take().expect("the pipeline is running")
    }

    pub fn terminate(&mut self) {
        let log = self.take_process().terminate().expect_success().stderr;
        log.lines()
            .filter(|line| line.contains("the next run sends them again"))
            .for_each(|line| {
                eprintln!("{line}");
                self.stop_timed_out = true;
            });
    }

    pub fn log(&self) -> String {
        self.weir
            .as_ref()
            .expect("the pipeline is running")
            .stderr()
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.runtime.path().join("state/faults.checkpoint")
    }

    /// Whether the saved checkpoint has rows of the table left to read.
    pub fn is_in_snapshot(&self) -> bool {
        let saved = fs::read(self.checkpoint())
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        let tables = saved
            .as_ref()
            .and_then(|saved| saved["state"]["source"]["tables"].as_object());
        !tables.is_some_and(|tables| tables.values().any(|table| table["snapshot"] == "done"))
    }

    /// Audits the topic meanwhile. Fails at once if the pipeline ends, since no fault is to make it.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            self.attend();
            condition(self)
        });
    }

    /// Lets a fault last, or the next one wait.
    pub fn pass(&mut self, time: Duration) {
        let began = Instant::now();
        while began.elapsed() < time {
            self.attend();
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits until an interrupted snapshot is under way again, or over.
    pub fn wait_for_snapshot_rows(&mut self) {
        self.attend();
        let reads = self.audit.reads;
        self.wait_until("the snapshot to go on", |rig| {
            rig.audit.reads > reads + 1_000 || !rig.is_in_snapshot()
        });
    }

    /// Waits until the audit has seen all that has been committed, and any repeats that are to come.
    pub fn catch_up(&mut self) {
        self.kafka
            .proxies()
            .for_each(|proxy| proxy.set_delay(Duration::ZERO));
        self.wait_until("the snapshot to end", |rig| !rig.is_in_snapshot());
        self.audit.await_marker(self.writers.mark());
        self.wait_until("the pipeline to catch up", |rig| {
            rig.audit.marked_partitions() == Some(PARTITIONS)
        });
    }

    /// Stops the writers and the pipeline, and audits the topic afresh, as the brokers hold it after all the faults.
    pub fn finish(mut self) -> Totals {
        self.writers.stop();
        self.catch_up();
        self.take_process().terminate().expect_success();
        let mut audit = Audit::default();
        self.kafka
            .reader(&self.table)
            .read_to_end(|record| audit.take(&record));
        assert_eq!(
            audit.records, self.audit.records,
            "the topic no longer holds what was read from it"
        );
        audit.compare(&self.writers.truth(), self.first_serial)
    }

    fn attend(&mut self) {
        assert!(
            self.weir.as_mut().is_none_or(Process::is_running),
            "the pipeline has ended by itself"
        );
        self.reader
            .poll()
            .iter()
            .for_each(|record| self.audit.take(record));
    }
}

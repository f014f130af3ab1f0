//! Kafka topics as a source.
//!
//! The group's offsets are the position. They are committed from the saved checkpoint alone, so never before the output
//! is acknowledged. A member gives up its partitions only once all that it has read of them is out, which keeps each key
//! in order through a rebalance. A batch holds one partition, so that a stop inside it has one exact offset.

mod records;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::ConsumerGroupMetadata;
use tokio::runtime::Handle;
use weir_formats::Registry;
use weir_kafka::{ConsumerSettings, Offsets, Place, Polled, Reader};
use weir_model::{Batch, Class, Error, Findings, Mark, Progress, Result};

use self::records::Records;
use crate::{Feed, SourceSettings, SourceStatus, Start};

const WAIT: Duration = Duration::from_millis(100);

/// The group, and this member's generation in it.
pub type Membership = Arc<Mutex<Option<Arc<ConsumerGroupMetadata>>>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RecordFormat {
    /// Envelopes, then plain rows, then bytes.
    #[default]
    Auto,
    Envelope,
    Row,
    Bytes,
}

#[derive(Clone, Debug)]
pub struct TopicSettings {
    pub consumer: ConsumerSettings,
    pub group: String,
    pub format: RecordFormat,
    pub registry: Option<Arc<Registry>>,
    /// Whether the pipeline changes nothing, so that even Weir's own headers are neither taken off nor added.
    pub verbatim: bool,
}

#[derive(Clone)]
pub(crate) struct TopicSource {
    settings: SourceSettings,
    pub topics: TopicSettings,
}

/// What `inspect` finds.
pub struct TopicSurvey {
    pub cluster: String,
    pub topics: Vec<Arc<str>>,
}

async fn off_the_reactor<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
        .await
        .map_err(|error| Error::fatal(format!("reading topics failed: {error}")))?
}

impl TopicSource {
    pub fn new(settings: SourceSettings) -> Result<Self> {
        let topics = settings
            .topics
            .clone()
            .ok_or_else(|| Error::usage("a kafka:// source needs its topics"))?;
        Ok(Self { settings, topics })
    }

    pub async fn survey(
        &self,
        progress: &Progress,
        findings: &mut Findings,
    ) -> Option<TopicSurvey> {
        if progress.position.is_some() {
            findings.problems.push(
                Error::fatal("the checkpoint belongs to another source")
                    .remedy("use another --name"),
            );
        }
        let consumer = self.topics.consumer.clone();
        let survey = off_the_reactor(move || {
            let cluster = weir_kafka::identify(&consumer.connection, &consumer.client_config())?;
            let reader = Reader::open(
                &ConsumerSettings {
                    end: Some(Place::Earliest),
                    ..consumer
                },
                None,
            )?;
            Ok(TopicSurvey {
                cluster,
                topics: reader.topics().cloned().collect(),
            })
        });
        let survey = findings.note(survey.await)?;
        findings.passed.push(format!(
            "{} has {} of the topics to read",
            survey.cluster,
            survey.topics.len()
        ));
        findings.warnings.extend(
            survey
                .topics
                .is_empty()
                .then(|| Error::usage("no topic matches `topic_pattern` yet")),
        );
        Some(survey)
    }

    pub async fn sample(&self, rows: usize) -> Result<Vec<Batch>> {
        let source = self.clone();
        off_the_reactor(move || {
            let consumer = source.topics.consumer.clone();
            let mut reader = Reader::open(
                &ConsumerSettings {
                    end: Some(Place::Latest),
                    retries: Some(0),
                    ..consumer
                },
                None,
            )?;
            let (mut records, mut batch) = (
                Records::new(&source.settings, &source.topics),
                Batch::default(),
            );
            while batch.len() < rows {
                match reader.poll(WAIT, |topic, message| {
                    records.decode(topic, message, &mut batch)
                })? {
                    Polled::Record(decoded) => decoded?,
                    Polled::Done => break,
                    _ => {}
                }
            }
            Ok(vec![batch])
        })
        .await
    }

    pub async fn run(&self, feed: Feed, start: &Start, status: Arc<SourceStatus>) -> Result<()> {
        let (source, start, reactor) = (self.clone(), start.clone(), Handle::current());
        off_the_reactor(move || {
            let mut consumer = source.topics.consumer.clone();
            consumer.end = consumer
                .end
                .or(start.until_caught_up.then_some(Place::Latest));
            let reader = Reader::open(&consumer, (!start.trial).then_some(&source.topics.group))?;
            let records = Records::new(&source.settings, &source.topics);
            let mut run = Run {
                reader,
                records,
                feed,
                reactor,
                status,
                transaction: start.transaction,
                seen: Offsets::new(),
                batch: Batch::default(),
                next: None,
            };
            let ended = run.follow();
            run.send();
            ended.and(run.settle())
        })
        .await
    }
}

struct Run {
    reader: Reader,
    records: Records,
    feed: Feed,
    reactor: Handle,
    status: Arc<SourceStatus>,
    transaction: Option<Membership>,
    /// The checkpoint's offsets as they were last committed. One that has not moved may be another member's by now.
    seen: Offsets,
    batch: Batch,
    /// The batch's partition, and the offset after its last record.
    next: Option<((Arc<str>, i32), i64)>,
}

impl Run {
    fn follow(&mut self) -> Result<()> {
        tracing::info!("reading {} topics", self.reader.topics().count());
        while !self.feed.is_stopping() {
            let wait = if self.next.is_some() {
                Duration::ZERO
            } else {
                WAIT
            };
            let (records, batch, next) = (&mut self.records, &mut self.batch, &mut self.next);
            let mut finished = None;
            let polled = self.reader.poll(wait, |topic, message| {
                let (partition, offset) = records::place_of(message);
                if next
                    .as_ref()
                    .is_some_and(|((known, number), _)| (known, *number) != (topic, partition))
                {
                    finished = Some(seal(batch, next));
                }
                records
                    .decode(topic, message, batch)
                    .map(|()| *next = Some(((topic.clone(), partition), offset + 1)))
            });
            finished
                .into_iter()
                .for_each(|mut batch| self.forward(&mut batch));
            match polled? {
                Polled::Record(decoded) if !self.batch.is_full() => {
                    decoded?;
                    continue;
                }
                Polled::Record(decoded) => decoded?,
                Polled::Idle if self.reader.is_well() => self.status.recovered(),
                Polled::Idle => {}
                Polled::Assigned => self
                    .transaction
                    .iter()
                    .for_each(|slot| *slot.lock() = self.reader.membership().map(Arc::new)),
                Polled::Done => break,
                Polled::Trouble(error) => self.report(&error),
                Polled::Revoked => {
                    self.send();
                    self.settle().or_else(|error| self.tolerate(error))?;
                    self.seen = self.feed.saved().offsets.clone();
                }
            }
            self.send();
            self.commit().or_else(|error| self.tolerate(error))?;
        }
        Ok(())
    }

    fn report(&self, error: &Error) {
        tracing::warn!("{}; still trying", error.cause);
        self.status.failed(error);
    }

    /// A commit that fails can only cause repeats.
    fn tolerate(&self, error: Error) -> Result<()> {
        (error.class == Class::Environment)
            .then(|| self.report(&error))
            .ok_or(error)
    }

    fn send(&mut self) {
        let mut batch = seal(&mut self.batch, &mut self.next);
        self.forward(&mut batch);
    }

    fn forward(&self, batch: &mut Batch) {
        self.reactor.block_on(async {
            tokio::select! {
                () = self.feed.send(batch) => {}
                () = self.feed.stopping() => {}
            }
        });
    }

    fn settle(&mut self) -> Result<()> {
        self.reactor.block_on(self.feed.settle());
        self.commit()
    }

    fn commit(&mut self) -> Result<()> {
        if self.transaction.is_some() {
            return Ok(());
        }
        let saved = self.feed.saved();
        let moved = saved
            .offsets
            .iter()
            .filter(|(key, offset)| self.seen.get(key) != Some(offset));
        let mut moved: Offsets = moved.map(|(key, offset)| (key.clone(), *offset)).collect();
        self.reader
            .commit(&moved)
            .map(|()| self.seen.append(&mut moved))
    }
}

fn seal(batch: &mut Batch, next: &mut Option<((Arc<str>, i32), i64)>) -> Batch {
    batch.marks.extend(
        next.take()
            .map(|(partition, offset)| Mark::Offset(partition, offset)),
    );
    std::mem::take(batch)
}

//! Reads a range of some topics, alone or as a member of a group. Its calls block.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{
    BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use weir_model::{Class, Error, Result};

use crate::{ConsumerSettings, Health, Place, unusable};

/// How often topics are listed again, which is also how an outage is noticed.
const LOOK_EVERY: Duration = Duration::from_secs(5);

/// By topic and partition.
pub type Offsets = BTreeMap<(Arc<str>, i32), i64>;

pub enum Polled<T> {
    Record(T),
    Idle,
    Assigned,
    /// The group wants the partitions back, and gets them at the next poll. Commit before that.
    Revoked,
    /// Each partition of this reader has reached its end.
    Done,
    /// A request has failed, and will be tried again.
    Trouble(Error),
}

enum Turn {
    Take(Vec<(Arc<str>, i32)>),
    Give,
}

/// Leaves each rebalance to `poll`, so that the caller can finish its work in between.
#[derive(Default)]
struct Context {
    health: Health,
    turn: Mutex<Option<Turn>>,
    closing: AtomicBool,
}

pub struct Reader {
    consumer: BaseConsumer<Context>,
    settings: ConsumerSettings,
    in_group: bool,
    topics: HashSet<Arc<str>>,
    /// For the partitions that were there at first. A later one is read from its start.
    starts: Offsets,
    ends: Option<Offsets>,
    /// The partitions that are assigned, and have not reached their end.
    open: Option<HashMap<Arc<str>, HashSet<i32>>>,
    owes_partitions: bool,
    looked: Instant,
    failures: usize,
}

impl Reader {
    pub fn open(settings: &ConsumerSettings, group: Option<&str>) -> Result<Self> {
        let mut config = settings.client_config();
        // The library wants a name even where no group is joined, and then asks no broker about it.
        config.set("group.id", group.unwrap_or("weir-reader"));
        let mut reader = Self {
            consumer: config
                .create_with_context(Context::default())
                .map_err(unusable)?,
            settings: settings.clone(),
            in_group: group.is_some(),
            topics: HashSet::new(),
            starts: Offsets::new(),
            ends: None,
            open: None,
            owes_partitions: false,
            looked: Instant::now(),
            failures: 0,
        };
        let partitions = reader.list()?;
        if let Some(wanted) = settings.partition.filter(|_| partitions.is_empty()) {
            return Err(Error::usage(format!("there is no partition {wanted}")));
        }
        reader.starts = reader.resolve(&partitions, settings.start)?;
        reader.ends = settings
            .end
            .map(|end| reader.resolve(&partitions, end))
            .transpose()?;
        reader.follow(partitions)?;
        Ok(reader)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.topics.iter()
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &(Arc<str>, i32)> {
        self.starts.keys()
    }

    pub(crate) fn ends(&self) -> impl Iterator<Item = i64> {
        self.ends.iter().flat_map(|ends| ends.values().copied())
    }

    /// Holds from one `Polled::Assigned` to the next.
    pub fn membership(&self) -> Option<ConsumerGroupMetadata> {
        self.consumer.group_metadata()
    }

    fn list(&self) -> Result<Vec<(Arc<str>, i32)>> {
        let ConsumerSettings {
            selection,
            timeout,
            partition,
            ..
        } = &self.settings;
        let only = if let ([only], None) = (&selection.topics[..], &selection.pattern) {
            Some(only.as_str())
        } else {
            None
        };
        let metadata = self
            .consumer
            .fetch_metadata(only, *timeout)
            .map_err(|error| self.explain(&error))?;
        if let Some(missing) = selection.topics.iter().find(|name| {
            metadata
                .topics()
                .iter()
                .all(|topic| topic.name() != *name || topic.partitions().is_empty())
        }) {
            // A broker that has just started can still be without it.
            let class = if self.topics.is_empty() {
                Class::Fatal
            } else {
                Class::Environment
            };
            let error = Error::fatal(format!(
                "topic {missing} does not exist, or this user may not describe it"
            ));
            return Err(Error {
                class,
                ..error.remedy("check its name, and grant Read on it")
            });
        }
        let mut found = Vec::new();
        for topic in metadata
            .topics()
            .iter()
            .filter(|topic| selection.has(topic.name()))
        {
            let (name, numbers) = (
                Arc::<str>::from(topic.name()),
                topic.partitions().iter().map(|one| one.id()),
            );
            found.extend(
                numbers
                    .filter(|number| partition.is_none_or(|only| only == *number))
                    .map(|number| (name.clone(), number)),
            );
        }
        Ok(found)
    }

    /// Takes up topics and partitions that are new.
    fn follow(&mut self, partitions: Vec<(Arc<str>, i32)>) -> Result<()> {
        let topics: HashSet<_> = partitions.iter().map(|(topic, _)| topic.clone()).collect();
        if self.in_group && !topics.is_empty() && topics != self.topics {
            let names: Vec<_> = topics.iter().map(|topic| &**topic).collect();
            self.consumer
                .subscribe(&names)
                .map_err(|error| self.explain(&error))?;
        } else if !self.in_group && (self.open.is_none() || self.ends.is_none()) {
            let open = self.open.get_or_insert_default();
            let is_new = |(topic, number): &(Arc<str>, i32)| {
                open.get(topic).is_none_or(|known| !known.contains(number))
            };
            let new: Vec<_> = partitions.into_iter().filter(is_new).collect();
            self.take(&new)?;
        }
        self.topics.extend(topics);
        Ok(())
    }

    /// An offset outside a partition counts as its nearer end.
    fn resolve(&self, partitions: &[(Arc<str>, i32)], place: Place) -> Result<Offsets> {
        let ask = |wanted| {
            let list = list_of(partitions.iter().map(|key| (key, wanted)))?;
            if partitions.is_empty() {
                return Ok(Offsets::new());
            }
            let answer = self.consumer.offsets_for_times(list, self.settings.timeout);
            self.read_list(&answer.map_err(|error| self.explain(&error))?)
        };
        Ok(match place {
            Place::Earliest => ask(Offset::Beginning)?,
            Place::Exactly(offset) => partitions.iter().map(|key| (key.clone(), offset)).collect(),
            Place::Latest => ask(Offset::End)?,
            Place::Time(millis) => ask(Offset::End)?
                .into_iter()
                .chain(ask(Offset::Offset(millis))?)
                .collect(),
            Place::Offset(offset) => {
                let first = ask(Offset::Beginning)?;
                let within = |(key, end): (_, i64)| {
                    (
                        offset.min(end).max(first.get(&key).copied().unwrap_or(0)),
                        key,
                    )
                };
                ask(Offset::End)?
                    .into_iter()
                    .map(within)
                    .map(|(offset, key)| (key, offset))
                    .collect()
            }
        })
    }

    pub(crate) fn read_list(&self, list: &TopicPartitionList) -> Result<Offsets> {
        let mut offsets = Offsets::new();
        for entry in list.elements() {
            entry.error().map_err(|error| {
                self.explain(&error)
                    .within(format_args!("topic {}", entry.topic()))
            })?;
            if let Offset::Offset(offset) = entry.offset() {
                offsets.insert((entry.topic().into(), entry.partition()), offset);
            }
        }
        Ok(offsets)
    }

    fn take(&mut self, partitions: &[(Arc<str>, i32)]) -> Result<()> {
        let mut from = Offsets::new();
        if self.in_group && !partitions.is_empty() {
            let list = list_of(partitions.iter().map(|key| (key, Offset::Invalid)))?;
            let committed = self.consumer.committed_offsets(list, self.settings.timeout);
            from = self.read_list(&committed.map_err(|error| self.explain(&error))?)?;
        }
        let fresh = partitions.iter().filter(|key| !from.contains_key(key));
        let (known, later): (Vec<_>, Vec<_>) = fresh
            .cloned()
            .partition(|key| self.starts.contains_key(key));
        let mut fresh = self.resolve(&later, Place::Earliest)?;
        fresh.extend(
            known
                .into_iter()
                .map(|key| (self.starts[&key], key))
                .map(|(offset, key)| (key, offset)),
        );
        // Otherwise a restart would take "latest" anew, and pass over what came meanwhile.
        self.commit(&fresh)?;
        from.append(&mut fresh);
        from.retain(|key, offset| {
            self.ends
                .as_ref()
                .is_none_or(|ends| ends.get(key).is_some_and(|end| *offset < *end))
        });
        let list = list_of(
            from.iter()
                .map(|(key, offset)| (key, Offset::Offset(*offset))),
        )?;
        let assigned = if self.in_group {
            self.consumer.assign(&list)
        } else {
            self.consumer.incremental_assign(&list)
        };
        assigned.map_err(|error| self.explain(&error))?;
        let open = self.open.get_or_insert_default();
        from.into_keys()
            .for_each(|(topic, number)| _ = open.entry(topic).or_default().insert(number));
        Ok(())
    }

    /// Each offset is that of the next record to read. Without a group, this does nothing.
    pub fn commit(&self, offsets: &Offsets) -> Result<()> {
        if !self.in_group || offsets.is_empty() {
            return Ok(());
        }
        let list = list_of(
            offsets
                .iter()
                .map(|(key, offset)| (key, Offset::Offset(*offset))),
        )?;
        self.consumer
            .commit(&list, CommitMode::Sync)
            .map_err(|error| self.explain(&error).within("cannot commit offsets"))
    }

    pub fn poll<T>(
        &mut self,
        wait: Duration,
        each: impl FnOnce(&Arc<str>, &BorrowedMessage<'_>) -> T,
    ) -> Result<Polled<T>> {
        match self.next(wait, each) {
            Err(error) if error.class == Class::Environment => {
                self.failures += 1;
                if self
                    .settings
                    .retries
                    .is_some_and(|retries| self.failures > retries)
                {
                    return Err(Error::fatal(error.cause)
                        .remedy("check the brokers, or raise `timeout` or `retries`"));
                }
                std::thread::sleep(wait);
                Ok(Polled::Trouble(error))
            }
            polled => polled,
        }
    }

    pub fn is_well(&self) -> bool {
        self.failures == 0
    }

    fn next<T>(
        &mut self,
        wait: Duration,
        each: impl FnOnce(&Arc<str>, &BorrowedMessage<'_>) -> T,
    ) -> Result<Polled<T>> {
        if std::mem::take(&mut self.owes_partitions) {
            self.open = None;
            self.consumer
                .unassign()
                .map_err(|error| self.explain(&error))?;
        }
        let turn = self.consumer.context().turn.lock().take();
        match turn {
            Some(Turn::Give) => {
                self.owes_partitions = true;
                return Ok(Polled::Revoked);
            }
            Some(Turn::Take(partitions)) => {
                self.take(&partitions).inspect_err(|_| {
                    *self.consumer.context().turn.lock() = Some(Turn::Take(partitions))
                })?;
                return Ok(Polled::Assigned);
            }
            None => {}
        }
        if self.ends.is_some()
            && (self.topics.is_empty() || self.open.as_ref().is_some_and(HashMap::is_empty))
        {
            return Ok(Polled::Done);
        }
        if !wait.is_zero() && self.looked.elapsed() > LOOK_EVERY {
            self.looked = Instant::now();
            self.follow(self.list()?)?;
            self.failures = 0;
        }
        let end_of =
            |topic: &Arc<str>, number| self.ends.as_ref()?.get(&(topic.clone(), number)).copied();
        let mut finished = Vec::new();
        let polled = match self.consumer.poll(wait) {
            Some(Ok(message)) => {
                let (topic, number) = (
                    self.topics.get(message.topic()).cloned(),
                    message.partition(),
                );
                let topic = topic.unwrap_or_else(|| message.topic().into());
                let end = end_of(&topic, number).unwrap_or(i64::MAX);
                finished.extend((message.offset() >= end - 1).then(|| (topic.clone(), number)));
                if message.offset() < end {
                    Polled::Record(each(&topic, &message))
                } else {
                    Polled::Idle
                }
            }
            // The last offsets can belong to markers, or to records that were compacted away or aborted.
            Some(Err(KafkaError::PartitionEOF(_))) if self.ends.is_some() => {
                let positions = self
                    .consumer
                    .position()
                    .map_err(|error| self.explain(&error))?;
                let reached = self.read_list(&positions)?.into_iter();
                finished.extend(
                    reached
                        .filter(|((topic, number), at)| end_of(topic, *number) <= Some(*at))
                        .map(|(key, _)| key),
                );
                Polled::Idle
            }
            Some(Err(KafkaError::PartitionEOF(_))) | None => Polled::Idle,
            Some(Err(error)) => match self.explain(&error) {
                // The library retries by itself, and `list` shows whether that works.
                passing if passing.class == Class::Environment => Polled::Idle,
                lasting => return Err(lasting),
            },
        };
        finished.into_iter().try_for_each(|key| self.finish(&key))?;
        Ok(polled)
    }

    fn finish(&mut self, key: &(Arc<str>, i32)) -> Result<()> {
        let open = self.open.get_or_insert_default();
        if open
            .get_mut(&key.0)
            .is_some_and(|numbers| numbers.remove(&key.1))
        {
            open.retain(|_, numbers| !numbers.is_empty());
            self.consumer
                .pause(&list_of([(key, Offset::Invalid)])?)
                .map_err(|error| self.explain(&error))?;
        }
        Ok(())
    }

    fn explain(&self, error: &KafkaError) -> Error {
        let refusal = self
            .consumer
            .context()
            .health
            .fault()
            .filter(|fault| fault.class == Class::Fatal);
        let (cause, remedy) = match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed) => (
                "a topic that is read is forbidden",
                "grant this user Read on it",
            ),
            Some(Code::GroupAuthorizationFailed) => (
                "the group is forbidden",
                "grant this user Read on it, or set `group_id`",
            ),
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => (
                "records were deleted from a topic before they were read",
                "to go on without them, reset the group's offsets with kafka-consumer-groups.sh, or set another `group_id`",
            ),
            Some(Code::InconsistentGroupProtocol) => (
                "the group has members of another kind",
                "set another `group_id`",
            ),
            Some(Code::InvalidSessionTimeout) => (
                "the brokers refuse this session.timeout.ms",
                "keep within their bounds",
            ),
            Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented) => (
                "a record is damaged, or in a form that cannot be read",
                "see the broker's log",
            ),
            Some(Code::Fatal | Code::FencedInstanceId) => (
                "another member has taken this one's place",
                "run only one of them",
            ),
            _ => {
                let brokers = self.settings.connection.bootstrap.join(",");
                return refusal.unwrap_or_else(|| {
                    Error::environment(format!("cannot read from Kafka at {brokers}: {error}"))
                });
            }
        };
        Error::fatal(cause).remedy(remedy)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.consumer
            .context()
            .closing
            .store(true, Ordering::Release);
        if self.consumer.context().turn.lock().take().is_some() || self.owes_partitions {
            let _ = self.consumer.unassign();
        }
    }
}

pub fn list_of<'a>(
    entries: impl IntoIterator<Item = (&'a (Arc<str>, i32), Offset)>,
) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, number), offset) in entries {
        list.add_partition_offset(topic, *number, offset)
            .map_err(|error| Error::fatal(format!("topic {topic}: {error}")))?;
    }
    Ok(list)
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.health.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.health.error(error, reason);
    }
}

impl ConsumerContext for Context {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        if self.closing.load(Ordering::Acquire) {
            let _ = consumer.unassign();
            return;
        }
        let keys = || {
            partitions
                .elements()
                .iter()
                .map(|entry| (entry.topic().into(), entry.partition()))
                .collect()
        };
        let is_assignment = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        *self.turn.lock() = Some(if is_assignment {
            Turn::Take(keys())
        } else {
            Turn::Give
        });
    }
}

//! Reads the committed state records of one partition.

use std::time::{Duration, Instant};

use weir_model::{Error, ErrorKind, Result, Secret};

use super::record::StateRecord;
use crate::client::{Connection, Context};
use crate::consumer::{
    ConsumedRecord, ConsumerClient, ConsumerSettings, OffsetSpec, Polled, Reader,
};

/// This is past the time after which brokers abort an open transaction.
const REPLAY_TIMEOUT: Duration = Duration::from_secs(120);
const REPLAY_POLL_TIME: Duration = Duration::from_millis(20);

/// Follows a partition as records are added to it.
pub struct StateReader {
    reader: Reader,
    next_offset: i64,
}

impl StateReader {
    /// Hands over each committed record up to the partition's true end, and returns that end.
    ///
    /// An open transaction hides all later records, even committed ones of other producers. So
    /// this waits for any that began before the end.
    pub fn replay(
        connection: &Connection,
        topic: &str,
        partition: i32,
        mut each: impl FnMut(StateRecord) -> Result<()>,
    ) -> Result<i64> {
        let began = Instant::now();
        let mut settings = ConsumerSettings::new(connection.clone()).of_partition(topic, partition);
        let end = true_end(settings.clone()).map_err(retry_if_missing)?;
        settings.end = Some(OffsetSpec::Exactly(end));
        let mut reader = Reader::open(&settings, None).map_err(retry_if_missing)?;
        while began.elapsed() < REPLAY_TIMEOUT {
            match reader.poll(REPLAY_POLL_TIME, to_state_record)? {
                Polled::Record(record) => each(record)?,
                Polled::Done => return Ok(end),
                Polled::Trouble(error) => return Err(error),
                Polled::Idle | Polled::Offered(_) | Polled::Revoked => {}
            }
        }
        Err(Error::environment(format!(
            "topic {topic} cannot be read to its end, perhaps for an open transaction"
        )))
    }

    /// Starts at `offset`, such as the end that [`StateReader::replay`] has returned.
    pub fn follow(
        connection: &Connection,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<Self> {
        let mut settings = ConsumerSettings::new(connection.clone()).of_partition(topic, partition);
        settings.start = OffsetSpec::Exactly(offset);
        Ok(Self {
            reader: Reader::open(&settings, None)?,
            next_offset: offset,
        })
    }

    /// Waits up to `wait` for the next record. It fails only on what no retry will mend.
    pub fn poll(&mut self, wait: Duration) -> Result<Option<StateRecord>> {
        let polled = self.reader.poll(wait, |record| {
            self.next_offset = record.offset() + 1;
            to_state_record(record)
        })?;
        match polled {
            Polled::Record(record) => Ok(Some(record)),
            _ => Ok(None),
        }
    }

    /// Returns the offset after the last record that [`StateReader::poll`] has returned.
    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }
}

/// Returns the offset after the last record of the one partition that `settings` select, whether
/// or not that record is committed.
fn true_end(mut settings: ConsumerSettings) -> Result<i64> {
    settings.pass_through("isolation.level", Secret::new("read_uncommitted"))?;
    let client = ConsumerClient::new(&settings, None, Context::default())?;
    let ends = client.resolve(&client.list_partitions()?, OffsetSpec::Latest)?;
    Ok(ends.into_values().next().unwrap_or(0))
}

/// Another broker may not have heard yet of a topic that was just made.
fn retry_if_missing(error: Error) -> Error {
    if error.kind == ErrorKind::NotFound {
        return Error::environment(error.cause);
    }
    error
}

fn to_state_record(record: &ConsumedRecord<'_>) -> StateRecord {
    let key = record.key().unwrap_or_default();
    StateRecord {
        key: String::from_utf8_lossy(key).into_owned(),
        value: record.value().map(<[u8]>::to_vec),
    }
}

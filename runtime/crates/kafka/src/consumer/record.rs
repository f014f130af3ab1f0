//! A view of a record that has been read, for code that does not know `rdkafka`.

use std::sync::Arc;

use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Timestamp};
use weir_model::Partition;

/// A record, for as long as the client library lends it.
pub struct ConsumedRecord<'a> {
    pub(super) topic: &'a Arc<str>,
    pub(super) message: &'a BorrowedMessage<'a>,
}

/// A record's timestamp, in milliseconds since 1970, and who has set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordTime {
    /// The producer has.
    CreateTime(i64),
    /// The broker has.
    LogAppendTime(i64),
}

impl<'a> ConsumedRecord<'a> {
    pub fn topic(&self) -> &'a Arc<str> {
        self.topic
    }

    pub fn partition(&self) -> i32 {
        self.message.partition()
    }

    pub(crate) fn topic_partition(&self) -> Partition {
        Partition {
            name: self.topic.clone(),
            number: self.partition(),
        }
    }

    pub(crate) fn is_of(&self, partition: &Partition) -> bool {
        self.partition() == partition.number && *self.topic == partition.name
    }

    pub fn offset(&self) -> i64 {
        self.message.offset()
    }

    pub fn time(&self) -> Option<RecordTime> {
        match self.message.timestamp() {
            Timestamp::NotAvailable => None,
            Timestamp::CreateTime(millis) => Some(RecordTime::CreateTime(millis)),
            Timestamp::LogAppendTime(millis) => Some(RecordTime::LogAppendTime(millis)),
        }
    }

    pub fn key(&self) -> Option<&'a [u8]> {
        self.message.key()
    }

    /// Returns `None` for a tombstone.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.message.payload()
    }

    /// Returns each header's name and value. A name can come twice.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> + use<'a> {
        let headers = self.message.headers().into_iter().flat_map(Headers::iter);
        headers.map(|header| (header.key, header.value))
    }
}

impl RecordTime {
    /// Returns the time in microseconds since 1970.
    pub fn micros(self) -> i64 {
        let (Self::CreateTime(millis) | Self::LogAppendTime(millis)) = self;
        millis.saturating_mul(1000)
    }
}

//! What tells a topic from an earlier one of the same name.
//!
//! `rdkafka` does not wrap the request that gives topic ids, so this calls librdkafka itself.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::bindings as native;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaAdminOp;
use serde::{Deserialize, Serialize};

use crate::client::NativeConsumer;

const METADATA_PREFIX: &str = "weir:";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicId {
    pub cluster: Arc<str>,
    pub topic: Arc<str>,
}

/// The topics that exist, each with its id if the brokers give one, as they do since Kafka 2.8.
pub type TopicIds = HashMap<Arc<str>, Option<TopicId>>;

impl TopicId {
    /// Returns whether `earlier` was deleted, and this topic made in its place. A mirror in another
    /// cluster has another id too, and the offsets that were translated for it are good.
    pub fn replaces(&self, earlier: &Self) -> bool {
        self.cluster == earlier.cluster && self.topic != earlier.topic
    }

    /// Returns the text that is committed with an offset in this topic.
    pub(super) fn to_metadata(&self) -> String {
        format!("{METADATA_PREFIX}{}:{}", self.cluster, self.topic)
    }

    pub(super) fn from_metadata(metadata: &str) -> Option<Self> {
        let (cluster, topic) = metadata.strip_prefix(METADATA_PREFIX)?.rsplit_once(':')?;
        Some(Self {
            cluster: cluster.into(),
            topic: topic.into(),
        })
    }
}

/// An object of librdkafka's, which is destroyed when this is dropped.
struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// A null pointer gives the error `if_null`.
    ///
    /// # Safety
    ///
    /// The caller must own the object, and `destroy` must be the function that frees it.
    unsafe fn new(
        pointer: *mut T,
        destroy: unsafe extern "C" fn(*mut T),
        if_null: RDKafkaErrorCode,
    ) -> KafkaResult<Self> {
        if pointer.is_null() {
            return Err(KafkaError::MetadataFetch(if_null));
        }
        Ok(Self { pointer, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised this, and nothing else frees the object.
        unsafe { (self.destroy)(self.pointer) }
    }
}

/// Asks the brokers for the ids of topics, none of which may be named twice.
pub(super) fn fetch<'a>(
    consumer: &NativeConsumer,
    topics: impl Iterator<Item = &'a str>,
    timeout: Duration,
) -> KafkaResult<TopicIds> {
    let names: Vec<CString> = topics.map(CString::new).collect::<Result<_, _>>()?;
    let event = describe(consumer, &names, timeout)?;
    let cluster = consumer.client().fetch_cluster_id(Duration::ZERO);
    read_ids(&event, &cluster.unwrap_or_default().into())
}

fn describe(
    consumer: &NativeConsumer,
    names: &[CString],
    timeout: Duration,
) -> KafkaResult<Owned<native::rd_kafka_event_t>> {
    let client = consumer.client().native_ptr();
    let mut pointers: Vec<*const c_char> = names.iter().map(|name| name.as_ptr()).collect();
    let millis = c_int::try_from(timeout.as_millis()).unwrap_or(c_int::MAX);
    let invalid = RDKafkaErrorCode::InvalidArgument;
    let mut complaint: [c_char; 128] = [0; 128];
    // SAFETY: `client` and `names` outlive these calls. Each object is new, and is paired with its
    // own destructor. The request copies the names and the options, and counts its reference to
    // the queue, so it may outlive all three. An event does not borrow from its queue.
    unsafe {
        let topics = Owned::new(
            native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len()),
            native::rd_kafka_TopicCollection_destroy,
            invalid,
        )?;
        let operation = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = Owned::new(
            native::rd_kafka_AdminOptions_new(client, operation),
            native::rd_kafka_AdminOptions_destroy,
            invalid,
        )?;
        // If it refuses the value, the wait below still ends in time.
        native::rd_kafka_AdminOptions_set_request_timeout(
            options.pointer,
            millis,
            complaint.as_mut_ptr(),
            complaint.len(),
        );
        let queue = Owned::new(
            native::rd_kafka_queue_new(client),
            native::rd_kafka_queue_destroy,
            invalid,
        )?;
        native::rd_kafka_DescribeTopics(client, topics.pointer, options.pointer, queue.pointer);
        Owned::new(
            native::rd_kafka_queue_poll(queue.pointer, millis),
            native::rd_kafka_event_destroy,
            RDKafkaErrorCode::OperationTimedOut,
        )
    }
}

fn read_ids(event: &Owned<native::rd_kafka_event_t>, cluster: &Arc<str>) -> KafkaResult<TopicIds> {
    let mut ids = TopicIds::new();
    // SAFETY: All these pointers are into `event`, which is alive. The list has `count` entries,
    // and each of those has a name that ends in NUL, and an id.
    unsafe {
        let code = RDKafkaErrorCode::from(native::rd_kafka_event_error(event.pointer));
        let result = native::rd_kafka_event_DescribeTopics_result(event.pointer);
        if code != RDKafkaErrorCode::NoError || result.is_null() {
            return Err(KafkaError::MetadataFetch(code));
        }
        let mut count = 0;
        let list = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        for index in 0..count {
            let topic = ptr::read(list.add(index));
            if topic.is_null() || !native::rd_kafka_TopicDescription_error(topic).is_null() {
                continue;
            }
            let name = CStr::from_ptr(native::rd_kafka_TopicDescription_name(topic));
            let uuid = native::rd_kafka_TopicDescription_topic_id(topic);
            let high = native::rd_kafka_Uuid_most_significant_bits(uuid);
            let low = native::rd_kafka_Uuid_least_significant_bits(uuid);
            let id = (high != 0 || low != 0).then(|| TopicId {
                cluster: cluster.clone(),
                topic: format!("{high:016x}{low:016x}").into(),
            });
            ids.insert(name.to_string_lossy().into(), id);
        }
    }
    Ok(ids)
}

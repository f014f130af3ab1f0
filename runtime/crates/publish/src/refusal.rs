//! Kafka's error codes, as causes and remedies.

use rdkafka::error::RDKafkaErrorCode as Code;
use weir_model::Error;

/// What a broker's refusal means. One that is not known to last is retried from the checkpoint.
/// That goes for a topic that seems to be gone too, since the new start looks at it again.
pub fn refusal(code: Code, topic: &str) -> Error {
    let (what, remedy) = match code {
        Code::TopicAuthorizationFailed => (
            "is forbidden",
            "grant this user Write and Describe on it, and create it if it does not exist",
        ),
        Code::ClusterAuthorizationFailed => (
            "cannot be written by an idempotent producer",
            "grant this user Write on the topic, and on brokers before 2.8 IdempotentWrite on the cluster",
        ),
        Code::InvalidTopic => (
            "is refused by the broker",
            "use another name: it is internal, or differs from an existing topic only in `.` and `_`",
        ),
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => (
            "refused a batch as too large",
            "raise its max.message.bytes to 1048588, or set max_message_bytes in [kafka] at least 1000 below it",
        ),
        Code::InvalidRecord => (
            "refused a record as invalid",
            "a compacted topic needs a key on each record; see the broker's log",
        ),
        Code::InvalidTimestamp => (
            "refused a record's time",
            "check the clocks of this machine and the broker",
        ),
        Code::InvalidRequiredAcks => (
            "refuses acks=all",
            "if you can accept what it gives up, set acks = 1 in [kafka]",
        ),
        Code::UnsupportedForMessageFormat
        | Code::UnsupportedCompressionType
        | Code::PolicyViolation => {
            return Error::fatal(format!("topic {topic} refused a batch: {code}"))
                .remedy("see the broker's log");
        }
        _ => {
            return Error::environment(format!(
                "Kafka did not take a record for topic {topic}: {code}"
            ));
        }
    };
    Error::fatal(format!("topic {topic} {what}")).remedy(remedy)
}

//! What becomes of the settings that no other part has taken.

use crate::Import;

/// Those that are fine with this one value, which is how Weir behaves.
const USUAL: [(&str, &str); 18] = [
    ("bigint.unsigned.handling.mode", "long"),
    ("database.connectionTimeZone", "UTC"),
    (
        "header.converter",
        "org.apache.kafka.connect.storage.SimpleHeaderConverter",
    ),
    ("hstore.handling.mode", "json"),
    ("include.query", "false"),
    ("include.schema.comments", "false"),
    ("interval.handling.mode", "numeric"),
    ("money.fraction.digits", "2"),
    ("provide.transaction.metadata", "false"),
    ("publish.via.partition.root", "true"),
    ("skip.messages.without.change", "false"),
    ("slot.drop.on.stop", "false"),
    ("table.ignore.builtin", "true"),
    ("topic.delimiter", "."),
    (
        "topic.naming.strategy",
        "io.debezium.schema.SchemaTopicNamingStrategy",
    ),
    ("enable.time.adjuster", "false"),
    ("database.serverTimezone", "UTC"),
    ("exactly.once.support", "requested"),
];

/// By the start of their names: those that leave the data alone, and what to say about them.
const LEFT_OUT: [(&[&str], &str); 11] = [
    (&["tasks.max"], "a database is one task"),
    (
        &["schema.history.", "database.history."],
        "Weir needs no schema history",
    ),
    (
        &["heartbeat.", "topic.heartbeat."],
        "Weir keeps an idle source's position moving without heartbeats, and publishes none",
    ),
    (&["topic.creation."], "Weir creates no topic"),
    (
        &[
            "signal.",
            "incremental.snapshot.",
            "notification.",
            "read.only",
        ],
        "Weir has --resnapshot in place of signals",
    ),
    (
        &["errors.deadletterqueue."],
        "Connect ignores it for a source; see dead_letter_topic in [errors]",
    ),
    (
        &[
            "event.processing.failure.",
            "event.deserialization.failure.",
            "inconsistent.schema.",
        ],
        "Weir stops at what it cannot read",
    ),
    (
        &["extended.headers.", "openlineage.", "custom.metric."],
        "Weir has headers and metrics of its own",
    ),
    (
        &[
            "schema.name.adjustment.mode",
            "field.name.adjustment.mode",
            "sanitize.field.names",
        ],
        "names are adjusted only where an encoding needs it",
    ),
    (
        &["replica.identity.autoset."],
        "Weir alters no table; keep those identities as they are",
    ),
    (
        &[
            "max.batch.",
            "max.queue.",
            "poll.interval.",
            "snapshot.fetch.",
            "snapshot.lock",
            "snapshot.delay.",
            "snapshot.isolation.",
            "streaming.delay.",
            "query.fetch.",
            "status.update.",
            "slot.max.retries",
            "slot.retry.",
            "retriable.restart.",
            "errors.retry.",
            "errors.max.retries",
            "errors.log.",
            "connect.timeout.",
            "connect.keep.",
            "database.tcpKeepAlive",
            "database.allowPublicKeyRetrieval",
            "database.query.timeout.",
            "binlog.buffer.",
            "min.row.count.",
            "topic.cache.",
            "offset.",
            "offsets.",
            "flush.lsn.",
            "lsn.flush.",
            "xmin.fetch.",
            "config.action.",
            "config.providers",
            "producer.override.batch.",
            "producer.override.buffer.",
            "producer.override.max.",
            "producer.override.acks",
            "producer.override.retr",
            "producer.override.enable.",
            "producer.override.request.",
            "producer.override.delivery.",
            "producer.override.client.",
        ],
        "Weir sets its own queues, locks, time-outs and delivery",
    ),
];

impl Import {
    pub fn rest(&mut self) {
        for key in self.settings.keys_under("") {
            let usual = USUAL
                .iter()
                .find(|(name, _)| *name == key)
                .map(|(_, value)| *value);
            let why = LEFT_OUT
                .iter()
                .find(|(starts, _)| starts.iter().any(|start| key.starts_with(start)));
            match (why, usual) {
                (Some((_, why)), _) => self.settings.note(&key, format!("left out: {why}")),
                (None, Some(usual)) => self.settings.only(&key, usual),
                (None, None) => self.settings.refuse(
                    &key,
                    "Weir has nothing like it, and it may change what goes out",
                ),
            }
        }
    }
}

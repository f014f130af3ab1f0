//! `[output]`: how a table's events are written.

use std::sync::Arc;

use crate::Registry;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Weir,
    Debezium,
    Row,
}

/// What the `row` format makes of a DELETE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deletes {
    #[default]
    Tombstone,
    Flag,
    Drop,
}

/// Whose conventions the values in a row follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Values {
    #[default]
    Weir,
    Debezium,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Json,
    JsonWithSchema,
    String,
    Bytes,
    Avro,
    Protobuf,
}

impl Encoding {
    pub fn needs_registry(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf)
    }

    pub fn has_schema(self) -> bool {
        self == Self::JsonWithSchema || self.needs_registry()
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json | Self::JsonWithSchema => "application/json",
            Self::String => "text/plain",
            Self::Bytes => "application/octet-stream",
            Self::Avro => "application/avro",
            Self::Protobuf => "application/x-protobuf",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMode {
    Precise,
    Double,
    String,
}

/// All but the first two are Debezium's, under its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeMode {
    Text,
    /// Avro's logical types, in microseconds.
    Logical,
    Adaptive,
    AdaptiveTimeMicroseconds,
    Connect,
    IsoString,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BinaryMode {
    #[default]
    Bytes,
    Base64,
    Hex,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SubjectStrategy {
    #[default]
    Topic,
    Record,
    TopicRecord,
}

/// Where a pipeline's tables live.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Home {
    Postgres {
        database: String,
    },
    Mysql,
    #[default]
    Elsewhere,
}

/// What is `None` follows from the rest.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub format: Format,
    pub tombstones: Option<bool>,
    pub deletes: Deletes,
    pub values: Option<Values>,
    pub key_encoding: Encoding,
    pub value_encoding: Encoding,
    pub decimal_mode: Option<DecimalMode>,
    pub time_mode: Option<TimeMode>,
    pub binary_mode: BinaryMode,
    pub placeholder: Option<String>,
    /// Debezium's `topic.prefix`.
    pub server_name: String,
    /// Facts of Debezium's envelope that the `row` format adds, as `FACT` or `FACT:NAME`.
    pub add_fields: Vec<String>,
    pub add_headers: Vec<String>,
    pub subject_strategy: SubjectStrategy,
    pub registry: Option<Arc<Registry>>,
    pub schema_change_topic: Option<String>,
    /// In a test case an event is processed at its own time, so that the result can be compared.
    pub is_rehearsed: bool,
}

impl Output {
    /// Whether values, topic names and key changes are as Debezium has them.
    pub fn follows_debezium(&self) -> bool {
        self.values
            .map_or(self.format == Format::Debezium, |values| {
                values == Values::Debezium
            })
    }

    /// Whether a DELETE's own message is followed by a tombstone.
    pub fn adds_tombstones(&self) -> bool {
        let has_message = self.format != Format::Row || self.deletes == Deletes::Flag;
        has_message && self.tombstones.unwrap_or(self.format == Format::Debezium)
    }

    pub fn drops_deletes(&self) -> bool {
        self.format == Format::Row && self.deletes == Deletes::Drop
    }

    /// Whether rows stand in the message as the very JSON that the last step left.
    pub fn is_plain_json(&self) -> bool {
        !self.follows_debezium()
            && self.key_encoding == Encoding::Json
            && self.value_encoding == Encoding::Json
    }

    /// All that bears on a key's bytes, and nothing for the default.
    pub fn key_signature(&self) -> String {
        let is_typed = self.follows_debezium() || self.key_encoding.has_schema();
        let modes = is_typed.then_some((
            self.follows_debezium(),
            self.decimal_mode,
            self.time_mode,
            self.binary_mode,
        ));
        match (self.key_encoding, modes) {
            (Encoding::Json, None) => String::new(),
            // These numbers are in stored checkpoints, so the variants must keep their order.
            (encoding, modes) => {
                let numbers = modes.map(|(debezium, decimals, times, binary)| {
                    let [decimals, times] = [
                        decimals.map(|mode| mode as u8),
                        times.map(|mode| mode as u8),
                    ];
                    [
                        debezium.into(),
                        decimals.unwrap_or(9),
                        times.unwrap_or(9),
                        binary as u8,
                    ]
                });
                format!(
                    "{}{}",
                    encoding as u8,
                    hex::encode(numbers.unwrap_or_default())
                )
            }
        }
    }
}

//! How one table's events are written.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::Family;

use crate::registry::Registry;
use crate::typed::{BinaryMode, Conventions, DecimalMode, TimeMode};

/// What stands in a key signature for a mode that is not set.
const UNSET_MODE: u8 = 9;

/// The envelope around a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Weir,
    Debezium,
    /// The bare row, with no envelope.
    Row,
}

/// What the `row` format makes of a DELETE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DeleteMode {
    #[default]
    Tombstone,
    /// The row, with `__deleted`.
    Flag,
    Drop,
}

/// Whose conventions the values in a row follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ValueStyle {
    Weir,
    Debezium,
}

/// How a key or value becomes bytes. Connect calls this a converter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PayloadEncoding {
    #[default]
    Json,
    JsonWithSchema,
    String,
    Bytes,
    Avro,
    Protobuf,
}

impl PayloadEncoding {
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

/// How a schema's subject in the registry is named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SubjectStrategy {
    #[default]
    Topic,
    Record,
    TopicRecord,
}

/// `[output]`, with a table's own settings laid over it. What is `None` follows from the rest.
#[derive(Clone, Debug, Default)]
pub struct TableFormat {
    pub format: Format,
    pub tombstones: Option<bool>,
    pub deletes: DeleteMode,
    pub values: Option<ValueStyle>,
    pub key_encoding: PayloadEncoding,
    pub value_encoding: PayloadEncoding,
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
    pub is_rehearsal: bool,
}

impl TableFormat {
    /// Returns whether values, topic names and key changes are as Debezium has them.
    pub fn follows_debezium(&self) -> bool {
        match self.values {
            Some(style) => style == ValueStyle::Debezium,
            None => self.format == Format::Debezium,
        }
    }

    /// Returns what becomes of a DELETE, if the format is `row`.
    pub fn row_deletes(&self) -> Option<DeleteMode> {
        (self.format == Format::Row).then_some(self.deletes)
    }

    /// Returns whether a DELETE's own message is followed by a tombstone.
    pub fn adds_tombstones(&self) -> bool {
        let has_own_message = matches!(self.row_deletes(), None | Some(DeleteMode::Flag));
        has_own_message && self.tombstones.unwrap_or(self.format == Format::Debezium)
    }

    pub fn drops_deletes(&self) -> bool {
        self.row_deletes() == Some(DeleteMode::Drop)
    }

    /// Returns whether rows stand in the message as the very JSON that the last step left.
    pub fn is_plain_json(&self) -> bool {
        !self.follows_debezium()
            && self.key_encoding == PayloadEncoding::Json
            && self.value_encoding == PayloadEncoding::Json
    }

    /// Returns the conventions for the columns of a key or value in this encoding.
    pub fn conventions(&self, family: Family, encoding: PayloadEncoding) -> Conventions {
        let follows_debezium = self.follows_debezium();
        let default_decimal_mode = match encoding {
            PayloadEncoding::Protobuf if !follows_debezium => DecimalMode::String,
            _ => DecimalMode::Precise,
        };
        let default_time_mode = match encoding {
            _ if follows_debezium && family == Family::Mysql => TimeMode::AdaptiveTimeMicroseconds,
            _ if follows_debezium => TimeMode::Adaptive,
            PayloadEncoding::Avro => TimeMode::Logical,
            _ => TimeMode::Text,
        };
        Conventions {
            follows_debezium,
            family,
            decimal_mode: self.decimal_mode.unwrap_or(default_decimal_mode),
            time_mode: self.time_mode.unwrap_or(default_time_mode),
            binary_mode: self.binary_mode,
        }
    }

    /// Returns text that stands for all the settings that bear on a key's bytes. It is empty for
    /// the defaults. Checkpoints store it, so none of its numbers may ever change.
    pub fn key_signature(&self) -> String {
        let is_typed = self.follows_debezium() || self.key_encoding.has_schema();
        if !is_typed && self.key_encoding == PayloadEncoding::Json {
            return String::new();
        }
        let mut modes = [0; 4];
        if is_typed {
            modes = [
                u8::from(self.follows_debezium()),
                self.decimal_mode.map_or(UNSET_MODE, decimal_mode_number),
                self.time_mode.map_or(UNSET_MODE, time_mode_number),
                binary_mode_number(self.binary_mode),
            ];
        }
        let encoding = encoding_number(self.key_encoding);
        format!("{encoding}{}", hex::encode(modes))
    }
}

fn encoding_number(encoding: PayloadEncoding) -> u8 {
    match encoding {
        PayloadEncoding::Json => 0,
        PayloadEncoding::JsonWithSchema => 1,
        PayloadEncoding::String => 2,
        PayloadEncoding::Bytes => 3,
        PayloadEncoding::Avro => 4,
        PayloadEncoding::Protobuf => 5,
    }
}

fn decimal_mode_number(mode: DecimalMode) -> u8 {
    match mode {
        DecimalMode::Precise => 0,
        DecimalMode::Double => 1,
        DecimalMode::String => 2,
    }
}

fn time_mode_number(mode: TimeMode) -> u8 {
    match mode {
        TimeMode::Text => 0,
        TimeMode::Logical => 1,
        TimeMode::Adaptive => 2,
        TimeMode::AdaptiveTimeMicroseconds => 3,
        TimeMode::Connect => 4,
        TimeMode::IsoString => 5,
        TimeMode::Microseconds => 6,
        TimeMode::Nanoseconds => 7,
    }
}

fn binary_mode_number(mode: BinaryMode) -> u8 {
    match mode {
        BinaryMode::Bytes => 0,
        BinaryMode::Base64 => 1,
        BinaryMode::Hex => 2,
    }
}

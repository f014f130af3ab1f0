//! The forms that decimals, times and bytes can take in a schema.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DecimalMode {
    Precise,
    Double,
    String,
}

/// All but the first two are values of Debezium's `time.precision.mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TimeMode {
    /// Weir's own ISO 8601 text.
    Text,
    /// Avro's logical types, in microseconds.
    Logical,
    Adaptive,
    AdaptiveTimeMicroseconds,
    Connect,
    #[serde(rename = "isostring")]
    IsoString,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BinaryMode {
    #[default]
    Bytes,
    Base64,
    Hex,
}

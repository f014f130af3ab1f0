//! The names of Avro's logical types. `decimal` is not among these, since it has parameters.

use crate::typed::{LogicalType, TimeUnit};

const NAMES: [(&str, LogicalType); 10] = [
    ("date", LogicalType::Date),
    ("uuid", LogicalType::Uuid),
    ("time-millis", LogicalType::Time(TimeUnit::Millis)),
    ("time-micros", LogicalType::Time(TimeUnit::Micros)),
    ("timestamp-millis", utc_timestamp(TimeUnit::Millis)),
    ("timestamp-micros", utc_timestamp(TimeUnit::Micros)),
    ("timestamp-nanos", utc_timestamp(TimeUnit::Nanos)),
    ("local-timestamp-millis", local_timestamp(TimeUnit::Millis)),
    ("local-timestamp-micros", local_timestamp(TimeUnit::Micros)),
    ("local-timestamp-nanos", local_timestamp(TimeUnit::Nanos)),
];

pub const fn utc_timestamp(unit: TimeUnit) -> LogicalType {
    LogicalType::Timestamp { unit, zoned: true }
}

const fn local_timestamp(unit: TimeUnit) -> LogicalType {
    LogicalType::Timestamp { unit, zoned: false }
}

pub fn name_of(logical_type: LogicalType) -> Option<&'static str> {
    let (name, _) = NAMES.iter().find(|(_, known)| *known == logical_type)?;
    Some(name)
}

pub fn named(name: &str) -> Option<LogicalType> {
    let (_, logical_type) = NAMES.iter().find(|(known, _)| *known == name)?;
    Some(*logical_type)
}

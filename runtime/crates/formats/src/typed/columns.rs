//! From a column's kind to its schema.

use weir_model::{Column, Native};

use super::{Kind, MICROS, MILLIS, Meaning, NANOS, Schema, Unit};
use crate::{BinaryMode, DecimalMode, Encoding, Home, Output, TimeMode};

const CONNECT: &str = "org.apache.kafka.connect.data";

#[derive(Clone, Copy)]
pub struct Conventions {
    debezium: bool,
    mysql: bool,
    decimals: DecimalMode,
    times: TimeMode,
    binary: BinaryMode,
}

impl Conventions {
    pub fn new(output: &Output, home: &Home, encoding: Encoding) -> Self {
        let (debezium, mysql) = (output.follows_debezium(), *home == Home::Mysql);
        let (decimals, times) = match encoding {
            _ if debezium && mysql => (DecimalMode::Precise, TimeMode::AdaptiveTimeMicroseconds),
            _ if debezium => (DecimalMode::Precise, TimeMode::Adaptive),
            Encoding::Avro => (DecimalMode::Precise, TimeMode::Logical),
            Encoding::Protobuf => (DecimalMode::String, TimeMode::Text),
            _ => (DecimalMode::Precise, TimeMode::Text),
        };
        let (decimals, times) = (
            output.decimal_mode.unwrap_or(decimals),
            output.time_mode.unwrap_or(times),
        );
        Self {
            debezium,
            mysql,
            decimals,
            times,
            binary: output.binary_mode,
        }
    }

    /// Not optional, whatever the column is.
    pub fn schema(self, column: &Column) -> Schema {
        self.of_kind(&column.kind, column.native, super::MAX_DEPTH)
    }

    pub fn of_kind(self, kind: &str, native: Native, room: usize) -> Schema {
        if let Some(items) = kind
            .strip_prefix("array<")
            .and_then(|rest| rest.strip_suffix('>'))
            .filter(|_| room > 0)
        {
            let items = self.of_kind(items, native, room - 1);
            return if items.kind == Kind::Any {
                items
            } else {
                Schema::of(Kind::Array(items.optional().into()))
            };
        }
        let (name, numbers) = kind
            .trim_end_matches(')')
            .split_once('(')
            .unwrap_or((kind, ""));
        let numbers: Vec<u32> = numbers
            .split(',')
            .map_while(|number| number.trim().parse().ok())
            .collect();
        if let Some(schema) = native_schema(native).filter(|_| self.debezium) {
            return schema;
        }
        let text = Schema::of(Kind::String);
        match name {
            "boolean" => Schema::of(Kind::Boolean),
            "int8" => Schema::of(Kind::Int(8)),
            "int16" => Schema::of(Kind::Int(16)),
            "int32" => Schema::of(Kind::Int(32)),
            "int64" => Schema::of(Kind::Int(64)),
            "uint64" if self.debezium => Schema::of(Kind::Int(64)),
            "uint64" => self.decimal(&[20, 0], native),
            "float32" => Schema::of(Kind::Float32),
            "float64" => Schema::of(Kind::Float64),
            "decimal" => self.decimal(&numbers, native),
            "text" => text,
            "uuid" => self.marked(text.meaning(Meaning::Uuid), "data.Uuid"),
            "json" => {
                let (spaced, mysql) = (
                    self.debezium && native == Native::Jsonb,
                    self.debezium && self.mysql,
                );
                self.marked(
                    text.meaning(Meaning::Json {
                        spaced,
                        spaced_in_snapshot: mysql,
                    }),
                    "data.Json",
                )
            }
            "bytes" => match self.binary {
                BinaryMode::Bytes => Schema::of(Kind::Bytes),
                BinaryMode::Base64 => text,
                BinaryMode::Hex => text.meaning(Meaning::Hex),
            },
            "date" | "time" | "timetz" | "timestamp" | "timestamptz" | "interval" => self.time(
                name,
                numbers.first().map_or(6, |&digits| digits.min(9) as usize),
            ),
            _ => Schema::of(Kind::Any),
        }
    }

    fn marked(self, schema: Schema, name: &str) -> Schema {
        if self.debezium {
            debezium(schema, name)
        } else {
            schema
        }
    }

    fn decimal(self, numbers: &[u32], native: Native) -> Schema {
        match (self.decimals, numbers) {
            (DecimalMode::Double, _) => Schema::of(Kind::Float64),
            (DecimalMode::Precise, &[precision, scale]) => {
                let schema = Schema::of(Kind::Bytes).meaning(Meaning::Decimal { scale });
                let schema = schema
                    .named(&format!("{CONNECT}.Decimal"))
                    .parameter("scale", scale);
                if native == Native::Money && self.debezium {
                    return schema;
                }
                schema.parameter("connect.decimal.precision", precision)
            }
            (DecimalMode::Precise, _) if self.debezium => {
                let members = [
                    ("scale", Schema::of(Kind::Int(32))),
                    ("value", Schema::of(Kind::Bytes)),
                ];
                let schema = debezium(Schema::record("", members), "data.VariableScaleDecimal");
                Schema {
                    doc: Some("Variable scaled decimal"),
                    ..schema.meaning(Meaning::VariableDecimal)
                }
            }
            _ => Schema::of(Kind::String).meaning(Meaning::DecimalText {
                scale: numbers.get(1).map_or(0, |&scale| scale.min(1000) as u16),
            }),
        }
    }

    fn time(self, name: &str, digits: usize) -> Schema {
        let text = |meaning, name| debezium(Schema::of(Kind::String).meaning(meaning), name);
        let count = |bits, meaning| Schema::of(Kind::Int(bits)).meaning(meaning);
        match (self.times, name) {
            (TimeMode::Text, _) | (TimeMode::Logical, "timetz" | "interval") => {
                Schema::of(Kind::String)
            }
            (TimeMode::Logical, "date") => count(32, Meaning::Date),
            (TimeMode::Logical, "time") => count(64, Meaning::Time(MICROS)),
            (TimeMode::Logical, _) => count(
                64,
                Meaning::Timestamp {
                    unit: MICROS,
                    zoned: name == "timestamptz",
                },
            ),
            (_, "interval") => debezium(count(64, Meaning::Duration), "time.MicroDuration"),
            (_, "timetz") => text(Meaning::ZonedTime, "time.ZonedTime"),
            (_, "timestamptz") => text(
                Meaning::ZonedTimestamp {
                    digits,
                    mysql: self.mysql,
                },
                "time.ZonedTimestamp",
            ),
            (TimeMode::IsoString, "date") => text(Meaning::IsoDate, "time.IsoDate"),
            (TimeMode::IsoString, "time") => text(Meaning::IsoTime, "time.IsoTime"),
            (TimeMode::IsoString, _) => text(Meaning::IsoTimestamp, "time.IsoTimestamp"),
            (mode, _) => {
                let unit = unit(mode, name, digits);
                let prefix = [(MICROS, "Micro"), (NANOS, "Nano")]
                    .into_iter()
                    .find(|(known, _)| *known == unit);
                let prefix = prefix.map_or("", |(_, prefix)| prefix);
                let (schema, name) = match name {
                    "date" => (count(32, Meaning::Date), "Date".to_owned()),
                    "time" => (
                        count(if unit == MILLIS { 32 } else { 64 }, Meaning::Time(unit)),
                        format!("{prefix}Time"),
                    ),
                    _ => (
                        count(64, Meaning::Timestamp { unit, zoned: false }),
                        format!("{prefix}Timestamp"),
                    ),
                };
                match mode {
                    TimeMode::Connect => schema.named(&format!("{CONNECT}.{name}")),
                    _ => debezium(schema, &format!("time.{name}")),
                }
            }
        }
    }
}

fn unit(mode: TimeMode, name: &str, digits: usize) -> Unit {
    match (mode, name, digits) {
        (TimeMode::Connect, ..) => MILLIS,
        (TimeMode::Microseconds, ..) | (TimeMode::AdaptiveTimeMicroseconds, "time", _) => MICROS,
        (TimeMode::Nanoseconds, ..) | (_, _, 7..) => NANOS,
        (_, _, ..=3) => MILLIS,
        _ => MICROS,
    }
}

fn debezium(schema: Schema, name: &str) -> Schema {
    schema.named(&format!("io.debezium.{name}"))
}

/// Types that Debezium tells apart, and Weir's kinds do not.
fn native_schema(native: Native) -> Option<Schema> {
    let geometry = |axes: &[&str], name, doc| {
        let axes = axes.iter().map(|axis| (*axis, Schema::of(Kind::Float64)));
        let wkb = if axes.len() > 0 {
            Schema::of(Kind::Bytes).optional()
        } else {
            Schema::of(Kind::Bytes)
        };
        let members = axes.chain([("wkb", wkb), ("srid", Schema::of(Kind::Int(32)).optional())]);
        Schema {
            doc: Some(doc),
            ..debezium(Schema::record("", members), name).meaning(Meaning::Geometry)
        }
    };
    Some(match native {
        Native::Plain | Native::Jsonb | Native::Money => return None,
        Native::Tiny => Schema::of(Kind::Int(8)),
        Native::Year => debezium(Schema::of(Kind::Int(32)), "time.Year"),
        Native::Xml => debezium(Schema::of(Kind::String), "data.Xml"),
        Native::Bits(1) => Schema::of(Kind::Boolean).meaning(Meaning::Bits(1)),
        Native::Bits(length) => {
            let schema = Schema::of(Kind::Bytes).meaning(Meaning::Bits(length as usize));
            debezium(schema, "data.Bits").parameter("length", length)
        }
        Native::Point => geometry(&["x", "y"], "data.geometry.Point", "Geometry (POINT)"),
        Native::Geometry => geometry(&[], "data.geometry.Geometry", "Geometry"),
    })
}

impl Meaning {
    /// Of a type that Connect or Debezium has named.
    pub fn of_name(name: &str, scale: Option<u32>) -> Self {
        let timestamp = |unit| Self::Timestamp { unit, zoned: false };
        let known = [
            "io.debezium.time.",
            "io.debezium.data.",
            "org.apache.kafka.connect.data.",
        ];
        match known
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))
            .unwrap_or_default()
        {
            "Decimal" => scale.map_or(Self::Plain, |scale| Self::Decimal { scale }),
            "VariableScaleDecimal" => Self::VariableDecimal,
            "Json" => Self::Json {
                spaced: false,
                spaced_in_snapshot: false,
            },
            "Uuid" => Self::Uuid,
            "Date" => Self::Date,
            "Time" => Self::Time(MILLIS),
            "MicroTime" => Self::Time(MICROS),
            "NanoTime" => Self::Time(NANOS),
            "Timestamp" => timestamp(MILLIS),
            "MicroTimestamp" => timestamp(MICROS),
            "NanoTimestamp" => timestamp(NANOS),
            "ZonedTimestamp" => Self::ZonedTimestamp {
                digits: 0,
                mysql: false,
            },
            _ => Self::Plain,
        }
    }
}

//! From a column's kind to its schema.

use weir_model::{Column, DecimalDigits, Family, Kind, Native};

use super::modes::{BinaryMode, DecimalMode, TimeMode};
use super::schema::{DataType, JsonSpacing, LogicalType, Member, Schema, TimeUnit};

const CONNECT_PREFIX: &str = "org.apache.kafka.connect.data.";
/// The digits that hold any unsigned integer of 64 bits.
const UINT64_DIGITS: DecimalDigits = DecimalDigits {
    precision: 20,
    scale: 0,
};
/// The digits of a second's fraction in a kind of time that does not give them.
const DEFAULT_FRACTION_DIGITS: u32 = 6;
const MAX_FRACTION_DIGITS: u32 = 9;
/// The most zeros that follow the point in a decimal's zero.
const MAX_TEXT_SCALE: u32 = 1000;

/// All that decides which schema a kind of column has.
#[derive(Clone, Copy)]
pub struct Conventions {
    pub follows_debezium: bool,
    pub family: Family,
    pub decimal_mode: DecimalMode,
    pub time_mode: TimeMode,
    pub binary_mode: BinaryMode,
}

impl Conventions {
    /// Returns the column's schema, which is optional if the column is nullable.
    pub fn column_schema(self, column: &Column) -> Schema {
        let schema = self.schema(&column.kind.canonical(), column.native);
        if column.nullable {
            schema.optional()
        } else {
            schema
        }
    }

    /// Returns the schema of a canonical kind. It is not optional.
    pub fn schema(self, kind: &Kind, native: Native) -> Schema {
        if self.follows_debezium
            && !matches!(kind, Kind::Array(_))
            && let Some(schema) = native_schema(native)
        {
            return schema;
        }
        match kind {
            Kind::Any | Kind::Other(_) => Schema::of(DataType::Any),
            Kind::Boolean => Schema::of(DataType::Boolean),
            Kind::Int8 => Schema::of(DataType::Int(8)),
            Kind::Int16 => Schema::of(DataType::Int(16)),
            Kind::Int32 => Schema::of(DataType::Int(32)),
            Kind::Int64 => Schema::of(DataType::Int(64)),
            Kind::Uint64 if self.follows_debezium => Schema::of(DataType::Int(64)),
            Kind::Uint64 => self.decimal(Some(UINT64_DIGITS), native),
            Kind::Float32 => Schema::of(DataType::Float32),
            Kind::Float64 => Schema::of(DataType::Float64),
            Kind::Decimal(digits) => self.decimal(*digits, native),
            Kind::Text => Schema::of(DataType::String),
            Kind::Uuid => self.named_for_debezium(text(LogicalType::Uuid), "data.Uuid"),
            Kind::Json => self.json(native),
            Kind::Bytes => self.bytes(),
            Kind::Date => self.date(),
            Kind::Time(digits) => self.time(fraction_digits(*digits)),
            Kind::TimeTz(_) => self.zoned_time(),
            Kind::Timestamp(digits) => self.timestamp(fraction_digits(*digits)),
            Kind::TimestampTz(digits) => self.zoned_timestamp(fraction_digits(*digits)),
            Kind::Interval => self.interval(),
            Kind::Array(item) => self.array(item, native),
        }
    }

    fn named_for_debezium(self, schema: Schema, name: &str) -> Schema {
        if self.follows_debezium {
            debezium_type(schema, name)
        } else {
            schema
        }
    }

    fn array(self, item: &Kind, native: Native) -> Schema {
        let items = self.schema(item, native);
        if items.data_type == DataType::Any {
            return items;
        }
        Schema::array(items.optional())
    }

    fn json(self, native: Native) -> Schema {
        let spacing = if !self.follows_debezium {
            JsonSpacing::Never
        } else if native == Native::Jsonb {
            JsonSpacing::Always
        } else if self.family == Family::Mysql {
            JsonSpacing::InSnapshots
        } else {
            JsonSpacing::Never
        };
        self.named_for_debezium(text(LogicalType::Json(spacing)), "data.Json")
    }

    fn bytes(self) -> Schema {
        match self.binary_mode {
            BinaryMode::Bytes => Schema::of(DataType::Bytes),
            BinaryMode::Base64 => Schema::of(DataType::String),
            BinaryMode::Hex => text(LogicalType::Hex),
        }
    }

    fn decimal(self, digits: Option<DecimalDigits>, native: Native) -> Schema {
        match (self.decimal_mode, digits) {
            (DecimalMode::Double, _) => Schema::of(DataType::Float64),
            (DecimalMode::Precise, Some(DecimalDigits { precision, scale })) => {
                let schema = Schema::of(DataType::Bytes)
                    .with_logical_type(LogicalType::Decimal { scale })
                    .named(&format!("{CONNECT_PREFIX}Decimal"))
                    .with_parameter("scale", scale);
                if native == Native::Money && self.follows_debezium {
                    return schema;
                }
                schema.with_precision(precision)
            }
            (DecimalMode::Precise, None) if self.follows_debezium => variable_decimal(),
            (DecimalMode::Precise | DecimalMode::String, _) => {
                let scale = digits.map_or(0, |digits| digits.scale.min(MAX_TEXT_SCALE) as u16);
                text(LogicalType::DecimalText { scale })
            }
        }
    }

    fn date(self) -> Schema {
        let days = integer(32, LogicalType::Date);
        match self.time_mode {
            TimeMode::Text => Schema::of(DataType::String),
            TimeMode::Logical => days,
            TimeMode::IsoString => debezium_type(text(LogicalType::IsoDate), "time.IsoDate"),
            _ => self.counted_time(days, "Date"),
        }
    }

    fn time(self, digits: u32) -> Schema {
        let unit = match self.time_mode {
            TimeMode::Text => return Schema::of(DataType::String),
            TimeMode::Logical => return integer(64, LogicalType::Time(TimeUnit::Micros)),
            TimeMode::IsoString => {
                return debezium_type(text(LogicalType::IsoTime), "time.IsoTime");
            }
            TimeMode::Connect => TimeUnit::Millis,
            TimeMode::Microseconds | TimeMode::AdaptiveTimeMicroseconds => TimeUnit::Micros,
            TimeMode::Nanoseconds => TimeUnit::Nanos,
            TimeMode::Adaptive => unit_that_holds(digits),
        };
        let bits = if unit == TimeUnit::Millis { 32 } else { 64 };
        let name = format!("{}Time", name_prefix(unit));
        self.counted_time(integer(bits, LogicalType::Time(unit)), &name)
    }

    fn timestamp(self, digits: u32) -> Schema {
        let count = |unit| integer(64, LogicalType::Timestamp { unit, zoned: false });
        let unit = match self.time_mode {
            TimeMode::Text => return Schema::of(DataType::String),
            TimeMode::Logical => return count(TimeUnit::Micros),
            TimeMode::IsoString => {
                return debezium_type(text(LogicalType::IsoTimestamp), "time.IsoTimestamp");
            }
            TimeMode::Connect => TimeUnit::Millis,
            TimeMode::Microseconds => TimeUnit::Micros,
            TimeMode::Nanoseconds => TimeUnit::Nanos,
            TimeMode::Adaptive | TimeMode::AdaptiveTimeMicroseconds => unit_that_holds(digits),
        };
        self.counted_time(count(unit), &format!("{}Timestamp", name_prefix(unit)))
    }

    /// Gives a count of days or units its name, which is Connect's or Debezium's.
    fn counted_time(self, schema: Schema, name: &str) -> Schema {
        if self.time_mode == TimeMode::Connect {
            schema.named(&format!("{CONNECT_PREFIX}{name}"))
        } else {
            debezium_type(schema, &format!("time.{name}"))
        }
    }

    fn zoned_time(self) -> Schema {
        match self.time_mode {
            TimeMode::Text | TimeMode::Logical => Schema::of(DataType::String),
            _ => debezium_type(text(LogicalType::ZonedTime), "time.ZonedTime"),
        }
    }

    fn zoned_timestamp(self, digits: u32) -> Schema {
        match self.time_mode {
            TimeMode::Text => Schema::of(DataType::String),
            TimeMode::Logical => {
                let unit = TimeUnit::Micros;
                integer(64, LogicalType::Timestamp { unit, zoned: true })
            }
            _ => {
                let logical_type = LogicalType::ZonedTimestamp {
                    digits: digits as usize,
                    mysql: self.family == Family::Mysql,
                };
                debezium_type(text(logical_type), "time.ZonedTimestamp")
            }
        }
    }

    fn interval(self) -> Schema {
        match self.time_mode {
            TimeMode::Text | TimeMode::Logical => Schema::of(DataType::String),
            _ => debezium_type(integer(64, LogicalType::Duration), "time.MicroDuration"),
        }
    }
}

fn text(logical_type: LogicalType) -> Schema {
    Schema::of(DataType::String).with_logical_type(logical_type)
}

fn integer(bits: u8, logical_type: LogicalType) -> Schema {
    Schema::of(DataType::Int(bits)).with_logical_type(logical_type)
}

fn debezium_type(schema: Schema, name: &str) -> Schema {
    schema.named(&format!("io.debezium.{name}"))
}

fn fraction_digits(declared: Option<u32>) -> u32 {
    let digits = declared.unwrap_or(DEFAULT_FRACTION_DIGITS);
    digits.min(MAX_FRACTION_DIGITS)
}

/// Returns the coarsest unit that holds so many digits of a second's fraction.
fn unit_that_holds(digits: u32) -> TimeUnit {
    match digits {
        0..=3 => TimeUnit::Millis,
        4..=6 => TimeUnit::Micros,
        _ => TimeUnit::Nanos,
    }
}

/// Returns what the name of a type starts with if it counts this unit, as in `MicroTime`.
fn name_prefix(unit: TimeUnit) -> &'static str {
    match unit {
        TimeUnit::Millis => "",
        TimeUnit::Micros => "Micro",
        TimeUnit::Nanos => "Nano",
    }
}

fn variable_decimal() -> Schema {
    let members = vec![
        Member::new("scale", Schema::of(DataType::Int(32))),
        Member::new("value", Schema::of(DataType::Bytes)),
    ];
    let mut schema = Schema::of(DataType::Struct(members));
    schema.logical_type = LogicalType::VariableDecimal;
    schema.doc = Some("Variable scaled decimal");
    debezium_type(schema, "data.VariableScaleDecimal")
}

/// Returns the schema of a type that Debezium tells apart, and Weir's kinds do not.
fn native_schema(native: Native) -> Option<Schema> {
    Some(match native {
        Native::Plain | Native::Jsonb | Native::Money => return None,
        Native::Tiny => Schema::of(DataType::Int(8)),
        Native::Year => debezium_type(Schema::of(DataType::Int(32)), "time.Year"),
        Native::Xml => debezium_type(Schema::of(DataType::String), "data.Xml"),
        Native::Bits(1) => Schema::of(DataType::Boolean).with_logical_type(LogicalType::Bits(1)),
        Native::Bits(length) => {
            let bits = LogicalType::Bits(length as usize);
            let schema = Schema::of(DataType::Bytes).with_logical_type(bits);
            debezium_type(schema, "data.Bits").with_parameter("length", length)
        }
        Native::Point => {
            let members = vec![
                Member::new("x", Schema::of(DataType::Float64)),
                Member::new("y", Schema::of(DataType::Float64)),
                Member::new("wkb", Schema::of(DataType::Bytes).optional()),
            ];
            geometry(members, "data.geometry.Point", "Geometry (POINT)")
        }
        Native::Geometry => {
            let members = vec![Member::new("wkb", Schema::of(DataType::Bytes))];
            geometry(members, "data.geometry.Geometry", "Geometry")
        }
    })
}

/// Returns a struct of `members` and then the SRID.
fn geometry(mut members: Vec<Member>, name: &str, doc: &'static str) -> Schema {
    let srid = Schema::of(DataType::Int(32)).optional();
    members.push(Member::new("srid", srid));
    let mut schema = Schema::of(DataType::Struct(members));
    schema.logical_type = LogicalType::Geometry;
    schema.doc = Some(doc);
    debezium_type(schema, name)
}

impl LogicalType {
    /// Returns the logical type that Connect or Debezium knows by this name.
    pub fn of_name(name: &str, scale: Option<u32>) -> Self {
        let prefixes = ["io.debezium.time.", "io.debezium.data.", CONNECT_PREFIX];
        let short_name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
        let timestamp = |unit| Self::Timestamp { unit, zoned: false };
        match short_name.unwrap_or_default() {
            "Decimal" => scale.map_or(Self::Plain, |scale| Self::Decimal { scale }),
            "VariableScaleDecimal" => Self::VariableDecimal,
            "Json" => Self::Json(JsonSpacing::Never),
            "Uuid" => Self::Uuid,
            "Date" => Self::Date,
            "Time" => Self::Time(TimeUnit::Millis),
            "MicroTime" => Self::Time(TimeUnit::Micros),
            "NanoTime" => Self::Time(TimeUnit::Nanos),
            "Timestamp" => timestamp(TimeUnit::Millis),
            "MicroTimestamp" => timestamp(TimeUnit::Micros),
            "NanoTimestamp" => timestamp(TimeUnit::Nanos),
            "ZonedTimestamp" => Self::ZonedTimestamp {
                digits: 0,
                mysql: false,
            },
            _ => Self::Plain,
        }
    }
}

//! Values with a schema. The model is Kafka Connect's, with what Avro has beyond it.

mod columns;
mod decimal;
mod interpret;
mod restore;
#[cfg(test)]
mod tests;
mod time;

use std::borrow::Cow;

use weir_model::Error;

pub use self::columns::Conventions;
pub use self::interpret::{Reading, interpret};
pub use self::restore::{kind_of, restore};

/// The member of a row that lists the columns which the source did not capture.
pub const ABSENT: &str = "__absent";
/// Of a schema that comes from outside. Values are never deeper than their schema.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    /// JSON about which nothing is known.
    #[default]
    Any,
    Null,
    Boolean,
    /// Of so many bits.
    Int(u8),
    Float32,
    Float64,
    String,
    Bytes,
    Fixed(usize),
    Enum(Vec<String>),
    Array(Box<Schema>),
    Map(Box<Schema>),
    Union(Vec<Schema>),
    Struct(Vec<(String, Schema)>),
}

/// Whether a value may be null and, for Avro, in which branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Null {
    #[default]
    Never,
    First,
    Last,
}

/// In nanoseconds.
pub type Unit = i64;
pub const MILLIS: Unit = 1_000_000;
pub const MICROS: Unit = 1_000;
pub const NANOS: Unit = 1;

/// How the stored value relates to Weir's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Meaning {
    #[default]
    Plain,
    Decimal {
        scale: u32,
    },
    VariableDecimal,
    DecimalText {
        scale: u16,
    },
    Hex,
    Uuid,
    /// JSON as text; with a space after each `:` and `,` as servers print it, always or in a snapshot.
    Json {
        spaced: bool,
        spaced_in_snapshot: bool,
    },
    Date,
    Time(Unit),
    Timestamp {
        unit: Unit,
        zoned: bool,
    },
    Duration,
    /// ISO 8601 with a `Z` that it has no right to.
    IsoDate,
    IsoTime,
    IsoTimestamp,
    ZonedTime,
    /// The fraction is padded to `digits`. From MySQL only if it is not zero, and not in a snapshot.
    ZonedTimestamp {
        digits: usize,
        mysql: bool,
    },
    Bits(usize),
    Geometry,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub kind: Kind,
    pub null: Null,
    pub meaning: Meaning,
    pub name: Option<String>,
    pub version: Option<u8>,
    pub doc: Option<&'static str>,
    pub parameters: Vec<(&'static str, String)>,
    /// As JSON.
    pub default: Option<String>,
}

impl Schema {
    pub fn of(kind: Kind) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    pub fn record(
        name: impl Into<String>,
        members: impl IntoIterator<Item = (impl Into<String>, Self)>,
    ) -> Self {
        let members = members
            .into_iter()
            .map(|(name, schema)| (name.into(), schema))
            .collect();
        Self {
            name: Some(name.into()),
            ..Self::of(Kind::Struct(members))
        }
    }

    #[must_use]
    pub fn optional(self) -> Self {
        Self {
            null: Null::First,
            ..self
        }
    }

    /// One of Connect's or Debezium's named types.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            version: Some(1),
            ..self
        }
    }

    #[must_use]
    pub fn meaning(self, meaning: Meaning) -> Self {
        Self { meaning, ..self }
    }

    #[must_use]
    pub fn parameter(mut self, name: &'static str, value: impl ToString) -> Self {
        self.parameters.push((name, value.to_string()));
        self
    }

    pub fn is_optional(&self) -> bool {
        self.null != Null::Never
    }

    pub fn members(&self) -> &[(String, Self)] {
        if let Kind::Struct(members) = &self.kind {
            members
        } else {
            &[]
        }
    }

    pub fn member(&self, name: &str) -> Option<&Self> {
        self.members()
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, schema)| schema)
    }
}

/// A value that fits its schema.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    /// Also an enum's index.
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
    Json(&'a str),
    /// An array's items, or a struct's members in its schema's order.
    List(Vec<Self>),
    Entries(Vec<(Cow<'a, str>, Self)>),
    Branch(usize, Box<Self>),
}

impl<'a> Value<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }
}

/// Why an event cannot be written, or a message read. It never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// This one value is at fault.
    Value(String),
    /// The schema or the registry is, so no policy may drop the event.
    Schema(Error),
}

impl Misfit {
    #[must_use]
    pub fn within(self, name: &str) -> Self {
        match self {
            Self::Value(cause) => Self::Value(format!("{name}: {cause}")),
            Self::Schema(error) => Self::Schema(error.within(name)),
        }
    }
}

impl From<&str> for Misfit {
    fn from(cause: &str) -> Self {
        Self::Value(cause.into())
    }
}

impl From<Error> for Misfit {
    fn from(error: Error) -> Self {
        Self::Schema(error)
    }
}

/// A name that Avro and Protobuf take.
pub fn identifier(name: &str) -> String {
    let start = if name.starts_with(|c: char| c.is_ascii_digit()) || name.is_empty() {
        "_"
    } else {
        ""
    };
    start.to_owned() + &name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The same for each part of a dotted name.
pub fn full_name(name: &str) -> String {
    name.split('.')
        .map(identifier)
        .collect::<Vec<_>>()
        .join(".")
}

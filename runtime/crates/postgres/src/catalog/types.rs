//! From a column's type to its codec and kind, through domains and arrays.

use std::collections::HashMap;

use serde::Deserialize;
use weir_model::{Kind, Native, Result};

use crate::connection::{Parameter, QueryConnection};
use crate::values::Codec;

/// Domains and arrays that are nested deeper than this are passed on as text.
const MAX_DEPTH: usize = 32;
/// A time has this many digits after the second, unless its type says otherwise.
const DEFAULT_FRACTION_DIGITS: u32 = 6;
/// PostgreSQL adds this to the modifier of a `numeric`.
const NUMERIC_MODIFIER_OFFSET: i32 = 4;
/// `money` is a 64-bit count of hundredths.
const MONEY_PRECISION: u32 = 19;
const MONEY_SCALE: u32 = 2;

/// PostgreSQL names the array of a type by putting this before the type's name.
const ARRAY_PREFIX: char = '_';
/// The oid of `text[]`.
const TEXT_ARRAY: u32 = 1009;

/// Some types have elements without being printed as arrays, such as `point` and `int2vector`.
const SELECT_TYPES: &str = "
    SELECT oid::int8, format_type(oid, -1) AS quoted_name,
           CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END AS built_in,
           nullif(typbasetype, 0)::int8 AS base,
           typtypmod AS modifier,
           CASE WHEN typoutput = 'array_out'::regproc THEN nullif(typelem, 0)::int8 END AS element,
           typdelim AS delimiter
    FROM pg_type";

#[derive(Clone, Debug, Deserialize)]
struct TypeDefinition {
    oid: u32,
    /// The name that it had when it was looked up, ready for a statement.
    #[serde(default)]
    quoted_name: String,
    /// The type's name, if it is in `pg_catalog`.
    built_in: Option<String>,
    /// The type that a domain is based on.
    base: Option<u32>,
    /// The modifier that a domain gives its base type.
    modifier: i32,
    /// The type of an array's elements.
    element: Option<u32>,
    /// The character between values of this type in an array.
    delimiter: char,
}

/// How the values of a column are read, and what they are.
pub struct ColumnType {
    pub codec: Codec,
    pub kind: Kind,
    /// For an array, this is that of its elements.
    pub native: Native,
}

/// The types that have been looked up. But for its name, none changes while it exists.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "fuzzing", derive(Deserialize))]
pub struct Types(HashMap<u32, TypeDefinition>);

impl Types {
    /// Looks up these types and all that they are made of.
    pub async fn learn(&mut self, catalog: &mut QueryConnection, mut oids: Vec<u32>) -> Result<()> {
        // Nothing is kept until all is found, so that a cancelled call leaves no array without its
        // element.
        let mut learned = HashMap::new();
        loop {
            oids.retain(|oid| !self.0.contains_key(oid) && !learned.contains_key(oid));
            oids.sort_unstable();
            oids.dedup();
            if oids.is_empty() {
                self.0.extend(learned);
                return Ok(());
            }
            let sql = format!("{SELECT_TYPES} WHERE oid = ANY ($1)");
            let found: Vec<TypeDefinition> =
                catalog.records(&sql, &[Parameter::Oids(&oids)]).await?;
            oids.clear();
            for definition in found {
                oids.extend(definition.base.or(definition.element));
                learned.insert(definition.oid, definition);
            }
        }
    }

    /// Looks up a type that the stream has announced. For a domain, `schema` and `name` are those
    /// of its base type. A type that has been dropped is taken for the one that has its name now.
    pub async fn learn_announced(
        &mut self,
        catalog: &mut QueryConnection,
        oid: u32,
        schema: &str,
        name: &str,
    ) -> Result<()> {
        self.learn(catalog, vec![oid]).await?;
        if self.0.contains_key(&oid) {
            return Ok(());
        }
        // The stream leaves out the name of this schema.
        let schema = if schema.is_empty() {
            "pg_catalog"
        } else {
            schema
        };
        let sql = format!(
            "{SELECT_TYPES} WHERE typname = $2::name
               AND typnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::name)"
        );
        let parameters = [Parameter::Text(schema), Parameter::Text(name)];
        let mut found: Vec<TypeDefinition> = catalog.records(&sql, &parameters).await?;
        if let Some(namesake) = found.pop() {
            let parts = Vec::from_iter(namesake.base.or(namesake.element));
            self.learn(catalog, parts).await?;
            self.0.insert(oid, namesake);
        } else if name.starts_with(ARRAY_PREFIX) {
            // Its elements were most likely the labels of an enum.
            self.learn(catalog, vec![TEXT_ARRAY]).await?;
            if let Some(array) = self.0.get(&TEXT_ARRAY).cloned() {
                self.0.insert(oid, array);
            }
        }
        Ok(())
    }

    /// Returns the type of a column. A type that was not found is text.
    pub fn resolve(&self, oid: u32, modifier: i32) -> ColumnType {
        self.resolve_within(oid, modifier, MAX_DEPTH)
    }

    fn resolve_within(&self, oid: u32, modifier: i32, depth_left: usize) -> ColumnType {
        let definition = match self.0.get(&oid) {
            Some(definition) if depth_left > 0 => definition,
            _ => return scalar("text", modifier),
        };
        if let Some(base) = definition.base {
            return self.resolve_within(base, definition.modifier, depth_left - 1);
        }
        if let Some(element_oid) = definition.element {
            let element = self.resolve_within(element_oid, modifier, depth_left - 1);
            return ColumnType {
                codec: Codec::Array {
                    element: Box::new(element.codec),
                    delimiter: self.delimiter(element_oid).unwrap_or(b','),
                },
                kind: Kind::Array(Box::new(element.kind)),
                native: element.native,
            };
        }
        scalar(definition.built_in.as_deref().unwrap_or("text"), modifier)
    }

    fn delimiter(&self, element: u32) -> Option<u8> {
        u8::try_from(self.0.get(&element)?.delimiter).ok()
    }

    /// Returns the name of the type under any domains, ready for a statement.
    pub fn base_name(&self, oid: u32) -> Option<&str> {
        Some(&self.0.get(&self.base(oid))?.quoted_name)
    }

    fn base(&self, mut oid: u32) -> u32 {
        for _ in 1..MAX_DEPTH {
            match self.0.get(&oid).and_then(|definition| definition.base) {
                Some(base) => oid = base,
                None => break,
            }
        }
        oid
    }
}

/// Returns the type that has this name in `pg_catalog`. A modifier below zero stands for none.
fn scalar(name: &str, modifier: i32) -> ColumnType {
    let digits = Some(u32::try_from(modifier).unwrap_or(DEFAULT_FRACTION_DIGITS));
    let (codec, kind) = match name {
        "bool" => (Codec::Boolean, Kind::Boolean),
        "int2" => (Codec::Integer, Kind::Int16),
        "int4" => (Codec::Integer, Kind::Int32),
        "int8" | "oid" => (Codec::Integer, Kind::Int64),
        "float4" => (Codec::Float, Kind::Float32),
        "float8" => (Codec::Float, Kind::Float64),
        "numeric" => (Codec::Decimal, decimal_kind(modifier)),
        "money" => (Codec::Money, Kind::decimal(MONEY_PRECISION, MONEY_SCALE)),
        "bytea" => (Codec::Bytes, Kind::Bytes),
        "json" | "jsonb" => (Codec::Json, Kind::Json),
        "date" => (Codec::DateOrTimestamp, Kind::Date),
        "time" => (Codec::Text, Kind::Time(digits)),
        "timetz" => (Codec::TimeWithZone, Kind::TimeTz(digits)),
        "timestamp" => (Codec::DateOrTimestamp, Kind::Timestamp(digits)),
        "timestamptz" => (Codec::DateOrTimestamp, Kind::TimestampTz(digits)),
        "interval" => (Codec::Text, Kind::Interval),
        "uuid" => (Codec::Text, Kind::Uuid),
        _ => (Codec::Text, Kind::Text),
    };
    let native = match name {
        "jsonb" => Native::Jsonb,
        "money" => Native::Money,
        "xml" => Native::Xml,
        "bit" if modifier > 0 => Native::Bits(modifier.cast_unsigned()),
        _ => Native::Plain,
    };
    ColumnType {
        codec,
        kind,
        native,
    }
}

/// The modifier holds the precision in its upper half and the scale in its lower. From PostgreSQL
/// 15 on, a scale may exceed the precision, or be negative, which shows here as a large one. Few
/// other systems have such decimals, so they count as having no fixed digits.
fn decimal_kind(modifier: i32) -> Kind {
    let Ok(packed) = u32::try_from(modifier.saturating_sub(NUMERIC_MODIFIER_OFFSET)) else {
        return Kind::Decimal(None);
    };
    let precision = packed >> 16;
    let scale = packed & 0xffff;
    if scale <= precision {
        Kind::decimal(precision, scale)
    } else {
        Kind::Decimal(None)
    }
}

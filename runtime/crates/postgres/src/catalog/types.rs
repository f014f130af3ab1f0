//! From a column's type to its codec and kind, through domains and arrays.

use std::collections::HashMap;

use serde::Deserialize;
use weir_model::{Native, Result};

use super::catalog::list;
use super::values::Codec;
use super::wire::{Connection, literal};

/// Domains and arrays nested deeper than this are passed on as text.
const DEEPEST: usize = 32;

#[derive(Clone, Debug, Deserialize)]
struct Type {
    oid: u32,
    /// The name, if it is in `pg_catalog`.
    built_in: Option<String>,
    /// What a domain is based on, and with which modifier.
    base: Option<u32>,
    modifier: i32,
    element: Option<u32>,
    delimiter: char,
}

/// The types that have been looked up. What is kept of one never changes while it exists.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "fuzzing", derive(Deserialize))]
pub struct Types(HashMap<u32, Type>);

impl Types {
    /// Looks up these types and all that they are made of.
    pub async fn learn(&mut self, connection: &mut Connection, mut oids: Vec<u32>) -> Result<()> {
        loop {
            oids.retain(|oid| !self.0.contains_key(oid));
            oids.sort_unstable();
            oids.dedup();
            if oids.is_empty() {
                return Ok(());
            }
            let found = find(connection, &format!("oid = ANY ({})", list(&oids))).await?;
            oids = found
                .iter()
                .filter_map(|found| found.base.or(found.element))
                .collect();
            self.0
                .extend(found.into_iter().map(|found| (found.oid, found)));
        }
    }

    /// Takes the log's word that `oid` is a domain over a built-in type, if the catalog no longer has it.
    pub async fn learn_domain(
        &mut self,
        connection: &mut Connection,
        oid: u32,
        base: &str,
    ) -> Result<()> {
        self.learn(connection, vec![oid]).await?;
        if !self.0.contains_key(&oid) {
            let condition = format!(
                "typnamespace = 'pg_catalog'::regnamespace AND typname = {}",
                literal(base)
            );
            if let Some(base) = find(connection, &condition).await?.pop() {
                self.learn(connection, base.element.into_iter().collect())
                    .await?;
                self.0.insert(oid, base);
            }
        }
        Ok(())
    }

    /// The codec and the kind of a column. A type that was not found is text.
    pub fn resolve(&self, oid: u32, modifier: i32) -> (Codec, String) {
        self.resolve_within(oid, modifier, DEEPEST)
    }

    fn resolve_within(&self, oid: u32, modifier: i32, depth: usize) -> (Codec, String) {
        match self.0.get(&oid).filter(|_| depth > 0) {
            Some(Type {
                base: Some(base),
                modifier: own,
                ..
            }) => self.resolve_within(*base, *own, depth - 1),
            Some(Type {
                element: Some(element),
                ..
            }) => {
                let (codec, kind) = self.resolve_within(*element, modifier, depth - 1);
                let delimiter = self
                    .0
                    .get(element)
                    .and_then(|element| u8::try_from(element.delimiter).ok());
                (
                    Codec::Array(Box::new(codec), delimiter.unwrap_or(b',')),
                    format!("array<{kind}>"),
                )
            }
            found => scalar(
                found
                    .and_then(|found| found.built_in.as_deref())
                    .unwrap_or("text"),
                modifier,
            ),
        }
    }

    /// That of the type, or of its elements.
    pub fn native(&self, oid: u32, modifier: i32) -> Native {
        let inner = |&(found, modifier): &(&Type, i32)| {
            Some((
                self.0.get(&found.base.or(found.element)?)?,
                if found.base.is_some() {
                    found.modifier
                } else {
                    modifier
                },
            ))
        };
        let innermost =
            std::iter::successors(self.0.get(&oid).map(|found| (found, modifier)), inner)
                .take(DEEPEST)
                .last();
        match innermost.and_then(|(found, modifier)| Some((found.built_in.as_deref()?, modifier))) {
            Some(("jsonb", _)) => Native::Jsonb,
            Some(("money", _)) => Native::Money,
            Some(("xml", _)) => Native::Xml,
            Some(("bit", length @ 1..)) => Native::Bits(length.cast_unsigned()),
            _ => Native::Plain,
        }
    }

    /// The type under any domains.
    pub fn base(&self, oid: u32) -> u32 {
        std::iter::successors(Some(oid), |oid| self.0.get(oid)?.base)
            .take(DEEPEST)
            .last()
            .unwrap_or(oid)
    }
}

async fn find(connection: &mut Connection, condition: &str) -> Result<Vec<Type>> {
    // Some types have elements without being printed as arrays, such as point and int2vector.
    let sql = format!(
        "SELECT oid::int8, CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END AS built_in,
                nullif(typbasetype, 0)::int8 AS base, typtypmod AS modifier, typdelim AS delimiter,
                CASE WHEN typoutput = 'array_out'::regproc THEN nullif(typelem, 0)::int8 END AS element
         FROM pg_type WHERE {condition}"
    );
    connection.query(&sql).await
}

fn scalar(name: &str, modifier: i32) -> (Codec, String) {
    let timed = |codec| {
        (
            codec,
            format!("{name}({})", if modifier < 0 { 6 } else { modifier }),
        )
    };
    let (codec, kind) = match name {
        "bool" => (Codec::Boolean, "boolean"),
        "int2" => (Codec::Integer, "int16"),
        "int4" => (Codec::Integer, "int32"),
        "int8" | "oid" => (Codec::Integer, "int64"),
        "float4" => (Codec::Float, "float32"),
        "float8" => (Codec::Float, "float64"),
        "numeric" => return (Codec::Decimal, decimal_kind(modifier)),
        "money" => (Codec::Money, "decimal(19,2)"),
        "bytea" => (Codec::Bytes, "bytes"),
        "json" | "jsonb" => (Codec::Json, "json"),
        "date" => (Codec::Dated, "date"),
        "time" => return timed(Codec::Text),
        "timetz" => return timed(Codec::TimeWithZone),
        "timestamp" | "timestamptz" => return timed(Codec::Dated),
        "uuid" | "interval" => (Codec::Text, name),
        _ => (Codec::Text, "text"),
    };
    (codec, kind.to_owned())
}

/// The modifier holds precision and scale, plus four. Since PostgreSQL 15 a scale may be negative,
/// which shows here as a large one, or exceed the precision; few other systems have such decimals.
fn decimal_kind(modifier: i32) -> String {
    let packed = modifier.saturating_sub(4);
    let (precision, scale) = (packed >> 16, packed & 0xffff);
    if packed >= 0 && scale <= precision {
        format!("decimal({precision},{scale})")
    } else {
        "decimal".to_owned()
    }
}

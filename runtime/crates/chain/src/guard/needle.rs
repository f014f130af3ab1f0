//! Searches for one protected value, in text and in the places of an event.

use std::borrow::Cow;
use std::fmt;

use memchr::memmem;
use weir_model::{Event, Field, Parts, Payload, Rows, Shape, json};

/// Shorter text turns up in other values by chance.
const LEAST_CHARS: usize = 6;

/// A run of so many hexadecimal digits is taken for a digest.
const LEAST_DIGEST_CHARS: usize = 32;

/// Shorter runs of hexadecimal digits turn up in digests by chance.
const LEAST_CHARS_IN_DIGEST: usize = 16;

/// Where in an event a protected value has been found.
pub enum Leak {
    Column(String),
    ColumnName,
    Key,
    Topic,
    Header,
    Body,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => write!(f, "column {name}"),
            Self::ColumnName => f.write_str("the name of a column"),
            Self::Key => f.write_str("the key"),
            Self::Topic => f.write_str("the topic"),
            Self::Header => f.write_str("a header"),
            Self::Body => f.write_str("the body"),
        }
    }
}

/// A protected string or number, in both of its spellings.
pub struct Needle<'a> {
    plain: Cow<'a, str>,
    /// The text as it stands inside JSON.
    escaped: &'a str,
}

impl<'a> Needle<'a> {
    /// Returns the needle for a single JSON value, unless that is too short to search for.
    pub fn new(leaf: &'a str) -> Option<Self> {
        let plain = json::unquoted(leaf);
        if plain.chars().take(LEAST_CHARS).count() < LEAST_CHARS {
            return None;
        }
        let between_quotes = leaf
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let escaped = between_quotes.unwrap_or(leaf);
        Some(Self { plain, escaped })
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        let has = |needle: &str| memmem::find(text, needle.as_bytes()).is_some();
        has(self.escaped) || (self.plain != self.escaped && has(&self.plain))
    }

    /// Searches like `is_in`, but passes over digests if the needle could be in one by chance: one
    /// hash in 300,000 holds a given six digits.
    fn is_in_value(&self, value: &[u8]) -> bool {
        let could_be_chance = self.plain.len() < LEAST_CHARS_IN_DIGEST
            && self.plain.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !could_be_chance {
            return self.is_in(value);
        }
        let mut hex_runs = value.split(|byte| !byte.is_ascii_hexdigit());
        hex_runs.any(|run| !is_digest(run) && self.is_in(run))
    }

    /// Searches the event's columns, and the key that is made from them. A body or a key that the
    /// event has of its own goes out in place of those.
    pub fn find_in_columns(&self, shape: &Shape, rows: &Rows, event: &Event) -> Option<Leak> {
        let parts = event.parts.as_deref();
        let has_own_body = parts.is_some_and(|parts| parts.body.is_some());
        if !has_own_body {
            for field in &shape.fields {
                if let Some(leak) = self.find_in_column(shape, field, rows, event) {
                    return Some(leak);
                }
            }
        }
        let has_own_key = parts.is_some_and(|parts| parts.key.is_some());
        if !has_own_key {
            for field in &shape.key {
                if self.find_in_column(shape, field, rows, event).is_some() {
                    return Some(Leak::Key);
                }
            }
        }
        None
    }

    fn find_in_column(
        &self,
        shape: &Shape,
        field: &Field,
        rows: &Rows,
        event: &Event,
    ) -> Option<Leak> {
        for row in [event.data, event.old].into_iter().flatten() {
            let Some(value) = rows.get(row, field.cell) else {
                continue;
            };
            if is_added(shape, field) && self.is_in(field.name().as_bytes()) {
                return Some(Leak::ColumnName);
            }
            if self.is_in_value(value.as_bytes()) {
                return Some(Leak::Column(field.name().to_owned()));
            }
        }
        None
    }

    /// Searches the key, topic and headers that the event has of its own.
    pub fn find_beside_body(&self, parts: &Parts) -> Option<Leak> {
        if self.is_in_payload(parts.key.as_ref()) {
            return Some(Leak::Key);
        }
        if let Some(topic) = &parts.topic
            && self.is_in_value(topic.as_bytes())
        {
            return Some(Leak::Topic);
        }
        for header in &parts.headers {
            let value = header.value.as_deref().unwrap_or_default();
            if self.is_in(header.name.as_bytes()) || self.is_in_value(value) {
                return Some(Leak::Header);
            }
        }
        None
    }

    pub fn find_in_body(&self, parts: &Parts) -> Option<Leak> {
        self.is_in_payload(parts.body.as_ref())
            .then_some(Leak::Body)
    }

    fn is_in_payload(&self, payload: Option<&Payload>) -> bool {
        let bytes = payload.and_then(Payload::bytes);
        bytes.is_some_and(|bytes| self.is_in_value(bytes))
    }
}

/// Returns whether a step has added the column, and so could have made its name out of a value.
pub fn is_added(shape: &Shape, field: &Field) -> bool {
    field.cell >= shape.table.columns.len()
}

/// Returns whether a run looks like a hash. One with no lower-case letter may be a long number.
fn is_digest(hex_run: &[u8]) -> bool {
    hex_run.len() >= LEAST_DIGEST_CHARS && hex_run.iter().any(u8::is_ascii_lowercase)
}

//! `protect`: after the last step, no protected value may still be found in the event.
//!
//! It looks for the source text as it is, so it catches mistakes. Only a grant stops a guest that
//! encodes what it leaks.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;
use weir_model::{Changes, Event, Field, Parts, Payload, Rows, Shape, Span, Table, json};
use weir_names::{ColumnName, Glob};

use super::memory::Cover;
use crate::inside;

/// Shorter text turns up in other values by chance.
const LEAST_CHARS: usize = 6;
const LEAST_DIGEST_CHARS: usize = 32;

#[derive(Default)]
pub struct Tripwire {
    /// Source slots, each with a path into its value.
    protected: Vec<(usize, Vec<Glob>)>,
    /// How many of those come from `protect`. The rest are looked for only outside the row.
    named: usize,
    /// The batch's source values: the event's ordinal, an index into `protected`, and the text.
    values: Vec<(u32, usize, Span)>,
}

impl Tripwire {
    pub fn new(table: &Table, protect: &[ColumnName]) -> Self {
        let mut protected = Vec::new();
        for (slot, column) in table.columns.iter().enumerate() {
            let names = protect
                .iter()
                .filter(|name| name.matches(&table.name, &column.name));
            protected.extend(names.map(|name| (slot, name.path().to_vec())));
        }
        Self {
            named: protected.len(),
            protected,
            values: Vec::new(),
        }
    }

    /// A record of a topic brings its own key and headers, in which a hidden column's value may stand.
    pub fn watch_inherited(&mut self, table: &Table, hidden: &BTreeMap<String, BTreeSet<Cover>>) {
        for (slot, covers) in hidden
            .iter()
            .filter_map(|(column, covers)| Some((table.position(column)?, covers)))
        {
            let path = |cover: &Cover| {
                cover
                    .path
                    .iter()
                    .flat_map(|path| path.split('/'))
                    .map(Glob::new)
                    .collect()
            };
            self.protected.extend(
                covers
                    .iter()
                    .filter(|cover| cover.when.is_none())
                    .map(|cover| (slot, path(cover))),
            );
        }
    }

    /// Notes the protected values before any step runs.
    pub fn arm(&mut self, changes: &Changes) {
        self.values.clear();
        if self.protected.is_empty() {
            return;
        }
        for event in &changes.events {
            for row in [event.data, event.old].into_iter().flatten() {
                let spans = self.protected.iter().enumerate().map(|(index, (slot, _))| {
                    (event.ordinal, index, changes.rows.span(row, *slot))
                });
                self.values.extend(spans);
            }
        }
    }

    /// Says which protected column is where in the event. `encoded` is all of its JSON, if it is plain, in which
    /// one quick search mostly shows that there is nothing to find.
    #[inline]
    pub fn check(
        &self,
        shape: &Shape,
        rows: &Rows,
        event: &Event,
        encoded: Option<&str>,
    ) -> Result<(), String> {
        if self.values.is_empty() {
            return Ok(());
        }
        let found = self.find(rows, event, |needle, is_named| {
            let may_be_there =
                event.parts.is_some() || encoded.is_none_or(|text| needle.is_in(text.as_bytes()));
            let in_row = (may_be_there && is_named)
                .then(|| locate_in_row(needle, shape, rows, event))
                .flatten();
            in_row.or_else(|| locate_in_parts(needle, event.parts.as_deref()?, is_named))
        });
        found.map_or(Ok(()), |(slot, place)| {
            Err(format!(
                "the value of protected column {} is still in {place}",
                shape.table.columns[slot].name
            ))
        })
    }

    /// Whether `text` holds one of the event's protected values.
    pub fn is_tripped_by(&self, rows: &Rows, event: &Event, text: &str) -> bool {
        self.find(rows, event, |needle, _| {
            needle.is_in(text.as_bytes()).then_some(())
        })
        .is_some()
    }

    fn find<T>(
        &self,
        rows: &Rows,
        event: &Event,
        search: impl Fn(&Needle<'_>, bool) -> Option<T>,
    ) -> Option<(usize, T)> {
        let own = self.values[self
            .values
            .partition_point(|&(ordinal, ..)| ordinal < event.ordinal)..]
            .iter();
        own.take_while(|&&(ordinal, ..)| ordinal == event.ordinal)
            .find_map(|&(_, index, span)| {
                let ((slot, path), value, mut found) =
                    (&self.protected[index], rows.text(span)?, None);
                let mut look_for = |leaf: &str| {
                    let plain = json::unquoted(leaf);
                    if found.is_none() && plain.chars().nth(LEAST_CHARS - 1).is_some() {
                        let escaped = leaf
                            .strip_prefix('"')
                            .and_then(|rest| rest.strip_suffix('"'))
                            .unwrap_or(leaf);
                        found = search(
                            &Needle {
                                plain: &plain,
                                escaped,
                            },
                            index < self.named,
                        );
                    }
                };
                // A value that the path cannot be followed into is protected as a whole.
                if !inside::visit(value, path, &mut |value| {
                    inside::leaves(value, &mut look_for)
                }) {
                    look_for(value);
                }
                Some((*slot, found?))
            })
    }
}

struct Needle<'a> {
    plain: &'a str,
    /// As it stands inside JSON.
    escaped: &'a str,
}

impl Needle<'_> {
    fn is_in(&self, text: &[u8]) -> bool {
        let has = |needle: &str| memmem::find(text, needle.as_bytes()).is_some();
        has(self.escaped) || (self.plain != self.escaped && has(self.plain))
    }

    /// As `is_in`, but not by chance in a digest: one hash in 300,000 holds a given six digits.
    fn is_in_value(&self, value: &[u8]) -> bool {
        let is_digest =
            |run: &[u8]| run.len() >= LEAST_DIGEST_CHARS && run.iter().any(u8::is_ascii_lowercase);
        let could_be_chance = self.plain.len() < LEAST_DIGEST_CHARS / 2
            && self.plain.bytes().all(|byte| byte.is_ascii_hexdigit());
        match could_be_chance {
            true => value
                .split(|byte| !byte.is_ascii_hexdigit())
                .any(|run| !is_digest(run) && self.is_in(run)),
            false => self.is_in(value),
        }
    }
}

fn locate_in_row(needle: &Needle<'_>, shape: &Shape, rows: &Rows, event: &Event) -> Option<String> {
    let parts = event.parts.as_deref();
    // A step can make a column's name out of a value.
    let is_named_by_it = |field: &Field| {
        field.slot >= shape.table.columns.len() && needle.is_in(field.name().as_bytes())
    };
    let holds_it = |field: &&std::sync::Arc<Field>| {
        let mut values = [event.data, event.old]
            .into_iter()
            .flatten()
            .filter_map(|row| rows.get(row, field.slot));
        values.any(|value| needle.is_in_value(value.as_bytes()) || is_named_by_it(field))
    };
    let body = parts.and_then(|parts| parts.body.as_ref());
    if let Some(field) = shape
        .fields
        .iter()
        .filter(|_| body.is_none())
        .find(holds_it)
    {
        return Some(if is_named_by_it(field) {
            "the name of a column".into()
        } else {
            format!("column {}", field.name())
        });
    }
    let has_own_key = parts.is_some_and(|parts| parts.key.is_some());
    (!has_own_key && shape.key.iter().any(|field| holds_it(&field))).then(|| "the key".into())
}

fn locate_in_parts(needle: &Needle<'_>, parts: &Parts, with_body: bool) -> Option<String> {
    let in_payload = |payload: Option<&Payload>| {
        payload
            .and_then(Payload::bytes)
            .is_some_and(|bytes| needle.is_in_value(bytes))
    };
    let in_headers = parts.headers.iter().any(|header| {
        needle.is_in(header.name.as_bytes())
            || header
                .value
                .as_ref()
                .is_some_and(|value| needle.is_in_value(value))
    });
    let places = [
        (in_payload(parts.key.as_ref()), "the key"),
        (
            parts
                .topic
                .as_ref()
                .is_some_and(|topic| needle.is_in_value(topic.as_bytes())),
            "the topic",
        ),
        (in_headers, "a header"),
        (with_body && in_payload(parts.body.as_ref()), "the body"),
    ];
    places
        .into_iter()
        .find_map(|(found, place)| found.then(|| place.into()))
}

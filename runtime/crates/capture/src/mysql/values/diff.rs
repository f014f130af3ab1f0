//! Partial JSON updates, applied to the text of the before image.

use std::borrow::Cow;

use weir_model::json;

use super::document::{MAX_DEPTH, write_document};
use crate::mysql::bytes::Reader;

#[derive(Clone, Copy)]
enum Edit<'a> {
    Replace(&'a str),
    Insert(&'a str),
    Remove,
}

enum Leg<'a> {
    Member(Cow<'a, str>),
    Item(usize),
    /// `[last]` is 0.
    FromEnd(usize),
}

pub fn apply(before: &str, diffs: &[u8]) -> Option<String> {
    let (mut document, mut diffs) = (before.to_owned(), Reader(diffs));
    while let Some(operation) = diffs.byte() {
        let (path, mut value) = (
            path(str::from_utf8(diffs.packed_bytes()?).ok()?)?,
            String::new(),
        );
        if operation < 2 {
            write_document(&mut value, diffs.packed_bytes()?)?;
        }
        let edit = *[Edit::Replace(&value), Edit::Insert(&value), Edit::Remove]
            .get(usize::from(operation))?;
        document = edited(&document, &path, edit)?;
    }
    Some(document)
}

/// Reads a path such as `$.a."b c"[3]`.
fn path(text: &str) -> Option<Vec<Leg<'_>>> {
    let (mut rest, mut legs) = (text.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && legs.len() < MAX_DEPTH {
        if let Some(inside) = rest.strip_prefix('[') {
            let (index, after) = inside.split_once(']')?;
            legs.push(match index.strip_prefix("last") {
                Some("") => Leg::FromEnd(0),
                Some(back) => Leg::FromEnd(back.strip_prefix('-')?.parse().ok()?),
                None => Leg::Item(index.parse().ok()?),
            });
            rest = after;
        } else if rest.starts_with(".\"") {
            let mut quoted = serde_json::Deserializer::from_str(&rest[1..]).into_iter::<String>();
            legs.push(Leg::Member(quoted.next()?.ok()?.into()));
            rest = rest.get(1 + quoted.byte_offset()..)?;
        } else {
            let name = rest.strip_prefix('.')?.split(['.', '[']).next()?;
            legs.push(Leg::Member(name.into()));
            rest = &rest[1 + name.len()..];
        }
    }
    rest.is_empty().then_some(legs)
}

fn edited(document: &str, path: &[Leg<'_>], edit: Edit<'_>) -> Option<String> {
    let Some((leg, rest)) = path.split_first() else {
        return if let Edit::Replace(value) = edit {
            Some(value.into())
        } else {
            None
        };
    };
    // An array's items have no names.
    let mut entries: Vec<(Cow<'_, str>, Cow<'_, str>)> = Vec::new();
    let found = match leg {
        Leg::Member(wanted) => {
            json::members(document, |name, value| entries.push((name, value.into()))).ok()?;
            // The server keeps members by length, and then by bytes.
            entries.binary_search_by(|(name, _)| (name.len(), name).cmp(&(wanted.len(), wanted)))
        }
        Leg::Item(index) | Leg::FromEnd(index) => {
            let Some(items) = json::elements(document) else {
                // A lone value counts as an array of one.
                return edited(document, rest, edit).filter(|_| *index == 0);
            };
            entries.extend(items.map(|item| ("".into(), item.into())));
            match (leg, *index < entries.len()) {
                (Leg::Item(_), true) => Ok(*index),
                (Leg::Item(_), false) => Err(entries.len()),
                (_, true) => Ok(entries.len() - 1 - index),
                (_, false) => Err(0),
            }
        }
    };
    match (rest.is_empty(), edit, leg, found) {
        (true, Edit::Insert(value), Leg::Member(name), Err(place)) => {
            entries.insert(place, (name.clone(), value.into()))
        }
        (true, Edit::Insert(value), Leg::Item(_) | Leg::FromEnd(_), Ok(place) | Err(place)) => {
            entries.insert(place, ("".into(), value.into()))
        }
        (true, Edit::Remove, _, Ok(index)) => _ = entries.remove(index),
        (.., Ok(index)) => entries[index].1 = edited(&entries[index].1, rest, edit)?.into(),
        (.., Err(_)) => return None,
    }
    let is_object = matches!(leg, Leg::Member(_));
    let texts: Vec<_> = entries
        .into_iter()
        .map(|(name, value)| {
            if is_object {
                format!("{}:{value}", json::quoted(&name)).into()
            } else {
                value
            }
        })
        .collect();
    Some(if is_object {
        format!("{{{}}}", texts.join(","))
    } else {
        format!("[{}]", texts.join(","))
    })
}

//! Partial JSON updates: edits that the log holds in place of a new document. They are applied to
//! the text of the before image.
//!
//! Every function here returns `None` if an edit is malformed or does not fit the document.

use std::borrow::Cow;

use weir_model::json;

use super::document::{MAX_DEPTH, write_document};
use crate::bytes::Reader;

/// The byte that starts an edit.
const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// What happens at the end of a path. A value is JSON text.
enum Edit {
    Replace(String),
    Insert(String),
    Remove,
}

/// One step of a path.
enum Leg<'a> {
    Member(Cow<'a, str>),
    Item(ArrayIndex),
}

#[derive(Clone, Copy)]
enum ArrayIndex {
    FromStart(usize),
    /// `[last]` is 0.
    FromEnd(usize),
}

/// Returns the document that the stored edits make of `before`.
pub fn apply(before: &str, edits: &[u8]) -> Option<String> {
    let mut document = before.to_owned();
    let mut edits = Reader::new(edits);
    while let Some(operation) = edits.byte() {
        let path = parse_path(str::from_utf8(edits.packed_bytes()?).ok()?)?;
        let edit = match operation {
            REPLACE => Edit::Replace(read_value(&mut edits)?),
            INSERT => Edit::Insert(read_value(&mut edits)?),
            REMOVE => Edit::Remove,
            _ => return None,
        };
        document = edit_value(&document, &path, &edit)?;
    }
    Some(document)
}

fn read_value(edits: &mut Reader<'_>) -> Option<String> {
    let mut value = String::new();
    write_document(&mut value, edits.packed_bytes()?)?;
    Some(value)
}

/// Reads a path such as `$.a."b c"[3]`.
fn parse_path(text: &str) -> Option<Vec<Leg<'_>>> {
    let mut rest = text.strip_prefix('$')?;
    let mut legs = Vec::new();
    while !rest.is_empty() {
        if legs.len() == MAX_DEPTH {
            return None;
        }
        legs.push(take_leg(&mut rest)?);
    }
    Some(legs)
}

fn take_leg<'a>(path: &mut &'a str) -> Option<Leg<'a>> {
    if let Some(inside) = path.strip_prefix('[') {
        let (index, after) = inside.split_once(']')?;
        *path = after;
        return Some(Leg::Item(match index.strip_prefix("last") {
            Some("") => ArrayIndex::FromEnd(0),
            Some(back) => ArrayIndex::FromEnd(back.strip_prefix('-')?.parse().ok()?),
            None => ArrayIndex::FromStart(index.parse().ok()?),
        }));
    }
    let member = path.strip_prefix('.')?;
    if member.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(member).into_iter::<String>();
        let name = strings.next()?.ok()?;
        *path = member.get(strings.byte_offset()..)?;
        return Some(Leg::Member(name.into()));
    }
    let (name, after) = member.split_at(member.find(['.', '[']).unwrap_or(member.len()));
    *path = after;
    Some(Leg::Member(name.into()))
}

/// Returns `value` with the edit made at `path` inside it.
fn edit_value(value: &str, path: &[Leg<'_>], edit: &Edit) -> Option<String> {
    match (path, edit) {
        ([], Edit::Replace(new)) => Some(new.clone()),
        ([], _) => None,
        ([Leg::Member(name), rest @ ..], _) => edit_member(value, name, rest, edit),
        ([Leg::Item(index), rest @ ..], _) => edit_item(value, *index, rest, edit),
    }
}

struct Member<'a> {
    name: Cow<'a, str>,
    value: Cow<'a, str>,
}

fn edit_member(object: &str, name: &str, rest: &[Leg<'_>], edit: &Edit) -> Option<String> {
    let mut members = Vec::new();
    let listed = json::members(object, |name, value| {
        let value = value.into();
        members.push(Member { name, value });
    });
    listed.ok()?;
    // The server keeps members by the length of their names, and then by their bytes.
    let found = members.binary_search_by(|member| {
        let by_length = member.name.len().cmp(&name.len());
        by_length.then_with(|| member.name.as_ref().cmp(name))
    });
    match (found, rest, edit) {
        (Err(index), [], Edit::Insert(value)) => {
            let member = Member {
                name: name.into(),
                value: value.into(),
            };
            members.insert(index, member);
        }
        (Err(_), _, _) => return None,
        (Ok(index), [], Edit::Remove) => {
            members.remove(index);
        }
        (Ok(index), _, _) => {
            members[index].value = edit_value(&members[index].value, rest, edit)?.into();
        }
    }
    let mut texts = Vec::new();
    for member in members {
        texts.push(format!("{}:{}", json::quoted(&member.name), member.value));
    }
    Some(format!("{{{}}}", texts.join(",")))
}

fn edit_item(array: &str, index: ArrayIndex, rest: &[Leg<'_>], edit: &Edit) -> Option<String> {
    let Some(items) = json::elements(array) else {
        // A lone value counts as an array of one.
        return match index {
            ArrayIndex::FromStart(0) | ArrayIndex::FromEnd(0) => edit_value(array, rest, edit),
            _ => None,
        };
    };
    let mut items: Vec<Cow<'_, str>> = items.map(Cow::from).collect();
    // As from a search: where the item is, or else the end of the array that it lies beyond.
    let found = match index {
        ArrayIndex::FromStart(index) if index < items.len() => Ok(index),
        ArrayIndex::FromStart(_) => Err(items.len()),
        ArrayIndex::FromEnd(back) if back < items.len() => Ok(items.len() - 1 - back),
        ArrayIndex::FromEnd(_) => Err(0),
    };
    match (found, rest, edit) {
        (Ok(index) | Err(index), [], Edit::Insert(value)) => items.insert(index, value.into()),
        (Err(_), _, _) => return None,
        (Ok(index), [], Edit::Remove) => {
            items.remove(index);
        }
        (Ok(index), _, _) => items[index] = edit_value(&items[index], rest, edit)?.into(),
    }
    Some(format!("[{}]", items.join(",")))
}

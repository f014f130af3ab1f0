//! Reads TOML into nodes.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use toml::de::{DeTable, DeValue};
use weir_model::{Error, Result};

use crate::node::{Node, Value};
use crate::place::Place;

const MAX_FILE_BYTES: u64 = 4 << 20;
const UTF16_LE_MARK: [u8; 2] = [0xff, 0xfe];
const UTF16_BE_MARK: [u8; 2] = [0xfe, 0xff];

/// Reads a file that a person saved, in UTF-8 or, with its byte order mark, UTF-16. `what` names
/// the file in an error, as in "the pipeline file".
pub fn read_text(path: &Path, what: &str) -> Result<String> {
    let unusable =
        |why: &dyn Display| Error::usage(format!("cannot read {what} {}: {why}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unusable(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(unusable(&format_args!(
            "it is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    let text = match bytes.first_chunk() {
        Some(&UTF16_LE_MARK) => decode_utf16(&bytes, u16::from_le_bytes),
        Some(&UTF16_BE_MARK) => decode_utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    match text {
        Some(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        None => Err(unusable(&"it is not UTF-8 text").remedy("save it as UTF-8")),
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, _odd_byte) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().map(|&pair| unit(pair)).collect();
    String::from_utf16(&units).ok()
}

/// Parses the text of the file at `path`.
pub fn parse(path: &Path, text: &str) -> Result<Node> {
    let file: Arc<Path> = path.into();
    let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let place_at = |offset: usize| Place::Line {
        file: file.clone(),
        number: 1 + line_ends.partition_point(|&end| end < offset),
    };
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let error = Error::usage(format!("not valid TOML: {}", error.message().trim()));
        place_at(offset).locate(error).remedy(
            "text needs straight quotes, as in name = \"shop\"; single quotes keep backslashes \
             as they are",
        )
    })?;
    let value = convert("", &DeValue::Table(table.into_inner()), &place_at);
    Ok(Node::new("", place_at(0), value))
}

/// Returns the value of a flag: text, unless it is a TOML list or table.
pub fn parse_flag_value(key: &str, text: &str, place: &Place) -> Value {
    if text.starts_with(['[', '{'])
        && let Ok(parsed) = DeValue::parse(text)
    {
        return convert(key, parsed.get_ref(), &|_| place.clone());
    }
    Value::Text(text.into())
}

/// Converts the value of `key`. `place_at` gives the place of an offset in the text.
fn convert(key: &str, value: &DeValue<'_>, place_at: &dyn Fn(usize) -> Place) -> Value {
    match value {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => match i128::from_str_radix(number.as_str(), number.radix()) {
            Ok(exact) => Value::Number(exact.to_string()),
            Err(_) => Value::Number(number.as_str().into()),
        },
        DeValue::Float(number) => Value::Number(number.as_str().trim_start_matches('+').into()),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(items) => {
            let mut nodes = Vec::new();
            for item in items.iter() {
                let value = convert(key, item.get_ref(), place_at);
                nodes.push(Node::new(key, place_at(item.span().start), value));
            }
            Value::List(nodes)
        }
        DeValue::Table(entries) => {
            let mut nodes = Vec::new();
            for (name, entry) in entries.iter() {
                let key: &str = name.get_ref();
                let value = convert(key, entry.get_ref(), place_at);
                nodes.push(Node::new(key, place_at(name.span().start), value));
            }
            Value::Table(nodes)
        }
    }
}

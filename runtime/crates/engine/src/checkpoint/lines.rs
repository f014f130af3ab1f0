//! The bytes of a checkpoint file: a whole checkpoint on the first line, and perhaps the changes of
//! later saves, one on each further line.
//!
//! Every line has a checksum, since a changed digit in a position would skip changes in silence.
//! That of a change also covers the checksum before it, so no line can go missing unnoticed. Only
//! the last change may be incomplete: that is a save which a crash cut short, and which nobody was
//! told of. The first line is always put in place by a rename, so it never is.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use weir_connector::checkpoint::{Entry, Head, VERSION, version_1};
use weir_connector::{Checkpoint, digest};

#[derive(Serialize, Deserialize)]
struct WholeLine<'a> {
    version: u32,
    checksum: String,
    #[serde(borrow)]
    state: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct ChangeLine<'a> {
    checksum: String,
    #[serde(borrow)]
    change: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct Change {
    head: Head,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    entries: Vec<Entry>,
}

/// A line that is ready to be written.
pub struct Line {
    /// The line, with its line feed.
    pub text: String,
    pub checksum: String,
}

impl Line {
    /// Returns the first line of a file.
    pub fn whole(checkpoint: &Checkpoint) -> serde_json::Result<Self> {
        let state = to_raw_value(checkpoint)?;
        let checksum = digest(state.get().as_bytes());
        let line = WholeLine {
            version: VERSION,
            checksum: checksum.clone(),
            state: &state,
        };
        let text = serde_json::to_string(&line)? + "\n";
        Ok(Self { text, checksum })
    }

    /// Returns the next line of a file that holds `earlier`, and whose last line has that checksum.
    pub fn change(
        earlier: &Checkpoint,
        earlier_checksum: &str,
        checkpoint: &Checkpoint,
    ) -> serde_json::Result<Self> {
        let change = to_raw_value(&Change {
            head: checkpoint.head(),
            entries: checkpoint.entries_since(earlier),
        })?;
        let checksum = chained_checksum(earlier_checksum, &change);
        let line = ChangeLine {
            checksum: checksum.clone(),
            change: &change,
        };
        let text = serde_json::to_string(&line)? + "\n";
        Ok(Self { text, checksum })
    }
}

fn chained_checksum(earlier_checksum: &str, change: &RawValue) -> String {
    digest(format!("{earlier_checksum}{change}").as_bytes())
}

pub enum Unreadable {
    NewerFormat(u32),
    Damaged(&'static str),
}

/// Reads a file of format 1 or 2.
pub fn parse(bytes: &[u8]) -> Result<Checkpoint, Unreadable> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<Versioned>();
    let Some(Ok(Versioned { version })) = values.next() else {
        return Err(Unreadable::Damaged("it is not whole JSON with a version"));
    };
    if version > VERSION {
        return Err(Unreadable::NewerFormat(version));
    }
    let (first, rest) = bytes.split_at(values.byte_offset());
    let whole = match serde_json::from_slice::<WholeLine<'_>>(first) {
        Ok(whole) if whole.checksum == digest(whole.state.get().as_bytes()) => whole,
        _ => return Err(Unreadable::Damaged("it does not match its checksum")),
    };
    let Some(mut checkpoint) = parse_state(version, whole.state) else {
        return Err(Unreadable::Damaged("its state cannot be read"));
    };

    let mut checksum = whole.checksum;
    let mut lines = rest
        .trim_ascii()
        .split_inclusive(|&byte| byte == b'\n')
        .peekable();
    while let Some(line) = lines.next() {
        match parse_change(line, &checksum) {
            Some((change, own_checksum)) => {
                checkpoint.update(change.head, change.entries);
                checksum = own_checksum;
            }
            None if lines.peek().is_none() && is_cut_short(line) => break,
            None => return Err(Unreadable::Damaged("a change does not match its checksum")),
        }
    }
    Ok(checkpoint)
}

/// A crash can leave a part of a line, or zeros in it. It never leaves other JSON.
fn is_cut_short(line: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(line).is_err()
}

fn parse_state(version: u32, state: &RawValue) -> Option<Checkpoint> {
    match version {
        VERSION => serde_json::from_str(state.get()).ok(),
        version_1::VERSION => {
            let state: version_1::State = serde_json::from_str(state.get()).ok()?;
            Some(state.into())
        }
        _ => None,
    }
}

/// Returns a line's change and its checksum, if the line is intact.
fn parse_change(line: &[u8], earlier_checksum: &str) -> Option<(Change, String)> {
    let line: ChangeLine<'_> = serde_json::from_slice(line).ok()?;
    if line.checksum != chained_checksum(earlier_checksum, line.change) {
        return None;
    }
    Some((serde_json::from_str(line.change.get()).ok()?, line.checksum))
}

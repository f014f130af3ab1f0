//! Renames a topic as Kafka Connect's RegexRouter does.

use std::iter::Peekable;
use std::str::Chars;

use regex_lite::Regex;
use weir_sdk::{Error, Result};

const NO_GROUP: &str = "it refers to a group that `pattern` does not have";

pub struct Pattern {
    /// The user's expression, anchored at both ends.
    whole: Regex,
    replacement: Vec<Piece>,
}

enum Piece {
    Literal(char),
    Group(usize),
}

impl Pattern {
    pub fn new(pattern: &str, replacement: &str) -> Result<Self> {
        let compile = |text: &str| {
            Regex::new(text).map_err(|error| Error::new(format!("setting `pattern`: {error}")))
        };
        // Alone first, or `a)|(b` would be accepted and escape the anchors.
        compile(pattern)?;
        let whole = compile(&format!(r"\A(?:{pattern})\z"))?;
        let replacement = parse_replacement(replacement, &whole)
            .map_err(|why| format!("setting `replacement`: {why}"))?;
        Ok(Self { whole, replacement })
    }

    /// Returns the new name, if the whole of `topic` matches.
    pub fn rename(&self, topic: &str) -> Option<String> {
        let groups = self.whole.captures(topic)?;
        let mut renamed = String::new();
        for piece in &self.replacement {
            match *piece {
                Piece::Literal(c) => renamed.push(c),
                Piece::Group(index) => {
                    if let Some(group) = groups.get(index) {
                        renamed.push_str(group.as_str());
                    }
                }
            }
        }
        Some(renamed)
    }
}

/// Reads a replacement as Java does.
fn parse_replacement(replacement: &str, regex: &Regex) -> Result<Vec<Piece>, &'static str> {
    if replacement.is_empty() {
        return Err("it is empty");
    }
    let mut chars = replacement.chars().peekable();
    let mut pieces = Vec::new();
    while let Some(c) = chars.next() {
        let piece = match c {
            '\\' => Piece::Literal(chars.next().ok_or("it ends in a backslash")?),
            '$' if chars.next_if_eq(&'{').is_some() => {
                Piece::Group(braced_group(&mut chars, regex)?)
            }
            '$' => Piece::Group(numbered_group(&mut chars, regex)?),
            literal => Piece::Literal(literal),
        };
        pieces.push(piece);
    }
    Ok(pieces)
}

/// Reads what follows `${`: a group's name or number, and `}`. Returns the group's index.
fn braced_group(chars: &mut Peekable<Chars>, regex: &Regex) -> Result<usize, &'static str> {
    let mut name = String::new();
    loop {
        match chars.next().ok_or("a `${` has no `}`")? {
            '}' => break,
            c => name.push(c),
        }
    }
    if let Some(index) = regex.capture_names().position(|group| group == Some(&name)) {
        return Ok(index);
    }
    match name.parse() {
        Ok(index) if index < regex.captures_len() => Ok(index),
        _ => Err(NO_GROUP),
    }
}

/// Reads the number after `$`. It takes further digits only while it still names a group, so with
/// one group `$12` is that group and then `2`.
fn numbered_group(chars: &mut Peekable<Chars>, regex: &Regex) -> Result<usize, &'static str> {
    let mut index = peek_digit(chars).ok_or("write a group as $1 or ${name}")?;
    if index >= regex.captures_len() {
        return Err(NO_GROUP);
    }
    chars.next();
    while let Some(digit) = peek_digit(chars) {
        let longer = index * 10 + digit;
        if longer >= regex.captures_len() {
            break;
        }
        index = longer;
        chars.next();
    }
    Ok(index)
}

fn peek_digit(chars: &mut Peekable<Chars>) -> Option<usize> {
    Some(chars.peek()?.to_digit(10)? as usize)
}

//! Renames a topic as Kafka Connect's RegexRouter does.

use regex_lite::Regex;
use weir_sdk::{Error, Result};

pub struct Pattern {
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
        let replacement =
            pieces(replacement, &whole).map_err(|why| format!("setting `replacement`: {why}"))?;
        Ok(Self { whole, replacement })
    }

    /// The new name, if the whole of `topic` matches.
    pub fn rename(&self, topic: &str) -> Option<String> {
        let groups = self.whole.captures(topic)?;
        let mut renamed = String::new();
        for piece in &self.replacement {
            match *piece {
                Piece::Literal(c) => renamed.push(c),
                Piece::Group(index) => {
                    renamed.push_str(groups.get(index).map_or("", |group| group.as_str()))
                }
            }
        }
        Some(renamed)
    }
}

/// Reads a replacement as Java does: `$1_x` is group 1 and then `_x`, and a number takes further
/// digits only while it still names a group.
fn pieces(replacement: &str, regex: &Regex) -> Result<Vec<Piece>, &'static str> {
    const NO_GROUP: &str = "it refers to a group that `pattern` does not have";
    let digit = |c: &char| c.to_digit(10).map(|digit| digit as usize);
    let mut chars = replacement.chars().peekable();
    let mut pieces = Vec::new();
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '\\' => Piece::Literal(chars.next().ok_or("it ends in a backslash")?),
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = std::iter::from_fn(|| chars.next_if(|&c| c != '}')).collect();
                chars.next().ok_or("a `${` has no `}`")?;
                let named = regex.capture_names().position(|group| group == Some(&name));
                let numbered = name
                    .parse()
                    .ok()
                    .filter(|&index| index < regex.captures_len());
                Piece::Group(named.or(numbered).ok_or(NO_GROUP)?)
            }
            '$' => {
                let mut index = chars
                    .next()
                    .as_ref()
                    .and_then(digit)
                    .ok_or("write a group as $1 or ${name}")?;
                if index >= regex.captures_len() {
                    return Err(NO_GROUP);
                }
                while let Some(next) = chars
                    .peek()
                    .and_then(digit)
                    .filter(|next| index * 10 + next < regex.captures_len())
                {
                    index = index * 10 + next;
                    chars.next();
                }
                Piece::Group(index)
            }
            literal => Piece::Literal(literal),
        });
    }
    if pieces.is_empty() {
        Err("it is empty")
    } else {
        Ok(pieces)
    }
}

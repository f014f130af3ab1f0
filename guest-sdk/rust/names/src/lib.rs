//! How settings name tables and columns: `[TABLE:]COLUMN[/path/into/json]`, with `*` in any part
//! and a backslash to escape. The host and the Rust SDK share this one reading of it.

use std::fmt;
use std::str::FromStr;

/// The longest name accepted, in bytes.
pub const MAX_NAME_BYTES: usize = 1024;

/// A name in which `*` stands for any run of characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob {
    /// The literal text around the stars; never empty.
    pieces: Vec<String>,
}

impl Glob {
    /// Reads a glob. A backslash makes the next character literal.
    pub fn new(text: &str) -> Self {
        let mut pieces = vec![String::new()];
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            let literal = match c {
                '*' => {
                    pieces.push(String::new());
                    continue;
                }
                '\\' => chars.next().unwrap_or('\\'),
                other => other,
            };
            if let Some(piece) = pieces.last_mut() {
                piece.push(literal);
            }
        }
        Self { pieces }
    }

    /// Whether the whole of `name` matches. Letter case counts.
    pub fn matches(&self, name: &str) -> bool {
        let [first, middle @ .., last] = self.pieces.as_slice() else {
            return self.literal() == Some(name);
        };
        let Some(mut rest) = name
            .strip_prefix(first.as_str())
            .and_then(|rest| rest.strip_suffix(last.as_str()))
        else {
            return false;
        };
        middle.iter().all(|piece| {
            rest.split_once(piece.as_str())
                .map(|(_, after)| rest = after)
                .is_some()
        })
    }

    /// The one name that matches, if the glob has no star.
    pub fn literal(&self) -> Option<&str> {
        match self.pieces.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, piece) in self.pieces.iter().enumerate() {
            if index > 0 {
                f.write_str("*")?;
            }
            for c in piece.chars() {
                if matches!(c, '*' | '\\' | ':' | '/') {
                    f.write_str("\\")?;
                }
                write!(f, "{c}")?;
            }
        }
        Ok(())
    }
}

/// A column, or a place inside one, as a setting names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnName {
    text: String,
    table: Option<Glob>,
    column: Glob,
    path: Vec<Glob>,
}

impl ColumnName {
    /// The name as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the name is meant for this table.
    pub fn applies_to(&self, table: &str) -> bool {
        self.table.as_ref().is_none_or(|glob| glob.matches(table))
    }

    /// Whether the name means this column of this table, or a place inside it.
    pub fn matches(&self, table: &str, column: &str) -> bool {
        self.applies_to(table) && self.column.matches(column)
    }

    /// The column part.
    pub fn column(&self) -> &Glob {
        &self.column
    }

    /// Member names and array indexes, from the outside in. Empty for the whole value.
    pub fn path(&self) -> &[Glob] {
        &self.path
    }
}

impl fmt::Display for ColumnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for ColumnName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_NAME_BYTES {
            return Err(format!(
                "a column name is longer than {MAX_NAME_BYTES} bytes"
            ));
        }
        let parts = split_unescaped(text, '/');
        let head = split_unescaped(parts[0], ':');
        let (table, column) = match head.as_slice() {
            [column] => (None, *column),
            [table, column] => (Some(*table), *column),
            _ => (None, ""),
        };
        if column.is_empty() || table == Some("") || parts.contains(&"") {
            return Err(format!(
                "`{text}` is not a column name; write [TABLE:]COLUMN[/path], with a backslash before a literal `:`, `/` or `*`"
            ));
        }
        Ok(Self {
            text: text.to_owned(),
            table: table.map(Glob::new),
            column: Glob::new(column),
            path: parts[1..].iter().map(|part| Glob::new(part)).collect(),
        })
    }
}

/// Splits at each `separator` that no backslash protects. The result is never empty.
fn split_unescaped(text: &str, separator: char) -> Vec<&str> {
    let mut escaped = false;
    text.split(|c| {
        let splits = c == separator && !escaped;
        escaped = c == '\\' && !escaped;
        splits
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_any_run_and_the_rest_must_match_whole() {
        for (glob, name, expected) in [
            ("email", "email", true),
            ("email", "email2", false),
            ("email", "Email", false),
            ("*", "", true),
            ("*mail*", "work_email_2", true),
            ("a*a", "a", false),
            ("a*b*c", "acbc", true),
            ("a*b*c", "ac", false),
            (r"a\*", "a*", true),
            (r"a\*", "ab", false),
        ] {
            assert_eq!(Glob::new(glob).matches(name), expected, "{glob} on {name}");
        }
    }

    #[test]
    fn a_name_has_a_table_a_column_and_a_path() {
        let name: ColumnName = r"public.*:pro\/file/phones/*/a:b".parse().unwrap();
        assert!(name.matches("public.users", "pro/file"));
        assert!(!name.matches("audit.users", "pro/file"));
        let path: Vec<_> = name.path().iter().map(Glob::to_string).collect();
        assert_eq!(path, ["phones", "*", r"a\:b"]);
    }

    #[test]
    fn a_name_with_an_empty_part_is_refused() {
        for text in ["", ":a", "t:", "a//b", "a/", "a:b:c"] {
            assert!(text.parse::<ColumnName>().is_err(), "{text}");
        }
    }
}

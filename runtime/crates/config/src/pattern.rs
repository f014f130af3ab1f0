//! How a pipeline chooses tables and columns: by a name with `*`, or by a regular expression.

use std::fmt;

use regex::{Regex, RegexBuilder};
use weir_model::{Error, Result};
use weir_names::Glob;

use crate::located::FromNode;
use crate::node::Node;
use crate::setting;

const MAX_EXPRESSION_BYTES: usize = 64 << 10;
const MAX_COMPILED_BYTES: usize = 16 << 20;

/// A set of names. `/EXPRESSION/` is a regular expression that must match a whole name, and
/// `/EXPRESSION/i` is one that ignores letter case. Anything else is a [`Glob`].
#[derive(Clone, Debug)]
pub enum Pattern {
    Glob(Glob),
    Regex { text: String, whole_name: Regex },
}

impl Pattern {
    /// Reads a pattern as the user wrote it.
    pub fn parse(text: &str) -> Result<Self> {
        let Some(rest) = text.strip_prefix('/') else {
            return Ok(Self::glob(text));
        };
        let (expression, ignores_case) = match rest.rsplit_once('/') {
            Some((expression, "")) => (expression, false),
            Some((expression, "i" | "I")) => (expression, true),
            _ => {
                let error = Error::usage("starts a regular expression, and does not end it");
                return Err(error.remedy(
                    "write /EXPRESSION/ or /EXPRESSION/i, in a list [\"...\"] if it has a comma; \
                     for a name that starts with a slash, put a backslash before that",
                ));
            }
        };
        Ok(Self::Regex {
            text: text.to_owned(),
            whole_name: compile(expression, ignores_case)?,
        })
    }

    /// Reads a pattern that is written at `node`, as its value or as its key.
    pub fn at(node: &Node, text: &str) -> Result<Self> {
        Self::parse(text).map_err(|error| Error {
            remedy: error.remedy,
            ..node.error(error.cause)
        })
    }

    pub fn glob(text: &str) -> Self {
        Self::Glob(Glob::new(text))
    }

    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Glob(glob) => glob.matches(name),
            Self::Regex { whole_name, .. } => whole_name.is_match(name),
        }
    }

    /// Returns the one name that matches, if the pattern is a plain name.
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Glob(glob) => glob.literal(),
            Self::Regex { .. } => None,
        }
    }
}

fn compile(expression: &str, ignores_case: bool) -> Result<Regex> {
    if expression.len() > MAX_EXPRESSION_BYTES {
        return Err(Error::usage(format!(
            "is a regular expression of more than {MAX_EXPRESSION_BYTES} bytes"
        )));
    }
    let build = |source: &str| {
        RegexBuilder::new(source)
            .case_insensitive(ignores_case)
            .size_limit(MAX_COMPILED_BYTES)
            .build()
    };
    // It is compiled alone first, since `a)|(b` would otherwise slip out of its anchors.
    let anchored = build(expression).and_then(|_| build(&format!("^(?:{expression})$")));
    anchored.map_err(|error| {
        // The lines before the last repeat the expression.
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default();
        let reason = reason.trim_start_matches("error: ");
        Error::usage(format!("is not a valid regular expression: {reason}"))
    })
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for Pattern {}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Glob(glob) => glob.fmt(f),
            Self::Regex { text, .. } => f.write_str(text),
        }
    }
}

impl FromNode for Pattern {
    fn from_node(node: &Node) -> Result<Self> {
        Self::at(node, &node.text()?)
    }
}

setting!(Pattern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expression_must_match_the_whole_name() {
        for (pattern, name, expected) in [
            (r"/public\.log_\d+/", "public.log_12", true),
            (r"/public\.log_\d+/", "public.log_12_old", false),
            ("/a|b/", "ab", false),
            ("/a|b/", "b", true),
            ("/émail/", "ÉMAIL", false),
            ("/émail/i", "ÉMAIL", true),
            ("a/*", "a/b", true),
            (r"\/a/", "/a/", true),
        ] {
            let matches = Pattern::parse(pattern).unwrap().matches(name);
            assert_eq!(matches, expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn a_broken_expression_is_refused() {
        for pattern in ["/a{1", "/(a/", "/a)|(b/", "/a/x", "/", "/(?=a)/"] {
            assert!(Pattern::parse(pattern).is_err(), "{pattern}");
        }
    }
}

//! What a server says when it refuses, without the values that it may quote.

use weir_model::{Class, Error};

/// SQLSTATE classes whose messages name objects and settings, never data.
const WITHOUT_DATA: [&str; 12] = [
    "08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "55", "57", "58",
];
/// Beginnings of the SQLSTATEs that may pass by themselves.
const PASSING: [&str; 13] = [
    "080", "25P03", "25P04", "40", "53", "55006", "55P03", "57014", "57P01", "57P02", "57P03",
    "57P05", "58030",
];

/// An error, and the SQLSTATE if it came from the server.
#[derive(Debug)]
pub struct Fault {
    pub error: Error,
    code: Option<String>,
}

impl Fault {
    /// Reads the body of an ErrorResponse.
    pub fn parse(body: &[u8]) -> Self {
        let field = |kind: u8| {
            let mut fields = body
                .split(|&byte| byte == 0)
                .filter_map(<[u8]>::split_first);
            fields
                .find(|(first, _)| **first == kind)
                .map(|(_, text)| String::from_utf8_lossy(text))
        };
        let (code, message) = (
            field(b'C').unwrap_or_default(),
            field(b'M').unwrap_or_default(),
        );
        let is_among = |beginnings: &[&str]| {
            beginnings
                .iter()
                .any(|beginning| code.starts_with(beginning))
        };
        let words = match field(b'D') {
            // Here the detail says why a slot cannot be used.
            Some(detail) if code == "55000" => {
                format!("{message}: {}", detail.trim_end_matches('.'))
            }
            _ if is_among(&WITHOUT_DATA) => message.into_owned(),
            _ if is_among(&["22", "54", "XX"]) => {
                let fixed = message
                    .split(|c: char| !(c.is_ascii_alphabetic() || c == ' '))
                    .next();
                format!(
                    "{} [the rest may hold data]",
                    fixed.unwrap_or_default().trim_end()
                )
            }
            _ => "the server reported an error, whose text may hold data".to_owned(),
        };
        let class = if is_among(&PASSING) {
            Class::Environment
        } else {
            Class::Fatal
        };
        Self {
            error: Error {
                class,
                cause: format!("{words} (SQLSTATE {code})"),
                remedy: None,
            },
            code: Some(code.into()),
        }
    }

    /// Whether the server gave a SQLSTATE that begins so.
    pub fn is(&self, beginning: &str) -> bool {
        self.code
            .as_ref()
            .is_some_and(|code| code.starts_with(beginning))
    }

    /// Adds a remedy if the SQLSTATE begins so.
    #[must_use]
    pub fn remedy_for(self, beginning: &str, remedy: impl Into<String>) -> Self {
        if self.is(beginning) {
            Self {
                error: self.error.remedy(remedy),
                ..self
            }
        } else {
            self
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, code: None }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Error::environment(error.to_string()).into()
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(code: &str, message: &str) -> Error {
        Fault::parse(
            format!("SERROR\0C{code}\0M{message}\0DKey (id)=(secret)\0Wline 1: secret\0\0")
                .as_bytes(),
        )
        .error
    }

    #[test]
    fn values_are_cut_from_the_message() {
        for (code, message) in [
            ("22P02", "invalid input syntax for type integer: \"secret\""),
            (
                "22P05",
                "character with byte sequence 0x81secret in encoding",
            ),
            ("P0001", "secret"),
        ] {
            let cause = parse(code, message).cause;
            assert!(!cause.contains("secret") && cause.contains(code), "{cause}");
        }
    }

    #[test]
    fn a_shutdown_may_pass_and_a_wrong_password_does_not() {
        assert_eq!(
            parse("57P01", "terminating connection").class,
            Class::Environment
        );
        let refused = parse("28P01", "password authentication failed for user \"u\"");
        assert_eq!(
            refused,
            Error::fatal("password authentication failed for user \"u\" (SQLSTATE 28P01)")
        );
    }
}

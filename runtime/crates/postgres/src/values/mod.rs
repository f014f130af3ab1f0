//! From the text that PostgreSQL prints for a value to its JSON. Snapshots and the stream both
//! come through here, on sessions with the same settings, so a row has the same bytes from either.
//!
//! Each writer appends to `out`, and returns `None` if the text is not how the server prints the
//! type. What it has appended by then is of no use.

mod array;
mod bytea;
mod time;

use weir_database::numbers;
use weir_model::json;

/// How the values of a type are rewritten.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Codec {
    Boolean,
    Integer,
    Float,
    Decimal,
    Money,
    Bytes,
    Json,
    /// A date, or a timestamp with or without a zone.
    DateOrTimestamp,
    TimeWithZone,
    Text,
    Array {
        element: Box<Codec>,
        /// The character between elements.
        delimiter: u8,
    },
}

impl Codec {
    /// Appends the JSON for `text`.
    ///
    /// `scratch` is working space, kept by the caller so that no value needs an allocation.
    #[inline]
    pub fn write(&self, out: &mut String, text: &str, scratch: &mut String) -> Option<()> {
        match self {
            Self::Text => json::write_string(out, text),
            Self::Integer => numbers::write_integer(out, text)?,
            Self::Float => numbers::write_float(out, text)?,
            Self::Decimal => numbers::write_decimal(out, text)?,
            Self::Boolean => match text {
                "t" => out.push_str("true"),
                "f" => out.push_str("false"),
                _ => return None,
            },
            Self::Json if text.trim_ascii().is_empty() => return None,
            Self::Json => json::write_compact(out, text),
            Self::Money => {
                // In the session's locale, money is printed as in `-$1,234.50`.
                scratch.clear();
                scratch.extend(text.split(['$', ',']));
                numbers::write_decimal(out, scratch)?;
            }
            Self::Bytes => bytea::write(out, text)?,
            Self::DateOrTimestamp => time::write_date_or_timestamp(out, text)?,
            Self::TimeWithZone => time::write_time(out, text)?,
            Self::Array { element, delimiter } => {
                let write_element = |out: &mut String, text: &str, scratch: &mut String| {
                    element.write(out, text, scratch)
                };
                array::write(out, text, *delimiter, &write_element, scratch)?;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;

    use super::*;

    fn json(codec: &Codec, text: &str) -> Option<String> {
        let mut out = String::new();
        codec
            .write(&mut out, text, &mut String::new())
            .map(|()| out)
    }

    fn array(element: Codec) -> Codec {
        Codec::Array {
            element: Box::new(element),
            delimiter: b',',
        }
    }

    #[test]
    fn bytes_of_any_length_become_base64() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..600 {
            let bytes: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
            let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(
                json(&Codec::Bytes, &format!("\\x{hex}")),
                Some(format!("\"{}\"", STANDARD.encode(bytes)))
            );
        }
    }

    #[test]
    fn any_strings_survive_as_array_elements() {
        let mut random = fastrand::Rng::with_seed(2);
        let pieces = ["a", "\"", "\\", ",", "{", "}", " ", "NULL", "é", "\n"];
        for _ in 0..1000 {
            let mut string = || {
                (0..random.usize(..5))
                    .map(|_| pieces[random.usize(..pieces.len())])
                    .collect()
            };
            let strings: [String; 3] = [string(), string(), string()];
            let quoted = strings
                .each_ref()
                .map(|s| format!("\"{}\"", s.replace('\\', "\\\\").replace('"', "\\\"")));
            let text = format!("{{{}}}", quoted.join(","));
            assert_eq!(
                json(&array(Codec::Text), &text),
                serde_json::to_string(&strings).ok()
            );
        }
    }

    #[test]
    fn text_that_no_server_prints_is_refused() {
        for text in [
            "",
            "{",
            "{1",
            "{1,}",
            "{,1}",
            "{1}}",
            "{1}2",
            "{{1}2}",
            "{\"1}",
            "1",
            "{{{{{{{1}}}}}}}",
            "[1]",
        ] {
            assert_eq!(json(&array(Codec::Integer), text), None, "{text}");
        }
        for (codec, text) in [
            (Codec::Boolean, "true"),
            (Codec::Bytes, "\\x0"),
            (Codec::Bytes, "\\xzz"),
            (Codec::DateOrTimestamp, "03/02/2031"),
            (Codec::DateOrTimestamp, "0000-01-01 BC"),
            (Codec::DateOrTimestamp, "2031-02-03 04:05:06 IST"),
            (Codec::Money, "1,00 €"),
            (Codec::Json, " "),
        ] {
            assert_eq!(json(&codec, text), None, "{text}");
        }
    }
}

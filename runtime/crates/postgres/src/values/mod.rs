//! From the text that PostgreSQL prints for a value to its JSON. Snapshots and the stream both
//! come through here, on sessions with the same settings, so a row has the same bytes from either.

mod array;
mod time;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_model::json;

use crate::numbers;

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
    Dated,
    TimeWithZone,
    Text,
    /// The elements' codec, and the character between them.
    Array(Box<Codec>, u8),
}

impl Codec {
    /// Appends the JSON for `text`. `None` if that is not how the server prints this type.
    ///
    /// `scratch` is working space, kept by the caller so that no value needs an allocation.
    #[inline]
    pub fn write(&self, out: &mut String, text: &str, scratch: &mut String) -> Option<()> {
        match self {
            Self::Text => json::write_string(out, text),
            Self::Integer => numbers::write_integer(out, text)?,
            Self::Float => numbers::write_float(out, text)?,
            Self::Decimal => numbers::write_decimal(out, text)?,
            Self::Boolean if text == "t" => out.push_str("true"),
            Self::Boolean if text == "f" => out.push_str("false"),
            Self::Json if !text.trim_ascii().is_empty() => json::write_compact(out, text),
            Self::Boolean | Self::Json => return None,
            Self::Money => {
                scratch.clear();
                scratch.extend(text.split(['$', ',']));
                numbers::write_decimal(out, scratch)?;
            }
            Self::Bytes => write_base64(out, text)?,
            Self::Dated => time::write_dated(out, text)?,
            Self::TimeWithZone => time::write_time(out, text)?,
            Self::Array(element, delimiter) => {
                array::write(out, text, element, *delimiter, scratch)?
            }
        }
        Some(())
    }
}

fn write_base64(out: &mut String, text: &str) -> Option<()> {
    // A multiple of three, so that only the last piece is padded.
    const PIECE: usize = 192;
    let (pairs, []) = text.strip_prefix("\\x")?.as_bytes().as_chunks::<2>() else {
        return None;
    };
    let (mut bytes, mut encoded) = ([0; PIECE], [0; PIECE / 3 * 4]);
    out.reserve(pairs.len() / 3 * 4 + 6);
    out.push('"');
    for piece in pairs.chunks(PIECE) {
        // With no branch in these two loops, both are vectorised.
        if !piece
            .as_flattened()
            .iter()
            .fold(true, |all, digit| all & digit.is_ascii_hexdigit())
        {
            return None;
        }
        let value = |digit: u8| (digit & 15) + 9 * (digit >> 6);
        for (byte, &[high, low]) in bytes.iter_mut().zip(piece) {
            *byte = value(high) << 4 | value(low);
        }
        let length = STANDARD
            .encode_slice(&bytes[..piece.len()], &mut encoded)
            .ok()?;
        out.push_str(str::from_utf8(&encoded[..length]).ok()?);
    }
    out.push('"');
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(codec: &Codec, text: &str) -> Option<String> {
        let mut out = String::new();
        codec
            .write(&mut out, text, &mut String::new())
            .map(|()| out)
    }

    fn array(element: Codec) -> Codec {
        Codec::Array(Box::new(element), b',')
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
            (Codec::Dated, "03/02/2031"),
            (Codec::Dated, "0000-01-01 BC"),
            (Codec::Dated, "2031-02-03 04:05:06 IST"),
            (Codec::Money, "1,00 €"),
            (Codec::Json, " "),
        ] {
            assert_eq!(json(&codec, text), None, "{text}");
        }
    }
}

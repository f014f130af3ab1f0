//! Writes new values as JSON text.

use std::borrow::Cow;
use std::fmt::Write as _;

use crate::{Error, Result, Value};

/// Something that can be a column's value.
pub trait ToJson {
    /// Appends one valid JSON value.
    fn write_json(&self, out: &mut String);
}

/// JSON's null.
#[derive(Clone, Copy, Debug)]
pub struct Null;

/// A JSON value that owns its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(String);

impl Json {
    /// Checks that `text` is JSON, and keeps its digits as they are.
    pub fn parse(text: &str) -> Result<Self> {
        Value::parse(text).map(Self::new)
    }

    /// Encodes a value once, to be used for many events.
    pub fn new(value: impl ToJson) -> Self {
        let mut text = String::new();
        value.write_json(&mut text);
        Self(text)
    }

    /// Encodes a value through serde.
    pub fn serialize(value: &impl serde::Serialize) -> Result<Self> {
        serde_json::to_string(value)
            .map(Self)
            .map_err(|_| Error::new("a value cannot be written as JSON"))
    }

    /// An object of these members.
    pub fn object<N: AsRef<str>, V: ToJson>(members: impl IntoIterator<Item = (N, V)>) -> Self {
        let mut text = String::from("{");
        for (index, (name, value)) in members.into_iter().enumerate() {
            if index > 0 {
                text.push(',');
            }
            text.push_str(&label(name.as_ref()));
            value.write_json(&mut text);
        }
        text.push('}');
        Self(text)
    }

    /// The value, to be read.
    pub fn value(&self) -> Value<'_> {
        Value {
            json: &self.0,
            kind: "json",
        }
    }

    /// The JSON text.
    pub fn into_string(self) -> String {
        self.0
    }
}

/// Where a changed value goes. Each method uses it up, so no value passes by oversight.
pub struct Output<'a>(pub(crate) &'a mut String);

/// Proof that an [`Output`] was used.
pub struct Done(pub(crate) Verdict);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Kept,
    Set,
    Removed,
}

impl Output<'_> {
    /// Replaces the value.
    #[inline]
    pub fn set(self, value: impl ToJson) -> Result<Done> {
        value.write_json(self.0);
        Ok(Done(Verdict::Set))
    }

    /// Replaces the value with a string made of these pieces.
    #[inline]
    pub fn concat(self, pieces: &[&str]) -> Result<Done> {
        self.0.push('"');
        pieces.iter().for_each(|piece| escape(piece, self.0));
        self.0.push('"');
        Ok(Done(Verdict::Set))
    }

    /// Leaves the value as it is.
    pub fn keep(self) -> Result<Done> {
        Ok(Done(Verdict::Kept))
    }

    /// Takes the member, the item or the whole column out.
    pub fn remove(self) -> Result<Done> {
        Ok(Done(Verdict::Removed))
    }
}

/// A member's quoted name and its colon.
pub(crate) fn label(name: &str) -> String {
    let mut label = String::with_capacity(name.len() + 3);
    name.write_json(&mut label);
    label.push(':');
    label
}

fn escape(mut text: &str, out: &mut String) {
    while let Some(at) = text
        .bytes()
        .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
    {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            0x08 => out.push_str("\\b"),
            0x0c => out.push_str("\\f"),
            // Writing to a string cannot fail.
            control => _ = write!(out, "\\u{control:04x}"),
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
}

macro_rules! to_json {
    ($($($type:ty),+ => |$value:pat_param, $out:ident| $write:expr;)+) => {
        $($(impl ToJson for $type {
            #[inline]
            fn write_json(&self, $out: &mut String) {
                let $value = self;
                $write
            }
        })+)+
    };
}

to_json! {
    str, String, Cow<'_, str> => |text, out| _ = Output(out).concat(&[text]);
    Null => |_, out| out.push_str("null");
    Json => |json, out| out.push_str(&json.0);
    Value<'_> => |value, out| out.push_str(value.json);
    bool => |&value, out| out.push_str(if value { "true" } else { "false" });
    i8, i16, i32, u8, u16, u32 => |&number, out| out.push_str(itoa::Buffer::new().format(number));
    i64, u64, usize => |&number, out| integer(itoa::Buffer::new().format(number), number.abs_diff(0) as f64, out);
    f32, f64 => |&number, out| float(number, out);
}

/// Beyond 2^53 - 1 a JavaScript consumer would round a number, so messages hold a string.
fn integer(digits: &str, magnitude: f64, out: &mut String) {
    if magnitude < (1u64 << 53) as f64 {
        out.push_str(digits)
    } else {
        digits.write_json(out)
    }
}

fn float(number: impl Into<f64> + serde::Serialize + Copy, out: &mut String) {
    match (number.into(), serde_json::to_string(&number)) {
        (wide, Ok(text)) if wide.is_finite() => {
            out.push_str(text.strip_suffix(".0").unwrap_or(&text))
        }
        (f64::INFINITY, _) => "Infinity".write_json(out),
        (f64::NEG_INFINITY, _) => "-Infinity".write_json(out),
        _ => "NaN".write_json(out),
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    #[inline]
    fn write_json(&self, out: &mut String) {
        (**self).write_json(out);
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn write_json(&self, out: &mut String) {
        match self {
            Some(value) => value.write_json(out),
            None => Null.write_json(out),
        }
    }
}

impl<T: ToJson> ToJson for [T] {
    fn write_json(&self, out: &mut String) {
        out.push('[');
        for (index, item) in self.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            item.write_json(out);
        }
        out.push(']');
    }
}

//! Array literals, as `array_out` prints them.

use super::Codec;

/// PostgreSQL's own limit.
const MOST_DIMENSIONS: usize = 6;

pub fn write(
    out: &mut String,
    text: &str,
    element: &Codec,
    delimiter: u8,
    scratch: &mut String,
) -> Option<()> {
    // Bounds are printed, as in `[0:1]={8,9}`, only when they do not start at one.
    let text = if text.starts_with('[') {
        text.split_once('=')?.1
    } else {
        text
    };
    let rest = Array {
        out,
        element,
        delimiter,
        scratch,
    }
    .dimension(text, 1)?;
    rest.is_empty().then_some(())
}

struct Array<'a> {
    out: &'a mut String,
    element: &'a Codec,
    delimiter: u8,
    scratch: &'a mut String,
}

/// Each method writes what `text` starts with, and returns the rest.
impl Array<'_> {
    fn dimension<'t>(&mut self, text: &'t str, depth: usize) -> Option<&'t str> {
        let mut rest = text
            .strip_prefix('{')
            .filter(|_| depth <= MOST_DIMENSIONS)?;
        self.out.push('[');
        let mut first = true;
        while !rest.starts_with('}') {
            if !std::mem::take(&mut first) {
                rest = rest.strip_prefix(char::from(self.delimiter))?;
                self.out.push(',');
            }
            rest = match rest.as_bytes().first()? {
                b'{' => self.dimension(rest, depth + 1)?,
                b'"' => self.quoted(&rest[1..])?,
                _ => self.bare(rest)?,
            };
        }
        self.out.push(']');
        Some(&rest[1..])
    }

    fn bare<'t>(&mut self, text: &'t str) -> Option<&'t str> {
        let (value, rest) =
            text.split_at_checked(memchr::memchr2(self.delimiter, b'}', text.as_bytes())?)?;
        match value {
            "" => return None,
            "NULL" => self.out.push_str("null"),
            _ => self.element.write(self.out, value, self.scratch)?,
        }
        Some(rest)
    }

    fn quoted<'t>(&mut self, mut text: &'t str) -> Option<&'t str> {
        // Taken, not borrowed, since a few kinds of element want scratch space themselves.
        let mut value = std::mem::take(self.scratch);
        value.clear();
        let rest = loop {
            let (plain, special) = text.split_at(memchr::memchr2(b'"', b'\\', text.as_bytes())?);
            value.push_str(plain);
            let mut chars = special.chars();
            if chars.next()? == '"' {
                break chars.as_str();
            }
            value.push(chars.next()?);
            text = chars.as_str();
        };
        self.element.write(self.out, &value, self.scratch)?;
        *self.scratch = value;
        Some(rest)
    }
}

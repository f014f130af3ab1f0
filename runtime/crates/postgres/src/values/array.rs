//! Rewrites an array, as in `{{1,NULL},{"a b",4}}`, to nested JSON arrays.

/// This is PostgreSQL's own limit.
const MAX_DIMENSIONS: usize = 6;

/// Appends the JSON for an element's text to the first argument. The last is working space.
type WriteElement<'a> = &'a dyn Fn(&mut String, &str, &mut String) -> Option<()>;

pub fn write(
    out: &mut String,
    mut text: &str,
    delimiter: u8,
    write_element: WriteElement<'_>,
    scratch: &mut String,
) -> Option<()> {
    // Bounds are printed, as in `[0:1]={8,9}`, only when they do not start at one.
    if text.starts_with('[') {
        let (_bounds, elements) = text.split_once('=')?;
        text = elements;
    }
    let mut writer = ArrayWriter {
        out,
        write_element,
        delimiter,
        scratch,
    };
    let rest = writer.dimension(text, 1)?;
    rest.is_empty().then_some(())
}

struct ArrayWriter<'a> {
    out: &'a mut String,
    write_element: WriteElement<'a>,
    delimiter: u8,
    scratch: &'a mut String,
}

/// Each method writes what `text` starts with, and returns the rest.
impl ArrayWriter<'_> {
    /// Writes a list in braces, which is nested `depth` deep.
    fn dimension<'t>(&mut self, text: &'t str, depth: usize) -> Option<&'t str> {
        if depth > MAX_DIMENSIONS {
            return None;
        }
        let mut rest = text.strip_prefix('{')?;
        self.out.push('[');
        let mut is_first = true;
        while !rest.starts_with('}') {
            if !is_first {
                rest = rest.strip_prefix(char::from(self.delimiter))?;
                self.out.push(',');
            }
            is_first = false;
            rest = match rest.as_bytes().first()? {
                b'{' => self.dimension(rest, depth + 1)?,
                b'"' => self.quoted_element(&rest[1..])?,
                _ => self.bare_element(rest)?,
            };
        }
        self.out.push(']');
        Some(&rest[1..])
    }

    fn bare_element<'t>(&mut self, text: &'t str) -> Option<&'t str> {
        let end = memchr::memchr2(self.delimiter, b'}', text.as_bytes())?;
        let (element, rest) = text.split_at_checked(end)?;
        match element {
            "" => return None,
            "NULL" => self.out.push_str("null"),
            _ => (self.write_element)(self.out, element, self.scratch)?,
        }
        Some(rest)
    }

    /// `text` starts after the opening quote. A backslash in it escapes the next character.
    fn quoted_element<'t>(&mut self, mut text: &'t str) -> Option<&'t str> {
        // It is taken, not borrowed, since a few kinds of element want scratch space themselves.
        let mut element = std::mem::take(self.scratch);
        element.clear();
        let rest = loop {
            let (plain, special) = text.split_at(memchr::memchr2(b'"', b'\\', text.as_bytes())?);
            element.push_str(plain);
            let mut chars = special.chars();
            if chars.next()? == '"' {
                break chars.as_str();
            }
            element.push(chars.next()?);
            text = chars.as_str();
        };
        (self.write_element)(self.out, &element, self.scratch)?;
        *self.scratch = element;
        Some(rest)
    }
}

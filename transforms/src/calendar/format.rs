//! What a format is made of: literal characters, and fields such as `%Y`.

// The forms in which messages hold times.
pub const INSTANT: &str = "%FT%T%.f%:z";
pub const DATE: &str = "%F";
pub const TIME: &str = "%T%.f";

/// The documented fields, all of them numeric.
const FIELDS: [&str; 19] = [
    "%Y", "%y", "%m", "%d", "%F", "%j", "%G", "%V", "%H", "%M", "%S", "%T", "%.f", "%3f", "%6f",
    "%9f", "%z", "%:z", "%%",
];

/// Returns whether a format has at least one field, and none but the documented ones.
pub fn has_known_fields(format: &str) -> bool {
    let is_known = |piece: &str| !piece.starts_with('%') || FIELDS.contains(&piece);
    format.contains('%') && Pieces(format).all(is_known)
}

/// An iterator over a format, which gives one character or one field at a time.
pub struct Pieces<'a>(pub &'a str);

impl<'a> Iterator for Pieces<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let mut chars = self.0.chars();
        if chars.next()? == '%' {
            let is_modifier = matches!(chars.next(), Some('.' | ':' | '3' | '6' | '9'));
            if is_modifier {
                chars.next();
            }
        }
        let length = self.0.len() - chars.as_str().len();
        let (piece, rest) = self.0.split_at(length);
        self.0 = rest;
        Some(piece)
    }
}

//! Splits input into lines, as editors and other tools save them.

use std::io::{BufRead, BufReader, Read};

use weir_model::{Error, Origin, Result};

use super::position::{FilePosition, LineOrigins};

const MAX_LINE_MIB: usize = 64;
const MAX_LINE_BYTES: usize = MAX_LINE_MIB << 20;
/// The most that is read in search of a line's end, which may be `\r\n`.
const MAX_READ_BYTES: usize = MAX_LINE_BYTES + 2;
const BUFFER_BYTES: usize = 256 << 10;
/// JSON in UTF-16 has a zero among so many first bytes, even after a byte order mark.
const UTF16_TELLTALE_BYTES: usize = 4;
const BYTE_ORDER_MARK: char = '\u{feff}';

pub struct Line<'a> {
    /// The line without white space around it, which may leave it empty.
    pub text: &'a str,
    pub origin: Origin,
}

pub struct Lines {
    input: BufReader<Box<dyn Read + Send>>,
    position: FilePosition,
    origins: LineOrigins,
    /// The bytes of the line that was read last.
    line: Vec<u8>,
}

impl Lines {
    /// Reads from an input that stands at `position`.
    pub fn new(input: impl Read + Send + 'static, position: FilePosition) -> Self {
        Self {
            input: BufReader::with_capacity(BUFFER_BYTES, Box::new(input)),
            position,
            origins: LineOrigins::new(),
            line: Vec::new(),
        }
    }

    /// Returns the next line, or `None` at the end of the input.
    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        let origin = self.origins.at(self.position);
        self.line.clear();
        let length = (&mut self.input)
            .take(MAX_READ_BYTES as u64)
            .read_until(b'\n', &mut self.line)
            .map_err(|error| Error::fatal(format!("cannot read {origin}: {error}")))?;
        if length == 0 {
            return Ok(None);
        }
        let has_line_feed = self.line.ends_with(b"\n");
        let is_cut_off = length == MAX_READ_BYTES && !has_line_feed;
        if is_cut_off || self.line.trim_ascii_end().len() > MAX_LINE_BYTES {
            let error = Error::fatal(format!("{origin} is longer than {MAX_LINE_MIB} MiB"));
            return Err(error.remedy("put each change on a line of its own"));
        }
        self.position.offset += length as u64;
        // A last line with no line feed is not counted, since what is appended will continue it.
        if has_line_feed {
            self.position.lines += 1;
        }
        match text_of(&self.line) {
            Ok(text) => Ok(Some(Line { text, origin })),
            Err(fault) => {
                Err(Error::fatal(format!("{origin} {fault}")).remedy("save the file as UTF-8"))
            }
        }
    }

    /// Returns whether [`Lines::next`] can answer without waiting for input.
    pub fn has_line_at_hand(&self) -> bool {
        memchr::memchr(b'\n', self.input.buffer()).is_some()
    }

    /// Returns the position after the line that was read last.
    pub fn position(&self) -> FilePosition {
        self.position
    }
}

/// Returns a line's trimmed text, or what is wrong with its encoding.
fn text_of(line: &[u8]) -> Result<&str, &'static str> {
    if line
        .iter()
        .take(UTF16_TELLTALE_BYTES)
        .any(|&byte| byte == 0)
    {
        return Err("looks like UTF-16");
    }
    let text = str::from_utf8(line).map_err(|_| "is not UTF-8")?;
    // Files that were joined can have a byte order mark on any line.
    Ok(text.trim_start_matches(BYTE_ORDER_MARK).trim())
}

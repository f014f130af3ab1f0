//! Splits input into lines, as editors and other tools save them.

use std::io::{BufRead, BufReader, Read};

use weir_model::{Error, Origin, Position, Result};

const MAX_LINE_BYTES: usize = 64 << 20;

pub struct Lines {
    input: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    offset: u64,
    count: u64,
}

impl Lines {
    /// `input` stands at `offset`, after `count` lines.
    pub fn new(input: Box<dyn Read + Send>, offset: u64, count: u64) -> Self {
        Self {
            input: BufReader::with_capacity(256 << 10, input),
            line: Vec::new(),
            offset,
            count,
        }
    }

    /// The next line, trimmed, which may leave it empty.
    pub fn next(&mut self) -> Result<Option<(Origin, &str)>> {
        self.line.clear();
        let origin = Origin::Line {
            number: self.count + 1,
            offset: self.offset,
        };
        let read = (&mut self.input)
            .take(MAX_LINE_BYTES as u64 + 2)
            .read_until(b'\n', &mut self.line);
        let length =
            read.map_err(|error| Error::fatal(format!("cannot read {origin}: {error}")))?;
        if length == 0 {
            return Ok(None);
        }
        if self.line.trim_ascii_end().len() > MAX_LINE_BYTES
            || (length > MAX_LINE_BYTES + 1 && !self.line.ends_with(b"\n"))
        {
            return Err(Error::fatal(format!(
                "{origin} is longer than {} MiB",
                MAX_LINE_BYTES >> 20
            ))
            .remedy("put each change on a line of its own"));
        }
        self.offset += length as u64;
        self.count += u64::from(self.line.ends_with(b"\n"));
        let is_utf16 = self.line.iter().take(4).any(|&byte| byte == 0);
        match str::from_utf8(&self.line) {
            // Joined files can have a byte order mark on any line.
            Ok(text) if !is_utf16 => Ok(Some((origin, text.trim_start_matches('\u{feff}').trim()))),
            _ => {
                let found = if is_utf16 {
                    "looks like UTF-16"
                } else {
                    "is not UTF-8"
                };
                Err(Error::fatal(format!("{origin} {found}")).remedy("save the file as UTF-8"))
            }
        }
    }

    /// Whether [`Lines::next`] can answer without waiting for input.
    pub fn has_line_at_hand(&self) -> bool {
        memchr::memchr(b'\n', self.input.buffer()).is_some()
    }

    pub fn position(&self) -> Position {
        Position::File {
            offset: self.offset,
            lines: self.count,
        }
    }
}

//! The limit on one message: key, value, header names and header values, before compression.

use weir_model::{Error, Record, Result};

/// With its framing, a message of this size still fits a default broker's 1,048,588 bytes.
pub const MAX_MESSAGE_BYTES: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeLimit(usize);

impl Default for SizeLimit {
    fn default() -> Self {
        Self(MAX_MESSAGE_BYTES)
    }
}

impl SizeLimit {
    pub fn new(bytes: usize) -> Result<Self> {
        match bytes {
            1..=MAX_MESSAGE_BYTES => Ok(Self(bytes)),
            _ => Err(Error::usage(format!(
                "the size limit must be from 1 to {MAX_MESSAGE_BYTES} bytes; it cannot be raised"
            ))),
        }
    }

    pub fn bytes(self) -> usize {
        self.0
    }

    pub fn admits(self, size: usize) -> bool {
        size <= self.0
    }

    /// Describes a message that is too large. `columns` has names and sizes, the largest first.
    pub fn describe(self, record: &Record<'_>, columns: &[(&str, usize)]) -> String {
        let largest: Vec<_> = columns
            .iter()
            .take(3)
            .map(|(name, size)| format!("{name} ({size} bytes)"))
            .collect();
        let largest = if largest.is_empty() {
            String::new()
        } else {
            format!("; its largest columns are {}", largest.join(", "))
        };
        format!(
            "the message for topic {} has {} bytes, over the limit of {}{largest}",
            record.topic,
            record.size(),
            self.0
        )
    }
}

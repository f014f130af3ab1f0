//! The limit on one message: key, value, header names and header values, before compression.

use weir_config::{FromNode, Node, Size, setting};
use weir_model::{Error, Result};

/// With its framing, a message of this size still fits a default broker's 1,048,588 bytes.
pub const MAX_MESSAGE_BYTES: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeLimit(usize);

impl SizeLimit {
    pub fn bytes(self) -> usize {
        self.0
    }

    pub fn admits(self, size: usize) -> bool {
        size <= self.0
    }
}

impl Default for SizeLimit {
    fn default() -> Self {
        Self(MAX_MESSAGE_BYTES)
    }
}

impl FromNode for SizeLimit {
    fn from_node(node: &Node) -> Result<Self> {
        let Size(size) = Size::from_node(node)?;
        if let Ok(bytes @ 1..=MAX_MESSAGE_BYTES) = usize::try_from(size.as_u64()) {
            return Ok(Self(bytes));
        }
        let error = Error::usage(format!(
            "the size limit must be from 1 to {MAX_MESSAGE_BYTES} bytes; it cannot be raised"
        ));
        Err(error.within(&node.place))
    }
}

setting!(SizeLimit);

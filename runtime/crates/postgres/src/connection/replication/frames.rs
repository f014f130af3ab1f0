//! Cuts what the server sends into messages.

use std::time::Duration;

use weir_database::net::{self, Incoming, Outgoing, ReadMode, Transport};
use weir_model::Result;

use crate::connection::error::not_postgres;

/// A message starts with a tag, and a length that counts itself but not the tag.
const HEADER_BYTES: usize = 5;
/// A server cannot build a longer message.
const LONGEST_MESSAGE: usize = HEADER_BYTES + (1 << 30);

/// The first byte of each message from the server, named as in the protocol's documentation.
pub mod tag {
    pub const AUTHENTICATION: u8 = b'R';
    pub const BACKEND_KEY_DATA: u8 = b'K';
    pub const COMMAND_COMPLETE: u8 = b'C';
    pub const COPY_BOTH_RESPONSE: u8 = b'W';
    pub const COPY_DATA: u8 = b'd';
    pub const COPY_DONE: u8 = b'c';
    pub const DATA_ROW: u8 = b'D';
    pub const ERROR_RESPONSE: u8 = b'E';
    pub const NEGOTIATE_PROTOCOL_VERSION: u8 = b'v';
    pub const NOTICE_RESPONSE: u8 = b'N';
    pub const PARAMETER_STATUS: u8 = b'S';
    pub const READY_FOR_QUERY: u8 = b'Z';
}

/// One message, borrowed from the read buffer.
pub struct Frame<'a> {
    pub tag: u8,
    pub body: &'a [u8],
}

/// The receiving half of a connection.
pub struct MessageReader {
    pub buffer: Incoming,
}

/// Splits a connection into halves that can be used at the same time.
pub fn split(
    transport: Box<dyn Transport>,
    read_mode: ReadMode,
    read_timeout: Duration,
) -> (MessageReader, Outgoing) {
    let (buffer, writer) = net::split(transport, read_mode, read_timeout, message_size);
    (MessageReader { buffer }, writer)
}

/// Returns the size of the next message, tag and all, once its header is here.
#[inline]
fn message_size(pending: &[u8]) -> Option<usize> {
    let [_tag, length @ ..] = *pending.first_chunk::<HEADER_BYTES>()?;
    Some((u32::from_be_bytes(length) as usize).saturating_add(1))
}

impl MessageReader {
    /// Returns the next message, if all of it has been read.
    #[inline]
    pub fn take(&mut self) -> Result<Option<Frame<'_>>> {
        Ok(self.whole_message_size()?.map(|size| self.frame(size)))
    }

    /// Waits for the next message. Nothing is lost if the wait is cancelled.
    pub async fn receive(&mut self) -> Result<Frame<'_>> {
        loop {
            match self.whole_message_size()? {
                Some(size) => return Ok(self.frame(size)),
                None => self.buffer.fill().await?,
            }
        }
    }

    /// Returns the size of the next message, if all of it has been read.
    #[inline]
    fn whole_message_size(&self) -> Result<Option<usize>> {
        let pending = self.buffer.pending();
        match message_size(pending) {
            Some(size) if !(HEADER_BYTES..=LONGEST_MESSAGE).contains(&size) => Err(not_postgres()),
            Some(size) if size <= pending.len() => Ok(Some(size)),
            _ => Ok(None),
        }
    }

    #[inline]
    fn frame(&mut self, size: usize) -> Frame<'_> {
        let message = self.buffer.lend(size);
        Frame {
            tag: message[0],
            body: &message[HEADER_BYTES..],
        }
    }
}

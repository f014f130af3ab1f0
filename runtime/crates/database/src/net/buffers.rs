//! The two directions of a connection. Messages are read in bulk and lent out of one buffer.

use std::fmt::Display;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use weir_model::{Error, Result};

use super::socket::ReadMode;

/// The read buffer has this size, except while it holds a longer message.
const BUFFER_BYTES: usize = 256 << 10;

/// A socket, with or without TLS.
pub trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

/// Returns the size of the message that some bytes start with, once they hold its header.
type MessageSize = fn(&[u8]) -> Option<usize>;

/// The receiving half of a connection.
pub struct Incoming {
    stream: ReadHalf<Box<dyn Transport>>,
    read_mode: ReadMode,
    /// What is yet to be handed out stands at `start..end`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    message_size: MessageSize,
    /// How long the server may stay silent while it is waited for.
    pub read_timeout: Duration,
}

/// The sending half of a connection.
pub struct Outgoing {
    stream: WriteHalf<Box<dyn Transport>>,
    unsent: BytesMut,
}

/// Splits a connection into halves that can be used at the same time. `read_mode` is that of the
/// socket under `transport`.
pub fn split(
    transport: Box<dyn Transport>,
    read_mode: ReadMode,
    read_timeout: Duration,
    message_size: MessageSize,
) -> (Incoming, Outgoing) {
    let (reading, writing) = tokio::io::split(transport);
    let incoming = Incoming {
        stream: reading,
        read_mode,
        buffer: vec![0; BUFFER_BYTES],
        start: 0,
        end: 0,
        message_size,
        read_timeout,
    };
    let outgoing = Outgoing {
        stream: writing,
        unsent: BytesMut::new(),
    };
    (incoming, outgoing)
}

impl Incoming {
    /// Returns what has been read and not yet handed out.
    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Hands out this many of the pending bytes.
    #[inline]
    pub fn lend(&mut self, size: usize) -> &[u8] {
        let start = self.start;
        self.start += size;
        &self.buffer[start..self.start]
    }

    /// Waits for more bytes, then reads all that have come.
    pub async fn fill(&mut self) -> Result<()> {
        // A server that is always ahead would otherwise keep this task from ever giving way.
        tokio::task::yield_now().await;
        self.make_room();
        let read = self.stream.read(&mut self.buffer[self.end..]);
        match tokio::time::timeout(self.read_timeout, read).await {
            Err(_elapsed) => return Err(silent(self.read_timeout)),
            Ok(Err(error)) => return Err(lost(error)),
            Ok(Ok(0)) => return Err(lost("the server closed it")),
            Ok(Ok(count)) => self.end += count,
        }
        self.read_available();
        Ok(())
    }

    /// Reads all that has come, without waiting.
    pub fn top_up(&mut self) {
        self.make_room();
        self.read_available();
    }

    /// Tells whether the last read brought so much that a pause would hold the server up.
    pub fn is_behind(&self) -> bool {
        self.end >= BUFFER_BYTES / 2
    }

    /// Reads until the buffer is full or the socket is empty. A failure is left for the next wait
    /// to find, so that the messages before it are seen first.
    fn read_available(&mut self) {
        while self.end < self.buffer.len() {
            let read = self.stream.read(&mut self.buffer[self.end..]);
            match self.read_mode.without_waiting(|| read.now_or_never()) {
                Some(Ok(count)) if count > 0 => self.end += count,
                _ => break,
            }
        }
    }

    /// Moves the pending bytes to the front, and leaves room for more after them.
    fn make_room(&mut self) {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        let next_message = (self.message_size)(self.pending()).unwrap_or(0);
        let is_full = self.end == self.buffer.len();
        let has_grown = self.buffer.len() > BUFFER_BYTES;
        if is_full {
            // It grows only as bytes arrive, whatever length was announced.
            let size = next_message.clamp(self.end + 1, self.end * 2);
            self.buffer.resize(size, 0);
        } else if has_grown && self.end.max(next_message) < BUFFER_BYTES {
            self.buffer.truncate(BUFFER_BYTES);
            self.buffer.shrink_to_fit();
        }
    }
}

impl Outgoing {
    /// Sends what `compose` writes. If the wait is cancelled, the rest goes ahead of the next
    /// message.
    pub async fn send(
        &mut self,
        compose: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<()> {
        let length_before = self.unsent.len();
        if let Err(error) = compose(&mut self.unsent) {
            self.unsent.truncate(length_before);
            return Err(Error::fatal(format!(
                "cannot write a message to the server: {error}"
            )));
        }
        let written = self.stream.write_all_buf(&mut self.unsent).await;
        written.map_err(lost)?;
        self.stream.flush().await.map_err(lost)
    }
}

/// Returns the error for a connection that has broken.
pub fn lost(why: impl Display) -> Error {
    Error::environment(format!("the connection was lost: {why}"))
}

/// Returns the error for a server that has sent nothing within the read timeout.
pub fn silent(time: Duration) -> Error {
    Error::environment(format!("the server has been silent for {time:?}"))
}

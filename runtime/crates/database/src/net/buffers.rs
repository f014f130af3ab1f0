//! The two directions of a connection. Messages are read in bulk and lent out of one buffer.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use weir_model::{Error, Result};

use super::socket::Glance;

const BUFFER_BYTES: usize = 256 << 10;

pub trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

/// Gives the size of the message that some bytes start with, once they hold its header.
type Size = fn(&[u8]) -> Option<usize>;

pub struct Incoming {
    stream: ReadHalf<Box<dyn Transport>>,
    glance: Glance,
    /// What is yet to be handed out stands at `start..end`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    size: Size,
    /// How long the server may stay silent while it is waited for.
    pub patience: Duration,
}

pub struct Outbox {
    stream: WriteHalf<Box<dyn Transport>>,
    unsent: BytesMut,
}

pub fn split(
    transport: Box<dyn Transport>,
    glance: Glance,
    patience: Duration,
    size: Size,
) -> (Incoming, Outbox) {
    let (reading, writing) = tokio::io::split(transport);
    let incoming = Incoming {
        stream: reading,
        glance,
        buffer: vec![0; BUFFER_BYTES],
        start: 0,
        end: 0,
        patience,
        size,
    };
    (
        incoming,
        Outbox {
            stream: writing,
            unsent: BytesMut::new(),
        },
    )
}

impl Incoming {
    /// What has been read and not yet handed out.
    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Hands out this many of the pending bytes.
    #[inline]
    pub fn lend(&mut self, size: usize) -> &[u8] {
        self.start += size;
        &self.buffer[self.start - size..self.start]
    }

    /// Waits for more bytes, then reads all that have come.
    pub async fn fill(&mut self) -> Result<()> {
        // A server that is always ahead would otherwise keep this task from ever giving way.
        tokio::task::yield_now().await;
        self.make_room();
        let read = tokio::time::timeout(
            self.patience,
            self.stream.read(&mut self.buffer[self.end..]),
        )
        .await;
        match read.map_err(|_| silent(self.patience))?.map_err(lost)? {
            0 => return Err(lost("the server closed it")),
            count => self.end += count,
        }
        self.gather();
        Ok(())
    }

    /// Reads all that has come, without waiting.
    pub fn top_up(&mut self) {
        self.make_room();
        self.gather();
    }

    /// Whether the last read brought so much that a pause would hold the server up.
    pub fn is_behind(&self) -> bool {
        self.end >= BUFFER_BYTES / 2
    }

    /// A failure is left for the next wait to find, so that the messages before it are seen first.
    fn gather(&mut self) {
        while self.end < self.buffer.len()
            && let Some(Ok(count @ 1..)) = self.glance.during(|| {
                self.stream
                    .read(&mut self.buffer[self.end..])
                    .now_or_never()
            })
        {
            self.end += count;
        }
    }

    /// Grows only as bytes arrive, whatever length was announced, and shrinks after a long message.
    fn make_room(&mut self) {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.buffer.len() {
            self.buffer.resize(
                (self.size)(self.pending())
                    .unwrap_or(0)
                    .clamp(self.end + 1, self.end * 2),
                0,
            );
        } else if self.buffer.len() > BUFFER_BYTES
            && self.end.max((self.size)(self.pending()).unwrap_or(0)) < BUFFER_BYTES
        {
            self.buffer.truncate(BUFFER_BYTES);
            self.buffer.shrink_to_fit();
        }
    }
}

impl Outbox {
    /// Sends what `compose` writes. If the wait is cancelled, the rest goes ahead of the next message.
    pub async fn send(
        &mut self,
        compose: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<()> {
        let before = self.unsent.len();
        if let Err(error) = compose(&mut self.unsent) {
            self.unsent.truncate(before);
            return Err(Error::fatal(format!(
                "cannot write a message to the server: {error}"
            )));
        }
        self.stream
            .write_all_buf(&mut self.unsent)
            .await
            .map_err(lost)?;
        self.stream.flush().await.map_err(lost)
    }
}

pub fn lost(why: impl std::fmt::Display) -> Error {
    Error::environment(format!("the connection was lost: {why}"))
}

pub fn silent(time: Duration) -> Error {
    Error::environment(format!("the server has been silent for {time:?}"))
}

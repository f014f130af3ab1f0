//! The two directions of a connection. Messages are read in bulk and lent out of one buffer.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use weir_model::{Error, Result};

use super::socket::Glance;

const BUFFER_BYTES: usize = 256 << 10;
/// A server cannot build a longer message.
const LONGEST: usize = 1 << 30;
/// A tag, and a length that counts itself.
const HEADER: usize = 5;

pub trait Transport: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Transport for T {}

pub struct Frame<'a> {
    pub tag: u8,
    pub body: &'a [u8],
}

pub struct Inbox {
    stream: ReadHalf<Box<dyn Transport>>,
    glance: Glance,
    /// What is yet to be handed out stands at `start..end`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How long the server may stay silent while it is waited for.
    pub patience: Duration,
}

pub struct Outbox {
    stream: WriteHalf<Box<dyn Transport>>,
    unsent: BytesMut,
}

pub fn split(transport: Box<dyn Transport>, glance: Glance, patience: Duration) -> (Inbox, Outbox) {
    let (reading, writing) = tokio::io::split(transport);
    let inbox = Inbox { stream: reading, glance, buffer: vec![0; BUFFER_BYTES], start: 0, end: 0, patience };
    (inbox, Outbox { stream: writing, unsent: BytesMut::new() })
}

impl Inbox {
    /// The next message, if all of it has been read.
    #[inline]
    pub fn take(&mut self) -> Result<Option<Frame<'_>>> {
        Ok(self.whole()?.map(|size| self.lend(size)))
    }

    /// Waits for the next message. Nothing is lost if the wait is cancelled.
    pub async fn receive(&mut self) -> Result<Frame<'_>> {
        loop {
            match self.whole()? {
                Some(size) => return Ok(self.lend(size)),
                None => self.fill().await?,
            }
        }
    }

    /// Waits for more bytes, then reads all that have come.
    pub async fn fill(&mut self) -> Result<()> {
        // A server that is always ahead would otherwise keep this task from ever giving way.
        tokio::task::yield_now().await;
        self.make_room();
        let read = tokio::time::timeout(self.patience, self.stream.read(&mut self.buffer[self.end..])).await;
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
            && let Some(Ok(count @ 1..)) =
                self.glance.during(|| self.stream.read(&mut self.buffer[self.end..]).now_or_never())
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
            self.buffer.resize(self.size().unwrap_or(0).clamp(self.end + HEADER, self.end * 2), 0);
        } else if self.buffer.len() > BUFFER_BYTES && self.end.max(self.size().unwrap_or(0)) < BUFFER_BYTES {
            self.buffer.truncate(BUFFER_BYTES);
            self.buffer.shrink_to_fit();
        }
    }

    /// The size of the next message, tag and all, once its header is here.
    #[inline]
    fn size(&self) -> Option<usize> {
        let [_, length @ ..] = *self.buffer[self.start..self.end].first_chunk::<HEADER>()?;
        Some((u32::from_be_bytes(length) as usize).saturating_add(1))
    }

    #[inline]
    fn whole(&self) -> Result<Option<usize>> {
        match self.size() {
            Some(size) if !(HEADER..=LONGEST + HEADER).contains(&size) => Err(not_postgres()),
            size => Ok(size.filter(|&size| size <= self.end - self.start)),
        }
    }

    #[inline]
    fn lend(&mut self, size: usize) -> Frame<'_> {
        let message = &self.buffer[self.start..][..size];
        self.start += size;
        Frame { tag: message[0], body: &message[HEADER..] }
    }
}

impl Outbox {
    /// Sends what `compose` writes. If the wait is cancelled, the rest goes ahead of the next message.
    pub async fn send(&mut self, compose: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let before = self.unsent.len();
        if let Err(error) = compose(&mut self.unsent) {
            self.unsent.truncate(before);
            return Err(Error::fatal(format!("cannot write a message to PostgreSQL: {error}")));
        }
        self.stream.write_all_buf(&mut self.unsent).await.map_err(lost)?;
        self.stream.flush().await.map_err(lost)
    }
}

pub fn lost(why: impl std::fmt::Display) -> Error {
    Error::environment(format!("the connection was lost: {why}"))
}

pub fn silent(time: Duration) -> Error {
    Error::environment(format!("the server has been silent for {time:?}"))
}

pub fn not_postgres() -> Error {
    Error::fatal("the server does not speak PostgreSQL's protocol").remedy("check the host and port in the source URL")
}

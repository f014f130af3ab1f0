//! Cuts what the server sends into messages.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use weir_model::{Error, Result};

use crate::net::{self, Glance, Incoming, Outbox, Transport};

/// A server cannot build a longer message.
const LONGEST: usize = 1 << 30;
/// A tag, and a length that counts itself.
const HEADER: usize = 5;

pub struct Frame<'a> {
    pub tag: u8,
    pub body: &'a [u8],
}

pub struct Inbox(Incoming);

pub fn split(transport: Box<dyn Transport>, glance: Glance, patience: Duration) -> (Inbox, Outbox) {
    let (incoming, outbox) = net::split(transport, glance, patience, size);
    (Inbox(incoming), outbox)
}

/// The size of the next message, tag and all, once its header is here.
#[inline]
fn size(pending: &[u8]) -> Option<usize> {
    let [_, length @ ..] = *pending.first_chunk::<HEADER>()?;
    Some((u32::from_be_bytes(length) as usize).saturating_add(1))
}

impl Inbox {
    /// The next message, if all of it has been read.
    #[inline]
    pub fn take(&mut self) -> Result<Option<Frame<'_>>> {
        Ok(self.whole()?.map(|size| self.frame(size)))
    }

    /// Waits for the next message. Nothing is lost if the wait is cancelled.
    pub async fn receive(&mut self) -> Result<Frame<'_>> {
        loop {
            match self.whole()? {
                Some(size) => return Ok(self.frame(size)),
                None => self.fill().await?,
            }
        }
    }

    #[inline]
    fn whole(&self) -> Result<Option<usize>> {
        match size(self.pending()) {
            Some(size) if !(HEADER..=LONGEST + HEADER).contains(&size) => Err(not_postgres()),
            size => Ok(size.filter(|&size| size <= self.pending().len())),
        }
    }

    #[inline]
    fn frame(&mut self, size: usize) -> Frame<'_> {
        let message = self.0.lend(size);
        Frame {
            tag: message[0],
            body: &message[HEADER..],
        }
    }
}

impl Deref for Inbox {
    type Target = Incoming;

    fn deref(&self) -> &Incoming {
        &self.0
    }
}

impl DerefMut for Inbox {
    fn deref_mut(&mut self) -> &mut Incoming {
        &mut self.0
    }
}

pub fn not_postgres() -> Error {
    Error::fatal("the server does not speak PostgreSQL's protocol")
        .remedy("check the host and port in the source URL")
}

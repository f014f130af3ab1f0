//! As much of MySQL's protocol as capture needs: logging in, text queries and the binary log.
//!
//! The usual client library inflates a compressed transaction whole, takes a damaged one for an
//! empty one, and gives no access to the packets underneath. Here they are lent out of one buffer.

pub mod fault;
mod login;
mod url;

use std::collections::HashMap;
use std::time::Duration;

use weir_model::{Error, Result};

pub use self::fault::{Fault, unexpected};
pub use self::login::connect;
pub use self::url::Url;
use super::bytes::{LONGEST, Reader, little_endian};
use crate::net::{self, Glance, Incoming, Outbox, Transport};

/// A frame of this length is followed by more of the same packet.
pub const FULL_FRAME: usize = 0xff_ffff;
const HEADER: usize = 4;
const QUIT: u8 = 1;
const QUERY: u8 = 3;

/// A name as SQL has it.
pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Text as SQL has it. The session's `sql_mode` is fixed, so a backslash escapes.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub struct Packets {
    pub incoming: Incoming,
    /// That of the last frame.
    sequence: u8,
    joined: Vec<u8>,
}

#[inline]
fn frame_size(pending: &[u8]) -> Option<usize> {
    pending
        .first_chunk::<HEADER>()
        .map(|header| HEADER + little_endian(&header[..3]) as usize)
}

impl Packets {
    /// The next frame, if all of it has been read. It stays the next.
    #[inline]
    pub fn peek(&self) -> Option<&[u8]> {
        self.incoming
            .pending()
            .get(HEADER..frame_size(self.incoming.pending())?)
    }

    pub async fn frame(&mut self) -> Result<&[u8]> {
        let length = self.wait().await?;
        self.sequence = self.incoming.pending()[3];
        Ok(&self.incoming.lend(HEADER + length)[HEADER..])
    }

    /// The next packet, whose frames are joined if it has several.
    pub async fn receive(&mut self) -> Result<&[u8]> {
        self.joined = Vec::new();
        if self.wait().await? < FULL_FRAME {
            return self.frame().await;
        }
        let mut joined = Vec::new();
        while joined.len() % FULL_FRAME == 0 {
            let frame = self.frame().await?;
            joined.extend_from_slice(frame);
            if frame.is_empty() {
                break;
            } else if joined.len() > 2 * LONGEST {
                return Err(Error::fatal("the server sent a packet of more than 2 GiB"));
            }
        }
        self.joined = joined;
        Ok(&self.joined)
    }

    /// Waits for a whole frame, and returns its length.
    async fn wait(&mut self) -> Result<usize> {
        loop {
            match self.peek() {
                Some(frame) => return Ok(frame.len()),
                None => self.incoming.fill().await?,
            }
        }
    }
}

pub struct Connection {
    pub packets: Packets,
    outbox: Outbox,
    pub is_mariadb: bool,
}

/// The values of one row of an answer.
pub struct Row<'a>(pub Reader<'a>);

impl<'a> Row<'a> {
    /// The inner `None` is NULL.
    #[inline]
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.0.0.first() {
            Some(0xfb) => Ok(self.0.byte().and(None)),
            _ => self.0.packed_bytes().map(Some).ok_or_else(unexpected),
        }
    }
}

impl Connection {
    fn new(
        transport: Box<dyn Transport>,
        glance: Glance,
        patience: Duration,
        is_mariadb: bool,
    ) -> Self {
        let (incoming, outbox) = net::split(transport, glance, patience, frame_size);
        Self {
            packets: Packets {
                incoming,
                sequence: 0,
                joined: Vec::new(),
            },
            outbox,
            is_mariadb,
        }
    }

    pub async fn send(&mut self, sequence: u8, packet: &[u8]) -> Result<()> {
        if packet.len() >= FULL_FRAME {
            return Err(Error::fatal(
                "a request to the server would be longer than 16 MiB",
            ));
        }
        let header = (packet.len() as u32 | u32::from(sequence) << 24).to_le_bytes();
        self.outbox
            .send(|out| {
                out.extend(header.iter().chain(packet));
                Ok(())
            })
            .await
    }

    /// Sends a statement. If it returns true, its rows must be read to their end.
    pub async fn ask(&mut self, sql: &str) -> Result<bool, Fault> {
        self.send(0, &[&[QUERY], sql.as_bytes()].concat()).await?;
        match self.packets.receive().await? {
            [0, ..] => return Ok(false),
            packet @ [0xff, ..] => return Err(Fault::parse(packet)),
            // A request for a local file, which this client has not offered.
            [0xfb, ..] => return Err(unexpected().into()),
            _ => {}
        }
        // The columns' descriptions end as rows do.
        while self.row().await?.is_some() {}
        Ok(true)
    }

    pub async fn row(&mut self) -> Result<Option<Row<'_>>, Fault> {
        match self.packets.receive().await? {
            packet @ [0xfe, ..] if packet.len() < 9 => Ok(None),
            packet @ [0xff, ..] => Err(Fault::parse(packet)),
            packet => Ok(Some(Row(Reader(packet)))),
        }
    }

    /// The rows as text, with NULL as empty text.
    pub async fn texts(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Fault> {
        let mut rows = Vec::new();
        if self.ask(sql).await? {
            while let Some(mut row) = self.row().await? {
                let texts = rows.push_mut(Vec::new());
                while !row.0.is_empty() {
                    texts.push(
                        String::from_utf8_lossy(row.value()?.unwrap_or_default()).into_owned(),
                    );
                }
            }
        }
        Ok(rows)
    }

    /// The first `N` values of each row.
    pub async fn rows<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>, Fault> {
        let first = |row: Vec<String>| {
            row.first_chunk()
                .cloned()
                .ok_or_else(|| unexpected().into())
        };
        self.texts(sql).await?.into_iter().map(first).collect()
    }

    /// The answer to a `SHOW` of names and values.
    pub async fn named(&mut self, sql: &str) -> Result<HashMap<String, String>, Fault> {
        Ok(self
            .rows(sql)
            .await?
            .into_iter()
            .map(|[name, value]| (name.to_ascii_lowercase(), value))
            .collect())
    }

    pub async fn execute(&mut self, sql: &str) -> Result<(), Fault> {
        self.texts(sql).await.map(drop)
    }

    /// Keeps the server from logging a lost client.
    pub async fn close(mut self) {
        let _ = self.send(0, &[QUIT]).await;
    }
}

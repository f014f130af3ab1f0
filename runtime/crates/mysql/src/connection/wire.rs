//! The connection that carries the binary log: MySQL's packets, lent out of one buffer.
//!
//! `mysql_async` cannot carry the log. It inflates a compressed transaction whole, takes a damaged
//! one for an empty one, and gives no access to the packets underneath.
//!
//! The log is asked for after a few statements on the same session, so this connection can also run
//! a statement and read its rows as text.

use mysql_common::constants::Command;
use weir_model::{Error, Result};

use super::error::{MAX_PACKET_BYTES, QueryError, packet_too_large, protocol_violation};
use super::row::TextRow;
use crate::bytes::{Reader, little_endian};
use weir_database::net::{Incoming, Outgoing};

/// The first byte of a packet from the server.
pub mod marker {
    /// Success. In the stream of the log, an event follows.
    pub const OK: u8 = 0x00;
    /// A further step of the login.
    pub const AUTH_MORE_DATA: u8 = 0x01;
    /// A request for a local file, which this client never offers.
    pub const LOCAL_INFILE: u8 = 0xfb;
    /// During the login, a request to use another method.
    pub const AUTH_SWITCH: u8 = 0xfe;
    /// After the login, the end of a list of columns or rows.
    pub const EOF: u8 = 0xfe;
    pub const ERROR: u8 = 0xff;
}

/// A frame of this length is followed by more of the same packet.
pub const FULL_FRAME: usize = 0xff_ffff;
/// A frame starts with its length in three bytes, and its sequence number.
pub const FRAME_HEADER_BYTES: usize = 4;
const SEQUENCE_INDEX: usize = 3;
/// A row that starts with the same byte as an EOF packet has at least this many bytes.
const MIN_ROW_LIKE_EOF: usize = 9;

/// Returns the length that a frame's header announces.
#[inline]
pub fn frame_length(header: &[u8; FRAME_HEADER_BYTES]) -> usize {
    little_endian(&header[..SEQUENCE_INDEX]) as usize
}

/// Returns the size, header included, of the frame that `pending` starts, once its header is there.
#[inline]
pub fn frame_size(pending: &[u8]) -> Option<usize> {
    let header = pending.first_chunk()?;
    Some(FRAME_HEADER_BYTES + frame_length(header))
}

/// Puts a packet that is shorter than a full frame behind its header.
pub fn framed(sequence: u8, packet: &[u8]) -> Vec<u8> {
    let mut header = (packet.len() as u32).to_le_bytes();
    header[SEQUENCE_INDEX] = sequence;
    [&header, packet].concat()
}

/// A connection on which this crate speaks the protocol itself.
pub struct WireConnection {
    pub incoming: Incoming,
    outgoing: Outgoing,
    /// The sequence number of the last frame that was received.
    sequence: u8,
    /// The last packet, if it came in several frames.
    joined: Vec<u8>,
}

impl WireConnection {
    pub fn new(incoming: Incoming, outgoing: Outgoing) -> Self {
        Self {
            incoming,
            outgoing,
            sequence: 0,
            joined: Vec::new(),
        }
    }

    /// Returns the next frame if all of it has been read, and leaves it the next.
    #[inline]
    pub fn peek_frame(&self) -> Option<&[u8]> {
        let pending = self.incoming.pending();
        pending.get(FRAME_HEADER_BYTES..frame_size(pending)?)
    }

    /// Waits for the next frame, and returns it.
    pub async fn receive_frame(&mut self) -> Result<&[u8]> {
        let length = self.wait_for_frame().await?;
        let frame = self.incoming.lend(FRAME_HEADER_BYTES + length);
        self.sequence = frame[SEQUENCE_INDEX];
        Ok(&frame[FRAME_HEADER_BYTES..])
    }

    /// Waits for the next packet, and returns it with its frames joined.
    pub async fn receive(&mut self) -> Result<&[u8]> {
        self.joined = Vec::new();
        if self.wait_for_frame().await? < FULL_FRAME {
            return self.receive_frame().await;
        }
        let mut joined = Vec::new();
        loop {
            let frame = self.receive_frame().await?;
            joined.extend_from_slice(frame);
            if joined.len() > MAX_PACKET_BYTES {
                return Err(packet_too_large());
            }
            if frame.len() < FULL_FRAME {
                break;
            }
        }
        self.joined = joined;
        Ok(&self.joined)
    }

    /// Waits for a whole frame, and returns its length.
    async fn wait_for_frame(&mut self) -> Result<usize> {
        loop {
            match self.peek_frame() {
                Some(frame) => return Ok(frame.len()),
                None => self.incoming.fill().await?,
            }
        }
    }

    /// Sends the packet that starts an exchange.
    pub async fn send_command(&mut self, packet: &[u8]) -> Result<()> {
        self.send(0, packet).await
    }

    /// Answers the packet that was last received.
    pub async fn reply(&mut self, packet: &[u8]) -> Result<()> {
        self.send(self.sequence.wrapping_add(1), packet).await
    }

    pub async fn send(&mut self, sequence: u8, packet: &[u8]) -> Result<()> {
        if packet.len() >= FULL_FRAME {
            return Err(Error::fatal(
                "a request to the server would be longer than 16 MiB",
            ));
        }
        let frame = framed(sequence, packet);
        let sending = self.outgoing.send(|out| {
            out.extend_from_slice(&frame);
            Ok(())
        });
        sending.await
    }

    /// Sends a statement. Returns whether it has rows, which must then be read to their end.
    pub async fn start_query(&mut self, sql: &str) -> Result<bool, QueryError> {
        let command = [&[Command::COM_QUERY as u8], sql.as_bytes()].concat();
        self.send_command(&command).await?;
        match self.receive().await? {
            [marker::OK, ..] => return Ok(false),
            packet @ [marker::ERROR, ..] => return Err(QueryError::from_packet(packet)),
            [marker::LOCAL_INFILE, ..] => return Err(protocol_violation().into()),
            _column_count => {}
        }
        // The columns' descriptions end as rows do.
        while self.next_row().await?.is_some() {}
        Ok(true)
    }

    /// Returns the next row of the statement that was started, or `None` at their end.
    pub async fn next_row(&mut self) -> Result<Option<TextRow<'_>>, QueryError> {
        match self.receive().await? {
            packet @ [marker::EOF, ..] if packet.len() < MIN_ROW_LIKE_EOF => Ok(None),
            packet @ [marker::ERROR, ..] => Err(QueryError::from_packet(packet)),
            packet => Ok(Some(TextRow::Packet(Reader::new(packet)))),
        }
    }

    /// Runs a statement, and returns its rows as text.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, QueryError> {
        let mut rows = Vec::new();
        if self.start_query(sql).await? {
            while let Some(row) = self.next_row().await? {
                rows.push(row.into_texts()?);
            }
        }
        Ok(rows)
    }

    /// Says goodbye, which keeps the server from logging a lost client.
    pub async fn quit(&mut self) {
        // A connection that has failed needs no goodbye.
        self.send_command(&[Command::COM_QUIT as u8]).await.ok();
    }

    /// Says goodbye, and waits until the server hangs up. By then the session has stopped counting
    /// against the user's limit of connections.
    pub async fn quit_and_wait(mut self) {
        self.quit().await;
        self.receive().await.ok();
    }
}

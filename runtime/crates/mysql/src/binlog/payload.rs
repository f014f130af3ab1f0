//! MySQL's compressed transaction, inflated one event at a time so that it need not fit in memory.

use std::io::{BufRead, BufReader, Read};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use weir_model::Result;

use super::event::{HEADER_BYTES, UncheckedEvent, malformed};
use super::spool::{Spool, SpoolReader};
use crate::bytes::{MAX_VALUE_BYTES, Reader};

/// The numbers of the fields that come before the data.
mod field {
    pub const END: usize = 0;
    pub const STORED_SIZE: usize = 1;
    pub const COMPRESSION: usize = 2;
    pub const INFLATED_SIZE: usize = 3;
}

const COMPRESSION_ZSTD: usize = 0;
const COMPRESSION_NONE: usize = 255;

enum Decoder {
    Plain(BufReader<SpoolReader>),
    Zstd(Box<StreamingDecoder<BufReader<SpoolReader>, FrameDecoder>>),
    /// The data ended too soon.
    Exhausted,
}

impl Decoder {
    /// Starts on the zstd frame that comes next in `data`.
    fn zstd_frame(data: BufReader<SpoolReader>) -> Option<Self> {
        let decoder = StreamingDecoder::new(data).ok()?;
        Some(Self::Zstd(Box::new(decoder)))
    }
}

/// The events inside a transaction payload event.
pub struct Payload {
    decoder: Decoder,
    /// How many inflated bytes are still to come.
    bytes_left: usize,
}

impl Payload {
    /// Reads the fields at the start of `body`, which holds the event's body and may go on past it.
    pub fn open(body: Spool) -> Option<Self> {
        let mut body = BufReader::new(body.into_reader());
        let start = body.fill_buf().ok()?;
        let mut fields = Reader::new(start);
        let mut stored_size = None;
        let mut compression = None;
        let mut inflated_size = None;
        loop {
            let number = fields.packed()?;
            if number == field::END {
                break;
            }
            let value = Reader::new(fields.packed_bytes()?).packed();
            match number {
                field::STORED_SIZE => stored_size = value,
                field::COMPRESSION => compression = value,
                field::INFLATED_SIZE => inflated_size = value,
                _ => {}
            }
        }
        let fields_length = start.len() - fields.rest().len();
        body.consume(fields_length);

        match compression? {
            COMPRESSION_NONE => Some(Self {
                bytes_left: stored_size?,
                decoder: Decoder::Plain(body),
            }),
            COMPRESSION_ZSTD => Some(Self {
                bytes_left: inflated_size?,
                decoder: Decoder::zstd_frame(body)?,
            }),
            _ => None,
        }
    }

    /// Puts the next event's bytes into `event`. Returns false at the end.
    pub fn read_event(&mut self, event: &mut Vec<u8>) -> Result<bool> {
        event.clear();
        if self.bytes_left == 0 {
            return Ok(false);
        }
        self.append(HEADER_BYTES, event)?;
        let header = UncheckedEvent::parse(event).ok_or_else(malformed)?;
        match header.declared_size.checked_sub(HEADER_BYTES) {
            Some(body_size) if body_size <= MAX_VALUE_BYTES => self.append(body_size, event)?,
            _ => return Err(malformed()),
        }
        Ok(true)
    }

    /// Appends exactly `count` inflated bytes, which may span several zstd frames.
    fn append(&mut self, count: usize, into: &mut Vec<u8>) -> Result<()> {
        self.bytes_left = self.bytes_left.checked_sub(count).ok_or_else(malformed)?;
        let end = into.len() + count;
        loop {
            let wanted = (end - into.len()) as u64;
            let read = match &mut self.decoder {
                Decoder::Plain(data) => data.take(wanted).read_to_end(into),
                Decoder::Zstd(frame) => frame.take(wanted).read_to_end(into),
                Decoder::Exhausted => Ok(0),
            };
            read.map_err(|_| malformed())?;
            if into.len() == end {
                return Ok(());
            }
            let Decoder::Zstd(ended) = std::mem::replace(&mut self.decoder, Decoder::Exhausted)
            else {
                return Err(malformed());
            };
            self.decoder = Decoder::zstd_frame(ended.into_inner()).ok_or_else(malformed)?;
        }
    }
}

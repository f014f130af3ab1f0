//! A compressed transaction, inflated one event at a time.

use std::io::{BufRead, BufReader, Read};

use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use weir_model::Result;

use super::event::{HEADER, malformed};
use super::spool::{Spool, SpoolReader};
use crate::mysql::bytes::{LONGEST, Reader, little_endian};

const ZSTD: usize = 0;
const UNCOMPRESSED: usize = 255;

enum Inflating {
    Plain(BufReader<SpoolReader>),
    Zstd(Box<StreamingDecoder<BufReader<SpoolReader>, FrameDecoder>>),
    /// Between two frames.
    Nothing,
}

pub struct Payload {
    stream: Inflating,
    /// How many inflated bytes are still to come.
    left: usize,
}

impl Payload {
    /// `body` holds the event's body, and may go on past it.
    pub fn open(body: Spool) -> Option<Self> {
        let mut body = BufReader::new(body.into_reader());
        let start = body.fill_buf().ok()?;
        let (mut fields, mut values) = (Reader(start), [None; 4]);
        // The stored size is field 1, the method 2, and the inflated size 3.
        while let field @ 1.. = fields.packed()? {
            let value = Reader(fields.packed_bytes()?).packed();
            values
                .get_mut(field)
                .into_iter()
                .for_each(|slot| *slot = value);
        }
        let header = start.len() - fields.0.len();
        body.consume(header);
        match values {
            [_, Some(left), Some(UNCOMPRESSED), _] => Some(Self {
                stream: Inflating::Plain(body),
                left,
            }),
            [_, _, Some(ZSTD), Some(left)] => Some(Self {
                stream: Inflating::Zstd(Box::new(StreamingDecoder::new(body).ok()?)),
                left,
            }),
            _ => None,
        }
    }

    /// Reads the next event into `event`. False at the end.
    pub fn next(&mut self, event: &mut Vec<u8>) -> Result<bool> {
        event.clear();
        if self.left == 0 {
            return Ok(false);
        }
        self.read(HEADER, event)?;
        let size = (little_endian(&event[9..13]) as usize)
            .checked_sub(HEADER)
            .filter(|&size| size <= LONGEST);
        self.read(size.ok_or_else(malformed)?, event).map(|()| true)
    }

    fn read(&mut self, count: usize, into: &mut Vec<u8>) -> Result<()> {
        self.left = self.left.checked_sub(count).ok_or_else(malformed)?;
        let end = into.len() + count;
        loop {
            let wanted = (end - into.len()) as u64;
            let read = match &mut self.stream {
                Inflating::Plain(stream) => stream.take(wanted).read_to_end(into),
                Inflating::Zstd(stream) => stream.take(wanted).read_to_end(into),
                Inflating::Nothing => Ok(0),
            };
            read.map_err(|_| malformed())?;
            if into.len() == end {
                return Ok(());
            }
            let Inflating::Zstd(ended) = std::mem::replace(&mut self.stream, Inflating::Nothing)
            else {
                return Err(malformed());
            };
            self.stream = Inflating::Zstd(Box::new(
                StreamingDecoder::new(ended.into_inner()).map_err(|_| malformed())?,
            ));
        }
    }
}

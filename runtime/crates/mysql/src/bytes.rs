//! Reads the fields of a packet or an event. Every read past the end returns `None`.

use miniz_oxide::inflate::{decompress_to_vec_with_limit, decompress_to_vec_zlib_with_limit};

/// The most bytes that one value or event may have, which is the server's own limit.
pub const MAX_VALUE_BYTES: usize = 1 << 30;

/// The first byte of a length-encoded integer is the number itself, up to this.
const PACKED_MAX_INLINE: u8 = 250;
/// These first bytes say how long the number after them is.
const PACKED_2_BYTES: u8 = 252;
const PACKED_3_BYTES: u8 = 253;
const PACKED_8_BYTES: u8 = 254;

/// A cursor over bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// Returns the bytes that have not been read.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    /// Reads a little-endian number of up to 8 bytes.
    #[inline]
    pub fn number(&mut self, bytes: usize) -> Option<u64> {
        self.take(bytes).map(little_endian)
    }

    /// Reads a little-endian length, count or offset of up to 8 bytes.
    #[inline]
    pub fn size(&mut self, bytes: usize) -> Option<usize> {
        self.number(bytes)?.try_into().ok()
    }

    /// Reads the protocol's length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Option<usize> {
        match self.byte()? {
            small @ ..=PACKED_MAX_INLINE => Some(small.into()),
            PACKED_2_BYTES => self.size(2),
            PACKED_3_BYTES => self.size(3),
            PACKED_8_BYTES => self.size(8),
            _ => None,
        }
    }

    /// Reads a length-encoded length, and then that many bytes.
    #[inline]
    pub fn packed_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }

    /// Reads a length of `length_bytes` bytes, and then that many bytes.
    #[inline]
    pub fn prefixed(&mut self, length_bytes: usize) -> Option<&'a [u8]> {
        let length = self.size(length_bytes)?;
        self.take(length)
    }

    /// Reads a variable-length integer of the kind that tagged GTID events hold. The run of ones at
    /// the low end of its first byte counts its further bytes.
    pub fn varint(&mut self) -> Option<u64> {
        let further_bytes = self.rest.first()?.trailing_ones() as usize;
        if further_bytes == 8 {
            self.byte()?;
            return self.number(8);
        }
        // For each byte of the length, one low bit is not part of the number.
        let length = further_bytes + 1;
        Some(self.number(length)? >> length)
    }
}

#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    let mut number = 0;
    for &byte in bytes.iter().rev() {
        number = (number << 8) | u64::from(byte);
    }
    number
}

#[inline]
pub fn big_endian(bytes: &[u8]) -> u64 {
    let mut number = 0;
    for &byte in bytes {
        number = (number << 8) | u64::from(byte);
    }
    number
}

/// Reads a little-endian two's-complement number of 1 to 8 bytes.
#[inline]
pub fn signed(bytes: &[u8]) -> i64 {
    let unused_bits = 64 - 8 * bytes.len().clamp(1, 8);
    (little_endian(bytes) << unused_bits).cast_signed() >> unused_bits
}

/// Returns bit `index` of a bitmap that counts from the low end of each byte.
#[inline]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap
        .get(index / 8)
        .is_some_and(|byte| (byte >> (index % 8)) & 1 == 1)
}

/// Inflates MariaDB's compressed data: a header byte, the inflated length, and a deflate stream.
pub fn inflate(data: &[u8]) -> Option<Vec<u8>> {
    const METHOD_MASK: u8 = 0xf0;
    const METHOD_ZLIB: u8 = 0x80;
    const NO_ZLIB_WRAPPER: u8 = 0x08;
    const LENGTH_BYTES_MASK: u8 = 0x07;

    let mut data = Reader::new(data);
    let header = data.byte()?;
    if header & METHOD_MASK != METHOD_ZLIB {
        return None;
    }
    let length = data.take(usize::from(header & LENGTH_BYTES_MASK))?;
    let length = usize::try_from(big_endian(length)).ok()?;
    if length > MAX_VALUE_BYTES {
        return None;
    }
    let inflated = if header & NO_ZLIB_WRAPPER == 0 {
        decompress_to_vec_zlib_with_limit(data.rest(), length).ok()?
    } else {
        decompress_to_vec_with_limit(data.rest(), length).ok()?
    };
    (inflated.len() == length).then_some(inflated)
}

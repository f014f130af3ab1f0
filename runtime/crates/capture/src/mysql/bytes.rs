//! Reads the fields of a packet or event. Each read is `None` past the end.

#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// A little-endian number of up to 8 bytes.
    #[inline]
    pub fn number(&mut self, bytes: usize) -> Option<u64> {
        self.take(bytes).map(little_endian)
    }

    #[inline]
    pub fn size(&mut self, bytes: usize) -> Option<usize> {
        self.number(bytes)?.try_into().ok()
    }

    /// The protocol's length-encoded integer.
    #[inline]
    pub fn packed(&mut self) -> Option<usize> {
        match self.byte()? {
            small @ ..=250 => Some(small.into()),
            252 => self.size(2),
            253 => self.size(3),
            254 => self.size(8),
            _ => None,
        }
    }

    /// Bytes after their length-encoded length.
    #[inline]
    pub fn packed_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }

    /// Bytes after a length of `prefix` bytes.
    #[inline]
    pub fn prefixed(&mut self, prefix: usize) -> Option<&'a [u8]> {
        let length = self.size(prefix)?;
        self.take(length)
    }

    /// Bytes up to a NUL, or to the end.
    pub fn until_nul(&mut self) -> &'a [u8] {
        let (text, rest) = self
            .0
            .split_at(memchr::memchr(0, self.0).unwrap_or(self.0.len()));
        self.0 = rest.get(1..).unwrap_or_default();
        text
    }

    /// An integer of MySQL's newer serialisation: the ones at the low end count its further bytes.
    pub fn variable(&mut self) -> Option<u64> {
        match self.0.first()?.trailing_ones() as usize + 1 {
            9 => self.byte().and_then(|_| self.number(8)),
            bytes => Some(self.number(bytes)? >> bytes),
        }
    }
}

#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A two's-complement number of 1 to 8 bytes.
#[inline]
pub fn signed(bytes: &[u8]) -> i64 {
    let unused = 64 - 8 * bytes.len().clamp(1, 8);
    (little_endian(bytes) << unused).cast_signed() >> unused
}

/// Bit `index` of a bitmap that counts from the low end of each byte.
#[inline]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap
        .get(index / 8)
        .is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}

/// The most that one value or event may inflate to, which is the server's own limit.
pub const LONGEST: usize = 1 << 30;

/// MariaDB's compressed data: a byte that gives the form, the length, and a deflate stream.
pub fn inflate(data: &[u8]) -> Option<Vec<u8>> {
    use miniz_oxide::inflate::{decompress_to_vec_with_limit, decompress_to_vec_zlib_with_limit};
    let mut data = Reader(data);
    let form = data.byte().filter(|form| form >> 4 == 8)?;
    let length = usize::try_from(big_endian(data.take(usize::from(form & 7))?))
        .ok()
        .filter(|&length| length <= LONGEST)?;
    let inflate = if form & 8 == 0 {
        decompress_to_vec_zlib_with_limit
    } else {
        decompress_to_vec_with_limit
    };
    inflate(data.0, length)
        .ok()
        .filter(|inflated| inflated.len() == length)
}

//! Reads the fields of a message from the server. No length is believed before it is checked.

use weir_model::Error;

/// A message ended early, or held something that the protocol does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::fatal("PostgreSQL sent a message that Weir cannot read")
            .remedy("connect to the server itself, not through a pooler")
    }
}

/// The part of a message that is yet to be read. Numbers are big-endian.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(message: &'a [u8]) -> Self {
        Self(message)
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    #[inline]
    pub fn skip(&mut self, count: usize) -> Result<(), Malformed> {
        self.bytes(count)?;
        Ok(())
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    /// Reads a text that ends with a zero byte.
    pub fn string(&mut self) -> Result<String, Malformed> {
        let length = memchr::memchr(0, self.0).ok_or(Malformed)?;
        let text = self.bytes(length)?;
        self.skip(1)?;
        String::from_utf8(text.to_vec()).map_err(|_| Malformed)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*first)
    }
}

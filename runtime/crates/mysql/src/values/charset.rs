//! Decodes text in any of the server's character sets.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::bytes::big_endian;

/// The most bytes that one character has, in any character set.
const MAX_CHARACTER_BYTES: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    Utf16BigEndian,
    Utf16LittleEndian,
    Utf32,
    /// Any other character set, by the server's own table of it.
    Mapped(CharacterMap),
}

impl Charset {
    /// Returns the text, or `None` if some bytes stand for no character.
    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        match self {
            Self::Utf8 => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Mapped(map) if map.extends_ascii && bytes.is_ascii() => {
                str::from_utf8(bytes).ok().map(Cow::Borrowed)
            }
            Self::Mapped(map) => map.decode(bytes).map(Cow::Owned),
            Self::Utf16BigEndian => decode_utf16(bytes, u16::from_be_bytes).map(Cow::Owned),
            Self::Utf16LittleEndian => decode_utf16(bytes, u16::from_le_bytes).map(Cow::Owned),
            Self::Utf32 => decode_utf32(bytes).map(Cow::Owned),
        }
    }
}

fn decode_utf16(bytes: &[u8], read_unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (units, []) = bytes.as_chunks() else {
        return None;
    };
    let characters = char::decode_utf16(units.iter().copied().map(read_unit));
    characters.collect::<Result<_, _>>().ok()
}

fn decode_utf32(bytes: &[u8]) -> Option<String> {
    let (units, []) = bytes.as_chunks() else {
        return None;
    };
    let mut text = String::new();
    for &unit in units {
        text.push(char::from_u32(u32::from_be_bytes(unit))?);
    }
    Some(text)
}

/// The characters of one character set.
#[derive(Debug, PartialEq, Eq)]
pub struct CharacterMap {
    /// The key is a character's bytes, read as one big-endian number. No character's bytes start
    /// another's.
    characters: HashMap<u64, char>,
    /// Whether the first 128 bytes stand for what they do in ASCII.
    extends_ascii: bool,
    /// GB 18030 has a million more characters, which are computed and not listed.
    is_gb18030: bool,
}

impl CharacterMap {
    pub fn new(charset_name: &str, characters: HashMap<u64, char>) -> Self {
        let stands_for_itself = |byte: u8| characters.get(&byte.into()) == Some(&byte.into());
        Self {
            extends_ascii: (0..128).all(stands_for_itself),
            is_gb18030: charset_name == "gb18030",
            characters,
        }
    }

    fn decode(&self, mut bytes: &[u8]) -> Option<String> {
        let mut text = String::new();
        while !bytes.is_empty() {
            text.push(self.take_character(&mut bytes)?);
        }
        Some(text)
    }

    fn take_character(&self, bytes: &mut &[u8]) -> Option<char> {
        for length in 1..=MAX_CHARACTER_BYTES {
            let (candidate, rest) = bytes.split_at_checked(length)?;
            if let Some(&character) = self.characters.get(&big_endian(candidate)) {
                *bytes = rest;
                return Some(character);
            }
        }
        if !self.is_gb18030 {
            return None;
        }
        let (&sequence, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        gb18030_supplementary(sequence)
    }
}

/// GB 18030 counts through Unicode's planes above the first, with its four bytes as the digits.
fn gb18030_supplementary(sequence: [u8; 4]) -> Option<char> {
    const FIRST_SUPPLEMENTARY: u32 = 0x1_0000;
    let digit_ranges = [0x90..=0xe3, 0x30..=0x39, 0x81..=0xfe, 0x30..=0x39];
    let mut index = 0;
    for (byte, range) in sequence.into_iter().zip(digit_ranges) {
        if !range.contains(&byte) {
            return None;
        }
        index = index * range.len() as u32 + u32::from(byte - range.start());
    }
    char::from_u32(FIRST_SUPPLEMENTARY + index)
}

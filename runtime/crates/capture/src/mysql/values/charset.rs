//! Text in any of the server's character sets.
//!
//! The server's tables differ from the standard ones in places (its latin1 is cp1252 with the gaps
//! filled), so each is fetched from the server itself. Snapshot and log then go through the same one.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use weir_model::{Error, Result};

use crate::mysql::bytes::big_endian;
use crate::mysql::wire::{Connection, unexpected};

pub const BINARY: &str = "binary";

#[derive(Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    Utf16 {
        big_endian: bool,
    },
    Utf32,
    /// Characters by their bytes, read as one big-endian number. No character's bytes start another's.
    Table {
        characters: HashMap<u64, char>,
        has_ascii: bool,
        is_gb18030: bool,
    },
}

impl Charset {
    /// `None` if some bytes stand for no character.
    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        match self {
            Self::Utf8 => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Table {
                has_ascii: true, ..
            } if bytes.is_ascii() => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            _ => self.convert(bytes).map(Cow::Owned),
        }
    }

    fn convert(&self, mut bytes: &[u8]) -> Option<String> {
        match (self, bytes.as_chunks(), bytes.as_chunks()) {
            (Self::Utf16 { big_endian }, (units, []), _) => {
                let unit = if *big_endian {
                    u16::from_be_bytes
                } else {
                    u16::from_le_bytes
                };
                char::decode_utf16(units.iter().copied().map(unit))
                    .collect::<Result<_, _>>()
                    .ok()
            }
            (Self::Utf32, _, (units, [])) => units
                .iter()
                .map(|&unit| char::from_u32(u32::from_be_bytes(unit)))
                .collect(),
            (
                Self::Table {
                    characters,
                    is_gb18030,
                    ..
                },
                ..,
            ) => {
                let mut text = String::new();
                while !bytes.is_empty() {
                    let listed = (1..=4).find_map(|length| {
                        Some((length, *characters.get(&big_endian(bytes.get(..length)?))?))
                    });
                    let (length, character) = listed
                        .or_else(|| Some((4, supplementary(bytes).filter(|_| *is_gb18030)?)))?;
                    text.push(character);
                    bytes = &bytes[length..];
                }
                Some(text)
            }
            _ => None,
        }
    }
}

/// GB 18030 counts through the planes above the first.
fn supplementary(bytes: &[u8]) -> Option<char> {
    let &[
        a @ 0x90..=0xe3,
        b @ 0x30..=0x39,
        c @ 0x81..=0xfe,
        d @ 0x30..=0x39,
    ] = bytes.first_chunk()?
    else {
        return None;
    };
    let [a, b, c, d] = [a - 0x90, b - 0x30, c - 0x81, d - 0x30].map(u32::from);
    char::from_u32(0x1_0000 + ((a * 10 + b) * 126 + c) * 10 + d)
}

/// The character sets that have been needed so far.
#[derive(Default)]
pub struct Charsets {
    by_name: HashMap<String, Arc<Charset>>,
    /// The character set's name for each collation's id.
    names: HashMap<usize, String>,
}

impl Charsets {
    /// `None` for binary data.
    pub async fn of_collation(
        &mut self,
        connection: &mut Connection,
        id: usize,
    ) -> Result<Option<Arc<Charset>>> {
        if self.names.is_empty() {
            let query = |table| {
                format!(
                    "SELECT id, character_set_name FROM information_schema.{table} WHERE id IS NOT NULL"
                )
            };
            let mut listed = connection.rows(&query("collations")).await?;
            // Newer MariaDB numbers some collations only here. Elsewhere this view has no ids.
            listed.extend(
                connection
                    .rows(&query("collation_character_set_applicability"))
                    .await
                    .unwrap_or_default(),
            );
            self.names = listed
                .into_iter()
                .filter_map(|[id, name]| Some((id.parse().ok()?, name)))
                .collect();
        }
        let name = self
            .names
            .get(&id)
            .cloned()
            .ok_or_else(|| Error::fatal(format!("the server does not list collation {id}")))?;
        self.named(connection, &name).await
    }

    pub async fn named(
        &mut self,
        connection: &mut Connection,
        name: &str,
    ) -> Result<Option<Arc<Charset>>> {
        if let Some(known) = self.by_name.get(name) {
            return Ok(Some(known.clone()));
        }
        let charset = match name {
            "" | BINARY => return Ok(None),
            "utf8" | "utf8mb3" | "utf8mb4" | "ascii" => Charset::Utf8,
            "utf16" | "ucs2" => Charset::Utf16 { big_endian: true },
            "utf16le" => Charset::Utf16 { big_endian: false },
            "utf32" => Charset::Utf32,
            _ => fetch(connection, name).await?,
        };
        Ok(Some(
            self.by_name
                .entry(name.to_owned())
                .or_insert(Arc::new(charset))
                .clone(),
        ))
    }
}

async fn fetch(connection: &mut Connection, name: &str) -> Result<Charset> {
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err(unexpected());
    }
    let sql = format!(
        "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = '{name}'"
    );
    let longest = connection
        .rows(&sql)
        .await?
        .pop()
        .and_then(|[length]| length.parse().ok())
        .unwrap_or(1);
    let all_bytes = (0..=255)
        .map(|byte| format!("SELECT {byte} AS n"))
        .collect::<Vec<_>>()
        .join(" UNION ALL ");
    // Every sequence that could be a character: of one byte, of two, of EUC's three and of GB 18030's four.
    let candidates = [
        (1, "SELECT CHAR(n) AS c FROM b"),
        (2, "SELECT CHAR(x.n, y.n) FROM b x, b y WHERE x.n > 127"),
        (
            3,
            "SELECT CHAR(143, x.n, y.n) FROM b x, b y WHERE x.n > 160 AND y.n > 160",
        ),
        (
            4,
            "SELECT CHAR(129 + x.n DIV 10, 48 + x.n % 10, y.n, z.n) FROM b x, b y, b z WHERE x.n < 32 AND y.n > 128 AND z.n BETWEEN 48 AND 57",
        ),
    ];
    let candidates: Vec<_> = candidates
        .into_iter()
        .filter(|&(length, _)| length <= longest)
        .map(|(_, sql)| sql)
        .collect();
    let sql = format!(
        "WITH b AS ({all_bytes}) SELECT c, CONVERT(CONVERT(c USING {name}) USING utf8mb4) FROM ({}) candidates",
        candidates.join(" UNION ALL ")
    );
    let mut characters = HashMap::new();
    connection.ask(&sql).await?;
    while let Some(mut row) = connection.row().await? {
        let (Some(bytes), Some(text)) = (row.value()?, row.value()?) else {
            continue;
        };
        // The server puts `?` for what it cannot convert.
        if let Some(character) = str::from_utf8(text)
            .ok()
            .and_then(|text| text.parse::<char>().ok())
            .filter(|&c| c != '?' || bytes == b"?")
        {
            characters.insert(big_endian(bytes), character);
        }
    }
    let has_ascii = (0..128u8).all(|byte| characters.get(&byte.into()) == Some(&byte.into()));
    Ok(Charset::Table {
        characters,
        has_ascii,
        is_gb18030: name == "gb18030",
    })
}

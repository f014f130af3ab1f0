//! Fetches character sets from the server.
//!
//! The server's tables differ from the standard ones in places (its latin1 is cp1252 with the gaps
//! filled), so the server itself is asked to convert every sequence of bytes that could be a
//! character. A snapshot and the log then go through the same table.

use std::collections::HashMap;
use std::sync::Arc;

use weir_model::{Error, Result};

use crate::bytes::big_endian;
use crate::connection::{Connection, protocol_violation};
use crate::values::{CharacterMap, Charset};

const COLLATIONS: &str =
    "SELECT id, character_set_name FROM information_schema.collations WHERE id IS NOT NULL";
/// Newer MariaDB numbers some collations only in this view. Elsewhere the view has no ids.
const FURTHER_COLLATIONS: &str = "SELECT id, character_set_name \
    FROM information_schema.collation_character_set_applicability WHERE id IS NOT NULL";
const MAX_CHARACTER_LENGTH: &str =
    "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = ?";

/// These select the sequences of one, two, three and four bytes that could be a character, from a
/// table `b` of all bytes. Only EUC has characters of three bytes, and only GB 18030 of four.
const CANDIDATES_BY_LENGTH: [&str; 4] = [
    "SELECT CHAR(n) AS c FROM b",
    "SELECT CHAR(x.n, y.n) FROM b x, b y WHERE x.n > 127",
    "SELECT CHAR(143, x.n, y.n) FROM b x, b y WHERE x.n > 160 AND y.n > 160",
    "SELECT CHAR(129 + x.n DIV 10, 48 + x.n % 10, y.n, z.n) FROM b x, b y, b z \
     WHERE x.n < 32 AND y.n > 128 AND z.n BETWEEN 48 AND 57",
];

/// The character sets that have been needed so far.
#[derive(Default)]
pub struct CharsetCache {
    by_name: HashMap<String, Arc<Charset>>,
    names_by_collation_id: HashMap<usize, String>,
}

impl CharsetCache {
    /// Returns the character set of a collation, or `None` if it is for binary data.
    pub async fn of_collation(
        &mut self,
        connection: &mut Connection,
        id: usize,
    ) -> Result<Option<Arc<Charset>>> {
        if self.names_by_collation_id.is_empty() {
            self.names_by_collation_id = list_collations(connection).await?;
        }
        let Some(name) = self.names_by_collation_id.get(&id).cloned() else {
            let cause = format!("the server does not list collation {id}");
            return Err(Error::fatal(cause));
        };
        self.named(connection, &name).await
    }

    /// Returns the character set of this name, or `None` if the name is empty or for binary data.
    pub async fn named(
        &mut self,
        connection: &mut Connection,
        name: &str,
    ) -> Result<Option<Arc<Charset>>> {
        if let Some(known) = self.by_name.get(name) {
            return Ok(Some(known.clone()));
        }
        let charset = Arc::new(match name {
            "" | "binary" => return Ok(None),
            "utf8" | "utf8mb3" | "utf8mb4" | "ascii" => Charset::Utf8,
            "utf16" | "ucs2" => Charset::Utf16BigEndian,
            "utf16le" => Charset::Utf16LittleEndian,
            "utf32" => Charset::Utf32,
            _ => Charset::Mapped(fetch_characters(connection, name).await?),
        });
        self.by_name.insert(name.to_owned(), charset.clone());
        Ok(Some(charset))
    }
}

/// Returns whether a character set's name can stand in a statement as it is. The server takes no
/// parameter in such a place.
pub fn is_plain_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

async fn list_collations(connection: &mut Connection) -> Result<HashMap<usize, String>> {
    let mut rows = connection.rows(COLLATIONS).await?;
    if let Ok(further) = connection.rows(FURTHER_COLLATIONS).await {
        rows.extend(further);
    }
    let mut names = HashMap::new();
    for [id, name] in rows {
        if let Ok(id) = id.parse() {
            names.insert(id, name);
        }
    }
    Ok(names)
}

async fn fetch_characters(connection: &mut Connection, name: &str) -> Result<CharacterMap> {
    if !is_plain_name(name) {
        return Err(protocol_violation());
    }
    let lengths = connection.rows_with(MAX_CHARACTER_LENGTH, &[name]).await?;
    let max_length = match lengths.last() {
        Some([length]) => length.parse().unwrap_or(1),
        None => 1,
    };
    let conversions = select_conversions(name, max_length);
    connection.start_select(&conversions).await?;

    let mut characters = HashMap::new();
    while let Some(mut row) = connection.next_row().await? {
        let bytes = row.next_cell()?;
        let converted = row.next_cell()?;
        if let Some(bytes) = bytes
            && let Some(character) = converted.and_then(single_character)
        {
            // The server puts `?` for what it cannot convert.
            if character != '?' || bytes == b"?" {
                characters.insert(big_endian(bytes), character);
            }
        }
    }
    Ok(CharacterMap::new(name, characters))
}

/// Returns the query for each sequence of up to `max_length` bytes, and what it is in UTF-8.
fn select_conversions(name: &str, max_length: usize) -> String {
    let mut all_bytes = Vec::new();
    for byte in 0..=u8::MAX {
        all_bytes.push(format!("SELECT {byte} AS n"));
    }
    let candidates = &CANDIDATES_BY_LENGTH[..max_length.min(CANDIDATES_BY_LENGTH.len())];
    format!(
        "WITH b AS ({}) SELECT c, CONVERT(CONVERT(c USING {name}) USING utf8mb4) \
         FROM ({}) candidates",
        all_bytes.join(" UNION ALL "),
        candidates.join(" UNION ALL ")
    )
}

fn single_character(utf8: &[u8]) -> Option<char> {
    str::from_utf8(utf8).ok()?.parse().ok()
}

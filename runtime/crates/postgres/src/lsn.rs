//! The log sequence number.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A place in PostgreSQL's write-ahead log. It is shown and stored as the server prints it: its
/// upper and lower 32 bits in hexadecimal, as in `16/B374D848`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 & 0xffff_ffff)
    }
}

impl FromStr for Lsn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((upper, lower)) = text.split_once('/')
            && let Ok(upper) = u32::from_str_radix(upper, 16)
            && let Ok(lower) = u32::from_str_radix(lower, 16)
        {
            return Ok(Self(u64::from(upper) << 32 | u64::from(lower)));
        }
        Err(format!("`{text}` is not a log position"))
    }
}

impl From<Lsn> for String {
    fn from(lsn: Lsn) -> Self {
        lsn.to_string()
    }
}

impl TryFrom<String> for Lsn {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

//! A place in the log that is moved along as events are read.

use weir_model::{BinlogPlace, Error, Result};

use crate::mysql::gtid::{Gtid, GtidSet};

#[derive(Clone, Debug, Default)]
pub struct Place {
    /// Its `gtids` are not kept up; those below are.
    pub at: BinlogPlace,
    pub gtids: Option<GtidSet>,
}

impl Place {
    pub fn read(stored: &BinlogPlace) -> Result<Self> {
        let parse = |text: &String| {
            GtidSet::parse(text)
                .ok_or_else(|| Error::fatal(format!("`{text}` is not a set of GTIDs")))
        };
        Ok(Self {
            gtids: stored.gtids.as_ref().map(parse).transpose()?,
            at: BinlogPlace {
                gtids: None,
                ..stored.clone()
            },
        })
    }

    pub fn stored(&self) -> BinlogPlace {
        BinlogPlace {
            gtids: self.gtids.as_ref().map(GtidSet::to_string),
            ..self.at.clone()
        }
    }

    /// Whether all before `other` is before this too. Without GTIDs, both must be on one server.
    pub fn has_reached(&self, other: &Self) -> bool {
        match (&self.gtids, &other.gtids) {
            (Some(own), Some(other)) => own.includes(other),
            _ => order(&self.at) >= order(&other.at),
        }
    }

    /// Whether the transaction that starts at `start` is before this.
    pub fn is_past(&self, start: &BinlogPlace, gtid: Option<&Gtid>) -> bool {
        match (&self.gtids, gtid) {
            (Some(own), Some(gtid)) => own.contains(gtid),
            _ => order(&self.at) > order(start),
        }
    }
}

/// A file's name ends with a number that can outgrow its six digits.
pub fn file_number(file: &str) -> u64 {
    file.rsplit('.')
        .next()
        .and_then(|number| number.parse().ok())
        .unwrap_or(0)
}

fn order(place: &BinlogPlace) -> (u64, u64) {
    (file_number(&place.file), place.offset)
}

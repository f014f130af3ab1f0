//! Where in the log a change came from, as transforms, error messages and Debezium's envelope show.

use std::fmt;

use weir_model::{
    Dialect, Family, Location, LogSegment, Mark, OriginField, OriginFieldType, OriginValue,
};

use crate::checkpoint::StreamPosition;
use crate::lsn::Lsn;

/// The members of Debezium's `source` after `table`. Weir has values for the first two only.
const ORIGIN_FIELDS: &[OriginField] = &[
    optional("txId", OriginFieldType::Int64),
    optional("lsn", OriginFieldType::Int64),
    optional("xmin", OriginFieldType::Int64),
    optional("origin", OriginFieldType::Text),
    optional("origin_lsn", OriginFieldType::Int64),
];

const fn optional(name: &'static str, field_type: OriginFieldType) -> OriginField {
    OriginField {
        name,
        field_type,
        is_optional: true,
    }
}

pub fn dialect(database: &str) -> Dialect {
    Dialect {
        connector: "postgresql",
        family: Family::Standard,
        database: Some(database.to_owned()),
        origin_fields: ORIGIN_FIELDS,
        delete_repeats_row: false,
    }
}

/// The transaction that some events belong to. In an event's [`Location`], `offset` is the change's
/// own LSN, and `index` is the number of changes before it in the transaction.
#[derive(Debug)]
pub struct TransactionSegment {
    pub commit: Lsn,
    pub xid: u32,
}

impl LogSegment for TransactionSegment {
    fn resume_mark(&self, location: Location) -> Mark {
        let position = StreamPosition {
            lsn: self.commit,
            skip: location.index,
        };
        position.mark()
    }

    fn metadata(&self, location: Location) -> String {
        let lsn = self.commit;
        let row = location.index;
        let xid = self.xid;
        format!(
            r#"{{"snapshot":false,"position":"{lsn}:{row}","lsn":"{lsn}","transaction":{xid}}}"#
        )
    }

    fn describe(&self, location: Location, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = location.index + 1;
        write!(f, "change {number} of the commit at {}", self.commit)
    }

    fn field(&self, location: Location, name: &str) -> Option<OriginValue<'_>> {
        match name {
            "sequence" => {
                let sequence = format!(r#"["{}","{}"]"#, self.commit.0, location.offset);
                Some(OriginValue::Text(sequence.into()))
            }
            "txId" => Some(OriginValue::Integer(self.xid.into())),
            "lsn" => Some(OriginValue::Integer(location.offset.cast_signed())),
            _ => None,
        }
    }
}

//! What a published event says about where in the log it came from.

use std::fmt;
use std::sync::Arc;

use weir_model::{
    Dialect, Family, Location, LogSegment, Mark, Origin, OriginField, OriginFieldType, OriginValue,
    json,
};

use crate::position::{BinlogPosition, RowNumber};

/// The members of `source` that Debezium's MySQL connector has after `table`.
const ORIGIN_FIELDS: &[OriginField] = &[
    required("server_id", OriginFieldType::Int64),
    optional("gtid", OriginFieldType::Text),
    required("file", OriginFieldType::Text),
    required("pos", OriginFieldType::Int64),
    required("row", OriginFieldType::Int32),
    optional("thread", OriginFieldType::Int64),
    optional("query", OriginFieldType::Text),
];

const fn required(name: &'static str, field_type: OriginFieldType) -> OriginField {
    OriginField {
        name,
        field_type,
        is_optional: false,
    }
}

const fn optional(name: &'static str, field_type: OriginFieldType) -> OriginField {
    OriginField {
        name,
        field_type,
        is_optional: true,
    }
}

/// Returns the conventions of this source that show in what is published.
pub fn dialect() -> Dialect {
    Dialect {
        connector: "mysql",
        family: Family::Mysql,
        database: None,
        origin_fields: ORIGIN_FIELDS,
        delete_repeats_row: true,
    }
}

/// A committed transaction, which all the events that were made of it share.
#[derive(Debug)]
pub struct BinlogTransaction {
    /// The position right before the transaction.
    pub start: BinlogPosition,
    pub gtid: Option<String>,
}

impl BinlogTransaction {
    /// Returns the origin of one of the transaction's rows.
    #[inline]
    pub fn origin(self: &Arc<Self>, number: RowNumber) -> Origin {
        Origin::Log {
            segment: self.clone(),
            location: Location {
                offset: number.event.into(),
                index: number.row.into(),
            },
        }
    }

    /// Returns the mark from which the source would start with this row.
    pub fn mark_before(&self, number: RowNumber) -> Mark {
        let position = BinlogPosition {
            skip: number,
            ..self.start.clone()
        };
        position.to_mark()
    }
}

/// A transaction goes by the place where it starts, in messages and in `pass_over`.
impl fmt::Display for BinlogTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.start.place.fmt(f)
    }
}

fn row_number(location: Location) -> RowNumber {
    RowNumber {
        event: location.offset as u32,
        row: location.index as u32,
    }
}

impl LogSegment for BinlogTransaction {
    fn resume_mark(&self, location: Location) -> Mark {
        self.mark_before(row_number(location))
    }

    fn metadata(&self, location: Location) -> String {
        let RowNumber { event, row } = row_number(location);
        let place = &self.start.place;
        let position = json::quoted(&format!("{place}:{event}:{row}"));
        let file = json::quoted(&place.file);
        let offset = place.offset;
        let gtid = match &self.gtid {
            Some(gtid) => json::quoted(gtid),
            None => "null".to_owned(),
        };
        format!(
            "{{\"snapshot\":false,\"position\":{position},\"file\":{file},\"offset\":{offset},\
             \"transaction\":{gtid}}}"
        )
    }

    fn describe(&self, _location: Location, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }

    fn field(&self, location: Location, name: &str) -> Option<OriginValue<'_>> {
        let number = row_number(location);
        let place = &self.start.place;
        Some(match name {
            "gtid" => OriginValue::Text(self.gtid.as_deref()?.into()),
            "file" => OriginValue::Text(place.file.as_ref().into()),
            // Like the event's own offset, this tells it from all others and grows with the log.
            "pos" => OriginValue::Integer(place.offset.cast_signed() + i64::from(number.event)),
            "row" => OriginValue::Integer(number.row.into()),
            _ => return None,
        })
    }
}

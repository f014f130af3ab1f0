//! A table map, which describes a table as it was when the rows after it were written.
//!
//! It lists each column's type, then details such as lengths, and then optional fields. With
//! `binlog_row_metadata=FULL` those hold the names, the key, the character sets and the labels.

use std::sync::Arc;

use weir_model::Native;

use crate::bytes::{Reader, bit};
use crate::flavor::Flavor;
use crate::table_name::TableName;
use crate::values::time::{
    DATETIME_BYTES, MAX_FRACTION_DIGITS, TIME_BYTES, TIMESTAMP_BYTES, TimeFormat,
};
use crate::values::{Charset, ColumnType, decimal_size, type_code};

/// Table maps and row events both start with the table's id, and two bytes of flags.
pub const TABLE_ID_BYTES: usize = 6;
const GEOMETRY_TYPE_POINT: usize = 1;
/// A type's number has these two bits set, so a `CHAR` uses them, inverted, for its length's top.
const LENGTH_BITS_IN_TYPE: u8 = 0x30;

/// The numbers of the optional fields.
mod field {
    pub const SIGNEDNESS: u8 = 1;
    pub const DEFAULT_CHARSET: u8 = 2;
    pub const COLUMN_CHARSET: u8 = 3;
    pub const COLUMN_NAME: u8 = 4;
    pub const SET_LABELS: u8 = 5;
    pub const ENUM_LABELS: u8 = 6;
    pub const GEOMETRY_TYPE: u8 = 7;
    pub const SIMPLE_PRIMARY_KEY: u8 = 8;
    pub const PRIMARY_KEY_WITH_PREFIX: u8 = 9;
    pub const ENUM_AND_SET_DEFAULT_CHARSET: u8 = 10;
    pub const ENUM_AND_SET_COLUMN_CHARSET: u8 = 11;
}

/// The start of a table map, which says whose it is.
pub struct TableMapHeader<'a> {
    /// The number by which the row events after it name the table. The server changes it at will.
    pub table_id: u64,
    /// All of the map but that id. It stays the same for as long as the table does.
    pub fingerprint: &'a [u8],
    database: &'a [u8],
    table: &'a [u8],
    /// The rest, for [`TableMap::parse`].
    pub columns: &'a [u8],
}

impl<'a> TableMapHeader<'a> {
    #[inline]
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut body = Reader::new(body);
        let table_id = body.number(TABLE_ID_BYTES)?;
        let _flags = body.take(2)?;
        let fingerprint = body.rest();
        let database = take_name(&mut body)?;
        let table = take_name(&mut body)?;
        Some(Self {
            table_id,
            fingerprint,
            database,
            table,
            columns: body.rest(),
        })
    }

    pub fn table_name(&self) -> TableName {
        TableName::new(
            String::from_utf8_lossy(self.database),
            String::from_utf8_lossy(self.table),
        )
    }
}

/// Reads a length, a name and a NUL.
#[inline]
fn take_name<'a>(body: &mut Reader<'a>) -> Option<&'a [u8]> {
    let name = body.prefixed(1)?;
    (body.byte()? == 0).then_some(name)
}

/// How a value is cut out of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// It has this many bytes.
    Fixed(usize),
    /// It follows a length of this many bytes.
    Prefixed(usize),
}

/// One column of a table map.
#[derive(Debug)]
pub struct LoggedColumn<'a> {
    pub name: String,
    pub nullable: bool,
    pub storage: Storage,
    /// Text counts as `Bytes` here, and labels are missing, until [`Self::resolve_type`] is called.
    pub column_type: ColumnType,
    pub collation_id: Option<usize>,
    /// The labels of an `ENUM` or `SET`, in the column's character set.
    labels: Vec<&'a [u8]>,
    /// Whether it is one of MariaDB's `COMPRESSED` columns.
    pub is_compressed: bool,
    /// Which kind of geometry it holds, if it holds one.
    pub geometry: Option<Native>,
}

impl LoggedColumn<'_> {
    /// Completes the type with the column's character set. `catalog_type` is the column's type
    /// as the catalog has or had it, which alone tells MariaDB's own types from text and bytes.
    ///
    /// Returns `None` if a label stands for no Unicode text.
    pub fn resolve_type(
        &mut self,
        charset: Option<Arc<Charset>>,
        catalog_type: Option<&ColumnType>,
    ) -> Option<()> {
        use ColumnType::{Bytes, Enum, Inet4, Inet6, JsonText, Set, Text, Uuid};
        self.column_type = match (&self.column_type, charset, catalog_type) {
            (Enum(_), charset, _) => Enum(self.decode_labels(charset.as_deref())?),
            (Set(_), charset, _) => Set(self.decode_labels(charset.as_deref())?),
            (Bytes { .. }, Some(charset), Some(JsonText(_))) => JsonText(charset),
            (Bytes { .. }, Some(charset), _) => Text(charset),
            (Bytes { pad_to: 16 }, None, Some(Uuid)) => Uuid,
            (Bytes { pad_to: 16 }, None, Some(Inet6)) => Inet6,
            (Bytes { pad_to: 4 }, None, Some(Inet4)) => Inet4,
            (complete, _, _) => complete.clone(),
        };
        Some(())
    }

    fn decode_labels(&self, charset: Option<&Charset>) -> Option<Vec<String>> {
        let charset = charset.unwrap_or(&Charset::Utf8);
        let mut labels = Vec::new();
        for label in &self.labels {
            labels.push(charset.decode(label)?.into_owned());
        }
        Some(labels)
    }

    /// Returns whether an optional field has an entry for this column.
    fn is_listed_in(&self, field: u8, flavor: Flavor) -> bool {
        use ColumnType::{Bytes, Decimal, Double, Enum, Float, Integer, Set, Year};
        let column_type = &self.column_type;
        match field {
            field::SIGNEDNESS => {
                matches!(
                    column_type,
                    Integer { .. } | Year | Float | Double | Decimal { .. }
                )
            }
            field::DEFAULT_CHARSET | field::COLUMN_CHARSET => match self.geometry {
                Some(_) => flavor == Flavor::Mariadb,
                None => matches!(column_type, Bytes { .. }),
            },
            field::SET_LABELS => matches!(column_type, Set(_)),
            field::ENUM_LABELS => matches!(column_type, Enum(_)),
            field::GEOMETRY_TYPE => self.geometry.is_some(),
            field::ENUM_AND_SET_DEFAULT_CHARSET | field::ENUM_AND_SET_COLUMN_CHARSET => {
                matches!(column_type, Enum(_) | Set(_))
            }
            _ => true,
        }
    }
}

/// The columns and the key of a table map.
#[derive(Debug)]
pub struct TableMap<'a> {
    pub columns: Vec<LoggedColumn<'a>>,
    /// The indexes of the primary key's columns.
    pub key: Vec<usize>,
    /// This is false unless the map was written with `binlog_row_metadata=FULL`.
    pub has_names: bool,
}

impl<'a> TableMap<'a> {
    /// Reads what follows the header. Returns `None` if it is malformed or has an unknown type.
    pub fn parse(bytes: &'a [u8], flavor: Flavor) -> Option<Self> {
        let mut bytes = Reader::new(bytes);
        let codes = bytes.packed_bytes()?;
        let mut details = Reader::new(bytes.packed_bytes()?);
        let nullable = bytes.take(codes.len().div_ceil(8))?;
        let mut map = Self {
            columns: Vec::new(),
            key: Vec::new(),
            has_names: false,
        };
        for (index, &code) in codes.iter().enumerate() {
            let (storage, column_type) = read_type(code, &mut details)?;
            map.columns.push(LoggedColumn {
                name: String::new(),
                nullable: bit(nullable, index),
                storage,
                column_type,
                collation_id: None,
                labels: Vec::new(),
                is_compressed: matches!(
                    code,
                    type_code::BLOB_COMPRESSED | type_code::VARCHAR_COMPRESSED
                ),
                geometry: (code == type_code::GEOMETRY).then_some(Native::Geometry),
            });
        }
        while let Some(field) = bytes.byte() {
            map.read_field(field, Reader::new(bytes.packed_bytes()?), flavor)?;
        }
        let has_key_columns = map.key.iter().all(|&index| index < map.columns.len());
        if map.columns.is_empty() || !has_key_columns {
            return None;
        }
        Some(map)
    }

    /// Reads one optional field, which has entries for just the columns that it applies to.
    fn read_field(&mut self, field: u8, mut data: Reader<'a>, flavor: Flavor) -> Option<()> {
        let mut columns: Vec<&mut LoggedColumn<'a>> = self.columns.iter_mut().collect();
        columns.retain(|column| column.is_listed_in(field, flavor));
        match field {
            field::SIGNEDNESS => {
                for (index, column) in columns.into_iter().enumerate() {
                    if let ColumnType::Integer { is_unsigned, .. } = &mut column.column_type {
                        // Unlike the other bitmaps, this one counts from the high end of each byte.
                        let byte = data.rest().get(index / 8)?;
                        *is_unsigned = byte & (0x80 >> (index % 8)) != 0;
                    }
                }
            }
            // The most common collation comes first, and then the exceptions.
            field::DEFAULT_CHARSET | field::ENUM_AND_SET_DEFAULT_CHARSET => {
                let usual = data.packed()?;
                for column in &mut columns {
                    column.collation_id = Some(usual);
                }
                while !data.is_empty() {
                    let column = columns.get_mut(data.packed()?)?;
                    column.collation_id = Some(data.packed()?);
                }
            }
            field::COLUMN_CHARSET | field::ENUM_AND_SET_COLUMN_CHARSET => {
                for column in columns {
                    column.collation_id = Some(data.packed()?);
                }
            }
            field::COLUMN_NAME => {
                for column in columns {
                    column.name = str::from_utf8(data.packed_bytes()?).ok()?.to_owned();
                }
                self.has_names = true;
            }
            field::SET_LABELS | field::ENUM_LABELS => {
                for column in columns {
                    for _ in 0..data.packed()? {
                        column.labels.push(data.packed_bytes()?);
                    }
                }
            }
            field::GEOMETRY_TYPE => {
                for column in columns {
                    if data.packed()? == GEOMETRY_TYPE_POINT {
                        column.geometry = Some(Native::Point);
                    }
                }
            }
            field::SIMPLE_PRIMARY_KEY | field::PRIMARY_KEY_WITH_PREFIX => {
                while !data.is_empty() {
                    self.key.push(data.packed()?);
                    if field == field::PRIMARY_KEY_WITH_PREFIX {
                        let _prefix_length = data.packed()?;
                    }
                }
            }
            _ => {}
        }
        Some(())
    }
}

/// Tells how a column of this type is stored and what it holds. Takes its details, if it has any.
fn read_type(code: u8, details: &mut Reader<'_>) -> Option<(Storage, ColumnType)> {
    use Storage::Fixed;
    const UNPADDED_BYTES: ColumnType = ColumnType::Bytes { pad_to: 0 };

    Some(match code {
        type_code::TINY => integer(1),
        type_code::SHORT => integer(2),
        type_code::INT24 => integer(3),
        type_code::LONG => integer(4),
        type_code::LONGLONG => integer(8),
        type_code::YEAR => (Fixed(1), ColumnType::Year),
        type_code::DATE | type_code::NEWDATE => (Fixed(3), ColumnType::Date),
        type_code::TIME => (Fixed(3), ColumnType::Time(TimeFormat::Legacy)),
        type_code::TIMESTAMP => (Fixed(4), ColumnType::Timestamp(TimeFormat::Legacy)),
        type_code::DATETIME => (Fixed(8), ColumnType::DateTime(TimeFormat::Legacy)),
        type_code::TIME2 => with_fraction(TIME_BYTES, ColumnType::Time, details)?,
        type_code::TIMESTAMP2 => with_fraction(TIMESTAMP_BYTES, ColumnType::Timestamp, details)?,
        type_code::DATETIME2 => with_fraction(DATETIME_BYTES, ColumnType::DateTime, details)?,
        type_code::FLOAT => {
            let _size = details.byte()?;
            (Fixed(4), ColumnType::Float)
        }
        type_code::DOUBLE => {
            let _size = details.byte()?;
            (Fixed(8), ColumnType::Double)
        }
        type_code::BIT => {
            let odd_bits = details.size(1)?;
            let whole_bytes = details.size(1)?;
            let bits = 8 * whole_bytes + odd_bits;
            if bits > 64 {
                return None;
            }
            (Fixed(bits.div_ceil(8)), ColumnType::Bit { bits })
        }
        type_code::NEWDECIMAL => {
            let precision = details.size(1)?;
            let scale = details.size(1)?;
            let size = decimal_size(precision, scale);
            (Fixed(size), ColumnType::Decimal { precision, scale })
        }
        type_code::VARCHAR | type_code::VARCHAR_COMPRESSED => {
            (string_storage(details.size(2)?), UNPADDED_BYTES)
        }
        type_code::BLOB | type_code::BLOB_COMPRESSED | type_code::GEOMETRY | type_code::VECTOR => {
            (blob_storage(details)?, UNPADDED_BYTES)
        }
        type_code::JSON => (blob_storage(details)?, ColumnType::Json),
        type_code::STRING => read_fixed_string(details)?,
        _ => return None,
    })
}

/// Returns a signed integer. An optional field may make it unsigned later.
fn integer(bytes: usize) -> (Storage, ColumnType) {
    let column_type = ColumnType::Integer {
        bytes,
        is_unsigned: false,
    };
    (Storage::Fixed(bytes), column_type)
}

fn with_fraction(
    whole_bytes: usize,
    column_type: fn(TimeFormat) -> ColumnType,
    details: &mut Reader<'_>,
) -> Option<(Storage, ColumnType)> {
    let digits = details.size(1)?;
    if digits > MAX_FRACTION_DIGITS {
        return None;
    }
    let storage = Storage::Fixed(whole_bytes + digits.div_ceil(2));
    Some((storage, column_type(TimeFormat::Fractional { digits })))
}

fn string_storage(max_bytes: usize) -> Storage {
    if max_bytes > usize::from(u8::MAX) {
        Storage::Prefixed(2)
    } else {
        Storage::Prefixed(1)
    }
}

fn blob_storage(details: &mut Reader<'_>) -> Option<Storage> {
    match details.size(1)? {
        length_bytes @ 1..=4 => Some(Storage::Prefixed(length_bytes)),
        _ => None,
    }
}

/// `CHAR`, `BINARY`, `ENUM` and `SET` share one number, and have their true type in their details.
fn read_fixed_string(details: &mut Reader<'_>) -> Option<(Storage, ColumnType)> {
    let marked_type = details.byte()?;
    let length_top = usize::from(!marked_type & LENGTH_BITS_IN_TYPE) << 4;
    let length = length_top | details.size(1)?;
    Some(match marked_type | LENGTH_BITS_IN_TYPE {
        type_code::ENUM if length <= 2 => (Storage::Fixed(length), ColumnType::Enum(Vec::new())),
        type_code::SET if length <= 8 => (Storage::Fixed(length), ColumnType::Set(Vec::new())),
        type_code::STRING => (string_storage(length), ColumnType::Bytes { pad_to: length }),
        _ => return None,
    })
}

//! A table map, which describes a table as it was when the rows after it were written.

use weir_model::Native;

use crate::mysql::bytes::{Reader, bit};
use crate::mysql::values::{Form, decimal_size};

/// Column types' numbers.
mod code {
    pub const VARCHAR: u8 = 15;
    pub const COMPRESSED_BLOB: u8 = 140;
    pub const COMPRESSED_VARCHAR: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const BLOB: u8 = 252;
    pub const STRING: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

/// How a value is cut out of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Fixed(usize),
    /// After a length of this many bytes.
    Prefixed(usize),
}

#[derive(Debug)]
pub struct MappedColumn<'a> {
    pub name: String,
    pub nullable: bool,
    pub storage: Storage,
    /// Text is `Bytes` here, and labels are missing, until the collation has been looked up.
    pub form: Form,
    pub collation: Option<usize>,
    pub labels: Vec<&'a [u8]>,
    pub is_compressed: bool,
    /// Of a geometry.
    pub shape: Native,
    code: u8,
}

#[derive(Debug)]
pub struct TableMap<'a> {
    pub columns: Vec<MappedColumn<'a>>,
    pub key: Vec<usize>,
    /// False unless it was written with `binlog_row_metadata=FULL`.
    pub has_names: bool,
}

/// The table's id, database and name, and the rest, which is the same for as long as the table is.
pub type Head<'a> = (u64, [&'a [u8]; 2], &'a [u8]);

#[inline]
pub fn head(body: &[u8]) -> Option<Head<'_>> {
    let mut body = Reader(body);
    let (id, _flags) = (body.number(6)?, body.take(2)?);
    let mut name = || body.prefixed(1).filter(|_| body.byte() == Some(0));
    Some((id, [name()?, name()?], body.0))
}

impl<'a> TableMap<'a> {
    /// `None` if it is malformed or has a type that is not known.
    pub fn parse(rest: &'a [u8], is_mariadb: bool) -> Option<Self> {
        let mut rest = Reader(rest);
        let (codes, mut details) = (rest.packed_bytes()?, Reader(rest.packed_bytes()?));
        let nullable = rest.take(codes.len().div_ceil(8))?;
        let columns = codes
            .iter()
            .enumerate()
            .map(|(index, &code)| column(code, &mut details, bit(nullable, index)));
        let mut map = Self {
            columns: columns.collect::<Option<_>>()?,
            key: Vec::new(),
            has_names: false,
        };
        while let Some(field) = rest.byte() {
            map.read_field(field, Reader(rest.packed_bytes()?), is_mariadb)?;
        }
        (!map.columns.is_empty() && map.key.iter().all(|&index| index < map.columns.len()))
            .then_some(map)
    }

    /// Each optional field lists its values for just the columns that it applies to.
    fn read_field(&mut self, field: u8, mut data: Reader<'a>, is_mariadb: bool) -> Option<()> {
        use code::*;
        let applies = |column: &&mut MappedColumn<'_>| match field {
            1 => matches!(
                column.form,
                Form::Integer { .. }
                    | Form::Year
                    | Form::Float
                    | Form::Double
                    | Form::Decimal { .. }
            ),
            2 | 3 => {
                matches!(column.form, Form::Bytes { .. }) && (column.code != GEOMETRY || is_mariadb)
            }
            5 => column.code == SET,
            6 => column.code == ENUM,
            7 => column.code == GEOMETRY,
            10 | 11 => matches!(column.code, ENUM | SET),
            _ => true,
        };
        let mut columns: Vec<_> = self.columns.iter_mut().filter(applies).collect();
        match field {
            1 => {
                for (index, column) in columns.into_iter().enumerate() {
                    if let Form::Integer { is_unsigned, .. } = &mut column.form {
                        *is_unsigned = data.0.get(index / 8)? << (index % 8) & 0x80 != 0;
                    }
                }
            }
            // The most common collation, and then the exceptions.
            2 | 10 => {
                let usual = data.packed()?;
                columns
                    .iter_mut()
                    .for_each(|column| column.collation = Some(usual));
                while !data.is_empty() {
                    let index = data.packed()?;
                    columns.get_mut(index)?.collation = Some(data.packed()?);
                }
            }
            3 | 11 => columns
                .into_iter()
                .try_for_each(|column| data.packed().map(|id| column.collation = Some(id)))?,
            4 => {
                for column in columns {
                    column.name = str::from_utf8(data.packed_bytes()?).ok()?.to_owned();
                }
                self.has_names = true;
            }
            5 | 6 => {
                for column in columns {
                    column.labels = (0..data.packed()?)
                        .map(|_| data.packed_bytes())
                        .collect::<Option<_>>()?;
                }
            }
            7 => {
                for column in columns {
                    column.shape = if data.packed()? == 1 {
                        Native::Point
                    } else {
                        Native::Geometry
                    };
                }
            }
            // The key's columns; in 9, each with the length of its prefix.
            8 | 9 => {
                while !data.is_empty() {
                    self.key.push(data.packed()?);
                    if field == 9 {
                        data.packed()?;
                    }
                }
            }
            _ => {}
        }
        Some(())
    }
}

fn column<'a>(mut code: u8, details: &mut Reader<'_>, nullable: bool) -> Option<MappedColumn<'a>> {
    use Storage::{Fixed, Prefixed};
    use code::*;
    let integer = |bytes| {
        (
            Fixed(bytes),
            Form::Integer {
                bytes,
                is_unsigned: false,
            },
        )
    };
    let mut timed = |whole: usize, form: fn(Option<usize>) -> Form| {
        details
            .size(1)
            .filter(|&digits| digits <= 6)
            .map(|digits| (Fixed(whole + digits.div_ceil(2)), form(Some(digits))))
    };
    let varying = |longest: usize| Prefixed(if longest > 255 { 2 } else { 1 });
    let (storage, form) = match code {
        1 => integer(1),
        2 => integer(2),
        9 => integer(3),
        3 => integer(4),
        8 => integer(8),
        13 => (Fixed(1), Form::Year),
        10 | 14 => (Fixed(3), Form::Date),
        7 => (Fixed(4), Form::Timestamp(None)),
        11 => (Fixed(3), Form::Time(None)),
        12 => (Fixed(8), Form::DateTime(None)),
        17 => timed(4, Form::Timestamp)?,
        18 => timed(5, Form::DateTime)?,
        19 => timed(3, Form::Time)?,
        4 => details.byte().map(|_| (Fixed(4), Form::Float))?,
        5 => details.byte().map(|_| (Fixed(8), Form::Double))?,
        16 => Some(details.size(1)? + 8 * details.size(1)?)
            .filter(|&bits| bits <= 64)
            .map(|bits| (Fixed(bits.div_ceil(8)), Form::Bit { bits }))?,
        DECIMAL => {
            let (precision, scale) = (details.size(1)?, details.size(1)?);
            (
                Fixed(decimal_size(precision, scale)),
                Form::Decimal { precision, scale },
            )
        }
        VARCHAR | COMPRESSED_VARCHAR => (varying(details.size(2)?), Form::Bytes { least: 0 }),
        JSON | BLOB | COMPRESSED_BLOB | GEOMETRY | VECTOR => {
            let prefix = details.size(1).filter(|prefix| (1..=4).contains(prefix))?;
            (
                Prefixed(prefix),
                if code == JSON {
                    Form::Json
                } else {
                    Form::Bytes { least: 0 }
                },
            )
        }
        STRING => {
            // The true type, in which two bits, inverted, are the top of the length.
            let (first, length) = (details.byte()?, details.size(1)?);
            let length = usize::from(!first & 0x30) << 4 | length;
            code = first | 0x30;
            match code {
                ENUM if length <= 2 => (Fixed(length), Form::Enum(Vec::new())),
                SET if length <= 8 => (Fixed(length), Form::Set(Vec::new())),
                STRING => (varying(length), Form::Bytes { least: length }),
                _ => return None,
            }
        }
        _ => return None,
    };
    let is_compressed = matches!(code, COMPRESSED_BLOB | COMPRESSED_VARCHAR);
    Some(MappedColumn {
        name: String::new(),
        nullable,
        storage,
        form,
        collation: None,
        labels: Vec::new(),
        is_compressed,
        shape: if code == GEOMETRY {
            Native::Geometry
        } else {
            Native::Plain
        },
        code,
    })
}

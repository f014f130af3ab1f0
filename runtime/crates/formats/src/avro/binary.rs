//! Avro's binary encoding of one datum, with no container around it.

use crate::typed::{DataType, Datum, Nullability, Schema};
use crate::varint;

/// The most values that one message may hold. Items of no size would otherwise let a few bytes
/// stand for any number of them.
const MAX_VALUES: usize = 4 << 20;

/// Returns the index of the null in the union that an optional type is.
fn null_branch(schema: &Schema) -> Option<usize> {
    match schema.nullability {
        Nullability::Required => None,
        Nullability::NullFirst => Some(0),
        Nullability::NullLast => Some(1),
    }
}

/// Appends a datum of this schema.
pub fn write(out: &mut Vec<u8>, schema: &Schema, datum: &Datum<'_>) {
    if let Some(null_branch) = null_branch(schema) {
        let branch = match datum {
            Datum::Null => null_branch,
            _ => 1 - null_branch,
        };
        write_long(out, branch as i64);
    }
    match (datum, &schema.data_type) {
        (Datum::Boolean(flag), _) => out.push(u8::from(*flag)),
        (Datum::Int(number), _) => write_long(out, *number),
        (Datum::Float(number), DataType::Float32) => out.extend((*number as f32).to_le_bytes()),
        (Datum::Float(number), _) => out.extend(number.to_le_bytes()),
        (Datum::Text(text), _) => write_bytes(out, text.as_bytes()),
        (Datum::Bytes(bytes), DataType::Fixed(_)) => out.extend(bytes),
        (Datum::Bytes(bytes), _) => write_bytes(out, bytes),
        (Datum::List(values), DataType::Struct(members)) => {
            for (member, value) in members.iter().zip(values) {
                write(out, &member.schema, value);
            }
        }
        (Datum::List(values), DataType::Array(items)) => {
            write_blocks(out, values, |out, value| write(out, items, value));
        }
        (Datum::Entries(entries), DataType::Map(values)) => {
            write_blocks(out, entries, |out, (name, value)| {
                write_bytes(out, name.as_bytes());
                write(out, values, value);
            });
        }
        (Datum::Branch(index, value), DataType::Union(branches)) => {
            write_long(out, *index as i64);
            write(out, &branches[*index], value);
        }
        // A null has no bytes.
        _ => {}
    }
}

/// Appends an integer in zigzag form, which has its sign in the lowest bit.
fn write_long(out: &mut Vec<u8>, number: i64) {
    varint::write(out, ((number << 1) ^ (number >> 63)).cast_unsigned());
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Appends all items as one block, and then the empty block that ends an array or map.
fn write_blocks<T>(out: &mut Vec<u8>, items: &[T], write_item: impl Fn(&mut Vec<u8>, &T)) {
    if !items.is_empty() {
        write_long(out, items.len() as i64);
    }
    for item in items {
        write_item(out, item);
    }
    write_long(out, 0);
}

/// Returns `None` unless the bytes are exactly one datum of this schema.
pub fn read<'a>(bytes: &'a [u8], schema: &Schema) -> Option<Datum<'a>> {
    let mut reader = Reader {
        rest: bytes,
        values_left: MAX_VALUES,
    };
    let datum = reader.datum(schema)?;
    reader.rest.is_empty().then_some(datum)
}

/// Each of its methods takes one thing off the bytes, or returns `None` if they do not hold it.
struct Reader<'a> {
    rest: &'a [u8],
    values_left: usize,
}

impl<'a> Reader<'a> {
    fn datum(&mut self, schema: &Schema) -> Option<Datum<'a>> {
        self.values_left = self.values_left.checked_sub(1)?;
        if let Some(null_branch) = null_branch(schema)
            && self.index_below(2)? == null_branch
        {
            return Some(Datum::Null);
        }
        Some(match &schema.data_type {
            DataType::Null | DataType::Any => Datum::Null,
            DataType::Boolean => Datum::Boolean(self.take(1)? != [0]),
            DataType::Int(_) => Datum::Int(self.long()?),
            DataType::Float32 => Datum::Float(f32::from_le_bytes(self.take_array()?).into()),
            DataType::Float64 => Datum::Float(f64::from_le_bytes(self.take_array()?)),
            DataType::String => Datum::text(self.text()?),
            DataType::Bytes => Datum::Bytes(self.bytes()?.to_vec()),
            DataType::Fixed(size) => Datum::Bytes(self.take(*size)?.to_vec()),
            DataType::Enum(symbols) => Datum::Int(self.index_below(symbols.len())? as i64),
            DataType::Array(items) => Datum::List(self.blocks(|reader| reader.datum(items))?),
            DataType::Map(values) => Datum::Entries(self.blocks(|reader| {
                let name = reader.text()?;
                Some((name.into(), reader.datum(values)?))
            })?),
            DataType::Union(branches) => {
                let index = self.index_below(branches.len())?;
                Datum::Branch(index, Box::new(self.datum(&branches[index])?))
            }
            DataType::Struct(members) => {
                let values = members.iter().map(|member| self.datum(&member.schema));
                Datum::List(values.collect::<Option<_>>()?)
            }
        })
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn take_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    fn long(&mut self) -> Option<i64> {
        let zigzag = varint::read(&mut self.rest)?;
        Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn index_below(&mut self, count: usize) -> Option<usize> {
        let index = usize::try_from(self.long()?).ok()?;
        (index < count).then_some(index)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.long()?).ok()?;
        self.take(length)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// Takes the items of an array or map, which come in blocks up to an empty one.
    fn blocks<T>(&mut self, read_item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            if count == 0 {
                return Some(items);
            }
            if count < 0 {
                // The block's size in bytes follows a negative count, and is not needed.
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                items.push(read_item(self)?);
            }
        }
    }
}

//! One datum, with no container around it.

use crate::typed::{Kind, Null, Schema, Value};

/// Items of no size would otherwise let a few bytes stand for any number of them.
const MAX_VALUES: usize = 4 << 20;

fn write_long(out: &mut Vec<u8>, number: i64) {
    crate::protobuf::write_varint(out, ((number << 1) ^ (number >> 63)).cast_unsigned());
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

pub fn write(out: &mut Vec<u8>, schema: &Schema, value: &Value<'_>) {
    if schema.is_optional() {
        write_long(
            out,
            i64::from(matches!(value, Value::Null) == (schema.null == Null::Last)),
        );
    }
    match (value, &schema.kind) {
        (Value::Boolean(flag), _) => out.push(u8::from(*flag)),
        (Value::Int(number), _) => write_long(out, *number),
        (Value::Float(number), Kind::Float32) => out.extend((*number as f32).to_le_bytes()),
        (Value::Float(number), _) => out.extend(number.to_le_bytes()),
        (Value::Text(text), _) => write_bytes(out, text.as_bytes()),
        (Value::Bytes(bytes), Kind::Fixed(_)) => out.extend(bytes),
        (Value::Bytes(bytes), _) => write_bytes(out, bytes),
        (Value::List(values), Kind::Struct(members)) => {
            members
                .iter()
                .zip(values)
                .for_each(|((_, schema), value)| write(out, schema, value));
        }
        (Value::List(values), Kind::Array(items)) => {
            write_block(out, values, |out, value| write(out, items, value))
        }
        (Value::Entries(entries), Kind::Map(values)) => {
            write_block(out, entries, |out, (name, value)| {
                write_bytes(out, name.as_bytes());
                write(out, values, value);
            })
        }
        (Value::Branch(index, value), Kind::Union(branches)) => {
            write_long(out, *index as i64);
            write(out, &branches[*index], value);
        }
        _ => {}
    }
}

fn write_block<T>(out: &mut Vec<u8>, items: &[T], write: impl Fn(&mut Vec<u8>, &T)) {
    if !items.is_empty() {
        write_long(out, items.len() as i64);
    }
    items.iter().for_each(|item| write(out, item));
    out.push(0);
}

/// `None` unless the bytes are exactly one datum of this schema.
pub fn read<'a>(bytes: &'a [u8], schema: &Schema) -> Option<Value<'a>> {
    let mut reader = Reader {
        rest: bytes,
        room: MAX_VALUES,
    };
    reader.value(schema).filter(|_| reader.rest.is_empty())
}

struct Reader<'a> {
    rest: &'a [u8],
    room: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn long(&mut self) -> Option<i64> {
        let mut bits = 0_u64;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            bits |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed());
            }
        }
        None
    }

    fn index(&mut self, count: usize) -> Option<usize> {
        usize::try_from(self.long()?)
            .ok()
            .filter(|index| *index < count)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.index(usize::MAX)?;
        self.take(length)
    }

    fn blocks<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            match count {
                0 => return Some(items),
                // The block's size in bytes follows.
                ..0 => _ = self.long()?,
                _ => {}
            }
            for _ in 0..count.unsigned_abs() {
                items.push(item(self)?);
            }
        }
    }

    fn value(&mut self, schema: &Schema) -> Option<Value<'a>> {
        self.room = self.room.checked_sub(1)?;
        if schema.is_optional() && (self.index(2)? == 1) == (schema.null == Null::Last) {
            return Some(Value::Null);
        }
        Some(match &schema.kind {
            Kind::Null | Kind::Any => Value::Null,
            Kind::Boolean => Value::Boolean(self.take(1)? != [0]),
            Kind::Int(_) => Value::Int(self.long()?),
            Kind::Float32 => {
                Value::Float(f32::from_le_bytes(self.take(4)?.try_into().ok()?).into())
            }
            Kind::Float64 => Value::Float(f64::from_le_bytes(self.take(8)?.try_into().ok()?)),
            Kind::String => Value::text(str::from_utf8(self.bytes()?).ok()?),
            Kind::Bytes => Value::Bytes(self.bytes()?.to_vec()),
            Kind::Fixed(size) => Value::Bytes(self.take(*size)?.to_vec()),
            Kind::Enum(symbols) => Value::Int(self.index(symbols.len())? as i64),
            Kind::Array(items) => Value::List(self.blocks(|reader| reader.value(items))?),
            Kind::Map(values) => Value::Entries(self.blocks(|reader| {
                Some((
                    str::from_utf8(reader.bytes()?).ok()?.into(),
                    reader.value(values)?,
                ))
            })?),
            Kind::Union(branches) => {
                let index = self.index(branches.len())?;
                Value::Branch(index, self.value(&branches[index])?.into())
            }
            Kind::Struct(members) => Value::List(
                members
                    .iter()
                    .map(|(_, schema)| self.value(schema))
                    .collect::<Option<_>>()?,
            ),
        })
    }
}

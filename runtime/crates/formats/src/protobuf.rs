//! Protobuf: a `.proto` file for a schema, and messages of it.
//!
//! A field's number comes from its name, so that it stays the same when other columns come and go, with nothing stored.
//! A repeated field can neither be null nor hold null, so an array is a message of `items`, each a message of one `value`.

use std::collections::HashSet;
use std::fmt::Write;

use crate::typed::{Kind, Schema, Value, full_name, identifier};

/// Above the range that Protobuf reserves, and with tags of four bytes.
const FIRST_NUMBER: u32 = 20_000;
const NUMBERS: u32 = (1 << 25) - FIRST_NUMBER;

/// A struct's fields, with their numbers.
#[derive(Default)]
pub struct Message(Vec<(u32, Message)>);

impl Message {
    pub fn of(schema: &Schema) -> Self {
        if let Kind::Array(items) = &schema.kind {
            return Self::of(items);
        }
        let mut taken = HashSet::new();
        let field = |(name, schema): &(String, Schema)| {
            let candidates =
                (crc32fast::hash(name.as_bytes()) % NUMBERS..).map(|number| FIRST_NUMBER + number);
            (
                candidates
                    .into_iter()
                    .find(|number| taken.insert(*number))
                    .unwrap_or_default(),
                Self::of(schema),
            )
        };
        Self(schema.members().iter().map(field).collect())
    }

    /// The schema's own message is the file's first.
    pub fn file(&self, schema: &Schema) -> String {
        let name = full_name(schema.name.as_deref().unwrap_or_default());
        let (package, name) = name.rsplit_once('.').unwrap_or(("weir", &name));
        let mut out = format!("syntax = \"proto3\";\npackage {package};\n\n");
        self.declare(&mut out, name, schema, "");
        out
    }

    fn declare(&self, out: &mut String, name: &str, schema: &Schema, indent: &str) {
        let (inner, mut types) = (format!("{indent}  "), HashSet::new());
        let _ = writeln!(out, "{indent}message {name} {{");
        let fields: Vec<_> = match &schema.kind {
            Kind::Array(items) => {
                let _ = writeln!(
                    out,
                    "{inner}repeated Item items = 1;\n{inner}message Item {{"
                );
                self.declare_field(out, ("value", 1), items, &format!("{inner}  "), &mut types);
                let _ = writeln!(out, "{inner}}}");
                Vec::new()
            }
            _ => schema.members().iter().zip(&self.0).collect(),
        };
        for ((name, schema), (number, message)) in fields {
            message.declare_field(
                out,
                (&identifier(name), *number),
                schema,
                &inner,
                &mut types,
            );
        }
        let _ = writeln!(out, "{indent}}}");
    }

    fn declare_field(
        &self,
        out: &mut String,
        field: (&str, u32),
        schema: &Schema,
        indent: &str,
        types: &mut HashSet<String>,
    ) {
        let (mut label, mut kind) = (
            if schema.is_optional() {
                "optional "
            } else {
                ""
            },
            scalar(&schema.kind).to_owned(),
        );
        match &schema.kind {
            Kind::Array(items) if !items.is_optional() => {
                (label, kind) = ("repeated ", scalar(&items.kind).into())
            }
            Kind::Array(_) | Kind::Struct(_) => {
                let own = schema
                    .name
                    .as_deref()
                    .and_then(|name| name.rsplit('.').next());
                (label, kind) = (
                    "",
                    own.map_or_else(|| format!("ArrayOf_{}", field.0), identifier),
                );
                if types.insert(kind.clone()) {
                    self.declare(out, &kind, schema, indent);
                }
            }
            _ => {}
        }
        let _ = writeln!(out, "{indent}{label}{kind} {} = {};", field.0, field.1);
    }

    /// Writes a struct's members.
    pub fn write(&self, out: &mut Vec<u8>, schema: &Schema, value: &Value<'_>) {
        let Value::List(values) = value else { return };
        for (((_, schema), (number, message)), value) in
            schema.members().iter().zip(&self.0).zip(values)
        {
            message.write_field(out, *number, schema, value);
        }
    }

    fn write_field(&self, out: &mut Vec<u8>, number: u32, schema: &Schema, value: &Value<'_>) {
        let tag = |out: &mut Vec<u8>, wire: u32| write_varint(out, (number << 3 | wire).into());
        let delimited = |out: &mut Vec<u8>, bytes: &[u8]| {
            tag(out, 2);
            write_varint(out, bytes.len() as u64);
            out.extend_from_slice(bytes);
        };
        let mut inside = Vec::new();
        match (value, &schema.kind) {
            (Value::Boolean(flag), _) => {
                self.write_field(out, number, schema, &Value::Int((*flag).into()))
            }
            (Value::Int(int), _) => {
                tag(out, 0);
                write_varint(out, int.cast_unsigned());
            }
            (Value::Float(float), Kind::Float32) => {
                tag(out, 5);
                out.extend((*float as f32).to_le_bytes());
            }
            (Value::Float(float), _) => {
                tag(out, 1);
                out.extend(float.to_le_bytes());
            }
            (Value::Text(text), _) => delimited(out, text.as_bytes()),
            (Value::Bytes(bytes), _) => delimited(out, bytes),
            (Value::List(values), Kind::Array(items)) if !items.is_optional() => {
                values
                    .iter()
                    .for_each(|value| self.write_field(out, number, items, value));
            }
            (Value::List(values), Kind::Array(items)) => {
                for value in values {
                    let mut item = Vec::new();
                    self.write_field(&mut item, 1, items, value);
                    self.write_field(&mut inside, 1, items, &Value::Bytes(item));
                }
                delimited(out, &inside);
            }
            (Value::List(_), _) => {
                self.write(&mut inside, schema, value);
                delimited(out, &inside);
            }
            _ => {}
        }
    }
}

fn scalar(kind: &Kind) -> &'static str {
    match kind {
        Kind::Boolean => "bool",
        Kind::Int(64) => "int64",
        Kind::Int(_) => "int32",
        Kind::Float32 => "float",
        Kind::Float64 => "double",
        Kind::Bytes => "bytes",
        _ => "string",
    }
}

pub fn write_varint(out: &mut Vec<u8>, mut bits: u64) {
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

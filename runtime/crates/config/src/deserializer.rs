//! Reads nodes into any type that derives `Deserialize`.
//!
//! `#[serde(flatten)]` and untagged enums copy their input into serde's own tree, which has no
//! places and is not lenient. So do not use them: where several structs share a table, check its
//! keys with [`Node::check_keys`] and read each struct with [`Node::read_part`].

use std::vec;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess,
    Visitor,
};
use weir_model::Result;

use crate::located::{LOCATED, OFFERED_NODE};
use crate::node::{Node, Value, same_name};
use crate::problem::Problem;

impl Node {
    /// Reads the value as a `T`. A table may have only the keys that `T` has.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(NodeReader::new(self)).map_err(|problem| problem.at(self))
    }

    /// Reads those keys of a table that the struct `T` has, and passes over the rest.
    pub fn read_part<T: DeserializeOwned>(&self) -> Result<T> {
        let reader = NodeReader {
            node: self,
            other_keys: OtherKeys::PassOver,
        };
        T::deserialize(reader).map_err(|problem| problem.at(self))
    }
}

/// What to do with the keys of a table that the struct being read does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OtherKeys {
    Refuse,
    PassOver,
}

struct NodeReader<'a> {
    node: &'a Node,
    other_keys: OtherKeys,
}

impl<'a> NodeReader<'a> {
    fn new(node: &'a Node) -> Self {
        Self {
            node,
            other_keys: OtherKeys::Refuse,
        }
    }

    fn number<T: std::str::FromStr>(&self, wanted: &str) -> Result<T, Problem> {
        let text = self.node.text().unwrap_or_default();
        let number = text.trim().parse();
        number.map_err(|_| Problem::Unplaced(format!("must be {wanted}")))
    }
}

/// Reads a node inside a list or table, and gives any problem that node's place.
fn read_inner<'de, S: DeserializeSeed<'de>>(seed: S, node: &Node) -> Result<S::Value, Problem> {
    let value = seed.deserialize(NodeReader::new(node));
    value.map_err(|problem| Problem::Placed(problem.at(node)))
}

macro_rules! forward {
    ($($method:ident)* => $target:ident) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for NodeReader<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.node.value {
            Value::Text(text) => visitor.visit_str(text),
            Value::Number(digits) if digits.parse::<i64>().is_ok() => self.deserialize_i64(visitor),
            Value::Number(_) => self.deserialize_f64(visitor),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Table(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_bool(self.node.choice(&["true", "false"])? == "true")
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_i64(self.number("a whole number")?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_u64(self.number("a whole number, and not negative")?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_f64(self.number("a number")?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_string(self.node.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        // TOML has no null: a setting that is there has a value.
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if name == LOCATED {
            OFFERED_NODE.set(Some(self.node.clone()));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_seq(Items(self.node.items().into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let entries = self.node.entries()?.iter();
        let named = entries.map(|entry| (entry.key.as_str(), entry)).collect();
        visitor.visit_map(Entries::new(named))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if self.other_keys == OtherKeys::Refuse {
            self.node.check_names(fields, &[])?;
        }
        // Each entry goes by its field's name, however its key was spelt.
        let mut named = Vec::new();
        for entry in self.node.entries()? {
            if let Some(field) = fields.iter().find(|field| same_name(field, &entry.key)) {
                named.push((*field, entry));
            }
        }
        visitor.visit_map(Entries::new(named))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_enum(self.node.choice(variants)?.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    forward!(deserialize_i8 deserialize_i16 deserialize_i32 => deserialize_i64);
    forward!(deserialize_u8 deserialize_u16 deserialize_u32 => deserialize_u64);
    forward!(deserialize_f32 => deserialize_f64);
    forward!(deserialize_char deserialize_str deserialize_identifier => deserialize_string);

    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct);
}

struct Items(vec::IntoIter<Node>);

impl<'de> SeqAccess<'de> for Items {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        match self.0.next() {
            Some(item) => read_inner(seed, &item).map(Some),
            None => Ok(None),
        }
    }
}

struct Entries<'a> {
    /// The entries that are yet to be read, each with the name that it goes by.
    rest: vec::IntoIter<(&'a str, &'a Node)>,
    /// The entry whose name was handed out last.
    current: Option<&'a Node>,
}

impl<'a> Entries<'a> {
    fn new(named: Vec<(&'a str, &'a Node)>) -> Self {
        Self {
            rest: named.into_iter(),
            current: None,
        }
    }
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let Some((name, entry)) = self.rest.next() else {
            return Ok(None);
        };
        self.current = Some(entry);
        seed.deserialize(name.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let entry = self
            .current
            .take()
            .expect("serde asks for a key before its value");
        read_inner(seed, entry)
    }
}

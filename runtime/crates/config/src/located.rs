//! Settings that need more than their value: where they were written, or their raw tree.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, Visitor};
use weir_model::{Error, Result};

use crate::node::Node;
use crate::problem;

/// The name of the newtype by which [`Located`] asks the deserializer for its node.
pub(crate) const LOCATED: &str = "$weir_config::Located";

thread_local! {
    /// Serde's data model cannot carry a node. So the deserializer leaves it here, and the visitor
    /// that it calls next takes it.
    pub(crate) static OFFERED_NODE: Cell<Option<Node>> = const { Cell::new(None) };
}

/// A setting with the node that it was read from, for checks that involve several settings.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub node: Node,
}

impl<T> Located<T> {
    /// Returns an error about this setting. `problem` completes a sentence that starts with its key.
    pub fn error(&self, problem: impl fmt::Display) -> Error {
        self.node.error(problem)
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(LOCATED, LocatedVisitor(PhantomData))
    }
}

struct LocatedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for LocatedVisitor<T> {
    type Value = Located<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a setting")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Located<T>, D::Error> {
        let Some(node) = OFFERED_NODE.take() else {
            return Err(de::Error::custom("can be read only from a configuration"));
        };
        let value = T::deserialize(inner)?;
        Ok(Located { value, node })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        format!("Located<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A field of type `Node` takes its value as it is, for a table whose keys are the user's own.
impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Located::<IgnoredAny>::deserialize(deserializer)?.node)
    }
}

impl JsonSchema for Node {
    fn schema_name() -> Cow<'static, str> {
        "Node".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

/// A single setting with a syntax or limits of its own. See [`setting!`](crate::setting).
pub trait FromNode: Sized {
    fn from_node(node: &Node) -> Result<Self>;
}

/// Reads a [`FromNode`] for serde. The error keeps its place and remedy.
pub fn deserialize_from_node<'de, D: Deserializer<'de>, T: FromNode>(
    deserializer: D,
) -> Result<T, D::Error> {
    let node = Node::deserialize(deserializer)?;
    T::from_node(&node).map_err(problem::report)
}

/// Lets a [`FromNode`] type be a field of a struct that derives `Deserialize` and `JsonSchema`.
/// The schema calls it text, unless a second type is named that describes it.
#[macro_export]
macro_rules! setting {
    ($setting:ty) => {
        $crate::setting!($setting, String);
    };
    ($setting:ty, $described_as:ty) => {
        impl<'de> serde::Deserialize<'de> for $setting {
            fn deserialize<D: serde::Deserializer<'de>>(
                deserializer: D,
            ) -> std::result::Result<Self, D::Error> {
                $crate::deserialize_from_node(deserializer)
            }
        }

        impl schemars::JsonSchema for $setting {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                generator.subschema_for::<$described_as>()
            }
        }
    };
}

//! State that only the source which wrote it understands.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A source's own typed value, in a form that the engine can store and compare but not interpret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Opaque(Arc<Value>);

/// Where a source is to go on reading.
pub type Position = Opaque;

impl Opaque {
    /// Wraps a value. Its type must have a JSON form, so any map in it must have text keys.
    pub fn new(value: &impl Serialize) -> Self {
        let json = serde_json::to_value(value).expect("a source's state has a JSON form");
        Self(Arc::new(json))
    }

    /// Returns the value, or `None` if it is of another type, as another kind of source's would be.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&*self.0).ok()
    }
}

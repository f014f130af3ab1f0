//! What the chain has hidden and how it has made keys. The guard holds each chain against this, so
//! that neither an edit of the pipeline nor a change of schema undoes them unnoticed.
//!
//! It is part of the stored checkpoint, so a change here is a change of that format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The history of each table, by its name. Clones share the map until one of them changes it.
pub type History = Arc<BTreeMap<String, TableHistory>>;

/// One way in which a column is hidden. With neither field, it is hidden whole and always.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MaskScope {
    /// The place inside the column's value, with `/` between its parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// A digest of the step's condition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableHistory {
    /// The source columns that steps have hidden.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hidden: BTreeMap<String, BTreeSet<MaskScope>>,
    /// The columns that steps added and then hid. They come and go with the chain, so the guard
    /// does not miss one that is gone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub added: BTreeMap<String, BTreeSet<MaskScope>>,
    /// The source columns that `protect` has named.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub protected: BTreeSet<String>,
    /// A digest of how message keys were made, for each primary key that the table has had. A
    /// primary key goes by its columns' names, with commas between them.
    pub keys: BTreeMap<String, String>,
}

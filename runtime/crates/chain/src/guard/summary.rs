//! What the chain does to a table, as far as the guard has to remember it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weir_model::{MaskScope, Table};

/// Columns by name, each with the ways in which steps hide it.
pub type Masks = BTreeMap<String, BTreeSet<MaskScope>>;

/// What today's chain does to one version of a table.
#[derive(Debug)]
pub struct TableSummary {
    pub table: Arc<Table>,
    /// The source columns that steps hide, by their names in the source.
    pub(crate) hidden: Masks,
    /// All columns that steps add, whether or not later steps hide them.
    pub(crate) added: Masks,
    /// The source columns that `protect` names.
    pub(crate) protected: BTreeSet<String>,
    /// Whether the source's key has a hidden or protected column, and so must never be shown.
    pub(crate) has_private_key: bool,
    /// Stands for how keys are made, if the table has any.
    pub(crate) key_digest: Option<String>,
}

impl TableSummary {
    /// Returns whether all of a source column is hidden, in every event.
    pub(super) fn always_hides(&self, column: &str) -> bool {
        let scopes = self.hidden.get(column);
        scopes.is_some_and(|scopes| is_covered(&MaskScope::default(), scopes))
    }
}

/// Returns whether one of `scopes` hides at least what `scope` hides.
pub fn is_covered(scope: &MaskScope, scopes: &BTreeSet<MaskScope>) -> bool {
    scopes.iter().any(|wider| includes(wider, scope))
}

fn includes(wider: &MaskScope, narrower: &MaskScope) -> bool {
    let includes_place = match (&wider.path, &narrower.path) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(outer), Some(inner)) => format!("{inner}/").starts_with(&format!("{outer}/")),
    };
    let includes_events = wider.when.is_none() || wider.when == narrower.when;
    includes_place && includes_events
}

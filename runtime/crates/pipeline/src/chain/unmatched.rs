//! Without a schema, a mistyped name cannot be told from a column that has yet to turn up. So a name
//! that no table has had by the end of a batch gets a warning.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use weir_names::ColumnName;

use super::{Blueprint, TableChain};

/// By who names them: the names that have matched nothing so far, each with the first table that lacked it.
#[derive(Default)]
pub struct Unmatched(Mutex<BTreeMap<String, BTreeMap<String, Option<String>>>>);

impl Unmatched {
    pub fn note(&self, blueprint: &Blueprint, chain: &TableChain) {
        let table = &chain.input.table;
        let steps = chain
            .links
            .iter()
            .map(|link| &blueprint.steps[link.step])
            .enumerate()
            .filter(|(_, step)| !step.config.optional);
        let steps = steps.map(|(index, step)| {
            (
                format!("step {}", step.settings.name),
                chain.unmatched(blueprint, index),
            )
        });
        let is_absent = |name: &&ColumnName| {
            !table
                .columns
                .iter()
                .any(|column| name.matches(&table.name, &column.name))
        };
        let protected = blueprint
            .protect
            .iter()
            .filter(is_absent)
            .map(ToString::to_string)
            .collect();
        let mut all = self.0.lock();
        for (who, here) in steps.chain([("protect".into(), protected)]) {
            let here = BTreeSet::from_iter(here);
            let names = all
                .entry(who)
                .or_insert_with(|| here.iter().map(|name| (name.clone(), None)).collect());
            names.retain(|name, _| here.contains(name));
            for (_, lacking) in names.iter_mut().filter(|(name, _)| {
                name.parse()
                    .is_ok_and(|name: ColumnName| name.applies_to(&table.name))
            }) {
                lacking.get_or_insert_with(|| table.name.clone());
            }
        }
    }

    /// Warns of each name once.
    pub fn warn(&self) {
        for (who, names) in self.0.lock().iter_mut() {
            for (name, table) in names.extract_if(.., |_, table| table.is_some()) {
                tracing::warn!(
                    "{who} names column {name}, which {} has not had so far",
                    table.unwrap_or_default()
                );
            }
        }
    }
}

//! Follows a table's source columns through the chain, and refuses a chain that cannot hold.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use weir_model::{Error, Field, Result, Shape, Table};
use weir_names::ColumnName;
use weir_sandbox::{Allow, Effect, Grant};

use super::digest;
use super::memory::{Cover, Summary};
use crate::config::StepConfig;
use crate::predicate::Condition;

/// One step as it is bound to the table.
pub struct Stage<'a> {
    pub name: &'a str,
    pub config: &'a StepConfig,
    pub condition: Option<&'a Condition>,
    pub effect: &'a Effect,
    pub input: &'a Shape,
}

/// Source columns go by their slots.
type Sources = BTreeSet<usize>;

pub struct Lineage {
    table: Arc<Table>,
    /// The source columns that each added slot is made from.
    made_from: HashMap<usize, Sources>,
    /// Slots to which a conditional rename moves a source column.
    moved_from: HashMap<usize, usize>,
    /// What the columns that steps add without declaring them may be made from.
    undeclared_from: Sources,
    /// The step that copied a slot's value out of the row, and where to.
    copied: HashMap<usize, (String, Allow)>,
    /// The standard step that spread a slot's value over columns which the schema cannot name.
    spread_by: HashMap<usize, String>,
    body_set_by: Option<String>,
    hidden: BTreeMap<usize, BTreeSet<Cover>>,
    /// Every column that a step has added, by name, with how later steps hide it.
    added: BTreeMap<String, BTreeSet<Cover>>,
    changed: Sources,
    /// The source columns that decide a row's topic, key or partition.
    pub placing: Sources,
    /// The source columns that decide whether a filter lets a row through.
    pub filtering: Sources,
}

impl Lineage {
    pub fn new(table: Arc<Table>) -> Self {
        Self {
            placing: table.key.iter().copied().collect(),
            table,
            made_from: HashMap::new(),
            moved_from: HashMap::new(),
            undeclared_from: Sources::new(),
            copied: HashMap::new(),
            spread_by: HashMap::new(),
            body_set_by: None,
            hidden: BTreeMap::new(),
            added: BTreeMap::new(),
            changed: Sources::new(),
            filtering: Sources::new(),
        }
    }

    pub fn follow(&mut self, stage: &Stage<'_>, output: &Shape) -> Result<()> {
        let effect = stage.effect;
        let given: Vec<_> = effect
            .reads
            .iter()
            .chain(stage.input.key.iter().filter(|_| effect.reads_key))
            .collect();
        let read = self.sources(given.iter().copied());
        let tested = self.sources(
            stage
                .condition
                .iter()
                .flat_map(|condition| condition.fields()),
        );
        self.follow_hiding(stage)
            .map_err(|error| self.at(stage, error))?;

        match &effect.writes {
            Some(writes) => {
                for write in writes {
                    match write.adds {
                        true => _ = self.made_from.insert(write.field.slot, read.clone()),
                        false => self.changed.extend(self.source_in(write.field.slot)),
                    }
                }
            }
            None => {
                let granted = stage
                    .input
                    .fields
                    .iter()
                    .filter(|field| stage.config.grant.covers(&self.table.name, field.name()));
                let granted: Vec<_> = granted
                    .filter_map(|field| self.source_in(field.slot))
                    .collect();
                self.changed.extend(granted);
                self.undeclared_from.extend(&read);
                let spread = effect
                    .reads
                    .iter()
                    .filter(|field| stage.config.code.is_standard() && !output.is_key(field.slot));
                self.spread_by
                    .extend(spread.map(|field| (field.slot, stage.name.to_owned())));
            }
        }
        for (from, to) in effect
            .renames
            .iter()
            .filter(|(from, to)| from.slot != to.slot)
        {
            self.made_from.insert(to.slot, self.sources([from]));
            self.moved_from
                .extend(self.source_in(from.slot).map(|source| (to.slot, source)));
            self.copied.extend(
                self.copied
                    .get(&from.slot)
                    .cloned()
                    .map(|copy| (to.slot, copy)),
            );
        }
        for &part in effect
            .sets
            .iter()
            .filter(|part| matches!(part, Allow::Key | Allow::Topic | Allow::Headers))
        {
            self.copied.extend(
                given
                    .iter()
                    .map(|field| (field.slot, (stage.name.to_owned(), part))),
            );
        }
        if effect.sets.contains(&Allow::Body) {
            self.body_set_by = Some(stage.name.to_owned());
        }
        for field in output
            .fields
            .iter()
            .filter(|field| field.slot >= stage.input.width)
        {
            self.added.entry(field.name().to_owned()).or_default();
        }
        if effect.discards {
            self.filtering.extend(&tested);
        }

        let mut placing = Sources::new();
        let sets_place = effect
            .sets
            .iter()
            .any(|part| matches!(part, Allow::Key | Allow::Topic | Allow::Partition));
        if sets_place {
            placing.extend(read);
        }
        if sets_place || effect.topic.is_some() {
            placing.extend(tested);
        }
        if effect.rekeys {
            placing.extend(self.sources(&output.key));
        }
        self.follow_placing(stage, placing)
            .map_err(|error| self.at(stage, error))
    }

    fn follow_hiding(&mut self, stage: &Stage<'_>) -> Result<()> {
        let hides = stage
            .effect
            .writes
            .iter()
            .flatten()
            .filter(|write| write.hides && !write.adds);
        let removed: Vec<_> = stage
            .effect
            .removes
            .iter()
            .filter_map(|field| self.source_in(field.slot))
            .collect();
        self.changed.extend(removed);
        let hidden = hides
            .map(|write| (&write.field, &write.paths[..]))
            .chain(stage.effect.drops().map(|field| (field, &[][..])));
        for (field, paths) in hidden {
            let too_late = |step: &str, did: String| {
                Err(Error::usage(format!(
                    "it comes too late to hide column {}: step {step} has already {did}",
                    field.name()
                ))
                .remedy(format!("move it before step {step}")))
            };
            if let Some(step) = &self.body_set_by {
                return too_late(step, "replaced the value with a body".into());
            }
            // Removing what is left of such a column is how `keep` picks among its members.
            let is_removed = stage
                .effect
                .removes
                .iter()
                .any(|removed| removed.slot == field.slot);
            if let (Some(step), false) = (self.spread_by.get(&field.slot), is_removed) {
                return too_late(step, "made columns of its members".into());
            }
            if let Some((step, part)) = self.copied.get(&field.slot) {
                return too_late(step, format!("copied it to the {}", part.as_str()));
            }
            let when = stage
                .condition
                .map(|_| digest(stage.config.when_text.as_bytes()));
            let paths = paths
                .iter()
                .cloned()
                .map(Some)
                .chain(paths.is_empty().then_some(None));
            let covers = match self.source_in(field.slot) {
                Some(source) => {
                    self.changed.insert(source);
                    self.hidden.entry(source).or_default()
                }
                None => self.added.entry(field.name().to_owned()).or_default(),
            };
            covers.extend(paths.map(|path| Cover {
                path,
                when: when.clone(),
            }));
        }
        Ok(())
    }

    /// A DELETE must go where its row went, so it has to carry the columns that decided that.
    fn follow_placing(&mut self, stage: &Stage<'_>, placing: Sources) -> Result<()> {
        if stage.config.append_only || stage.effect.append_only {
            return Ok(());
        }
        let is_lost = |&&slot: &&usize| {
            !self.table.key.contains(&slot) && !self.table.columns[slot].in_before_image
        };
        if let Some(&slot) = placing.iter().find(is_lost) {
            let narrow = if matches!(stage.config.grant, Grant::WholeEvent)
                && !stage.config.code.is_standard()
            {
                ", narrow the step's `grant`"
            } else {
                ""
            };
            return Err(Error::usage(format!(
                "it takes the key, topic or partition from column {}, which the source leaves out of deletes",
                self.table.columns[slot].name
            ))
            .remedy(format!(
                "log whole before images (in PostgreSQL, ALTER TABLE ... REPLICA IDENTITY FULL){narrow}, or, if rows \
                 are never updated or deleted, set append_only = true on the step"
            )));
        }
        self.placing.extend(placing);
        Ok(())
    }

    /// What the whole chain does to the table. `key` tells how it makes keys.
    pub fn summary(&self, protect: &[ColumnName], key: Option<String>) -> Result<Summary> {
        let name = |slot: usize| self.table.columns[slot].name.clone();
        let is_protected = |&slot: &usize| {
            protect
                .iter()
                .any(|pattern| pattern.matches(&self.table.name, &self.table.columns[slot].name))
        };
        let protected: Sources = (0..self.table.columns.len()).filter(is_protected).collect();
        if let Some(&slot) = protected.difference(&self.changed).next() {
            return Err(Error::usage(format!(
                "protected column {} of {} enters, and no step changes or removes it",
                name(slot),
                self.table.name
            ))
            .remedy(
                "add a `mask`, `hash` or `drop` step for it, or leave it out of [source.columns]",
            ));
        }
        Ok(Summary {
            private_key: self
                .table
                .key
                .iter()
                .any(|slot| protected.contains(slot) || self.hidden.contains_key(slot)),
            hidden: self
                .hidden
                .iter()
                .map(|(&slot, covers)| (name(slot), covers.clone()))
                .collect(),
            protected: protected.into_iter().map(name).collect(),
            added: self.added.clone(),
            table: self.table.clone(),
            key,
        })
    }

    /// The source column whose value a slot holds.
    fn source_in(&self, slot: usize) -> Option<usize> {
        if slot < self.table.columns.len() {
            Some(slot)
        } else {
            self.moved_from.get(&slot).copied()
        }
    }

    fn sources<'a>(&self, fields: impl IntoIterator<Item = &'a Arc<Field>>) -> Sources {
        let mut sources = Sources::new();
        for field in fields {
            match field.slot < self.table.columns.len() {
                true => _ = sources.insert(field.slot),
                false => sources.extend(
                    self.made_from
                        .get(&field.slot)
                        .unwrap_or(&self.undeclared_from),
                ),
            }
        }
        sources
    }

    fn at(&self, stage: &Stage<'_>, error: Error) -> Error {
        error.within(format_args!("step {} on {}", stage.name, self.table.name))
    }
}

//! The chain bound to one version of one table.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use weir_formats::Writer;
use weir_model::{Batch, Changes, Error, Operation, Origin, Result, Shape, Table};
use weir_names::ColumnName;
use weir_sandbox::{Allow, Bound, Grant, Run, Step};

use super::announce::Announcement;
use super::blueprint::{Blueprint, LoadedStep};
use super::encode::key_of;
use super::failure::{Failure, Kind};
use crate::config::{OnFailure, Policy};
use crate::guard::{self, Lineage, Summary, Tripwire};
use crate::predicate::Condition;

/// A step that applies to the table.
pub struct Link {
    /// An index into the blueprint's steps.
    pub step: usize,
    /// `None` if it applies to all events.
    pub condition: Option<Condition>,
    pub bound: Bound,
}

impl Link {
    pub fn is_privacy_step(&self) -> bool {
        let effect = &self.bound.effect;
        !effect.removes.is_empty() || effect.writes.iter().flatten().any(|write| write.hides)
    }
}

pub struct TableChain {
    pub input: Shape,
    pub links: Vec<Link>,
    pub policy: Policy,
    pub summary: Arc<Summary>,
    /// Source columns whose change can move a row to another key, topic or partition.
    pub placing: Vec<usize>,
    /// Source columns whose change can move a row into or out of a filter.
    pub filtering: Vec<usize>,
    pub tripwire: Tripwire,
    pub writer: Writer,
    pub announcement: Option<Arc<Announcement>>,
    /// Topics that this table has claimed, each with whether its keys there are plain.
    pub claimed: HashSet<(Arc<str>, bool)>,
    /// Whether its unmatched names have been noted.
    pub looked_at: bool,
}

impl TableChain {
    pub fn bind(blueprint: &Blueprint, steps: &mut [Step], table: Arc<Table>) -> Result<Self> {
        let policy = blueprint.policies.of(&table.name)?;
        let input = blueprint.shape_of(table.clone(), &policy.output);
        let mut chain = Self {
            summary: Arc::new(Lineage::new(table.clone()).summary(&[], None)?),
            tripwire: Tripwire::new(&table, &blueprint.protect),
            writer: Writer::new(Arc::default(), &blueprint.home, &input, [false; 2])?,
            announcement: None,
            policy,
            input,
            links: Vec::new(),
            placing: Vec::new(),
            filtering: Vec::new(),
            claimed: HashSet::new(),
            looked_at: false,
        };
        match chain.bind_from(blueprint, steps, 0) {
            Ok(()) => {
                let topic = chain
                    .policy
                    .output
                    .schema_change_topic
                    .as_ref()
                    .filter(|_| table.complete);
                chain.announcement =
                    topic.map(|topic| Announcement::new(topic, chain.output()).into());
                Ok(chain)
            }
            Err(error) => {
                chain.release(steps);
                Err(error)
            }
        }
    }

    pub fn release(self, steps: &mut [Step]) {
        self.links
            .into_iter()
            .for_each(|link| steps[link.step].release(link.bound));
    }

    /// The table as the link at `index` finds it, or as the last one leaves it.
    pub fn shape_before(&self, index: usize) -> &Shape {
        self.links[..index]
            .last()
            .map_or(&self.input, |link| &link.bound.output)
    }

    pub fn output(&self) -> &Shape {
        self.shape_before(self.links.len())
    }

    /// Whether every event's key is made from columns, without `__table`.
    pub fn has_plain_keys(&self) -> bool {
        !self.output().table_in_key && !self.sets(Allow::Key) && self.input.table.topic.is_none()
    }

    fn sets(&self, part: Allow) -> bool {
        self.links
            .iter()
            .any(|link| link.bound.effect.sets.contains(&part))
    }

    /// The topic that all events go to, if some must and it is known beforehand.
    pub fn certain_topic(&self) -> Option<&Arc<str>> {
        let may_discard_all = self.links.iter().any(|link| link.bound.effect.discards);
        (!self.output().topic_varies && !may_discard_all).then(|| &self.output().topic)
    }

    /// The column names in a link's settings that match nothing here.
    pub fn unmatched(&self, blueprint: &Blueprint, index: usize) -> Vec<String> {
        let (shape, link) = (self.shape_before(index), &self.links[index]);
        let config = &blueprint.steps[link.step].config;
        let granted = if let Grant::Only { columns, .. } = &config.grant {
            &columns[..]
        } else {
            &[]
        };
        let own = config
            .when
            .iter()
            .flat_map(|when| when.column_names())
            .chain(granted);
        let own = own.filter(|name| {
            !shape
                .fields
                .iter()
                .any(|field| name.matches(&shape.table.name, field.name()))
        });
        own.map(ToString::to_string)
            .chain(link.bound.effect.unmatched.iter().cloned())
            .collect()
    }

    /// Binds the steps from `first` on, and holds the whole against the guard's rules.
    fn bind_from(&mut self, blueprint: &Blueprint, steps: &mut [Step], first: usize) -> Result<()> {
        for (step, loaded) in blueprint.steps.iter().enumerate().skip(first) {
            let condition = match loaded
                .config
                .when
                .as_ref()
                .map(|when| when.bind(self.output()))
            {
                Some(Condition::Settled(false)) => continue,
                Some(Condition::Settled(true)) => None,
                condition => condition,
            };
            let bound = steps[step].bind(self.output(), condition.is_some())?;
            self.links.push(Link {
                step,
                condition,
                bound,
            });
            self.check_reach(loaded)?;
        }
        let mut lineage = Lineage::new(self.input.table.clone());
        for (index, link) in self.links.iter().enumerate() {
            let loaded = &blueprint.steps[link.step];
            let (condition, effect) = (link.condition.as_ref(), &link.bound.effect);
            let stage = guard::Stage {
                name: &loaded.settings.name,
                config: &loaded.config,
                condition,
                effect,
                input: self.shape_before(index),
            };
            lineage.follow(&stage, &link.bound.output)?;
        }
        let signature = self.policy.output.key_signature();
        let key = self
            .key_digest(blueprint, steps)?
            .map(|digest| digest + &signature);
        self.summary = Arc::new(lineage.summary(&blueprint.protect, key)?);
        let (table, sets) = (
            &self.input.table,
            [Allow::Key, Allow::Body].map(|part| self.sets(part)),
        );
        let writer = Writer::new(
            self.policy.output.clone(),
            &blueprint.home,
            self.output(),
            sets,
        );
        self.writer = writer.map_err(|error| error.within(format_args!("table {}", table.name)))?;
        if table.topic.is_some() && first == 0 {
            self.tripwire.watch_inherited(table, &self.summary.hidden);
        }
        (self.placing, self.filtering) = (
            Vec::from_iter(lineage.placing),
            Vec::from_iter(lineage.filtering),
        );
        if let Some(topic) = self.certain_topic() {
            blueprint
                .claims
                .claim(topic, &self.input.table.name, self.has_plain_keys())?;
        }
        Ok(())
    }

    /// A mask that cannot see the column it names would let it pass.
    fn check_reach(&self, step: &LoadedStep) -> Result<()> {
        let (last, table) = (self.links.len() - 1, &self.input.table.name);
        let names = self.links[last]
            .bound
            .effect
            .unmatched
            .iter()
            .filter_map(|name| name.parse::<ColumnName>().ok());
        let names: Vec<_> = names.filter(|_| !step.config.optional).collect();
        let is_out_of_reach = |column: &&str| {
            !step.settings.grant.covers(table, column)
                && names.iter().any(|name| name.matches(table, column))
        };
        self.shape_before(last).fields.iter().map(|field| field.name()).find(is_out_of_reach).map_or(Ok(()), |column| {
            Err(Error::usage(format!(
                "step {} names column `{column}` of {table}, which it is not granted",
                step.settings.name
            ))
            .remedy("add it to `grant`, within what a bundle's manifest asks for; or limit the step with `when`"))
        })
    }

    /// Tells how keys are made, by making one for an invented row. So a change of settings that
    /// leaves the keys alone is no change. Where a step refuses that row, its settings stand in.
    fn key_digest(&mut self, blueprint: &Blueprint, steps: &mut [Step]) -> Result<Option<String>> {
        let mut needed: BTreeSet<_> = self.output().key.iter().map(|field| field.slot).collect();
        if needed.is_empty() {
            return Ok(None);
        }
        let mut shaping = Vec::new();
        for (index, Link { bound, .. }) in self.links.iter().enumerate().rev() {
            if bound.effect.sets.contains(&Allow::Key)
                || bound
                    .effect
                    .writes
                    .iter()
                    .flatten()
                    .any(|write| needed.contains(&write.field.slot))
            {
                needed.extend(bound.effect.reads.iter().map(|field| field.slot));
                shaping.insert(0, index);
            }
        }
        let mut probe = invented_row(&self.input.table);
        probe.rows.widen(self.output().width);
        let (mut settings, cancel) = (String::new(), AtomicBool::new(false));
        for index in shaping {
            let link = &mut self.links[index];
            settings += blueprint.steps[link.step].settings.config.expose();
            if !probe.events.is_empty() {
                steps[link.step].apply(
                    &mut link.bound,
                    &mut probe,
                    Run {
                        selected: &[0],
                        stop_at_failure: true,
                        cancel: &cancel,
                    },
                )?;
            }
        }
        let key = probe
            .events
            .first()
            .and_then(|event| key_of(self.output(), &probe.rows, event));
        let names = || {
            self.output()
                .key
                .iter()
                .map(|field| field.name())
                .collect::<Vec<_>>()
                .join(",")
        };
        Ok(Some(guard::digest(
            &key.unwrap_or_else(|| (names() + &settings).into_bytes()),
        )))
    }

    /// Whether a record of a topic must be a row, since some column is to be hidden in it.
    pub fn needs_rows(&self, blueprint: &Blueprint) -> bool {
        let names_columns =
            |link: &Link| link.is_privacy_step() || !link.bound.effect.unmatched.is_empty();
        let tests_columns = |step: &LoadedStep| {
            step.config
                .when
                .iter()
                .any(|when| when.column_names().next().is_some())
        };
        !blueprint.protect.is_empty()
            || self.links.iter().any(names_columns)
            || blueprint.steps.iter().any(tests_columns)
    }

    /// Runs the steps. Events that fail are taken out and added to `failures`.
    pub fn transform(
        &mut self,
        blueprint: &Blueprint,
        steps: &mut [Step],
        changes: &mut Changes,
        cancel: &AtomicBool,
        failures: &mut Vec<Failure>,
    ) -> Result<()> {
        let (mut index, mut selected) = (0, Vec::new());
        while index < self.links.len() {
            changes.rows.widen(self.output().width);
            let link = &mut self.links[index];
            let (loaded, started) = (&blueprint.steps[link.step], Instant::now());
            let applies = |&event: &usize| match &link.condition {
                None => true,
                Some(condition) if link.is_privacy_step() => {
                    condition.may_hold(&changes.rows, &changes.events[event])
                }
                Some(condition) => condition.holds(&changes.rows, &changes.events[event]),
            };
            selected.clear();
            selected.extend((0..changes.events.len()).filter(applies));

            let undeclared = link.bound.undeclared_columns();
            let run = Run {
                selected: &selected,
                stop_at_failure: self.policy.on_failure == OnFailure::Stop,
                cancel,
            };
            let failed = steps[link.step].apply(&mut link.bound, changes, run)?;
            loaded.metrics.count(selected.len(), started.elapsed());
            if !failed.is_empty() {
                let ordinals: HashSet<_> =
                    failed.iter().map(|failed| failed.event.ordinal).collect();
                changes
                    .events
                    .retain(|event| !ordinals.contains(&event.ordinal));
            }
            let name = &loaded.settings.name;
            failures.extend(failed.into_iter().map(|failed| {
                Failure::new(
                    failed.event,
                    Kind::Step(name.clone()),
                    format!("step {name} {}", failed.cause),
                )
            }));

            index += 1;
            if link.bound.undeclared_columns() > undeclared {
                let next = link.step + 1;
                self.links
                    .drain(index..)
                    .for_each(|link| steps[link.step].release(link.bound));
                self.bind_from(blueprint, steps, next)?;
            }
        }
        changes.rows.widen(self.output().width);
        Ok(())
    }
}

fn invented_row(table: &Arc<Table>) -> Changes {
    let mut batch = Batch::default();
    let Ok(()) = batch.push::<std::convert::Infallible>(
        table,
        Operation::Insert,
        0,
        Origin::Snapshot,
        |rows| {
            let row = rows.add();
            // Each column has a value of its own, which stays the same as others come and go.
            for (slot, column) in table.columns.iter().enumerate() {
                let number = column
                    .name
                    .bytes()
                    .fold(0u32, |sum, byte| (sum * 31 + u32::from(byte)) % 30_000);
                rows.set(row, slot, &format!("\"{number}\""));
            }
            Ok((Some(row), None))
        },
    );
    batch.changes.swap_remove(0)
}

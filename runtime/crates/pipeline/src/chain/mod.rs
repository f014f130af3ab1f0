//! The chain of steps: from a batch of events to its records.

mod announce;
mod blueprint;
mod encode;
mod failure;
mod load;
mod moves;
mod table;
mod unmatched;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use weir_model::{Changes, Error, Event, Operation, Records, Result, Table};
use weir_sandbox::Step;

pub use self::announce::{Announced, Announcement};
pub use self::blueprint::Blueprint;
use self::failure::{Failure, Kind};
pub use self::load::standard_transforms;
pub use self::table::TableChain;
use crate::config::{OnFailure, OnTruncate};
use crate::guard::Summary;

/// Bounds on what stays bound. Past them a table is bound again, which only costs time.
const MAX_BOUND: usize = 8192;
const MAX_VERSIONS: usize = 16;
const MAX_UNDECLARED_COLUMNS: usize = 1024;

/// What a batch has become.
#[derive(Default)]
pub struct Output {
    /// In source order.
    pub records: Records,
    /// For each table, what the chain did to it and its first event.
    pub tables: Vec<(Arc<Summary>, Event)>,
    pub announcements: Vec<(Arc<Announcement>, Event)>,
    /// What to say about the events that a policy dropped, by ordinal.
    pub dropped: Vec<(u32, String)>,
    /// The first event that stops the pipeline. No record is from it or from a later one.
    pub stop: Option<(Event, Error)>,
}

impl Output {
    pub fn stop_at(&mut self, event: &Event, error: Error) {
        if self
            .stop
            .as_ref()
            .is_none_or(|(earlier, _)| event.ordinal < earlier.ordinal)
        {
            self.stop = Some((event.clone(), error));
        }
    }

    /// Leaves out all from the stop on, and the topics that no record has then.
    pub fn cut(&mut self) {
        if let Some((event, _)) = &self.stop {
            self.records
                .spans
                .retain(|record| record.ordinal < event.ordinal);
            self.dropped.retain(|(ordinal, _)| *ordinal < event.ordinal);
        }
        if self.stop.is_some() || !self.dropped.is_empty() {
            self.records.forget_unused_topics();
        }
    }
}

/// One worker's copy of the chain.
pub struct Chain {
    pub blueprint: Arc<Blueprint>,
    steps: Vec<Step>,
    /// By the table's name, the most recently used version last.
    tables: HashMap<String, Vec<TableChain>>,
    bound: usize,
}

impl Chain {
    pub fn new(blueprint: Arc<Blueprint>) -> Self {
        let steps = blueprint
            .steps
            .iter()
            .map(|step| Step::new(step.settings.clone()))
            .collect();
        Self {
            blueprint,
            steps,
            tables: HashMap::new(),
            bound: 0,
        }
    }

    /// Binds a table ahead of its events.
    pub fn bind(&mut self, table: &Arc<Table>) -> Result<&TableChain> {
        let chain = self.take(table)?;
        Ok(self.keep(chain))
    }

    /// Fills `output`, whose memory is used again.
    pub fn process(&mut self, batch: Vec<Changes>, cancel: &AtomicBool, output: &mut Output) {
        output.records.clear();
        (
            output.tables,
            output.announcements,
            output.dropped,
            output.stop,
        ) = (Vec::new(), Vec::new(), Vec::new(), None);
        for mut changes in batch {
            if let Some((stop, _)) = &output.stop {
                changes.events.retain(|event| event.ordinal < stop.ordinal);
            }
            let Some(first) = changes.events.first().cloned() else {
                continue;
            };
            let result = self.take(&changes.table).and_then(|mut chain| {
                let has_whole_row =
                    !matches!(first.operation, Operation::Delete | Operation::Truncate);
                if has_whole_row
                    && !self.blueprint.is_quiet
                    && !chain.input.complete
                    && !chain.input.fields.is_empty()
                    && !std::mem::replace(&mut chain.looked_at, true)
                {
                    self.blueprint.unmatched.note(&self.blueprint, &chain);
                }
                self.process_table(&mut chain, &mut changes, cancel, output)?;
                output
                    .announcements
                    .extend(chain.announcement.clone().map(|news| (news, first.clone())));
                output
                    .tables
                    .push((self.keep(chain).summary.clone(), first.clone()));
                Ok(())
            });
            if let Err(error) = result {
                output.stop_at(&first, error);
            }
        }
        self.blueprint.unmatched.warn();
        if !output
            .records
            .spans
            .is_sorted_by_key(|record| record.ordinal)
        {
            output.records.spans.sort_by_key(|record| record.ordinal);
        }
    }

    fn process_table(
        &mut self,
        chain: &mut TableChain,
        changes: &mut Changes,
        cancel: &AtomicBool,
        output: &mut Output,
    ) -> Result<()> {
        let blueprint = &*self.blueprint;
        let mut failures = Vec::new();
        let entered = (chain.policy.dead_letter_payload && chain.policy.uses_dead_letters())
            .then(|| changes.clone());
        if chain.policy.on_truncate != OnTruncate::Emit {
            for event in changes
                .events
                .extract_if(.., |event| event.operation == Operation::Truncate)
            {
                if chain.policy.on_truncate == OnTruncate::Stop {
                    failures.push(Failure::new(
                        event,
                        Kind::Truncate,
                        "its rows would stay alive in the topic".into(),
                    ));
                } else {
                    blueprint.metrics.handled("truncate", "skip");
                    output.dropped.push((
                        event.ordinal,
                        format!(
                            "skipped TRUNCATE of {} at {}",
                            changes.table.name, event.origin
                        ),
                    ));
                }
            }
        }
        if changes.table.topic.is_some() {
            take_unreadable(chain.needs_rows(blueprint), changes, &mut failures);
        }
        chain.tripwire.arm(changes);
        let moves = moves::expand(chain, changes);
        chain.transform(blueprint, &mut self.steps, changes, cancel, &mut failures)?;
        moves::resolve(chain, changes, moves, &mut failures);
        output.records.tables.push(changes.table.clone());
        let first_record = output.records.spans.len();
        encode::encode(
            blueprint,
            chain,
            changes,
            &mut output.records,
            &mut failures,
        );
        if failures.is_empty() {
            return Ok(());
        }

        // An event fails as a whole, with all that steps have split it into.
        let mut failed = HashSet::new();
        failures.retain(|failure| failed.insert(failure.event.ordinal));
        output
            .records
            .spans
            .extract_if(first_record.., |record| failed.contains(&record.ordinal))
            .for_each(drop);
        for failure in failures {
            let event = failure.event.clone();
            let (action, done) = match failure.kind.action(&chain.policy) {
                OnFailure::Stop => {
                    blueprint.metrics.handled(failure.kind.name(), "stop");
                    output.stop_at(&event, failure.into_error(chain, &changes.rows));
                    continue;
                }
                OnFailure::Skip => ("skip", "skipped"),
                OnFailure::DeadLetter => {
                    if let Err(error) = failure.add_dead_letter(
                        blueprint,
                        chain,
                        &changes.rows,
                        entered.as_ref(),
                        &mut output.records,
                    ) {
                        output.stop_at(&event, error);
                    }
                    ("dead-letter", "made a dead letter of")
                }
            };
            blueprint.metrics.handled(failure.kind.name(), action);
            output.dropped.push((
                event.ordinal,
                format!("{done} {}", failure.describe(chain, &changes.rows)),
            ));
        }
        Ok(())
    }

    fn take(&mut self, table: &Arc<Table>) -> Result<TableChain> {
        let is_same = |chain: &TableChain| {
            Arc::ptr_eq(&chain.input.table, table) || chain.input.table == *table
        };
        if let Some(chain) = self
            .tables
            .get_mut(&table.name)
            .and_then(|versions| Some(versions.remove(versions.iter().rposition(is_same)?)))
        {
            self.bound -= 1;
            if chain
                .links
                .iter()
                .all(|link| link.bound.undeclared_columns() <= MAX_UNDECLARED_COLUMNS)
            {
                return Ok(chain);
            }
            chain.release(&mut self.steps);
        }
        let chain = TableChain::bind(&self.blueprint, &mut self.steps, table.clone())?;
        // Without a schema, a column's name can be a value from a row.
        if self.blueprint.is_hosted && table.complete {
            self.blueprint
                .metrics
                .seen
                .lock()
                .add_table(&table.name, || {
                    crate::explain::table(&self.blueprint, &chain)
                });
        }
        for line in crate::explain::hiding(&self.blueprint, &chain)
            .filter(|line| self.blueprint.is_news(line))
        {
            tracing::info!("{line}");
        }
        Ok(chain)
    }

    fn keep(&mut self, chain: TableChain) -> &TableChain {
        if self.bound >= MAX_BOUND {
            self.tables
                .drain()
                .flat_map(|(_, versions)| versions)
                .for_each(|chain| chain.release(&mut self.steps));
            self.bound = 0;
        }
        let versions = self
            .tables
            .entry(chain.input.table.name.clone())
            .or_default();
        match versions.len() >= MAX_VERSIONS {
            true => versions.remove(0).release(&mut self.steps),
            false => self.bound += 1,
        }
        versions.push_mut(chain)
    }
}

/// Records of a topic that are no rows, where they must be.
fn take_unreadable(needs_rows: bool, changes: &mut Changes, failures: &mut Vec<Failure>) {
    changes.events.retain(|event| {
        let Some(parts) = &event.parts else {
            return true;
        };
        let is_opaque = needs_rows
            && parts
                .body
                .as_ref()
                .is_some_and(|body| body.bytes().is_some());
        let opaque = || {
            is_opaque.then(|| {
                "its value is no row, so the columns that steps name cannot be found in it".into()
            })
        };
        let cause = parts.fault.clone().or_else(opaque);
        cause
            .map(|cause| failures.push(Failure::new(event.clone(), Kind::Format, cause)))
            .is_none()
    });
}

//! Takes a batch's events of one table through the chain.
//!
//! [`process_table`] lists the stages. At each stage the events that fail are taken out, and at
//! the end the table's policy deals with all of them.

mod failure;
mod handling;
mod moves;
mod processed;
mod screening;
mod steps;

use std::sync::atomic::AtomicBool;

use weir_connector::EncodedBatch;
use weir_model::{Changes, Event, Operation, Result};
use weir_sandbox::Step;

use self::failure::{Failure, FailureKind, remove_failed_events};
use self::handling::FailureHandler;
pub use self::processed::{DroppedEvent, Processed, StopPoint, TableUse};
use crate::bound::BoundTable;
use crate::compiled::CompiledChain;

/// Adds to `processed` what the events become. `guests` are the thread's running steps.
///
/// An error is not about any one event, and leaves the table unfit for further use. None of these
/// events has a record then.
pub fn process_table(
    chain: &CompiledChain,
    guests: &mut [Step],
    table: &mut BoundTable,
    changes: &mut Changes,
    cancel: &AtomicBool,
    processed: &mut Processed,
) -> Result<()> {
    screening::withhold_later_values(table, changes);
    // Steps change rows in place, so a dead letter that shows the original needs a copy.
    let wants_originals = table.policy.dead_letter_payload && table.policy.uses_dead_letters();
    let originals = wants_originals.then(|| changes.clone());

    let mut failures = screening::take_truncates(chain, table, changes, processed);
    failures.extend(screening::take_unreadable(chain, table, changes));

    // The tripwire must see the values before any step has changed them.
    table.tripwire.arm(changes);
    // An update that may move its row goes through the steps as a DELETE and an INSERT too.
    let moves = moves::expand(&table.exit.moving_columns, &chain.dialect, changes);
    failures.extend(steps::apply(chain, guests, table, changes, cancel)?);
    moves::resolve(table, changes, moves, &mut failures);

    let mut exit_failures = take_leaking(table, changes);
    exit_failures.extend(encode(chain, table, changes, &mut *processed.records));
    // The log tells of these in the order of their events.
    exit_failures.sort_by_key(|failure| failure.event.ordinal);
    failures.extend(exit_failures);

    if !failures.is_empty() {
        let mut handler = FailureHandler {
            observer: &*chain.observer,
            table,
            rows: &changes.rows,
            originals: originals.as_ref(),
            processed,
        };
        handler.handle_all(failures);
    }
    Ok(())
}

/// Takes out the events that still hold a protected value.
///
/// The target must not see them at all: to encode an event, it may register a schema under the
/// name of the event's topic.
fn take_leaking(table: &mut BoundTable, changes: &mut Changes) -> Vec<Failure> {
    let mut failures = Vec::new();
    if !table.tripwire.is_armed() {
        return failures;
    }
    let shape = table.steps.output();
    for event in &changes.events {
        // Such a DELETE gives no record, so nothing in it can leak.
        if table.traits.omits_deletes && is_delete_of_row(event) {
            continue;
        }
        if let Err(cause) = table.tripwire.check(shape, &changes.rows, event) {
            failures.push(Failure::new(event.clone(), FailureKind::Tripwire, cause));
        }
    }
    remove_failed_events(&mut changes.events, &failures);
    failures
}

/// Returns whether the event is a DELETE that has no body of its own to publish.
fn is_delete_of_row(event: &Event) -> bool {
    let parts = event.parts.as_deref();
    event.operation == Operation::Delete && parts.is_none_or(|parts| parts.body.is_none())
}

/// Has the target add its records for the events. Returns the failures of those that it rejects.
fn encode(
    chain: &CompiledChain,
    table: &mut BoundTable,
    changes: &mut Changes,
    records: &mut dyn EncodedBatch,
) -> Vec<Failure> {
    let shape = table.steps.output();
    let report = table.exit.encoder.encode(shape, changes, records);
    if report.shrunk > 0 {
        let kind = FailureKind::Oversize.name();
        chain.observer.handled(kind, "omit-columns", report.shrunk);
    }
    report.rejections.into_iter().map(Failure::from).collect()
}

//! Updates that move a row: to another key, topic or partition, or into or out of a filter.
//!
//! Only the steps know where a row goes. So an update that changes a column which could matter goes
//! through the chain in three forms: as it is, as a DELETE of the old row and as an INSERT of the
//! new one. Where those two end up decides which forms are published.

use weir_model::{Changes, Event, Operation, Origin, Rows, Shape};

use super::encode::key_of;
use super::failure::{Failure, Kind};
use super::table::TableChain;
use crate::config::OnKeyChange;

/// An update that is on its way in three forms.
pub struct Move {
    update: Event,
    changes_place: bool,
    /// A column that the source did not capture, and that an INSERT would therefore lack.
    uncaptured: Option<usize>,
}

pub fn expand(chain: &TableChain, changes: &mut Changes) -> Vec<Move> {
    let Changes {
        rows,
        events,
        table,
    } = changes;
    let changes_any = |rows: &Rows, event: &Event, slots: &[usize]| {
        match (event.operation, event.data, event.old) {
        (Operation::Update, Some(data), Some(old)) => slots
            .iter()
            .any(|&slot| matches!((rows.get(data, slot), rows.get(old, slot)), (Some(new), Some(old)) if new != old)),
        _ => false,
    }
    };
    let may_move = |rows: &Rows, event: &Event| {
        changes_any(rows, event, &chain.placing) || changes_any(rows, event, &chain.filtering)
    };
    let mut moves = Vec::new();
    if !events.iter().any(|event| may_move(rows, event)) {
        return moves;
    }
    for event in std::mem::take(events) {
        if may_move(rows, &event) {
            let [data, old] = [event.data, event.old].map(|row| row.map(|row| rows.duplicate(row)));
            // Each source has its own form of DELETE.
            let deleted = old
                .filter(|_| matches!(event.origin, Origin::Mysql { .. }))
                .map(|row| rows.duplicate(row));
            events.push(Event {
                operation: Operation::Delete,
                data: deleted,
                old,
                ..event.clone()
            });
            events.push(Event {
                operation: Operation::Insert,
                data,
                old: None,
                ..event.clone()
            });
            // Without a schema, only the before image shows which columns the row has.
            let is_lacking = |&slot: &usize| {
                rows.first([data, None], slot).is_none()
                    && (table.complete || rows.first([old, None], slot).is_some())
            };
            let uncaptured = (0..table.columns.len()).find(is_lacking);
            moves.push(Move {
                changes_place: changes_any(rows, &event, &chain.placing),
                uncaptured,
                update: event.clone(),
            });
        }
        events.push(event);
    }
    moves
}

/// Keeps the right forms of each move.
pub fn resolve(
    chain: &TableChain,
    changes: &mut Changes,
    moves: Vec<Move>,
    failures: &mut Vec<Failure>,
) {
    if moves.is_empty() {
        return;
    }
    // Whichever form a step failed on, it is the update that has failed.
    for failure in failures.iter_mut() {
        if let Ok(index) =
            moves.binary_search_by_key(&failure.event.ordinal, |one| one.update.ordinal)
        {
            failure.event = moves[index].update.clone();
        }
    }
    let mut chosen = Vec::new();
    for one in moves {
        let ordinal = one.update.ordinal;
        let start = changes
            .events
            .partition_point(|event| event.ordinal < ordinal);
        let forms = &changes.events[start
            ..changes
                .events
                .partition_point(|event| event.ordinal <= ordinal)];
        let kept = choose(chain, &changes.rows, forms, &one).unwrap_or_else(|cause| {
            failures.push(Failure::new(one.update, Kind::KeyChange, cause));
            &[]
        });
        chosen.push((ordinal, kept));
    }
    changes.events.retain(|event| {
        match chosen.binary_search_by_key(&event.ordinal, |&(ordinal, _)| ordinal) {
            Ok(index) => chosen[index].1.contains(&event.operation),
            Err(_) => true,
        }
    });
}

fn choose(
    chain: &TableChain,
    rows: &Rows,
    forms: &[Event],
    one: &Move,
) -> Result<&'static [Operation], String> {
    use Operation::{Delete, Insert, Update};
    let shape: &Shape = chain.output();
    let places = |operation| -> Vec<_> {
        let place = |event| {
            (
                shape.topic_of(event),
                key_of(shape, rows, event),
                event.parts.as_ref().and_then(|parts| parts.partition),
            )
        };
        forms
            .iter()
            .filter(|event| event.operation == operation)
            .map(place)
            .collect()
    };
    let (from, to, update) = (places(Delete), places(Insert), places(Update));
    match (from.is_empty(), to.is_empty()) {
        (false, false) if from == to => return Ok(&[Update]),
        (false, false) => {}
        // The row has left a filter, or was never inside.
        _ if update.is_empty() => return Ok(&[Delete]),
        // The row has entered a filter. Its before image is one that the filter keeps back.
        (true, false) if !one.changes_place => return Ok(&[Insert]),
        _ if !one.changes_place => return Ok(&[Update]),
        _ => {}
    }
    let what = match from.first().zip(to.first()) {
        Some((from, to)) if from.1 == to.1 && from.0 != to.0 => "topic",
        Some((from, to)) if from.1 == to.1 => "partition",
        _ => "key",
    };
    match (chain.policy.on_key_change, one.uncaptured) {
        (OnKeyChange::Stop, _) => Err(format!("it changes the row's {what}")),
        (OnKeyChange::Split, None) => Ok(&[Delete, Insert]),
        (OnKeyChange::Split, Some(slot)) => {
            // Its value matters only if it would have been published in some form.
            let is_removed = |link: &super::table::Link| {
                link.condition.is_none()
                    && link
                        .bound
                        .effect
                        .removes
                        .iter()
                        .any(|field| field.slot == slot)
            };
            let is_read = |link: &super::table::Link| {
                link.bound
                    .effect
                    .reads
                    .iter()
                    .any(|field| field.slot == slot)
            };
            if chain.links.iter().any(is_removed) && !chain.links.iter().any(is_read) {
                return Ok(&[Delete, Insert]);
            }
            let column = &shape.table.columns[slot].name;
            Err(format!(
                "it changes the row's {what}, and an INSERT in its place would lack column {column}, which the source did not capture"
            ))
        }
    }
}

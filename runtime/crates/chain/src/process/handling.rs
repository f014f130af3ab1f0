//! Carries out a table's policy on its failed events: stop, skip or make a dead letter.
//!
//! What is said about a failure names its table, position, column and cause. It shows the row's key
//! only where none of that is hidden or protected, and no other value at all.

use std::collections::HashSet;

use weir_connector::{DeadLetter, EncodeError, OriginalEvent};
use weir_model::{Changes, Error, Event, Operation, Result, Rows, Shape};

use super::failure::{Failure, FailureKind};
use super::processed::{DroppedEvent, Processed};
use crate::bound::BoundTable;
use crate::observer::ChainObserver;
use crate::settings::OnFailure;

const MAX_SHOWN_KEY_BYTES: usize = 500;

pub struct FailureHandler<'a> {
    pub observer: &'a dyn ChainObserver,
    pub table: &'a mut BoundTable,
    /// The rows of the failed events, as the steps have left them.
    pub rows: &'a Rows,
    /// The events as they entered, if dead letters are to show them.
    pub originals: Option<&'a Changes>,
    pub processed: &'a mut Processed,
}

impl FailureHandler<'_> {
    pub fn handle_all(&mut self, mut failures: Vec<Failure>) {
        // An event fails as a whole, with all that steps have split it into. So only its first
        // failure counts, and the records of its other parts are taken back.
        let mut failed = HashSet::new();
        failures.retain(|failure| failed.insert(failure.event.ordinal));
        let records = &mut self.processed.records;
        records.retain(&|ordinal| !failed.contains(&ordinal));

        for failure in failures {
            self.handle(failure);
        }
    }

    fn handle(&mut self, failure: Failure) {
        let kind = failure.kind.name();
        match failure.kind.action(&self.table.policy) {
            OnFailure::Stop => {
                self.observer.handled(kind, "stop", 1);
                let error = self.stop_error(&failure);
                self.processed.stop_at(&failure.event, error);
            }
            OnFailure::Skip => {
                self.observer.handled(kind, "skip", 1);
                self.note_dropped("skipped", failure);
            }
            OnFailure::DeadLetter => {
                if let Err(error) = self.add_dead_letter(&failure) {
                    // `Processed::cut` then takes back the note that is made below.
                    self.processed.stop_at(&failure.event, error);
                }
                self.observer.handled(kind, "dead-letter", 1);
                self.note_dropped("made a dead letter of", failure);
            }
        }
    }

    fn stop_error(&self, failure: &Failure) -> Error {
        if let FailureKind::Pipeline(error) = &failure.kind {
            return error.clone();
        }
        let remedy = failure.kind.remedy();
        Error::fatal(self.describe(failure))
            .remedy(format!("{remedy}; a new start resumes at this event"))
    }

    fn note_dropped(&mut self, deed: &str, failure: Failure) {
        let note = format!("{deed} {}", self.describe(&failure));
        self.processed.dropped.push(DroppedEvent {
            ordinal: failure.event.ordinal,
            note,
            cause: Some(failure.cause),
        });
    }

    fn add_dead_letter(&mut self, failure: &Failure) -> Result<()> {
        let key = self.showable_key(&failure.event);
        let steps = &self.table.steps;
        let step = match &failure.kind {
            FailureKind::Step(name) => Some(name.as_str()),
            _ => None,
        };
        let original = self
            .originals
            .and_then(|originals| find_original(&failure.event, originals, &steps.input));
        let topic = self.table.policy.dead_letter_topic.as_deref();
        let letter = DeadLetter {
            destination: topic.unwrap_or_default(),
            intended_destination: &steps.output().topic,
            table: &steps.input.table,
            event: &failure.event,
            failure: failure.kind.name(),
            step,
            cause: &failure.cause,
            key: key.as_deref(),
            original,
        };
        let encoder = &mut self.table.exit.encoder;
        match encoder.encode_dead_letter(&letter, &mut *self.processed.records) {
            Ok(()) => Ok(()),
            Err(EncodeError::Pipeline(error)) => Err(error),
            Err(EncodeError::Oversize(_)) => {
                let failure = self.describe(failure);
                let cause = format!("a dead letter is over the size limit, for {failure}");
                Err(Error::fatal(cause).remedy("raise max_message_bytes"))
            }
            Err(EncodeError::Key(cause) | EncodeError::Value(cause)) => {
                let failure = self.describe(failure);
                Err(Error::fatal(cause).within(format_args!("the dead letter for {failure}")))
            }
        }
    }

    /// Returns a text such as `UPDATE of public.orders {"id":7} at line 3: step mask trapped`.
    fn describe(&self, failure: &Failure) -> String {
        let event = &failure.event;
        let operation = event.operation.as_str();
        let mut text = format!("{operation} of {}", self.table.table().name);
        if let Some(key) = self.showable_key(event) {
            text += &format!(" {key}");
        }
        let preposition = if event.origin.is_snapshot() {
            "in"
        } else {
            "at"
        };
        format!("{text} {preposition} {}: {}", event.origin, failure.cause)
    }

    /// Returns the row's key in the source as a JSON object, if it has one that may be shown.
    fn showable_key(&self, event: &Event) -> Option<String> {
        let input = &self.table.steps.input;
        let has_key = !input.key.is_empty() && event.operation != Operation::Truncate;
        if !has_key || self.table.exit.summary.has_private_key {
            return None;
        }
        let without_table_name = Shape {
            table_in_key: false,
            ..input.clone()
        };
        let mut key = String::new();
        without_table_name
            .write_key(&mut key, self.rows, event)
            .ok()?;
        let tripwire = &self.table.tripwire;
        if key.len() > MAX_SHOWN_KEY_BYTES || tripwire.is_tripped_by(self.rows, event, &key) {
            return None;
        }
        Some(key)
    }
}

/// Returns the event as it entered the chain, where it had the shape `input`.
fn find_original<'a>(
    event: &Event,
    originals: &'a Changes,
    input: &'a Shape,
) -> Option<OriginalEvent<'a>> {
    let mut events = originals.events.iter();
    Some(OriginalEvent {
        fields: &input.fields,
        rows: &originals.rows,
        event: events.find(|original| original.ordinal == event.ordinal)?,
    })
}

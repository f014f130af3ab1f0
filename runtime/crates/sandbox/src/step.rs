//! Runs one transform over batches, so that a trap fails only the event that caused it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use wasmtime::component::ResourceAny;
use weir_model::{Changes, Error, Event, Operation, Result, Rows, Secret, Shape};

use crate::abi::{Outcome, Patch, Plan};
use crate::binding::view;
use crate::handover::Handover;
use crate::instance::{Fault, Instance};
use crate::output::printable;
use crate::{BoundStep, Grant, Guest, Limits};

/// How many events one call gets, at first and at most. A slow or hungry guest gets fewer.
const FIRST_CALL_EVENTS: usize = 32;
const MOST_CALL_EVENTS: usize = 512;

pub struct StepSettings {
    /// For logs and metrics.
    pub name: String,
    pub guest: Arc<Guest>,
    /// Which of the guest's transforms.
    pub transform: String,
    /// JSON.
    pub config: Secret,
    pub grant: Grant,
    pub limits: Limits,
    /// Whether the guest's output and its reasons for failing events may be shown.
    pub show_output: bool,
}

/// How to run one batch.
#[derive(Clone, Copy)]
pub struct ApplyOptions<'a> {
    /// The indexes of the events that the step applies to, in order.
    pub selected: &'a [usize],
    /// Whether to give up the events after the first one that fails.
    pub stop_at_failure: bool,
    /// Set to cut short a search for a failing event.
    pub cancel: &'a AtomicBool,
}

#[derive(Debug)]
pub struct FailedEvent {
    pub event: Event,
    /// Completes a sentence about the step.
    pub cause: String,
}

pub struct Step {
    settings: Arc<StepSettings>,
    instance: Option<Instance>,
    /// Counts instances, so that a handle into a replaced one is never used.
    generation: u64,
    call_events: usize,
    handover: Handover,
    told_of_output: bool,
}

impl Step {
    pub fn new(settings: Arc<StepSettings>) -> Self {
        let handover = Handover::default();
        Self {
            settings,
            instance: None,
            generation: 0,
            call_events: FIRST_CALL_EVENTS,
            handover,
            told_of_output: false,
        }
    }

    /// `conditional` says that the step will be applied to some of the table's events only.
    pub fn bind(&mut self, input: &Shape, conditional: bool) -> Result<BoundStep> {
        let (handle, plan) = self.ask_for_plan(input)?;
        let bound = BoundStep::new(input, &self.settings.grant, plan, conditional);
        match bound {
            Ok(bound) if bound.plan.per_event => Ok(BoundStep {
                handle: Some((self.generation, handle)),
                ..bound
            }),
            _ => {
                let _ = self.call(|instance| instance.release(handle));
                bound.map_err(|error| self.at(input, error))
            }
        }
    }

    /// Frees what the guest holds for a table.
    pub fn release(&mut self, bound: BoundStep) {
        if let Some((_, handle)) = bound
            .handle
            .filter(|&(generation, _)| generation == self.generation)
        {
            let _ = self.call(|instance| instance.release(handle));
        }
    }

    /// Transforms events in place. Those that fail are taken out and returned.
    pub fn apply(
        &mut self,
        bound: &mut BoundStep,
        changes: &mut Changes,
        run: ApplyOptions<'_>,
    ) -> Result<Vec<FailedEvent>> {
        let Changes { rows, events, .. } = changes;
        rows.widen(bound.output.width);
        if !bound.plan.per_event && !bound.plan.append_only {
            if bound.needs_finish() {
                run.selected
                    .iter()
                    .for_each(|&index| bound.finish(rows, &mut events[index]));
            }
            return Ok(Vec::new());
        }

        let (mut failed, mut replaced) = (Vec::new(), Vec::new());
        let (mut next, mut suspect_until, mut timed_out_alone) = (0, 0, false);
        while next < run.selected.len() && (failed.is_empty() || !run.stop_at_failure) {
            let part = &run.selected[next..run.selected.len().min(next + self.call_events)];
            let started = Instant::now();
            let results: Result<_, String> = match self.outcomes(bound, rows, events, part)? {
                Ok(outcomes) => Ok(outcomes),
                Err(_) if run.cancel.load(Ordering::Relaxed) => {
                    return Err(Error::fatal("stopped during a failing step"));
                }
                Err(_) if part.len() > 1 => {
                    (self.call_events, suspect_until) = (part.len() / 2, next + part.len());
                    continue;
                }
                // The machine may only have been busy.
                Err(Fault::Time) if !std::mem::replace(&mut timed_out_alone, true) => continue,
                Err(fault) => Err(self.explain(&fault)),
            };
            (next, timed_out_alone) = (next + part.len(), false);
            if next >= suspect_until
                && part.len() == self.call_events
                && started.elapsed() < self.settings.limits.time / 4
            {
                self.call_events = MOST_CALL_EVENTS.min(self.call_events * 2);
            }

            let mut note =
                |index: usize, event: &Event, result: Result<Option<Vec<Event>>, String>| {
                    match result {
                        Ok(None) => {}
                        Ok(Some(others)) => replaced.push((index, others)),
                        Err(cause) => {
                            replaced.push((index, Vec::new()));
                            failed.push(FailedEvent {
                                event: event.clone(),
                                cause,
                            });
                        }
                    }
                };
            match results {
                Err(cause) => note(part[0], &events[part[0]], Err(cause)),
                Ok(outcomes) => {
                    for (&index, outcome) in part.iter().zip(outcomes) {
                        let result = self.settle(bound, rows, &mut events[index], outcome);
                        note(index, &events[index], result);
                    }
                }
            }
        }
        replace(events, replaced);
        if let (Some(first), true) = (failed.first(), run.stop_at_failure) {
            events.retain(|event| event.ordinal < first.event.ordinal);
        }
        Ok(failed)
    }

    fn outcomes(
        &mut self,
        bound: &mut BoundStep,
        rows: &Rows,
        events: &[Event],
        part: &[usize],
    ) -> Result<Result<Vec<Outcome>, Fault>> {
        if !bound.plan.per_event {
            return Ok(Ok(part.iter().map(|_| Outcome::Keep).collect()));
        }
        let handle = self.handle(bound)?;
        let mut handover = std::mem::take(&mut self.handover);
        let lent = handover.lend(bound, rows, part.iter().map(|&index| &events[index]));
        let outcomes = self.call(|instance| instance.apply(handle, &lent));
        self.handover = handover;
        Ok(outcomes)
    }

    /// Carries out one outcome. `Some` gives the events that take this one's place.
    #[inline]
    fn settle(
        &self,
        bound: &mut BoundStep,
        rows: &mut Rows,
        event: &mut Event,
        outcome: Outcome,
    ) -> Result<Option<Vec<Event>>, String> {
        let passes = !matches!(outcome, Outcome::Discard | Outcome::Fail(_));
        if passes
            && bound.plan.append_only
            && !matches!(event.operation, Operation::Insert | Operation::Read)
        {
            return Err(format!(
                "let {} through, although its plan is append-only",
                event.operation.as_str()
            ));
        }
        match outcome {
            Outcome::Keep => {}
            Outcome::Edit(patch) => bound.patch(rows, event, patch)?,
            Outcome::Discard if bound.plan.discards => return Ok(Some(Vec::new())),
            Outcome::Discard => {
                return Err("discarded the event, which its plan does not declare".into());
            }
            Outcome::Split(patches) => return self.split(bound, rows, event, patches).map(Some),
            Outcome::Fail(reason) if self.settings.show_output => {
                return Err(format!("failed the event: {}", printable(&reason)));
            }
            Outcome::Fail(_) => {
                return Err(
                    "failed the event (its reason may hold row values; --guest-output shows it)"
                        .into(),
                );
            }
        }
        bound.finish(rows, event);
        Ok(None)
    }

    fn split(
        &self,
        bound: &mut BoundStep,
        rows: &mut Rows,
        event: &Event,
        patches: Vec<Patch>,
    ) -> Result<Vec<Event>, String> {
        if !bound.plan.splits || (patches.is_empty() && !bound.plan.discards) {
            let did = if bound.plan.splits {
                "discarded"
            } else {
                "split"
            };
            return Err(format!("{did} the event, which its plan does not declare"));
        }
        if patches.len() > self.settings.limits.events {
            return Err(format!(
                "split the event into more than {} (limits.events)",
                self.settings.limits.events
            ));
        }
        let copy = |patch| {
            let [data, old] = [event.data, event.old].map(|row| row.map(|row| rows.duplicate(row)));
            let mut copy = Event {
                data,
                old,
                ..event.clone()
            };
            bound.patch(rows, &mut copy, patch)?;
            bound.finish(rows, &mut copy);
            Ok(copy)
        };
        patches.into_iter().map(copy).collect()
    }

    /// The guest's resource for a table, bound again if its instance has been replaced.
    fn handle(&mut self, bound: &mut BoundStep) -> Result<ResourceAny> {
        if let Some((_, handle)) = bound
            .handle
            .filter(|&(generation, _)| generation == self.generation)
        {
            return Ok(handle);
        }
        let (handle, plan) = self.ask_for_plan(&bound.input)?;
        if plan != bound.plan {
            let error = Error::fatal("it gave another plan for the same table")
                .remedy("make `bind` depend on its arguments alone");
            return Err(self.at(&bound.input, error));
        }
        bound.handle = Some((self.generation, handle));
        Ok(handle)
    }

    fn ask_for_plan(&mut self, input: &Shape) -> Result<(ResourceAny, Plan)> {
        let (settings, table) = (self.settings.clone(), view(input, &self.settings.grant));
        let mut ask = || {
            self.call(|instance| {
                instance.bind(&settings.transform, settings.config.expose(), &table)
            })
        };
        let answer = match ask() {
            // A used instance may be short of memory or time for reasons that a fresh one has not.
            Err(_) => ask(),
            answer => answer,
        };
        match answer {
            Ok(Ok(bound)) => Ok(bound),
            Ok(Err(refusal)) => Err(self.at(input, Error::usage(printable(&refusal)))),
            Err(fault) => Err(self.at(
                input,
                Error::fatal(format!("while binding, it {}", self.explain(&fault))),
            )),
        }
    }

    /// Calls into the instance, which is made if there is none and given up after a fault.
    fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Instance) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let instance = match &mut self.instance {
            Some(instance) => instance,
            none => none.insert(Instance::new(&self.settings.guest, &self.settings.limits)?),
        };
        let result = call(instance);
        let (output, name) = (instance.take_output(), &self.settings.name);
        if self.settings.show_output {
            String::from_utf8_lossy(&output)
                .lines()
                .for_each(|line| tracing::info!("step {name} says: {}", printable(line)));
        } else if !output.is_empty() && !std::mem::replace(&mut self.told_of_output, true) {
            tracing::info!(
                "step {name} prints output, which may hold row values; --guest-output shows it"
            );
        }
        if result.is_err() {
            (self.instance, self.generation) = (None, self.generation + 1);
        }
        result
    }

    fn explain(&self, fault: &Fault) -> String {
        let denied =
            self.settings.guest.asks_for_io && matches!(fault, Fault::Trap(_) | Fault::Exit);
        fault.explain(&self.settings.limits)
            + if denied {
                "; note that the sandbox denies it all files and sockets"
            } else {
                ""
            }
    }

    fn at(&self, input: &Shape, error: Error) -> Error {
        error.within(format_args!(
            "step {} on {}",
            self.settings.name, input.table.name
        ))
    }
}

/// Puts other events, or none, in the place of those at the given ascending indexes.
fn replace(events: &mut Vec<Event>, replaced: Vec<(usize, Vec<Event>)>) {
    if replaced.is_empty() {
        return;
    }
    let mut replaced = replaced.into_iter().peekable();
    for (index, event) in std::mem::take(events).into_iter().enumerate() {
        match replaced.next_if(|(at, _)| *at == index) {
            Some((_, others)) => events.extend(others),
            None => events.push(event),
        }
    }
}

//! Workers transform whole batches side by side, and publish them in the source's order. So every
//! key's events stay in order without anyone knowing the keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::mpsc::Receiver;
use weir_capture::Queued;
use weir_model::{Mark, Origin};
use weir_publish::{Receipt, Reports, Target};

use super::flow::Flow;
use crate::chain::{Announced, Blueprint, Chain, Output};
use crate::checkpoint::Entry;
use crate::metrics::Metrics;
use crate::pipeline::crashed;

/// A step that fails every event must not flood the log. The metrics count them all.
const NOTES_EACH_SECOND: u32 = 20;

pub struct Workers {
    pub batches: Mutex<Receiver<Queued>>,
    pub flow: Arc<Flow>,
    pub target: Arc<dyn Target>,
    pub reports: Arc<Reports>,
    pub metrics: Metrics,
    pub announced: Mutex<Announced>,
    /// When the current second began, and how many dropped events have been noted in it.
    pub notes: Mutex<(Instant, u32)>,
}

impl Workers {
    /// One worker's whole life.
    pub fn work(&self, mut chain: Chain) {
        let _guard = HaltOnPanic(&self.flow);
        let mut output = Output::default();
        while !self.flow.is_halted() {
            let mut batches = self.batches.lock();
            let Some(mut queued) = batches.blocking_recv() else {
                break;
            };
            let blueprint = self.flow.gate.pass();
            drop(batches);
            if !Arc::ptr_eq(&blueprint, &chain.blueprint) {
                chain = Chain::new(blueprint);
            }
            self.metrics.events.inc_by(queued.batch.len() as u64);
            chain.process(
                std::mem::take(&mut queued.batch.changes),
                &self.flow.halted,
                &mut output,
            );
            self.flow.in_turn(queued.number, || {
                self.publish(
                    &chain.blueprint,
                    queued.number,
                    std::mem::take(&mut queued.batch.marks),
                    &mut output,
                )
            });
        }
    }

    fn publish(
        &self,
        blueprint: &Blueprint,
        number: u64,
        mut marks: Vec<Mark>,
        output: &mut Output,
    ) {
        let mut committed = None;
        let mut watch = self.flow.watch.lock();
        for (summary, first) in std::mem::take(&mut output.tables) {
            if output
                .stop
                .as_ref()
                .is_some_and(|(stop, _)| stop.ordinal < first.ordinal)
            {
                break;
            }
            let streamed = first.origin != Origin::Snapshot;
            if let Err(error) = watch.admit(&summary, streamed) {
                output.stop_at(&first, error);
            }
            committed = committed.or(streamed.then_some(first.timestamp));
        }
        drop(watch);
        let announced = self.announce(blueprint, output);
        output.cut();
        output.dropped.iter().for_each(|(_, note)| self.note(note));
        if let Some((event, _)) = &output.stop {
            marks = event.origin.before().into_iter().collect();
        }
        marks.extend(announced);

        let records = &output.records;
        if blueprint.is_hosted {
            self.metrics.seen.lock().add_topics(&records.topics);
        }
        records
            .iter()
            .for_each(|record| self.metrics.record_bytes.observe(record.size() as f64));
        let entry = Entry {
            number,
            marks,
            cut_short: output.stop.is_some(),
            records: records.spans.len() as u64,
            committed,
        };
        self.flow.ledger.lock().open(entry);
        if records.spans.is_empty() {
            self.flow.acknowledge(number);
        } else if let Err(error) = self.target.send(
            records,
            Receipt {
                batch: number,
                reports: self.reports.clone(),
            },
        ) {
            return self.flow.break_with(error);
        }
        if let Some((_, error)) = output.stop.take() {
            self.flow.stop_with(error);
        }
    }

    fn announce(&self, blueprint: &Blueprint, output: &mut Output) -> Vec<Mark> {
        let mut marks = Vec::new();
        for (news, first) in std::mem::take(&mut output.announcements) {
            if output
                .stop
                .as_ref()
                .is_some_and(|(stop, _)| stop.ordinal <= first.ordinal)
            {
                break;
            }
            match self.announced.lock().add(
                &news,
                &first,
                &mut output.records,
                blueprint.size_limit,
            ) {
                Ok(mark) => marks.extend(mark),
                Err(error) => output.stop_at(&first, error),
            }
        }
        marks
    }

    fn note(&self, note: &str) {
        let (since, count) = &mut *self.notes.lock();
        if since.elapsed() > Duration::from_secs(1) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count += 1;
        if *count <= NOTES_EACH_SECOND {
            tracing::warn!("{note}");
        } else if *count == NOTES_EACH_SECOND + 1 {
            tracing::warn!(
                "more events fail than the log shows; weir_failures_total counts them all"
            );
        }
    }
}

/// Without it, the other workers would wait for ever for a crashed one's turn.
struct HaltOnPanic<'a>(&'a Flow);

impl Drop for HaltOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.break_with(crashed());
        }
    }
}

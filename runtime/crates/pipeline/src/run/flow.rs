//! What the workers, the target and the supervisor of one run share.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;
use weir_model::{Class, Error};

use super::gate::Gate;
use crate::checkpoint::Ledger;
use crate::guard::Watch;

pub struct Flow {
    pub gate: Gate,
    pub ledger: Mutex<Ledger>,
    pub watch: Mutex<Watch>,
    /// Set once no further batch may be published.
    pub halted: AtomicBool,
    /// Notified when the ledger has emptied, or the flow has halted.
    pub changed: Notify,
    turn: Mutex<Turn>,
    next_turn: Condvar,
    outcome: Mutex<Outcome>,
}

#[derive(Default)]
struct Turn {
    /// The number of the batch whose turn it is to be published.
    number: u64,
    is_taken: bool,
    is_paused: bool,
}

#[derive(Default)]
struct Outcome {
    error: Option<Error>,
    /// Whether some record will never be acknowledged.
    broken: bool,
}

impl Flow {
    pub fn new(gate: Gate, ledger: Ledger, watch: Watch) -> Self {
        Self {
            gate,
            ledger: Mutex::new(ledger),
            watch: Mutex::new(watch),
            halted: AtomicBool::new(false),
            changed: Notify::new(),
            turn: Mutex::default(),
            next_turn: Condvar::new(),
            outcome: Mutex::default(),
        }
    }

    /// Runs `publish` once all earlier batches have been, unless the flow halts first.
    pub fn in_turn(&self, number: u64, publish: impl FnOnce()) {
        let mut turn = self.turn.lock();
        self.next_turn.wait_while(&mut turn, |turn| {
            (turn.number != number || turn.is_paused) && !self.is_halted()
        });
        if !self.is_halted() {
            turn.is_taken = true;
            MutexGuard::unlocked(&mut turn, publish);
            (turn.number, turn.is_taken) = (number + 1, false);
            self.next_turn.notify_all();
            if turn.is_paused || self.is_halted() {
                self.changed.notify_one();
            }
        }
    }

    /// While it is paused, no further batch is published.
    pub fn set_paused(&self, is_paused: bool) {
        self.turn.lock().is_paused = is_paused;
        self.next_turn.notify_all();
    }

    /// Whether all that has been published is acknowledged. It stays so only if the flow is paused or halted.
    pub fn is_quiet(&self) -> bool {
        let turn = self.turn.lock();
        !turn.is_taken && self.ledger.lock().waiting() == 0
    }

    pub fn acknowledge(&self, number: u64) {
        let mut ledger = self.ledger.lock();
        ledger.acknowledge(number);
        if ledger.waiting() == 0 {
            self.changed.notify_one();
        }
    }

    pub fn halt(&self) {
        self.halted.store(true, Ordering::Release);
        drop(self.turn.lock());
        self.next_turn.notify_all();
        self.changed.notify_one();
    }

    pub fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Acquire)
    }

    /// Halts, while what has been sent may still be acknowledged. The first error is kept, unless
    /// it is only the echo of a lasting one that is reported later.
    pub fn stop_with(&self, error: Error) {
        let kept = &mut self.outcome.lock().error;
        if kept.as_ref().is_none_or(|kept| {
            kept.class == Class::Environment && error.class != Class::Environment
        }) {
            *kept = Some(error);
        }
        self.halt();
    }

    /// Halts, with no hope for what has been sent.
    pub fn break_with(&self, error: Error) {
        self.outcome.lock().broken = true;
        self.stop_with(error);
    }

    pub fn is_broken(&self) -> bool {
        self.outcome.lock().broken
    }

    pub fn error(&self) -> Option<Error> {
        self.outcome.lock().error.clone()
    }
}

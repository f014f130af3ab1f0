//! Where the workers can be held between two batches, and given another chain.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::chain::Blueprint;

pub struct Gate {
    state: Mutex<State>,
    opened: Condvar,
}

struct State {
    blueprint: Arc<Blueprint>,
    passed: u64,
    is_held: bool,
}

impl Gate {
    pub fn new(blueprint: Arc<Blueprint>) -> Self {
        Self {
            state: Mutex::new(State {
                blueprint,
                passed: 0,
                is_held: false,
            }),
            opened: Condvar::new(),
        }
    }

    /// Gives the chain for the next batch. Batches must come in order.
    pub fn pass(&self) -> Arc<Blueprint> {
        let mut state = self.state.lock();
        self.opened.wait_while(&mut state, |state| state.is_held);
        state.passed += 1;
        state.blueprint.clone()
    }

    /// No batch passes until the hold is dropped. There may be only one hold at a time.
    pub fn hold(&self) -> Hold<'_> {
        let mut state = self.state.lock();
        state.is_held = true;
        Hold {
            gate: self,
            passed: state.passed,
        }
    }
}

pub struct Hold<'a> {
    gate: &'a Gate,
    /// How many batches have passed.
    pub passed: u64,
}

impl Hold<'_> {
    pub fn swap(&self, blueprint: Arc<Blueprint>) {
        self.gate.state.lock().blueprint = blueprint;
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.gate.state.lock().is_held = false;
        self.gate.opened.notify_all();
    }
}

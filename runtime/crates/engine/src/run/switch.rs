//! Gives each batch the chain that it is to run through. A reload holds the transform threads here,
//! between two batches, and changes the chain.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use weir_chain::CompiledChain;

pub struct ChainSwitch {
    state: Mutex<SwitchState>,
    released: Condvar,
}

struct SwitchState {
    chain: Arc<CompiledChain>,
    batches_passed: u64,
    is_held: bool,
}

impl ChainSwitch {
    pub fn new(chain: Arc<CompiledChain>) -> Self {
        Self {
            state: Mutex::new(SwitchState {
                chain,
                batches_passed: 0,
                is_held: false,
            }),
            released: Condvar::new(),
        }
    }

    /// Returns the chain for the next batch, once the switch is not held. Batches must come in
    /// order.
    pub fn pass(&self) -> Arc<CompiledChain> {
        let mut state = self.state.lock();
        self.released.wait_while(&mut state, |state| state.is_held);
        state.batches_passed += 1;
        state.chain.clone()
    }

    /// Lets no batch pass until the result is dropped. There may be only one hold at a time.
    pub fn hold(&self) -> Hold<'_> {
        let mut state = self.state.lock();
        state.is_held = true;
        Hold {
            switch: self,
            batches_passed: state.batches_passed,
        }
    }
}

/// Keeps the transform threads at the switch for as long as it lives.
pub struct Hold<'a> {
    switch: &'a ChainSwitch,
    /// How many batches have been given the chain so far. They may still be on their way.
    pub batches_passed: u64,
}

impl Hold<'_> {
    /// Sets the chain for all later batches.
    pub fn swap(&self, chain: Arc<CompiledChain>) {
        self.switch.state.lock().chain = chain;
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.switch.state.lock().is_held = false;
        self.switch.released.notify_all();
    }
}

//! Gives each batch the chain that it is to run through. A reload holds the transform threads here,
//! between two batches, and changes the chain.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use weir_chain::CompiledChain;

pub struct ChainSwitch {
    setting: Mutex<Setting>,
    released: Condvar,
}

struct Setting {
    chain: Arc<CompiledChain>,
    batches_passed: u64,
    is_held: bool,
}

impl ChainSwitch {
    pub fn new(chain: Arc<CompiledChain>) -> Self {
        Self {
            setting: Mutex::new(Setting {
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
        let mut setting = self.setting.lock();
        self.released
            .wait_while(&mut setting, |setting| setting.is_held);
        setting.batches_passed += 1;
        setting.chain.clone()
    }

    /// Lets no batch pass until the result is dropped. There may be only one hold at a time.
    pub fn hold(&self) -> Hold<'_> {
        let mut setting = self.setting.lock();
        setting.is_held = true;
        Hold {
            switch: self,
            batches_passed: setting.batches_passed,
        }
    }
}

pub struct Hold<'a> {
    switch: &'a ChainSwitch,
    pub batches_passed: u64,
}

impl Hold<'_> {
    /// Sets the chain for all later batches.
    pub fn swap(&self, chain: Arc<CompiledChain>) {
        self.switch.setting.lock().chain = chain;
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.switch.setting.lock().is_held = false;
        self.switch.released.notify_all();
    }
}

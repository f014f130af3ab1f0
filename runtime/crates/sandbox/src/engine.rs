//! Engines, and loading guests into them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine};
use weir_model::{Error, Result};

use crate::cache::CodeCache;
use crate::limits::bytes;
use crate::wrap::{componentize, is_core_module};
use crate::{Guest, Limits};

/// How often a running guest's time is checked.
pub(crate) const TICK: Duration = Duration::from_millis(10);
/// Stack for host functions, beyond the guest's own.
const HOST_STACK: usize = 1 << 20;

pub struct Sandbox {
    reactor: Handle,
    cache: Option<CodeCache>,
    /// The stack limit is a setting of the engine, so there is one engine for each.
    engines: Mutex<HashMap<ByteSize, Engine>>,
    /// By the digest of their file, and their engine.
    guests: Mutex<HashMap<(String, ByteSize), Weak<Guest>>>,
}

impl Sandbox {
    /// `reactor` keeps time for sleeping guests. Guests run on the calling thread, which must not
    /// be one of the reactor's.
    pub fn new(reactor: Handle, cache_folder: Option<&Path>) -> Self {
        let cache = cache_folder.and_then(|folder| {
            let warn = |error: &_| {
                tracing::warn!("not using the code cache {}: {error}", folder.display())
            };
            CodeCache::open(folder).inspect_err(warn).ok()
        });
        Self {
            reactor,
            cache,
            engines: Mutex::default(),
            guests: Mutex::default(),
        }
    }

    /// Takes a component or a core module. While a guest is in use, loading it again costs only a digest.
    pub fn load(&self, wasm: &[u8], limits: &Limits) -> Result<Arc<Guest>> {
        limits.check()?;
        limits.admit_component(wasm.len() as u64)?;
        let is_core = is_core_module(wasm)?;
        let which = (hex::encode(Sha256::digest(wasm)), limits.stack);
        if let Some(guest) = self.guests.lock().get(&which).and_then(Weak::upgrade) {
            return Ok(guest);
        }
        let engine = self.engine(limits.stack)?;
        let compile = || {
            let wrapped = is_core.then(|| componentize(wasm)).transpose()?;
            Component::new(&engine, wrapped.as_deref().unwrap_or(wasm)).map_err(|error| {
                Error::usage(format!(
                    "this is not a valid WebAssembly component: {}",
                    error.root_cause()
                ))
                .remedy("build it again")
            })
        };
        let component = match &self.cache {
            Some(cache) => cache.get_or(&engine, &which.0, compile)?,
            None => compile()?,
        };
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(unavailable)?;
        let guest = Arc::new(Guest::new(
            &linker,
            &component,
            self.reactor.clone(),
            limits,
        )?);
        let mut guests = self.guests.lock();
        guests.retain(|_, guest| guest.strong_count() > 0);
        guests.insert(which, Arc::downgrade(&guest));
        Ok(guest)
    }

    fn engine(&self, stack: ByteSize) -> Result<Engine> {
        let mut engines = self.engines.lock();
        if let Some(engine) = engines.get(&stack) {
            return Ok(engine.clone());
        }
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .wasm_backtrace_max_frames(None);
        config
            .max_wasm_stack(bytes(stack))
            .async_stack_size(bytes(stack) + HOST_STACK);
        let engine = Engine::new(&config).map_err(unavailable)?;
        let weak = engine.weak();
        // A thread of its own, so that time limits hold however busy the reactor is.
        let tick = move || {
            while weak
                .upgrade()
                .map(|engine| engine.increment_epoch())
                .is_some()
            {
                std::thread::sleep(TICK);
            }
        };
        std::thread::Builder::new()
            .name("guest-clock".into())
            .spawn(tick)
            .map_err(unavailable)?;
        Ok(engines.entry(stack).or_insert(engine).clone())
    }
}

fn unavailable(error: impl std::fmt::Display) -> Error {
    Error::fatal(format!("cannot start the WebAssembly engine: {error}"))
}

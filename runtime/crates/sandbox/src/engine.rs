//! Engines, and loading guests into them.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine};
use weir_model::{Error, Result};

use crate::cache::CodeCache;
use crate::limits::bytes;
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
}

impl Sandbox {
    /// `reactor` keeps time for sleeping guests. Guests run on the calling thread, which must not
    /// be one of the reactor's.
    pub fn new(reactor: Handle, cache_folder: Option<&Path>) -> Self {
        let cache = cache_folder.and_then(|folder| {
            let warn = |error: &_| tracing::warn!("not using the code cache {}: {error}", folder.display());
            CodeCache::open(folder).inspect_err(warn).ok()
        });
        Self { reactor, cache, engines: Mutex::default() }
    }

    pub fn load_file(&self, path: &Path, limits: &Limits) -> Result<Arc<Guest>> {
        let mut wasm = Vec::new();
        let read = File::open(path).and_then(|file| file.take(limits.component.as_u64() + 1).read_to_end(&mut wasm));
        read.map_err(|error| {
            Error::usage(format!("cannot read the transform {}: {error}", path.display()))
                .remedy("give the path of a built .wasm component, or the name of a standard transform")
        })?;
        self.load(&wasm, limits).map_err(|error| error.within(path.display()))
    }

    pub fn load(&self, wasm: &[u8], limits: &Limits) -> Result<Arc<Guest>> {
        limits.check()?;
        if wasm.len() > bytes(limits.component) {
            return Err(Error::usage(format!("the file is larger than {}", limits.component))
                .remedy("strip its debug information, or raise the step's limits.component"));
        }
        match wasm {
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
                return Err(Error::usage("this is a core WebAssembly module, not a component")
                    .remedy("wrap it, for example with `wasm-tools component new`"));
            }
            _ => return Err(Error::usage("this is not a WebAssembly file").remedy("give the built .wasm component")),
        }
        let engine = self.engine(limits.stack)?;
        let component = match &self.cache {
            Some(cache) => cache.compile(&engine, wasm),
            None => Component::new(&engine, wasm),
        };
        let component = component.map_err(|error| {
            Error::usage(format!("this is not a valid WebAssembly component: {}", error.root_cause()))
                .remedy("build it again")
        })?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).map_err(unavailable)?;
        Guest::new(&linker, &component, self.reactor.clone(), limits).map(Arc::new)
    }

    fn engine(&self, stack: ByteSize) -> Result<Engine> {
        let mut engines = self.engines.lock();
        if let Some(engine) = engines.get(&stack) {
            return Ok(engine.clone());
        }
        let mut config = Config::new();
        config.epoch_interruption(true).wasm_backtrace_max_frames(None);
        config.max_wasm_stack(bytes(stack)).async_stack_size(bytes(stack) + HOST_STACK);
        let engine = Engine::new(&config).map_err(unavailable)?;
        let weak = engine.weak();
        // A thread of its own, so that time limits hold however busy the reactor is.
        let tick = move || {
            while weak.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                std::thread::sleep(TICK);
            }
        };
        std::thread::Builder::new().name("guest-clock".into()).spawn(tick).map_err(unavailable)?;
        Ok(engines.entry(stack).or_insert(engine).clone())
    }
}

fn unavailable(error: impl std::fmt::Display) -> Error {
    Error::fatal(format!("cannot start the WebAssembly engine: {error}"))
}

//! All that one instance of a guest can reach: a WASI with no files or network, and bounded memory.

use wasmtime::ResourceLimiter;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::fault::Fault;
use crate::limits::{Limits, size_in_bytes};
use crate::stdio::CapturedOutput;

/// Each memory reserves gigabytes of address space, so their number has a bound of its own.
const MAX_MEMORIES: usize = 8;
const MAX_CORE_INSTANCES: usize = 256;
const MAX_TABLES: usize = 256;
const TABLE_ELEMENT_BYTES: usize = size_of::<usize>();
/// The most random bytes that a guest can ask for at once.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub struct HostState {
    wasi: WasiCtx,
    resources: ResourceTable,
    memory_left: usize,
}

impl HostState {
    pub fn new(limits: &Limits, output: &CapturedOutput) -> Self {
        // No folder, variable or argument is added, and the network is switched off as a whole.
        let wasi = WasiCtx::builder()
            .stdout(output.clone())
            .stderr(output.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .build();
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(limits.handles);
        Self {
            wasi,
            resources,
            memory_left: size_in_bytes(limits.memory),
        }
    }

    /// Traps at the limit. Refusing would let the guest go on short of memory, and hide the cause.
    fn take_memory(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_left = self.memory_left.checked_sub(bytes).ok_or(Fault::Memory)?;
        Ok(true)
    }
}

impl WasiView for HostState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.resources,
        }
    }
}

impl ResourceLimiter for HostState {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take_memory(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let new_elements = desired.saturating_sub(current);
        self.take_memory(new_elements.saturating_mul(TABLE_ELEMENT_BYTES))
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

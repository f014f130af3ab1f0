//! One running copy of a guest, with every call under the step's limits.

use std::fmt;

use tokio::runtime::Handle;
use wasmtime::component::{
    ComponentNamedList, Lift, Lower, ResourceAny, ResourceTable, ResourceTableError, TypedFunc,
};
use wasmtime::{ResourceLimiter, Store, Trap};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use crate::abi::{INTERFACE, LentEvent, Outcome, Plan, Table};
use crate::engine::TICK;
use crate::limits::bytes;
use crate::output::Output;
use crate::{Guest, Limits};

/// A batch may log this many events' worth. One that logs more is split until it fits.
const MOST_LOGGING_EVENTS: usize = 16;
/// Each memory reserves gigabytes of address space, so their number has a bound of its own.
const MAX_MEMORIES: usize = 8;
const MAX_CORE_ITEMS: usize = 256;

/// Why a call did not return. The instance is of no further use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Time,
    Memory,
    Stack,
    Handles,
    Log,
    Output,
    Outcomes {
        given: usize,
        returned: usize,
    },
    Exit,
    Trap(Trap),
    /// Wasmtime's words can quote numbers that the guest chose, so they are not passed on.
    BadValue,
    Interface(String),
}

impl Fault {
    /// Completes a sentence about the guest.
    pub fn explain(&self, limits: &Limits) -> String {
        match self {
            Self::Time => {
                format!(
                    "ran past its time limit of {} (limits.time)",
                    humantime::format_duration(limits.time)
                )
            }
            Self::Memory => format!(
                "asked for more than its memory limit of {} (limits.memory)",
                limits.memory
            ),
            Self::Stack => format!("overflowed its stack of {} (limits.stack)", limits.stack),
            Self::Handles => format!("held more than {} handles (limits.handles)", limits.handles),
            Self::Log => format!(
                "wrote more than {} to its standard output and error (limits.log)",
                limits.log
            ),
            Self::Output => format!("returned more than {} (limits.output)", limits.output),
            Self::Outcomes { given, returned } => {
                format!(
                    "returned too {} outcomes; there must be one for each event",
                    if returned < given { "few" } else { "many" }
                )
            }
            Self::Exit => "called exit".into(),
            Self::Trap(Trap::UnreachableCodeReached) => {
                "trapped, as a panic or an uncaught exception does".into()
            }
            Self::Trap(trap) => format!("trapped ({trap})"),
            Self::BadValue => "passed a value that the interface does not allow".into(),
            Self::Interface(detail) => format!("does not match {INTERFACE}: {detail}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Fault {}

impl From<wasmtime::Error> for Fault {
    fn from(error: wasmtime::Error) -> Self {
        if let Some(fault) = error.downcast_ref::<Self>() {
            return fault.clone();
        }
        // Wasmtime has no public type for two of its limits. A test of each pins the words.
        let text = error.root_cause().to_string();
        match error.downcast_ref::<Trap>() {
            Some(Trap::Interrupt) => Self::Time,
            Some(Trap::StackOverflow) => Self::Stack,
            Some(trap) => Self::Trap(*trap),
            None if error.is::<I32Exit>() => Self::Exit,
            None if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => Self::Handles,
            None if text.contains("handle limit exceeded") => Self::Handles,
            None if text.contains("too much data is being copied") => Self::Output,
            None => Self::BadValue,
        }
    }
}

pub struct Host {
    wasi: WasiCtx,
    table: ResourceTable,
    memory_left: usize,
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

impl Host {
    /// Refusing would let the guest carry on short of memory, and hide the cause. So this traps.
    fn take_memory(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.memory_left = self.memory_left.checked_sub(bytes).ok_or(Fault::Memory)?;
        Ok(true)
    }
}

impl ResourceLimiter for Host {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take_memory(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take_memory(
            desired
                .saturating_sub(current)
                .saturating_mul(size_of::<usize>()),
        )
    }

    fn instances(&self) -> usize {
        MAX_CORE_ITEMS
    }

    fn tables(&self) -> usize {
        MAX_CORE_ITEMS
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

type Bind<'a> = TypedFunc<(&'a str, &'a str, &'a Table), (Result<ResourceAny, String>,)>;
type Apply<'a> = TypedFunc<(ResourceAny, &'a [LentEvent<'a>]), (Vec<Outcome>,)>;

pub struct Instance {
    caller: Caller,
    describe: TypedFunc<(), (String,)>,
    bind: Bind<'static>,
    plan: TypedFunc<(ResourceAny,), (Plan,)>,
    apply: Apply<'static>,
}

impl Instance {
    pub fn new(guest: &Guest, limits: &Limits) -> Result<Self, Fault> {
        let mut caller = Caller::new(guest, limits);
        let instance = caller.call(1, async |store| guest.linked.instantiate_async(store).await)?;
        let store = &mut caller.store;
        Ok(Self {
            describe: export(store, instance, "describe")?,
            bind: export(store, instance, "[static]transform.bind")?,
            plan: export(store, instance, "[method]transform.plan")?,
            apply: export(store, instance, "[method]transform.apply")?,
            caller,
        })
    }

    pub fn describe(&mut self) -> Result<String, Fault> {
        Ok(self
            .caller
            .call(1, async |store| self.describe.call_async(store, ()).await)?
            .0)
    }

    /// The inner error is the guest's own refusal.
    pub fn bind(
        &mut self,
        name: &str,
        config: &str,
        table: &Table,
    ) -> Result<Result<(ResourceAny, Plan), String>, Fault> {
        let bind: Bind<'_> = self.bind;
        self.caller.call(1, async |store| {
            match bind.call_async(&mut *store, (name, config, table)).await?.0 {
                Ok(handle) => Ok(Ok((
                    handle,
                    self.plan.call_async(store, (handle,)).await?.0,
                ))),
                Err(refusal) => Ok(Err(refusal)),
            }
        })
    }

    pub fn apply(
        &mut self,
        handle: ResourceAny,
        events: &[LentEvent<'_>],
    ) -> Result<Vec<Outcome>, Fault> {
        let apply: Apply<'_> = self.apply;
        let (outcomes,) = self.caller.call(events.len(), async |store| {
            apply.call_async(store, (handle, events)).await
        })?;
        if outcomes.len() != events.len() {
            return Err(Fault::Outcomes {
                given: events.len(),
                returned: outcomes.len(),
            });
        }
        Ok(outcomes)
    }

    pub fn release(&mut self, handle: ResourceAny) -> Result<(), Fault> {
        self.caller
            .call(1, async |store| handle.resource_drop_async(store).await)
    }

    /// What the guest has printed since this was last called.
    pub fn take_output(&self) -> Vec<u8> {
        self.caller.output.take()
    }
}

fn export<P, R>(
    store: &mut Store<Host>,
    instance: wasmtime::component::Instance,
    name: &str,
) -> Result<TypedFunc<P, R>, Fault>
where
    P: ComponentNamedList + Lower,
    R: ComponentNamedList + Lift,
{
    let interface = instance.get_export_index(&mut *store, None, INTERFACE);
    let index = instance.get_export_index(&mut *store, interface.as_ref(), name);
    let index = index.ok_or_else(|| Fault::Interface(format!("`{name}` is missing")))?;
    instance
        .get_typed_func(store, index)
        .map_err(|error| Fault::Interface(format!("`{name}`: {}", error.root_cause())))
}

struct Caller {
    store: Store<Host>,
    output: Output,
    reactor: Handle,
    limits: Limits,
}

impl Caller {
    fn new(guest: &Guest, limits: &Limits) -> Self {
        let output = Output::default();
        // No folder, variable or argument is added, and the network is switched off as a whole.
        let wasi = WasiCtx::builder()
            .stdout(output.clone())
            .stderr(output.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(1 << 20)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles);
        let mut store = Store::new(
            guest.linked.engine(),
            Host {
                wasi,
                table,
                memory_left: bytes(limits.memory),
            },
        );
        store.limiter(|host| host);
        store.set_max_component_handles(limits.handles);
        Self {
            store,
            output,
            reactor: guest.reactor.clone(),
            limits: *limits,
        }
    }

    /// The epoch stops a guest that computes for too long, and the timer one that sleeps.
    fn call<T>(
        &mut self,
        events: usize,
        call: impl AsyncFnOnce(&mut Store<Host>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.output
            .allow(bytes(self.limits.log) * events.min(MOST_LOGGING_EVENTS));
        self.store
            .set_hostcall_fuel(bytes(self.limits.output) + events * size_of::<Outcome>());
        self.store
            .set_epoch_deadline(self.limits.time.div_duration_f64(TICK) as u64 + 1);
        let limited = async { tokio::time::timeout(self.limits.time, call(&mut self.store)).await };
        Ok(self.reactor.block_on(limited).map_err(|_| Fault::Time)??)
    }
}

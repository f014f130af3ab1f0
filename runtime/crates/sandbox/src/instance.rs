//! One running copy of a guest, with every call under the step's limits.

use std::cmp::Ordering;

use tokio::runtime::Handle;
use wasmtime::Store;
use wasmtime::component::{ComponentNamedList, InstancePre, Lift, Lower, ResourceAny, TypedFunc};

use crate::abi::{INTERFACE, LentEvent, Outcome, Plan, Table};
use crate::fault::Fault;
use crate::host::HostState;
use crate::limits::{CLOCK_TICK, Limits, size_in_bytes};
use crate::stdio::CapturedOutput;

/// One call may log this many events' worth. A call that logs more is split until it fits.
const MAX_LOGGING_EVENTS: usize = 16;

type BindFunc<'a> = TypedFunc<(&'a str, &'a str, &'a Table), (Result<ResourceAny, String>,)>;
type ApplyFunc<'a> = TypedFunc<(ResourceAny, &'a [LentEvent<'a>]), (Vec<Outcome>,)>;

/// A compiled component with its imports resolved, from which instances are made.
pub struct LinkedComponent {
    pub component: InstancePre<HostState>,
    /// Keeps time for a guest that sleeps.
    pub reactor: Handle,
}

/// What a guest says to being bound to a table.
pub enum BindAnswer {
    Accepted {
        resource: ResourceAny,
        plan: Box<Plan>,
    },
    /// The guest's own reason, such as a mistake in its settings.
    Refused(String),
}

pub struct Instance {
    store: LimitedStore,
    describe: TypedFunc<(), (String,)>,
    bind: BindFunc<'static>,
    plan: TypedFunc<(ResourceAny,), (Plan,)>,
    apply: ApplyFunc<'static>,
}

impl Instance {
    pub fn new(linked: &LinkedComponent, limits: &Limits) -> Result<Self, Fault> {
        let mut store = LimitedStore::new(linked, limits);
        let instance = store.call(async |store| linked.component.instantiate_async(store).await)?;
        Ok(Self {
            describe: store.export(instance, "describe")?,
            bind: store.export(instance, "[static]transform.bind")?,
            plan: store.export(instance, "[method]transform.plan")?,
            apply: store.export(instance, "[method]transform.apply")?,
            store,
        })
    }

    /// Returns the guest's description of its transforms, as JSON.
    pub fn describe(&mut self) -> Result<String, Fault> {
        let (json,) = self
            .store
            .call(async |store| self.describe.call_async(store, ()).await)?;
        Ok(json)
    }

    pub fn bind(
        &mut self,
        transform: &str,
        config: &str,
        table: &Table,
    ) -> Result<BindAnswer, Fault> {
        let bind: BindFunc<'_> = self.bind;
        self.store.call(async |store| {
            let (answer,) = bind
                .call_async(&mut *store, (transform, config, table))
                .await?;
            let resource = match answer {
                Ok(resource) => resource,
                Err(reason) => return Ok(BindAnswer::Refused(reason)),
            };
            let (plan,) = self.plan.call_async(store, (resource,)).await?;
            Ok(BindAnswer::Accepted {
                resource,
                plan: Box::new(plan),
            })
        })
    }

    /// Returns one outcome for each event.
    pub fn apply(
        &mut self,
        resource: ResourceAny,
        events: &[LentEvent<'_>],
    ) -> Result<Vec<Outcome>, Fault> {
        let apply: ApplyFunc<'_> = self.apply;
        let (outcomes,) = self.store.call_for_events(events.len(), async |store| {
            apply.call_async(store, (resource, events)).await
        })?;
        match outcomes.len().cmp(&events.len()) {
            Ordering::Less => Err(Fault::TooFewOutcomes),
            Ordering::Equal => Ok(outcomes),
            Ordering::Greater => Err(Fault::TooManyOutcomes),
        }
    }

    pub fn release(&mut self, resource: ResourceAny) -> Result<(), Fault> {
        self.store
            .call(async |store| resource.resource_drop_async(store).await)
    }

    /// Returns what the guest has printed since this was last called.
    pub fn take_output(&self) -> Vec<u8> {
        self.store.output.take()
    }
}

/// A Wasmtime store that sets the step's limits afresh for each call.
struct LimitedStore {
    store: Store<HostState>,
    output: CapturedOutput,
    reactor: Handle,
    limits: Limits,
}

impl LimitedStore {
    fn new(linked: &LinkedComponent, limits: &Limits) -> Self {
        let output = CapturedOutput::default();
        let mut store = Store::new(linked.component.engine(), HostState::new(limits, &output));
        store.limiter(|host| host);
        store.set_max_component_handles(limits.handles);
        Self {
            store,
            output,
            reactor: linked.reactor.clone(),
            limits: *limits,
        }
    }

    fn export<Params, Results>(
        &mut self,
        instance: wasmtime::component::Instance,
        name: &str,
    ) -> Result<TypedFunc<Params, Results>, Fault>
    where
        Params: ComponentNamedList + Lower,
        Results: ComponentNamedList + Lift,
    {
        let interface = instance.get_export_index(&mut self.store, None, INTERFACE);
        let Some(index) = instance.get_export_index(&mut self.store, interface.as_ref(), name)
        else {
            return Err(Fault::Interface(format!("`{name}` is missing")));
        };
        instance
            .get_typed_func(&mut self.store, index)
            .map_err(|error| Fault::Interface(format!("`{name}`: {}", error.root_cause())))
    }

    /// Makes a call that has no events, under the limits for one event.
    fn call<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Store<HostState>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.call_for_events(1, call)
    }

    fn call_for_events<T>(
        &mut self,
        events: usize,
        call: impl AsyncFnOnce(&mut Store<HostState>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let limits = &self.limits;
        let log_bytes = size_in_bytes(limits.log) * events.min(MAX_LOGGING_EVENTS);
        self.output.set_limit(log_bytes);
        // Wasmtime counts as fuel the bytes that it copies out of the guest.
        let returned_bytes = size_in_bytes(limits.output) + events * size_of::<Outcome>();
        self.store.set_hostcall_fuel(returned_bytes);
        // The epoch stops a guest that computes for too long, and the timer one that sleeps.
        let ticks = limits.time.div_duration_f64(CLOCK_TICK) as u64 + 1;
        self.store.set_epoch_deadline(ticks);
        let timed = async { tokio::time::timeout(limits.time, call(&mut self.store)).await };
        match self.reactor.block_on(timed) {
            Ok(result) => result.map_err(Fault::from),
            Err(_elapsed) => Err(Fault::Time),
        }
    }
}

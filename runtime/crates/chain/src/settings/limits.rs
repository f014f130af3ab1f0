//! A step's `limits`: what it may use.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_config::{Count, FromNode, Node, Size, TimeSpan, setting};
use weir_model::Result;
use weir_sandbox::Limits;

/// The value of `limits`, with the defaults filled in and each limit within its range.
#[derive(Clone, Copy, Debug, Default)]
pub struct LimitsSetting(pub Limits);

#[derive(Deserialize, JsonSchema)]
struct LimitKeys {
    /// The most memory that one instance of the step may have.
    memory: Option<Size>,
    /// The longest time that one call may take.
    time: Option<TimeSpan>,
    /// The size of the step's stack.
    stack: Option<Size>,
    /// The most resources that the step may hold at once. Each table takes one.
    handles: Option<Count<1, { Limits::MAX_COUNT }>>,
    /// The most that the step may print for one event.
    log: Option<Size>,
    /// The most events that the step may split one event into.
    events: Option<Count<1, { Limits::MAX_COUNT }>>,
    /// The most bytes that the step may return for one event.
    output: Option<Size>,
    /// The largest that the step's .wasm file may be.
    component: Option<Size>,
}

impl FromNode for LimitsSetting {
    fn from_node(node: &Node) -> Result<Self> {
        let keys: LimitKeys = node.read()?;
        let default = Limits::default();
        let limits = Limits {
            memory: keys.memory.map_or(default.memory, |size| size.0),
            time: keys.time.map_or(default.time, |time| time.0),
            stack: keys.stack.map_or(default.stack, |size| size.0),
            handles: keys.handles.map_or(default.handles, |count| count.0),
            log: keys.log.map_or(default.log, |size| size.0),
            events: keys.events.map_or(default.events, |count| count.0),
            output: keys.output.map_or(default.output, |size| size.0),
            component: keys.component.map_or(default.component, |size| size.0),
        };
        limits.check().map_err(|error| error.within(&node.place))?;
        Ok(Self(limits))
    }
}

setting!(LimitsSetting, LimitKeys);

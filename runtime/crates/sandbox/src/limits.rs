//! The limits on what one step may use, and the range that each may be set within.

use std::time::Duration;

use bytesize::ByteSize;
use weir_model::{Error, Result};

/// How often a running guest's time is checked.
pub const CLOCK_TICK: Duration = Duration::from_millis(10);
const MIN_TIME: Duration = Duration::from_millis(10);
const MAX_TIME: Duration = Duration::from_secs(3600);

/// A step's `limits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of all memories and tables of one instance.
    pub memory: ByteSize,
    /// The time for one call, sleep included.
    pub time: Duration,
    pub stack: ByteSize,
    /// The resources held at once, among them one for each bound table.
    pub handles: usize,
    /// The bytes of standard output and error for one event.
    pub log: ByteSize,
    /// The events that one event may be split into.
    pub events: usize,
    /// The bytes returned for one event.
    pub output: ByteSize,
    /// The size of the `.wasm` file.
    pub component: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: ByteSize::mib(128),
            time: Duration::from_secs(2),
            stack: ByteSize::mib(1),
            handles: 20_000,
            log: ByteSize::kib(64),
            events: 1000,
            output: ByteSize::mib(16),
            component: ByteSize::mib(64),
        }
    }
}

impl Limits {
    /// The most that `handles` and `events` may be set to.
    pub const MAX_COUNT: usize = 1_000_000;

    /// Refuses a file of this size if it is over the limit.
    pub fn admit_component(&self, bytes: u64) -> Result<()> {
        if bytes > self.component.as_u64() {
            let cause = format!("the file is larger than {}", self.component);
            return Err(Error::usage(cause)
                .remedy("strip its debug information, or raise the step's limits.component"));
        }
        Ok(())
    }

    /// Checks that each size, and the time, is within the range that it may be set to.
    pub fn check(&self) -> Result<()> {
        check_size("memory", self.memory, ByteSize::kib(64), ByteSize::gib(4))?;
        check_size("stack", self.stack, ByteSize::kib(64), ByteSize::mib(64))?;
        check_size("log", self.log, ByteSize::b(0), ByteSize::mib(16))?;
        check_size("output", self.output, ByteSize::kib(1), ByteSize::gib(1))?;
        check_size(
            "component",
            self.component,
            ByteSize::kib(1),
            ByteSize::gib(1),
        )?;
        if self.time < MIN_TIME || self.time > MAX_TIME {
            return Err(Error::usage("limits.time must be from 10ms to 1h"));
        }
        Ok(())
    }
}

fn check_size(name: &str, size: ByteSize, min: ByteSize, max: ByteSize) -> Result<()> {
    if size < min || size > max {
        return Err(Error::usage(format!(
            "limits.{name} must be from {min} to {max}"
        )));
    }
    Ok(())
}

pub fn size_in_bytes(size: ByteSize) -> usize {
    usize::try_from(size.as_u64()).unwrap_or(usize::MAX)
}

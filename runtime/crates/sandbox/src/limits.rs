//! What one step may use.

use std::time::Duration;

use bytesize::ByteSize;
use weir_model::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// All memories and tables of one instance.
    pub memory: ByteSize,
    /// One call, sleep included.
    pub time: Duration,
    pub stack: ByteSize,
    /// Resources held at once, among them one for each bound table.
    pub handles: usize,
    /// Standard output and error, for one event.
    pub log: ByteSize,
    /// Events out for one event in.
    pub events: usize,
    /// Bytes returned for one event.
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

    pub fn admit_component(&self, bytes: u64) -> Result<()> {
        match bytes > self.component.as_u64() {
            true => Err(
                Error::usage(format!("the file is larger than {}", self.component))
                    .remedy("strip its debug information, or raise the step's limits.component"),
            ),
            false => Ok(()),
        }
    }

    pub fn check(&self) -> Result<()> {
        let sizes = [
            ("memory", self.memory, ByteSize::kib(64), ByteSize::gib(4)),
            ("stack", self.stack, ByteSize::kib(64), ByteSize::mib(64)),
            ("log", self.log, ByteSize::b(0), ByteSize::mib(16)),
            ("output", self.output, ByteSize::kib(1), ByteSize::gib(1)),
            (
                "component",
                self.component,
                ByteSize::kib(1),
                ByteSize::gib(1),
            ),
        ];
        let outside = |name, least: &dyn ToString, most: &dyn ToString| {
            Err(Error::usage(format!(
                "limits.{name} must be from {} to {}",
                least.to_string(),
                most.to_string()
            )))
        };
        for (name, size, least, most) in sizes {
            if !(least..=most).contains(&size) {
                return outside(name, &least, &most);
            }
        }
        if !(Duration::from_millis(10)..=Duration::from_secs(3600)).contains(&self.time) {
            return outside("time", &"10ms", &"1h");
        }
        Ok(())
    }
}

pub(crate) fn bytes(size: ByteSize) -> usize {
    usize::try_from(size.as_u64()).unwrap_or(usize::MAX)
}

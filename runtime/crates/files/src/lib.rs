//! JSON Lines in, and JSON Lines out: the source that reads a file, a pipe or standard input, and
//! the target that prints messages on standard output.
//!
//! Neither needs a server, so trials and test cases run on these.

mod source;
mod stdout;

use weir_config::Keys;
use weir_connector::{SourceKind, TargetKind};
use weir_formats::messages::{MessageSettings, OutputSettings};

pub use self::source::script;

/// The source for whatever is no URL: a path, or `-` for standard input.
pub const SOURCE: SourceKind = SourceKind {
    schemes: &[],
    keys: source::keys,
    build: source::build,
};

/// Standard output. It shows the messages that Kafka would get, and so has Kafka's section. Any
/// pipeline can mean it, so it must be registered last.
pub const TARGET: TargetKind = TargetKind {
    section: "kafka",
    keys: Keys::of::<MessageSettings>,
    output_keys: Keys::of::<OutputSettings>,
    is_meant_by: |_| true,
    build: stdout::build,
};

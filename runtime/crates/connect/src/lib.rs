//! What Weir knows of Kafka Connect: a connector's properties, the classes of Debezium's
//! connectors, and the importer, which turns such a connector into a pipeline.
//!
//! `runtime import` prints the importer's [`Document`] as a pipeline file. `runtime serve` runs
//! it directly.

mod class;
mod import;
mod name;
mod properties;

pub use self::class::{MARIADB, MYSQL, POSTGRES, short_class_name};
pub use self::import::{Document, Refusal, Start, explain_refusals, import};
pub use self::name::pipeline_name;
pub use self::properties::{Properties, parse_properties};

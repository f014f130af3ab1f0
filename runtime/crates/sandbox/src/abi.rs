//! The types of the guest interface, generated from `wit/transform.wit`, which documents them.

use wasmtime::component::{ComponentType, Lower};

wasmtime::component::bindgen!({
    path: "wit",
    world: "transformer",
    additional_derives: [PartialEq],
});

pub use self::weir::transform::types::*;

/// The interface that every transform exports.
pub const INTERFACE: &str = "weir:transform/step@1.0.0";
/// The interface's definition.
pub const WIT: &str = include_str!("../wit/transform.wit");
/// The remedy for a file that does not match the interface.
pub const BUILD_AGAIN: &str =
    "build it with a Weir SDK, or against the `transformer` world of Weir's WIT";

/// An `event` that borrows its text, to save an allocation for each string.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct LentEvent<'a> {
    pub operation: Operation,
    #[component(name = "timestamp-micros")]
    pub timestamp_micros: i64,
    pub data: Option<&'a str>,
    #[component(name = "old-data")]
    pub old_data: Option<&'a str>,
    pub key: Option<Payload>,
    pub topic: Option<&'a str>,
    pub partition: Option<u32>,
    pub headers: Option<Vec<Header>>,
    pub metadata: Option<String>,
    pub body: Option<Payload>,
    pub extra: Option<&'a str>,
}

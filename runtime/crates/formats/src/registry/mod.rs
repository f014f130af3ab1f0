//! Confluent's schema registry: its settings, its API, and the HTTP that carries it.

mod client;
mod http;
mod settings;
#[cfg(test)]
mod tests;
mod tls;

pub use self::client::{OfferedSchema, RegisteredSchema, Registry, SchemaMode, SchemaType};
pub use self::settings::RegistrySetting;

/// The first byte of a message in Confluent's wire format. The schema's id follows it.
pub const MAGIC_BYTE: u8 = 0;

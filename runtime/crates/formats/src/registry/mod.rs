//! Confluent's schema registry: its settings, its API, and the HTTP that carries it.

mod client;
mod http;
mod settings;
mod tls;

pub use self::client::{OfferedSchema, RegisteredSchema, Registry, SchemaMode, SchemaType};
pub use self::settings::RegistrySetting;

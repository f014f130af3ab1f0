//! Client settings and security, shared by all that talks to Kafka.

mod health;
mod producer;
mod settings;

pub use health::{Health, probe};
pub use producer::ProducerSettings;
pub use settings::{ClientCertificate, Connection, Mechanism, Sasl, Tls};

//! Client settings and security, shared by all that talks to Kafka.

mod health;
mod probe;
mod producer;
mod settings;
mod symptom;

pub use health::Health;
pub use probe::{probe, unusable};
pub use producer::{ProducerSettings, Throughput};
pub use settings::{ClientCertificate, Connection, Mechanism, Sasl, Tls};

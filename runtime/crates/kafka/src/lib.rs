//! Client settings and security, shared by all that talks to Kafka.

mod admin;
mod consumer;
mod group;
mod health;
mod probe;
mod producer;
mod reader;
mod settings;
mod symptom;

pub use admin::Admin;
pub use consumer::{ConsumerSettings, Place, Selection};
pub use group::{Change, Member};
pub use health::Health;
pub use probe::{identify, unusable};
pub use producer::{ProducerSettings, Throughput};
pub use reader::{Offsets, Polled, Reader, list_of};
pub use settings::{ClientCertificate, Connection, Mechanism, Sasl, Tls};

//! Client settings and security, shared by all that talks to Kafka.

mod consumer;
mod health;
mod probe;
mod producer;
mod reader;
mod settings;
mod symptom;

pub use consumer::{ConsumerSettings, Place, Selection};
pub use health::Health;
pub use probe::{identify, unusable};
pub use producer::{ProducerSettings, Throughput};
pub use reader::{Offsets, Polled, Reader};
pub use settings::{ClientCertificate, Connection, Mechanism, Sasl, Tls};

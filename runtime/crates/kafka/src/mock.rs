//! librdkafka's in-process broker, for `runtime demo`.
//!
//! It keeps little in memory and enforces neither limits nor transactions, so it proves nothing
//! about delivery.

use rdkafka::error::KafkaError;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use weir_model::{Error, Result};

use crate::client::Connection;

/// One broker on a loopback port, until this is dropped.
pub struct MockBroker {
    cluster: MockCluster<'static, DefaultProducerContext>,
}

impl MockBroker {
    /// Starts the broker with a topic that has one partition.
    pub fn with_topic(topic: &str) -> Result<Self> {
        let failed = |error: KafkaError| Error::fatal(error.to_string());
        let brokers = 1;
        let partitions = 1;
        let cluster = MockCluster::new(brokers).map_err(failed)?;
        cluster
            .create_topic(topic, partitions, brokers)
            .map_err(failed)?;
        Ok(Self { cluster })
    }

    /// Returns its `host:port`.
    pub fn address(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    pub fn connection(&self) -> Connection {
        Connection {
            bootstrap: vec![self.address()],
            client_id: "weir-demo".into(),
            ..Connection::default()
        }
    }
}

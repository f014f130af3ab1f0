//! Throwaway Apache Kafka clusters in KRaft mode. Every node is a broker and a controller; nodes count from 1.

mod reader;
mod secure;
mod topics;

use std::fs;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;

pub use self::reader::{Record, TopicReader};
pub use self::secure::SecureKafka;
use crate::shared::Shared;
use crate::{Finished, Jvm, Port, Process, Proxy, Workdir, java};

const PROPERTIES: &str = "
process.roles=broker,controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=8388608
broker.heartbeat.interval.ms=250
";

/// The time allowed for one request inside a loop that tries again.
const REQUEST_TIME: Duration = Duration::from_secs(2);

pub struct KafkaBuilder {
    nodes: usize,
    proxied: bool,
    /// Names and protocols.
    listeners: Vec<(&'static str, &'static str)>,
    files: Vec<(&'static str, String)>,
    format_arguments: Vec<String>,
    properties: String,
    jvm: Jvm,
}

impl KafkaBuilder {
    /// With three or more, topics have three replicas, of which two must be in sync.
    pub fn nodes(mut self, count: usize) -> Self {
        self.nodes = count;
        self
    }

    /// Gives every node a second listener, which it advertises behind a [`Proxy`]: see [`Kafka::proxies`].
    pub fn proxied(mut self) -> Self {
        self.proxied = true;
        self
    }

    /// Gives every node a further listener: see [`Kafka::listener`].
    pub fn listener(mut self, name: &'static str, protocol: &'static str) -> Self {
        self.listeners.push((name, protocol));
        self
    }

    /// A file that properties can name.
    pub fn file(mut self, name: &'static str, contents: String) -> Self {
        self.files.push((name, contents));
        self
    }

    /// Sets a property on every node.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties += &format!("{name}={value}\n");
        self
    }

    pub fn jvm(mut self, jvm: Jvm) -> Self {
        self.jvm = jvm;
        self
    }

    pub fn start(self) -> Kafka {
        let node = |id| {
            let proxied = self
                .proxied
                .then(Port::reserve)
                .map(|port| (Proxy::start(port.number()), port));
            let listeners = self
                .listeners
                .iter()
                .map(|&(name, _)| (name, Port::reserve()))
                .collect();
            Node {
                id,
                client: Port::reserve(),
                controller: Port::reserve(),
                proxied,
                listeners,
                process: Mutex::new(None),
            }
        };
        let kafka = Kafka {
            nodes: (1..=self.nodes).map(node).collect(),
            folder: Workdir::new("kafka"),
            jvm: self.jvm,
        };
        self.files
            .iter()
            .for_each(|(name, contents)| _ = kafka.folder.write(name, contents));
        for node in &kafka.nodes {
            kafka.folder.write(
                &node.properties_file(),
                self.properties_of(node, &kafka.nodes),
            );
        }
        kafka.format(&self.format_arguments);
        kafka.start();
        kafka
    }

    fn properties_of(&self, node: &Node, nodes: &[Node]) -> String {
        let Node {
            id,
            client,
            controller,
            ..
        } = node;
        let voters: Vec<_> = nodes
            .iter()
            .map(|node| format!("{}@{}", node.id, node.controller))
            .collect();
        let listeners = |(proxy, port): &(Proxy, Port)| {
            (format!(",PROXIED://{port}"), format!(",PROXIED://{proxy}"))
        };
        let (behind_proxy, proxy) = node.proxied.as_ref().map(listeners).unwrap_or_default();
        let more: String = node
            .listeners
            .iter()
            .map(|(name, port)| format!(",{name}://{port}"))
            .collect();
        let protocols: String = self
            .listeners
            .iter()
            .map(|(name, protocol)| format!(",{name}:{protocol}"))
            .collect();
        let replicas = nodes.len().min(3);
        let in_sync = replicas / 2 + 1;
        format!(
            "{PROPERTIES}\
             node.id={id}\n\
             log.dirs=node-{id}\n\
             listeners=PLAINTEXT://{client},CONTROLLER://{controller}{behind_proxy}{more}\n\
             advertised.listeners=PLAINTEXT://{client}{proxy}{more}\n\
             listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:PLAINTEXT{protocols}\n\
             controller.quorum.voters={}\n\
             default.replication.factor={replicas}\n\
             offsets.topic.replication.factor={replicas}\n\
             transaction.state.log.replication.factor={replicas}\n\
             min.insync.replicas={in_sync}\n\
             transaction.state.log.min.isr={in_sync}\n\
             {}",
            voters.join(","),
            self.properties
        )
    }
}

struct Node {
    id: usize,
    process: Mutex<Option<Process>>,
    client: Port,
    controller: Port,
    proxied: Option<(Proxy, Port)>,
    listeners: Vec<(&'static str, Port)>,
}

impl Node {
    fn properties_file(&self) -> String {
        format!("node-{}.properties", self.id)
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_process(&self) -> Process {
        self.process().take().expect("the node is running")
    }

    fn wait_until_ready(&self) {
        let mut process = self.process();
        let process = process.as_mut().expect("the node is running");
        process.wait_until("a Kafka node to listen", || self.client.is_listening());
        let admin = admin_client(&self.client.to_string());
        process.wait_until("a Kafka node to join its cluster", || {
            let metadata = admin.inner().fetch_metadata(None, REQUEST_TIME);
            metadata.is_ok_and(|metadata| {
                metadata
                    .brokers()
                    .iter()
                    .any(|broker| broker.id() as usize == self.id)
            })
        });
    }
}

/// A cluster with a broker's default settings, so topics are created on first use, with one partition.
pub struct Kafka {
    nodes: Vec<Node>,
    folder: Workdir,
    jvm: Jvm,
}

impl Kafka {
    /// The one-node cluster that all tests of this process share: name topics with [`unique_name`](crate::unique_name).
    /// A test that stops or reconfigures a node needs its own, from [`Kafka::builder`].
    pub fn shared() -> &'static Self {
        static SHARED: Shared<Kafka> = Shared::new();
        SHARED.get(|| Self::builder().start())
    }

    pub fn builder() -> KafkaBuilder {
        KafkaBuilder {
            nodes: 1,
            proxied: false,
            listeners: Vec::new(),
            files: Vec::new(),
            format_arguments: Vec::new(),
            properties: String::new(),
            jvm: Jvm::Light,
        }
    }

    /// `127.0.0.1:PORT` of every node, with commas between.
    pub fn bootstrap(&self) -> String {
        self.nodes
            .iter()
            .map(|node| node.client.to_string())
            .collect::<Vec<_>>()
            .join(",")
    }

    /// The proxy before each node of a [`proxied`](KafkaBuilder::proxied) cluster. Only clients that start from
    /// [`Kafka::proxied_bootstrap`] go through them.
    pub fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        self.nodes
            .iter()
            .map(|node| &node.proxied.as_ref().expect("the cluster is proxied").0)
    }

    pub fn proxied_bootstrap(&self) -> String {
        self.proxies()
            .map(Proxy::to_string)
            .collect::<Vec<_>>()
            .join(",")
    }

    /// The address of the first node's listener of this name. `PLAINTEXT` is always there.
    pub fn listener(&self, name: &str) -> String {
        let node = self.node(1);
        let mut all = node
            .listeners
            .iter()
            .map(|(name, port)| (*name, port))
            .chain([("PLAINTEXT", &node.client)]);
        all.find(|(found, _)| *found == name)
            .expect("the cluster has this listener")
            .1
            .to_string()
    }

    /// Settings for a client of the test's own.
    pub fn client_config(&self) -> ClientConfig {
        client_config(&self.bootstrap())
    }

    /// Starts every node that is down, and waits until all serve clients.
    pub fn start(&self) {
        // No node is ready before a majority runs.
        self.nodes.iter().for_each(|node| self.launch(node));
        self.nodes.iter().for_each(Node::wait_until_ready);
    }

    /// Starts one node on its old ports and data, and waits until it serves clients, which takes a majority.
    pub fn start_node(&self, id: usize) {
        self.launch(self.node(id));
        self.node(id).wait_until_ready();
    }

    /// A controlled shutdown: the node hands over its partitions first.
    pub fn stop_node(&self, id: usize) {
        self.node(id).take_process().terminate();
    }

    pub fn kill_node(&self, id: usize) {
        self.node(id).take_process().kill();
    }

    /// Kills every node, and starts a new and empty cluster on the same ports.
    pub fn replace(&self) {
        for node in &self.nodes {
            self.kill_node(node.id);
            fs::remove_dir_all(self.folder.path().join(format!("node-{}", node.id)))
                .expect("remove a node's data");
        }
        self.format(&[]);
        self.start();
    }

    /// Runs one of Kafka's tools, such as `org.apache.kafka.tools.AclCommand`, against this cluster.
    pub fn tool(&self, main_class: &str, arguments: &[&str]) -> Finished {
        let mut command = java(&self.folder, Jvm::Light, main_class);
        command
            .args(["--bootstrap-server", &self.bootstrap()])
            .args(arguments);
        self.folder.spawn(main_class, &mut command).wait()
    }

    fn node(&self, id: usize) -> &Node {
        self.nodes
            .iter()
            .find(|node| node.id == id)
            .expect("nodes count from 1 to the size of the cluster")
    }

    fn format(&self, arguments: &[String]) {
        let cluster_id: String = std::iter::repeat_with(fastrand::alphanumeric)
            .take(21)
            .chain(['A'])
            .collect();
        let format = |node: &Node| {
            let mut command = java(&self.folder, Jvm::Light, "kafka.tools.StorageTool");
            command.args([
                "format",
                "--cluster-id",
                &cluster_id,
                "--config",
                &node.properties_file(),
            ]);
            self.folder
                .spawn("Kafka's storage tool", command.args(arguments))
        };
        for formatting in self.nodes.iter().map(format).collect::<Vec<_>>() {
            formatting.wait().expect_success();
        }
    }

    fn launch(&self, node: &Node) {
        node.process().get_or_insert_with(|| {
            let mut command = java(&self.folder, self.jvm, "kafka.Kafka");
            self.folder.spawn(
                &format!("Kafka node {}", node.id),
                command.arg(node.properties_file()),
            )
        });
    }
}

fn client_config(bootstrap: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", bootstrap)
        .set("reconnect.backoff.max.ms", "500");
    config
}

/// A client whose questions about a topic never create it.
fn admin_client(bootstrap: &str) -> AdminClient<DefaultClientContext> {
    client_config(bootstrap)
        .set("allow.auto.create.topics", "false")
        .create()
        .expect("create a Kafka client")
}

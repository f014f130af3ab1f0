//! `[kafka]`.

use std::time::Duration;

use weir_kafka::{
    ClientCertificate, Connection, Mechanism, ProducerSettings, Sasl, Throughput, Tls,
};
use weir_model::{Result, Secret, topic};
use weir_publish::SizeLimit;

use super::node::{Node, Place, Section, same_name};
use crate::checkpoint::Positions;

pub const KEYS: &[&str] = &[
    "topic_prefix",
    "topic",
    "max_message_bytes",
    "bootstrap",
    "security_protocol",
    "sasl_mechanism",
    "sasl_username",
    "sasl_password",
    "ssl_ca_pem",
    "ssl_endpoint_identification",
    "ssl_certificate_pem",
    "ssl_key_pem",
    "ssl_key_password",
    "compression",
    "producers",
    "window",
    "client",
    "acks",
    "checkpoint_delay",
    "delivery",
    "positions_topic",
];
/// These mean something for standard output too.
pub const RECORD_KEYS: &[&str] = KEYS.split_at(3).0;
const CHECKPOINT_DELAY: Duration = Duration::from_secs(10);
const MAX_PRODUCERS: usize = 32;

/// The topic that a table's events start out with.
#[derive(Clone, Debug)]
pub enum Naming {
    Prefix(String),
    Shared(String),
}

#[derive(Clone, Debug)]
pub struct TargetConfig {
    /// `None` for standard output.
    pub kafka: Option<ProducerSettings>,
    /// Where the checkpoint is, if not in a file.
    pub positions: Option<Positions>,
    pub naming: Naming,
    pub size_limit: SizeLimit,
}

pub fn read(node: Option<&Node>, pipeline: &str) -> Result<TargetConfig> {
    let mut target = TargetConfig {
        kafka: None,
        positions: None,
        naming: Naming::Prefix(String::new()),
        size_limit: SizeLimit::default(),
    };
    let Some(node) = node else {
        return Ok(target);
    };
    let section = node.section(KEYS)?;
    match (section.get("topic_prefix"), section.get("topic")) {
        (Some(_), Some(topic)) => {
            return Err(topic.error("cannot be set together with `topic_prefix`"));
        }
        (Some(prefix), None) => target.naming = Naming::Prefix(prefix.text()?),
        (None, Some(topic)) => target.naming = Naming::Shared(topic_name(topic)?),
        (None, None) => {}
    }
    section.update("max_message_bytes", &mut target.size_limit, |node| {
        SizeLimit::new(usize::try_from(node.size()?.as_u64()).unwrap_or(usize::MAX))
            .map_err(|error| error.within(&node.place))
    })?;
    let only_records = node
        .entries()?
        .iter()
        .all(|entry| RECORD_KEYS.iter().any(|key| same_name(key, &entry.key)));
    if !only_records || matches!(node.place, Place::Line(..)) {
        target.positions = positions(
            section,
            target
                .kafka
                .insert(producer(section, pipeline, target.size_limit)?),
        )?;
    }
    Ok(target)
}

pub fn topic_name(node: &Node) -> Result<String> {
    let name = node.text()?;
    topic::fault(&name).map_or(Ok(name), |fault| Err(node.error(fault)))
}

fn producer(section: Section<'_>, pipeline: &str, limit: SizeLimit) -> Result<ProducerSettings> {
    let bootstrap = section
        .require("bootstrap")
        .map_err(|error| error.remedy("set it, or give --kafka HOST:PORT"))?;
    let connection = connection(section, bootstrap.each(address)?, pipeline)?;
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"].map(|codec| (codec, codec));
    let mut settings = ProducerSettings::new(
        connection,
        section.read("compression", |node| node.choice(&codecs))?,
    );
    settings.weaker = weaker(section)?;
    settings.throughput = throughput(section, limit)?;
    for entry in section
        .read("client", Node::dotted_entries)?
        .unwrap_or_default()
    {
        settings
            .pass_through(&entry.key, Secret::new(entry.text()?))
            .map_err(|error| error.within(&entry.place))?;
    }
    Ok(settings)
}

/// Reads the keys for security, which a source of topics has too.
pub fn connection(
    section: Section<'_>,
    bootstrap: Vec<String>,
    pipeline: &str,
) -> Result<Connection> {
    let protocols = [
        ("plaintext", (false, false)),
        ("ssl", (false, true)),
        ("sasl_plaintext", (true, false)),
        ("sasl_ssl", (true, true)),
    ];
    let (uses_sasl, uses_tls) = section
        .read("security_protocol", |node| node.choice(&protocols))?
        .unwrap_or_default();
    // Ignoring these would connect with less security than their author meant.
    for (prefix, used, needs) in [
        ("sasl_", uses_sasl, "sasl_ssl or sasl_plaintext"),
        ("ssl_", uses_tls, "ssl or sasl_ssl"),
    ] {
        if let Some(idle) = KEYS
            .iter()
            .filter(|key| !used && key.starts_with(prefix))
            .find_map(|key| section.get(key))
        {
            return Err(idle
                .error("has no effect with this security_protocol")
                .remedy(format!("set security_protocol to {needs}")));
        }
    }
    let connection = Connection {
        bootstrap,
        client_id: format!("weir-{pipeline}"),
        sasl: uses_sasl.then(|| sasl(section)).transpose()?,
        tls: uses_tls.then(|| tls(section)).transpose()?,
    };
    if connection.bootstrap.is_empty() {
        return Err(section.node.error("names no broker"));
    }
    Ok(connection)
}

fn positions(section: Section<'_>, producer: &ProducerSettings) -> Result<Option<Positions>> {
    let exactly_once = section.read("delivery", |node| {
        node.choice(&[("at-least-once", false), ("exactly-once", true)])
    })? == Some(true);
    let Some(topic) = section
        .read("positions_topic", topic_name)?
        .or_else(|| exactly_once.then(|| "weir-positions".into()))
    else {
        return Ok(None);
    };
    if producer.weaker.is_some() || (exactly_once && producer.throughput.producers > 1) {
        return Err(section.node.error(
            "needs transactions, which rule out acks = 1, and for exactly-once several `producers`",
        ));
    }
    let owner = format!("process {}", std::process::id());
    Ok(Some(Positions {
        producer: producer.clone(),
        topic,
        exactly_once,
        owner,
        has_folder: true,
    }))
}

/// Only an explicit `acks = 1` weakens delivery.
fn weaker(section: Section<'_>) -> Result<Option<Duration>> {
    let is_weaker =
        section.read("acks", |node| {
            match node.text()?.to_ascii_lowercase().as_str() {
                "all" | "-1" => Ok(false),
                "1" => Ok(true),
                "0" => Err(node
                    .error("cannot be 0, since nothing would ever show that a change has arrived")),
                _ => Err(node.error("must be \"all\" or 1")),
            }
        })?;
    match (is_weaker, section.get("checkpoint_delay")) {
        (Some(true), delay) => Ok(Some(delay.map_or(Ok(CHECKPOINT_DELAY), |node| {
            Some(node.duration()?)
                .filter(|delay| delay.as_secs() <= 3600)
                .ok_or_else(|| node.error("must be at most 1h"))
        })?)),
        (_, Some(idle)) => Err(idle.error("has no effect without acks = 1")),
        (_, None) => Ok(None),
    }
}

fn throughput(section: Section<'_>, limit: SizeLimit) -> Result<Throughput> {
    // A topic's own limit applies to whole batches, so they shrink with the messages.
    let mut throughput = Throughput {
        batch_bytes: limit.bytes(),
        ..Throughput::default()
    };
    section.update("producers", &mut throughput.producers, |node| {
        node.count(1..=MAX_PRODUCERS)
    })?;
    section.update("window", &mut throughput.window_bytes, |node| {
        let bytes = usize::try_from(node.size()?.as_u64())
            .ok()
            .filter(|bytes| (1 << 20..=1 << 30).contains(bytes));
        bytes.ok_or_else(|| node.error("must be from 1MiB to 1GiB"))
    })?;
    Ok(throughput)
}

pub fn address(node: &Node) -> Result<String> {
    let text = node.text()?;
    let is_host = |host: &str| !host.is_empty() && !host.contains(['/', '@', ' ']);
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok_and(|port| port > 0) => {
            Ok(text)
        }
        _ => Err(node.error("must list brokers as HOST:PORT, such as broker-1:9092")),
    }
}

pub fn secret(node: &Node) -> Result<Secret> {
    node.text().map(Secret::new)
}

fn sasl(section: Section<'_>) -> Result<Sasl> {
    Ok(Sasl {
        mechanism: section
            .require("sasl_mechanism")?
            .choice(&Mechanism::ALL.map(|mechanism| (mechanism.as_str(), mechanism)))?,
        username: section.require("sasl_username")?.text()?,
        password: secret(section.require("sasl_password")?)?,
    })
}

fn tls(section: Section<'_>) -> Result<Tls> {
    let client = || -> Result<_> {
        Ok(ClientCertificate {
            certificate_pem: pem(section.require("ssl_certificate_pem")?)?,
            key_pem: Secret::new(pem(section.require("ssl_key_pem")?)?),
            key_password: section.read("ssl_key_password", secret)?,
        })
    };
    let has_client = ["ssl_certificate_pem", "ssl_key_pem", "ssl_key_password"]
        .iter()
        .any(|key| section.get(key).is_some());
    let identification = |node: &Node| node.choice(&[("https", true), ("none", false)]);
    Ok(Tls {
        ca_pem: section.read("ssl_ca_pem", pem)?,
        check_host_name: section
            .read("ssl_endpoint_identification", identification)?
            .unwrap_or(true),
        client: has_client.then(client).transpose()?,
    })
}

pub fn pem(node: &Node) -> Result<String> {
    match node.text()? {
        text if text.contains("-----BEGIN ") => Ok(text),
        _ => Err(node
            .error("must be PEM text")
            .remedy("to read it from a file, write ${file:PATH}")),
    }
}

//! A worker's own file, with the command line laid over it.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use bytesize::ByteSize;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::X509;
use weir_capture::Access;
use weir_connect::Properties;
use weir_model::{Error, Result, Secret, topic};
use weir_names::Glob;
use weir_pipeline::node::{Node, Section, Value};
use weir_pipeline::{Flags, Hosting, Secrets, document};

const KEYS: &[&str] = &[
    "listen",
    "id",
    "token",
    "ssl_certificate_pem",
    "ssl_key_pem",
    "group",
    "session_timeout",
    "files",
    "variables",
    "overrides",
    "max_workers",
    "max_memory",
];
const USUAL_OVERRIDES: [&str; 5] = [
    "topic_prefix",
    "topic",
    "max_message_bytes",
    "compression",
    "delivery",
];
const LEAST_TOKEN_CHARS: usize = 16;

pub struct Settings {
    pub listen: SocketAddr,
    /// The `worker_id` in a status.
    pub id: String,
    pub token: Option<Secret>,
    pub tls: Option<SslAcceptor>,
    pub group: Option<String>,
    pub session_timeout: Duration,
    pub hosting: Hosting,
    /// What a Debezium connector inherits.
    pub converters: Properties,
}

impl Settings {
    pub fn load(flags: &Flags, secrets: &Secrets) -> Result<Self> {
        let mut root = document::read(flags)?;
        secrets.resolve(&mut root)?;
        let top = root.section(&["state_dir", "serve", "kafka", "trust", "connect"])?;
        let nothing = Node {
            key: "serve".into(),
            place: root.place.clone(),
            value: Value::Table(Vec::new()),
        };
        let serve = top.get("serve").unwrap_or(&nothing).section(KEYS)?;
        let listen = serve.read("listen", |node| {
            let address = node
                .text()?
                .to_socket_addrs()
                .ok()
                .and_then(|mut addresses| addresses.next());
            address.ok_or_else(|| {
                node.error("must be an address and port, such as \"127.0.0.1:8083\"")
            })
        })?;
        let token = serve.read("token", |node| {
            let token = Some(node.text()?)
                .filter(|token| token.len() >= LEAST_TOKEN_CHARS)
                .map(Secret::new);
            token.ok_or_else(|| {
                node.error(format_args!(
                    "must have at least {LEAST_TOKEN_CHARS} characters"
                ))
            })
        })?;
        if listen.is_some_and(|listen| !listen.ip().is_loopback()) && token.is_none() {
            return Err(Error::usage(
                "anyone who reaches the API could start pipelines, so only loopback is served without a token",
            )
            .remedy("set `token` in [serve], as in --opt 'serve.token=${env:WEIR_TOKEN}'"));
        }
        let group = serve.read("group", |node| {
            let group = node.text()?;
            topic::fault(&format!("{group}-positions"))
                .map_or(Ok(group), |fault| Err(node.error(fault)))
        })?;
        let inherited = top
            .read("connect", Node::dotted_entries)?
            .unwrap_or_default();
        Ok(Self {
            listen: listen.unwrap_or((Ipv4Addr::LOCALHOST, 8083).into()),
            id: serve.read("id", Node::text)?.unwrap_or_default(),
            tls: serve
                .get("ssl_certificate_pem")
                .or(serve.get("ssl_key_pem"))
                .map(|_| tls(serve))
                .transpose()?,
            session_timeout: serve
                .read("session_timeout", Node::duration)?
                .unwrap_or(Duration::from_secs(10)),
            converters: inherited
                .iter()
                .map(|entry| Ok((entry.key.clone(), entry.text()?)))
                .collect::<Result<_>>()?,
            hosting: hosting(top, serve, secrets, group.as_deref())?,
            token,
            group,
        })
    }

    pub fn set_bound_address(&mut self, address: SocketAddr) {
        self.listen = address;
        if self.id.is_empty() {
            let machine = std::fs::read_to_string("/proc/sys/kernel/hostname")
                .ok()
                .filter(|_| address.ip().is_unspecified());
            self.id = machine.map_or_else(
                || address.to_string(),
                |name| format!("{}:{}", name.trim(), address.port()),
            );
        }
        self.hosting.owner = format!("worker {}", self.id);
    }
}

fn hosting(
    top: Section<'_>,
    serve: Section<'_>,
    secrets: &Secrets,
    group: Option<&str>,
) -> Result<Hosting> {
    let path = |node: &Node| Ok(node.place.path(&node.text()?));
    let access = Access::only(
        serve.list("files", path)?,
        serve.list("variables", |node| Ok(Glob::new(&node.text()?)))?,
    );
    Ok(Hosting {
        owner: String::new(),
        state_dir: top
            .read("state_dir", path)?
            .unwrap_or_else(|| top.node.place.path(".weir")),
        kafka: top
            .require("kafka")
            .map_err(|error| error.remedy("give --kafka HOST:PORT"))?
            .clone(),
        trust: top.get("trust").cloned(),
        overrides: serve
            .read("overrides", |node| node.each(Node::text))?
            .unwrap_or_else(|| USUAL_OVERRIDES.map(Into::into).into()),
        secrets: secrets.limited_to(access),
        max_workers: serve
            .read("max_workers", |node| node.count(1..=256))?
            .unwrap_or(4),
        max_memory: serve
            .read("max_memory", Node::size)?
            .unwrap_or(ByteSize::gib(4)),
        positions_topic: group.map(|group| format!("{group}-positions")),
    })
}

fn tls(serve: Section<'_>) -> Result<SslAcceptor> {
    let (chain, key) = (
        serve.require("ssl_certificate_pem")?,
        serve.require("ssl_key_pem")?,
    );
    let (chain_pem, key_pem) = (chain.text()?, key.text()?);
    let build = || {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).ok()?;
        let mut chain = X509::stack_from_pem(chain_pem.as_bytes()).ok()?.into_iter();
        acceptor.set_certificate(chain.next()?.as_ref()).ok()?;
        chain
            .try_for_each(|certificate| acceptor.add_extra_chain_cert(certificate))
            .ok()?;
        acceptor
            .set_private_key(
                PKey::private_key_from_pem_passphrase(key_pem.as_bytes(), b"")
                    .ok()?
                    .as_ref(),
            )
            .ok()?;
        acceptor.check_private_key().ok().map(|()| acceptor.build())
    };
    build().ok_or_else(|| {
        chain
            .error("must be a certificate in PEM, and ssl_key_pem its unencrypted key")
            .remedy("write ${file:PATH}")
    })
}

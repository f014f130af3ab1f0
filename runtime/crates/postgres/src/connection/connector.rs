//! Finds the server among the URL's hosts and opens sessions on it.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_model::{Class, Error, Result};

use super::frames::{self, not_postgres};
use super::login::log_in;
use super::url::{Host, Role, SslMode, Url};
use super::{Connection, Fault, identifier};
use crate::net::{Socket, Tls, TlsSettings, Transport, end_point};

const OLDEST_MAJOR: u32 = 14;

/// These override whatever the server, the database and the role set. The first group fixes how
/// values are printed; the second keeps a snapshot whole.
const PINNED: [(&str, &str); 15] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "iso_8601"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("lc_monetary", "C"),
    ("search_path", ""),
    ("quote_all_identifiers", "off"),
    ("row_security", "off"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
    ("jit", "off"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Queries,
    Replication,
}

/// One server. Sessions that work together must all reach the same one.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub host: Host,
    address: Option<SocketAddr>,
}

pub struct Connector {
    pub url: Url,
    tls: Option<Tls>,
    application: String,
    patience: Duration,
}

impl Connector {
    /// `patience` is how long either side lets the other stay silent.
    pub fn new(url: Url, application: String, patience: Duration) -> Result<Self> {
        let tls = (url.ssl_mode != SslMode::Disable)
            .then(|| tls_of(&url))
            .transpose()?;
        Ok(Self {
            application: url.application.clone().unwrap_or(application),
            url,
            tls,
            patience,
        })
    }

    /// Opens a session for queries on the first host that answers and has the wanted role.
    pub async fn find(&self) -> Result<Connection> {
        let mut failures = Vec::new();
        for host in &self.url.hosts {
            let mut failure = None;
            for endpoint in self
                .resolve(host)
                .await
                .map_err(|error| failure = Some(error))
                .unwrap_or_default()
            {
                let error = match self.open(&endpoint, Purpose::Queries).await {
                    Ok(connection) => match (self.url.role, connection.greeting.standby) {
                        (Role::Primary, true) => {
                            unreachable(host, Error::environment("it is a standby"))
                        }
                        (Role::Standby, false) => {
                            unreachable(host, Error::environment("it is not a standby"))
                        }
                        _ => return Ok(connection),
                    },
                    Err(error) if error.class == Class::Environment => error,
                    Err(error) => return Err(error),
                };
                failure = Some(error);
            }
            failures.extend(failure.map(|error| error.cause));
        }
        Err(Error::environment(failures.join("; "))
            .remedy("check that the server runs, and the host and port in the URL"))
    }

    async fn resolve(&self, host: &Host) -> Result<Vec<Endpoint>> {
        let endpoint = |address| Endpoint {
            host: host.clone(),
            address,
        };
        match host {
            Host::Unix(_) => Ok(vec![endpoint(None)]),
            Host::Tcp {
                port,
                address: Some(address),
                ..
            } => Ok(vec![endpoint(Some((*address, *port).into()))]),
            Host::Tcp { name, port, .. } => {
                match tokio::net::lookup_host((name.as_str(), *port)).await {
                    Ok(addresses) => Ok(addresses.map(Some).map(endpoint).collect()),
                    Err(error) => Err(unreachable(host, Error::environment(error.to_string()))),
                }
            }
        }
    }

    pub async fn open(&self, endpoint: &Endpoint, purpose: Purpose) -> Result<Connection> {
        let limit = self.url.connect_timeout;
        let opened = tokio::time::timeout(limit, self.negotiate(endpoint, purpose)).await;
        opened.unwrap_or_else(|_| Err(Error::environment(format!("no answer in {limit:?}")).into())).map_err(|fault| {
            let user = identifier(&self.url.user);
            let right = match purpose {
                Purpose::Queries => format!("GRANT CONNECT ON DATABASE {} TO {user};", identifier(&self.url.database)),
                Purpose::Replication => format!("ALTER ROLE {user} REPLICATION;"),
            };
            let fault = fault
                .remedy_for("42501", right)
                .remedy_for("28P01", "check the user and password in the source URL, or PGPASSWORD")
                .remedy_for("28000", "check the user in the source URL, its sslmode, and the server's pg_hba.conf")
                .remedy_for("3D000", "check the database's name in the source URL");
            unreachable(&endpoint.host, fault.error)
        })
    }

    /// With `allow` and `prefer`, a session that is refused one way is tried the other way.
    async fn negotiate(&self, endpoint: &Endpoint, purpose: Purpose) -> Result<Connection, Fault> {
        let mode = if endpoint.address.is_some() {
            self.url.ssl_mode
        } else {
            SslMode::Disable
        };
        let encrypt = mode >= SslMode::Prefer;
        match self.start(endpoint, purpose, encrypt).await {
            Err(first) if first.is("28000") && matches!(mode, SslMode::Allow | SslMode::Prefer) => {
                let second = self.start(endpoint, purpose, !encrypt).await;
                second.map_err(|second| if second.is("28000") { first } else { second })
            }
            result => result,
        }
    }

    async fn start(
        &self,
        endpoint: &Endpoint,
        purpose: Purpose,
        encrypt: bool,
    ) -> Result<Connection, Fault> {
        let (mut socket, name) = match (&endpoint.host, endpoint.address) {
            (Host::Tcp { name, .. }, Some(address)) => (
                Socket::tcp(address, self.url.keepalive).await?,
                name.as_str(),
            ),
            (Host::Unix(path), _) => (Socket::unix(path).await?, ""),
            (Host::Tcp { .. }, None) => {
                return Err(Error::environment("the host has no address").into());
            }
        };
        let (glance, mut digest, mut encrypted) = (socket.glance(), None, false);
        let transport: Box<dyn Transport> = match &self.tls {
            Some(tls) if encrypt && self.ask_for_tls(&mut socket).await? => {
                let stream = tls.handshake(socket, name).await?;
                (digest, encrypted) = (end_point(stream.ssl()), true);
                Box::new(stream)
            }
            _ => Box::new(socket),
        };
        let (mut inbox, mut outbox) = frames::split(transport, glance, self.patience);
        let millis = |time: Duration| time.as_millis().min(i32::MAX as u128).to_string();
        let (whole, half) = (millis(self.patience), millis(self.patience / 2));
        let mut parameters = PINNED.to_vec();
        parameters.extend([("user", &*self.url.user), ("database", &self.url.database)]);
        parameters.push(("application_name", &self.application));
        parameters.extend(
            self.url
                .options
                .as_deref()
                .map(|options| ("options", options)),
        );
        match purpose {
            // The server gives up on a lock before the client gives up on the server, and says why.
            Purpose::Queries => parameters.push(("lock_timeout", &half)),
            Purpose::Replication => {
                parameters.extend([
                    ("replication", "database"),
                    ("lock_timeout", "0"),
                    ("wal_sender_timeout", &whole),
                ]);
            }
        }
        let mut greeting = log_in(&mut inbox, &mut outbox, &self.url, &parameters, digest)
            .await
            .map_err(certificate_refused)?;
        greeting.encrypted = encrypted;
        let newer_limits = match greeting.major {
            ..OLDEST_MAJOR => {
                let cause = format!(
                    "it is PostgreSQL {}, and Weir needs {OLDEST_MAJOR} or later",
                    greeting.release
                );
                return Err(Error::fatal(cause).into());
            }
            OLDEST_MAJOR..17 => "SET idle_session_timeout = 0",
            _ => "SET idle_session_timeout = 0; SET transaction_timeout = 0",
        };
        let mut connection = Connection {
            inbox,
            outbox,
            greeting,
            endpoint: endpoint.clone(),
            unanswered: 0,
        };
        connection.execute(newer_limits).await?;
        Ok(connection)
    }

    /// Reads one byte only, so that nothing sent in the clear can pass for part of the TLS session.
    async fn ask_for_tls(&self, socket: &mut Socket) -> Result<bool, Fault> {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        match socket.read_u8().await? {
            b'S' => Ok(true),
            b'N' if self.url.ssl_mode < SslMode::Require => Ok(false),
            b'N' => Err(Error::fatal(
                "the server does not offer TLS, which the URL's sslmode requires",
            )
            .remedy("set ssl = on in postgresql.conf, or use sslmode=prefer")
            .into()),
            b'E' => Err(Error::environment("the server cannot start a session now").into()),
            _ => Err(not_postgres().into()),
        }
    }
}

/// Gives each `sslmode` the meaning that libpq does.
fn tls_of(url: &Url) -> Result<Tls> {
    if url.ssl_mode == SslMode::VerifyCa && url.ssl_roots.is_none() {
        return Err(Error::usage(
            "sslmode=verify-ca with the host's trust store would accept any public certificate",
        )
        .remedy("add sslrootcert=FILE to the URL, or use sslmode=verify-full"));
    }
    Tls::new(TlsSettings {
        checks_name: url.ssl_mode == SslMode::VerifyFull,
        roots: url.ssl_roots.as_deref(),
        certificate: url.ssl_certificate.as_deref(),
        key: url.ssl_key.as_deref(),
        password: url.ssl_password.as_ref(),
        parameters: ["sslrootcert", "sslcert", "sslkey"],
    })
}

/// In TLS 1.3 the server judges a client's certificate after the handshake, so its alert ends the login.
fn certificate_refused(fault: Fault) -> Fault {
    let Some((_, alert)) = fault
        .error
        .cause
        .split_once(" alert ")
        .filter(|_| !fault.is(""))
    else {
        return fault;
    };
    let cause = format!(
        "the server refused the TLS session: {}",
        alert.split(':').next().unwrap_or(alert)
    );
    Error::fatal(cause)
        .remedy(
            "check that sslcert is valid, and signed by an authority in the server's ssl_ca_file",
        )
        .into()
}

fn unreachable(host: &Host, error: Error) -> Error {
    error.within(format_args!("cannot connect to PostgreSQL at {host}"))
}

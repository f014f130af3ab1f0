//! Finds the server among the URL's hosts, and opens connections of both kinds to it.

use std::time::Duration;

use weir_database::net::Tls;
use weir_model::{Error, Result};

use super::error::PgError;
use super::queries::QueryConnection;
use super::replication::ReplicationConnection;
use super::server::Endpoint;
use super::startup::Startup;
use super::transport::{self, OpenTransport};
use super::{identifier, sqlstate};
use crate::url::{Host, ServerRole, SslMode, Url};

pub struct Connector {
    startup: Startup,
    /// `None` with `sslmode=disable`.
    tls: Option<Tls>,
}

/// A kind of connection.
trait LogIn: Sized {
    fn log_in(
        transport: OpenTransport,
        startup: &Startup,
    ) -> impl Future<Output = Result<Self, PgError>> + Send;

    /// Returns the statement that gives the URL's user the right to such a connection.
    fn grant(url: &Url) -> String;
}

impl LogIn for QueryConnection {
    async fn log_in(transport: OpenTransport, startup: &Startup) -> Result<Self, PgError> {
        Self::start(transport, startup).await
    }

    fn grant(url: &Url) -> String {
        let database = identifier(&url.database);
        let user = identifier(&url.user);
        format!("GRANT CONNECT ON DATABASE {database} TO {user};")
    }
}

impl LogIn for ReplicationConnection {
    async fn log_in(transport: OpenTransport, startup: &Startup) -> Result<Self, PgError> {
        Self::start(transport, startup).await
    }

    fn grant(url: &Url) -> String {
        format!("ALTER ROLE {} REPLICATION;", identifier(&url.user))
    }
}

impl Connector {
    /// Reads the TLS files, and connects to nothing. The URL's own `application_name` prevails.
    pub fn new(url: Url, application_name: String, stall_timeout: Duration) -> Result<Self> {
        Ok(Self {
            tls: transport::configure_tls(&url)?,
            startup: Startup {
                application_name: url.application_name.clone().unwrap_or(application_name),
                url,
                stall_timeout,
            },
        })
    }

    pub fn url(&self) -> &Url {
        &self.startup.url
    }

    /// Opens a query connection to the first host that answers and has the wanted role.
    pub async fn find_server(&self) -> Result<QueryConnection> {
        let mut causes = Vec::new();
        for host in &self.url().hosts {
            match self.try_host(host).await {
                Ok(connection) => return Ok(connection),
                Err(error) if error.is_retryable() => causes.push(error.cause),
                Err(error) => return Err(error),
            }
        }
        Err(Error::environment(causes.join("; "))
            .remedy("check that the server runs, and the host and port in the URL"))
    }

    pub async fn open_queries(&self, endpoint: &Endpoint) -> Result<QueryConnection> {
        self.open(endpoint).await
    }

    pub async fn open_replication(&self, endpoint: &Endpoint) -> Result<ReplicationConnection> {
        self.open(endpoint).await
    }

    /// Tries each address of a host. If none serves, the error is that of the last.
    async fn try_host(&self, host: &Host) -> Result<QueryConnection> {
        let mut failure = cannot_connect(host, Error::environment("the host has no address"));
        for endpoint in resolve(host).await? {
            match self.open_with_role(&endpoint).await {
                Err(error) if error.is_retryable() => failure = error,
                result => return result,
            }
        }
        Err(failure)
    }

    async fn open_with_role(&self, endpoint: &Endpoint) -> Result<QueryConnection> {
        let connection = self.open_queries(endpoint).await?;
        let is_standby = connection.server().is_standby;
        let mismatch = match self.url().role {
            ServerRole::Primary if is_standby => "it is a standby",
            ServerRole::Standby if !is_standby => "it is not a standby",
            _ => return Ok(connection),
        };
        Err(cannot_connect(&endpoint.host, Error::environment(mismatch)))
    }

    async fn open<C: LogIn>(&self, endpoint: &Endpoint) -> Result<C> {
        let limit = self.url().connect_timeout;
        let error = match tokio::time::timeout(limit, self.negotiate(endpoint)).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(failure)) => with_login_remedy(failure, C::grant(self.url())),
            Err(_) => Error::environment(format!("no answer in {limit:?}")),
        };
        Err(cannot_connect(&endpoint.host, error))
    }

    /// With `allow` and `prefer`, a login that is refused one way is tried the other way.
    async fn negotiate<C: LogIn>(&self, endpoint: &Endpoint) -> Result<C, PgError> {
        let mode = match endpoint.host {
            Host::Tcp { .. } => self.url().ssl_mode,
            Host::Unix(_) => SslMode::Disable,
        };
        let tls = self.tls.as_ref();
        match mode {
            SslMode::Disable => self.attempt(endpoint, None).await,
            SslMode::Allow => self.attempt_both(endpoint, None, tls).await,
            SslMode::Prefer => self.attempt_both(endpoint, tls, None).await,
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => {
                self.attempt(endpoint, tls).await
            }
        }
    }

    /// If `pg_hba.conf` refuses both ways, the error is that of the preferred one.
    async fn attempt_both<C: LogIn>(
        &self,
        endpoint: &Endpoint,
        preferred: Option<&Tls>,
        fallback: Option<&Tls>,
    ) -> Result<C, PgError> {
        let first_refusal = match self.attempt(endpoint, preferred).await {
            Err(failure) if failure.is(sqlstate::INVALID_AUTHORIZATION) => failure,
            result => return result,
        };
        match self.attempt(endpoint, fallback).await {
            Err(failure) if failure.is(sqlstate::INVALID_AUTHORIZATION) => Err(first_refusal),
            result => result,
        }
    }

    async fn attempt<C: LogIn>(
        &self,
        endpoint: &Endpoint,
        tls: Option<&Tls>,
    ) -> Result<C, PgError> {
        let transport = transport::open(self.url(), endpoint, tls).await?;
        C::log_in(transport, &self.startup)
            .await
            .map_err(transport::explain_tls_alert)
    }
}

async fn resolve(host: &Host) -> Result<Vec<Endpoint>> {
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
                Ok(found) => Ok(found.map(|address| endpoint(Some(address))).collect()),
                Err(error) => Err(cannot_connect(host, Error::environment(error.to_string()))),
            }
        }
    }
}

fn with_login_remedy(failure: PgError, grant: String) -> Error {
    failure
        .remedy_for(sqlstate::INSUFFICIENT_PRIVILEGE, grant)
        .remedy_for(
            sqlstate::INVALID_PASSWORD,
            "check the user and password in the source URL, or PGPASSWORD",
        )
        .remedy_for(
            sqlstate::INVALID_AUTHORIZATION,
            "check the user in the source URL, its sslmode, and the server's pg_hba.conf",
        )
        .remedy_for(
            sqlstate::INVALID_CATALOG_NAME,
            "check the database's name in the source URL",
        )
        .into()
}

fn cannot_connect(host: &Host, error: Error) -> Error {
    error.within(format_args!("cannot connect to PostgreSQL at {host}"))
}

//! Connection URLs, read as libpq reads them.
//!
//! tokio-postgres has a parser too, but it lacks most values of `sslmode`, the certificate files,
//! the `PG*` variables and `target_session_attrs=standby`.

mod hosts;
mod parameters;

use std::path::{Path, PathBuf};
use std::time::Duration;

use weir_database::net::Keepalive;
use weir_model::{Result, Secret};

pub use self::hosts::Host;
use self::parameters::{Parameters, invalid_url};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
const DEFAULT_KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

const SSL_MODES: &[(&str, SslMode)] = &[
    ("disable", SslMode::Disable),
    ("allow", SslMode::Allow),
    ("prefer", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::VerifyCa),
    ("verify-full", SslMode::VerifyFull),
];

const SERVER_ROLES: &[(&str, ServerRole)] = &[
    ("any", ServerRole::Any),
    ("primary", ServerRole::Primary),
    ("read-write", ServerRole::Primary),
    ("standby", ServerRole::Standby),
    ("read-only", ServerRole::Standby),
];

const CHANNEL_BINDINGS: &[(&str, ChannelBinding)] = &[
    ("disable", ChannelBinding::Disable),
    ("prefer", ChannelBinding::Prefer),
    ("require", ChannelBinding::Require),
];

/// Weir has no GSSAPI, so it accepts only the modes that can do without.
const GSS_MODES: &[(&str, ())] = &[("disable", ()), ("prefer", ())];

const SWITCH: &[(&str, bool)] = &[("0", false), ("1", true)];

/// The values of `sslmode`, from the weakest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Whether SCRAM is tied to the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

/// The kind of server to pick among the hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerRole {
    Any,
    Primary,
    Standby,
}

/// A source URL, with the gaps filled from the environment and the defaults.
#[derive(Clone, Debug)]
pub struct Url {
    pub hosts: Vec<Host>,
    pub role: ServerRole,
    pub user: String,
    pub password: Option<Secret>,
    pub database: String,
    pub options: Option<String>,
    pub application_name: Option<String>,
    pub connect_timeout: Duration,
    pub keepalive: Option<Keepalive>,
    pub channel_binding: ChannelBinding,
    pub ssl_mode: SslMode,
    /// `None` stands for the host's trust store.
    pub ssl_roots: Option<PathBuf>,
    pub ssl_certificate: Option<PathBuf>,
    pub ssl_key: Option<PathBuf>,
    pub ssl_password: Option<Secret>,
}

impl Url {
    /// Reads a URL whose relative paths start from `base`. No error quotes a value, which may be a
    /// piece of a password.
    pub fn parse(
        text: &str,
        base: &Path,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let mut given = Parameters::parse(text)?;
        given.fill_from(&environment);

        let hosts = hosts::hosts_of(&given)?;
        let Some(user) = given.text("user").or_else(|| environment("USER")) else {
            return Err(invalid_url("names no user"));
        };
        let probes = Keepalive {
            idle: given.seconds("keepalives_idle", DEFAULT_KEEPALIVE_IDLE)?,
            interval: given.seconds("keepalives_interval", DEFAULT_KEEPALIVE_INTERVAL)?,
        };
        given.choice("gssencmode", GSS_MODES, ())?;

        let default_role = if hosts.len() > 1 {
            ServerRole::Primary
        } else {
            ServerRole::Any
        };
        let path = |name| given.get(name).map(|path| base.join(path));
        let (ssl_roots, default_ssl_mode) = match given.get("sslrootcert") {
            Some("system") => (None, SslMode::VerifyFull),
            _ => (path("sslrootcert"), SslMode::Prefer),
        };
        Ok(Self {
            hosts,
            role: given.choice("target_session_attrs", SERVER_ROLES, default_role)?,
            password: given.text("password").map(Secret::new),
            database: given.text("dbname").unwrap_or_else(|| user.clone()),
            user,
            options: given.text("options"),
            application_name: given.text("application_name"),
            connect_timeout: given.seconds("connect_timeout", DEFAULT_CONNECT_TIMEOUT)?,
            keepalive: given.choice("keepalives", SWITCH, true)?.then_some(probes),
            channel_binding: given.choice(
                "channel_binding",
                CHANNEL_BINDINGS,
                ChannelBinding::Prefer,
            )?,
            ssl_mode: given.choice("sslmode", SSL_MODES, default_ssl_mode)?,
            ssl_roots,
            ssl_certificate: path("sslcert"),
            ssl_key: path("sslkey"),
            ssl_password: given.text("sslpassword").map(Secret::new),
        })
    }

    /// Returns the sockets and files of this machine that a connection would open.
    pub fn local_paths(&self) -> Vec<&Path> {
        let mut paths = Vec::new();
        for host in &self.hosts {
            if let Host::Unix(socket) = host {
                paths.push(socket.as_path());
            }
        }
        paths.extend(self.ssl_roots.as_deref());
        paths.extend(self.ssl_certificate.as_deref());
        paths.extend(self.ssl_key.as_deref());
        paths
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Url> {
        Url::parse(text, Path::new("/etc/weir"), |name| {
            (name == "PGPASSWORD").then(|| "from-env".to_owned())
        })
    }

    fn hosts(text: &str) -> Vec<String> {
        parse(text)
            .unwrap()
            .hosts
            .iter()
            .map(Host::to_string)
            .collect()
    }

    #[test]
    fn hosts_may_be_several_or_sockets() {
        assert_eq!(
            hosts("postgres://u@a:1,[::1]:2,c/db"),
            ["a:1", "[::1]:2", "c:5432"]
        );
        assert_eq!(hosts("postgres://u@/db?host=a,b&port=7"), ["a:7", "b:7"]);
        assert_eq!(
            hosts("postgres://u@%2Frun%2Fpg:7/db"),
            ["/run/pg/.s.PGSQL.7"]
        );
        assert_eq!(
            hosts("postgres://u@/db?host=/run/pg"),
            ["/run/pg/.s.PGSQL.5432"]
        );
        assert_eq!(
            parse("postgres://u@a,b/db").unwrap().role,
            ServerRole::Primary
        );
    }

    #[test]
    fn the_url_wins_over_the_environment() {
        let password = |text| parse(text).unwrap().password.unwrap().expose().to_owned();
        assert_eq!(password("postgres://u@h/db"), "from-env");
        assert_eq!(password("postgres://u:p@s/s:%3F@h/db"), "p@s/s:?");
    }

    #[test]
    fn files_are_found_from_the_base_folder() {
        let url = parse("postgres://u@h?sslmode=verify-ca&sslrootcert=ca.pem").unwrap();
        assert_eq!(
            (url.ssl_mode, url.ssl_roots),
            (SslMode::VerifyCa, Some("/etc/weir/ca.pem".into()))
        );
        assert_eq!(url.database, "u");
    }

    #[test]
    fn an_error_never_quotes_a_password() {
        for text in [
            "postgres://u:secret?x@h/db",
            "postgres://u:1?secret=x@h/db",
            "postgres://u:secret/db?user=u",
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(!error.contains("secret"), "{error}");
        }
        assert!(
            parse("postgres://u@h?sslmod=require")
                .unwrap_err()
                .to_string()
                .contains("`sslmode`?")
        );
    }
}

//! Connection URLs, read as libpq reads them.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use weir_model::{Error, Result, Secret, suggestion};

/// Each parameter, and the environment variable that stands in for it.
const PARAMETERS: [(&str, Option<&str>); 20] = [
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("dbname", Some("PGDATABASE")),
    ("options", Some("PGOPTIONS")),
    ("application_name", Some("PGAPPNAME")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslpassword", None),
    ("gssencmode", None),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
];

const SSL_MODES: [(&str, SslMode); 6] = [
    ("disable", SslMode::Disable),
    ("allow", SslMode::Allow),
    ("prefer", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::VerifyCa),
    ("verify-full", SslMode::VerifyFull),
];

const ROLES: [(&str, Role); 5] = [
    ("any", Role::Any),
    ("primary", Role::Primary),
    ("read-write", Role::Primary),
    ("standby", Role::Standby),
    ("read-only", Role::Standby),
];

const BINDINGS: [(&str, Binding); 3] = [
    ("disable", Binding::Disable),
    ("prefer", Binding::Prefer),
    ("require", Binding::Require),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    /// `address`, where given, is used in place of looking `name` up.
    Tcp {
        name: String,
        port: u16,
        address: Option<IpAddr>,
    },
    Unix(PathBuf),
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { name, port, .. } if name.contains(':') => write!(f, "[{name}]:{port}"),
            Self::Tcp { name, port, .. } => write!(f, "{name}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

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
pub enum Binding {
    Disable,
    Prefer,
    Require,
}

/// The kind of server to pick among the hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Any,
    Primary,
    Standby,
}

#[derive(Clone, Debug)]
pub struct Url {
    pub hosts: Vec<Host>,
    pub role: Role,
    pub user: String,
    pub password: Option<Secret>,
    pub database: String,
    pub options: Option<String>,
    pub application: Option<String>,
    pub connect_timeout: Duration,
    /// How long a connection is idle before the first probe, and the time between probes.
    pub keepalive: Option<(Duration, Duration)>,
    pub binding: Binding,
    pub ssl_mode: SslMode,
    /// `None` stands for the host's trust store.
    pub ssl_roots: Option<PathBuf>,
    pub ssl_certificate: Option<PathBuf>,
    pub ssl_key: Option<PathBuf>,
    pub ssl_password: Option<Secret>,
}

impl Url {
    /// Relative paths start from `base`. No error quotes a value, which may be a piece of a password.
    pub fn parse(
        text: &str,
        base: &Path,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let mut given = Parameters::split(text)?;
        for (name, variable) in PARAMETERS {
            if let Some(value) = variable
                .and_then(&environment)
                .filter(|value| !value.is_empty())
            {
                given.0.entry(name).or_insert(value);
            }
        }
        let hosts = given.hosts()?;
        let user = given
            .text("user")
            .or_else(|| environment("USER"))
            .ok_or_else(|| wrong("names no user"))?;
        let path = |name| given.text(name).map(|path| base.join(path));
        let system_roots = given
            .text("sslrootcert")
            .is_some_and(|roots| roots == "system");
        let usual_mode = if system_roots {
            SslMode::VerifyFull
        } else {
            SslMode::Prefer
        };
        let keepalive = (
            given.seconds("keepalives_idle", 30)?,
            given.seconds("keepalives_interval", 10)?,
        );
        given.choice("gssencmode", &[("disable", ()), ("prefer", ())], ())?;
        Ok(Self {
            role: given.choice(
                "target_session_attrs",
                &ROLES,
                if hosts.len() > 1 {
                    Role::Primary
                } else {
                    Role::Any
                },
            )?,
            hosts,
            password: given.text("password").map(Secret::new),
            database: given.text("dbname").unwrap_or_else(|| user.clone()),
            user,
            options: given.text("options"),
            application: given.text("application_name"),
            connect_timeout: given.seconds("connect_timeout", 10)?,
            keepalive: given
                .choice("keepalives", &[("0", false), ("1", true)], true)?
                .then_some(keepalive),
            binding: given.choice("channel_binding", &BINDINGS, Binding::Prefer)?,
            ssl_mode: given.choice("sslmode", &SSL_MODES, usual_mode)?,
            ssl_roots: path("sslrootcert").filter(|_| !system_roots),
            ssl_certificate: path("sslcert"),
            ssl_key: path("sslkey"),
            ssl_password: given.text("sslpassword").map(Secret::new),
        })
    }
}

#[derive(Default)]
struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    fn split(url: &str) -> Result<Self> {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_server).unzip();
        let mut given = Self::default();
        given.set("user", user)?;
        given.set("password", password)?;
        given.set("dbname", database)?;
        given.set("host", &hosts.join(","))?;
        given.set("port", &ports.join(","))?;
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair
                .split_once('=')
                .ok_or_else(|| wrong("has a parameter without a value"))?;
            let mut known = PARAMETERS.iter().map(|(known, _)| *known);
            let nearest = suggestion(name, known.clone());
            match (known.find(|known| *known == name), nearest) {
                (Some(name), _) => given.set(name, value)?,
                // An `@` this late suggests a password with a bare `?` in it.
                (None, _) if query.contains('@') => return Err(wrong("has an unknown parameter")),
                (None, None) => return Err(wrong(&format!("has the unknown parameter `{name}`"))),
                (None, Some(nearest)) => {
                    let error = wrong(&format!("has the unknown parameter `{name}`"));
                    return Err(error.remedy(format!("did you mean `{nearest}`?")));
                }
            }
        }
        Ok(given)
    }

    fn set(&mut self, name: &'static str, encoded: &str) -> Result<()> {
        let value = percent_decode_str(encoded)
            .decode_utf8()
            .ok()
            .filter(|value| !value.contains('\0'));
        let value = value.ok_or_else(|| wrong(&format!("has a {name} that is not text")))?;
        if !value.is_empty() {
            self.0.insert(name, value.into_owned());
        }
        Ok(())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)], usual: T) -> Result<T> {
        let Some(value) = self.0.get(name) else {
            return Ok(usual);
        };
        choices
            .iter()
            .find(|(word, _)| word == value)
            .map(|(_, choice)| *choice)
            .ok_or_else(|| {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                wrong(&format!("has an unknown {name}"))
                    .remedy(format!("use one of {}", words.join(", ")))
            })
    }

    /// Zero leaves the usual value.
    fn seconds(&self, name: &str, usual: u32) -> Result<Duration> {
        let seconds = self.0.get(name).map_or(Ok(0), |value| value.parse::<u32>());
        let seconds =
            seconds.map_err(|_| wrong(&format!("has a {name} that is not a number of seconds")))?;
        Ok(Duration::from_secs(
            if seconds == 0 { usual } else { seconds }.into(),
        ))
    }

    fn hosts(&self) -> Result<Vec<Host>> {
        let list = |name| {
            self.0
                .get(name)
                .map_or(Vec::new(), |list| list.split(',').collect::<Vec<_>>())
        };
        let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = names.len().max(addresses.len()).max(1);
        if ports.len() > 1 && ports.len() != count {
            return Err(wrong("has more or fewer ports than hosts"));
        }
        let host = |index: usize| {
            let [name, address, port] = [
                names.get(index),
                addresses.get(index),
                ports.get(index).or(ports.first()),
            ]
            .map(|item| item.copied().filter(|item| !item.is_empty()));
            let port = port
                .map_or(Ok(5432), str::parse)
                .map_err(|_| wrong("has a port that is not a port number"))?;
            let name = name.or(address).unwrap_or("localhost");
            if name.starts_with('/') {
                return Ok(Host::Unix(Path::new(name).join(format!(".s.PGSQL.{port}"))));
            }
            let address = address
                .map(str::parse)
                .transpose()
                .map_err(|_| wrong("has a hostaddr that is no address"))?;
            Ok(Host::Tcp {
                name: name.to_owned(),
                port,
                address,
            })
        };
        (0..count).map(host).collect()
    }
}

fn split_server(server: &str) -> (&str, &str) {
    match server
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'))
    {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn wrong(what: &str) -> Error {
    Error::usage(format!("the source URL {what}"))
        .remedy("write postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, and percent-encode ? and % in a part")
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
        assert_eq!(parse("postgres://u@a,b/db").unwrap().role, Role::Primary);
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

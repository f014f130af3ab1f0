//! `mysql://user:password@host:port/database?parameters`. Errors never quote the URL.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use weir_model::{Error, Result, Secret};

use crate::Access;
use crate::net::{Tls, TlsSettings};

const PARAMETERS: [&str; 5] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

pub struct Url {
    pub host: String,
    pub port: u16,
    /// Used in place of the host.
    pub socket: Option<PathBuf>,
    pub user: String,
    pub password: Secret,
    /// Of tables that are named without one.
    pub database: Option<String>,
    pub ssl_mode: SslMode,
    pub tls: Option<Tls>,
}

impl Url {
    pub fn parse(text: &str, base: &Path, access: &Access) -> Result<Self> {
        let malformed = |why: &dyn std::fmt::Display| {
            Error::usage(format!("the source URL is malformed: {why}"))
                .remedy("write mysql://USER:PASSWORD@HOST:PORT/DATABASE, with %XX for any of @ / ? # % in the password")
        };
        let url = url::Url::parse(text).map_err(|error| malformed(&error))?;
        if url.fragment().is_some() || url.path().contains('@') {
            return Err(malformed(&"it has a `#`, or a `/` before its `@`"));
        }
        let decoded = |text| {
            percent_decode_str(text)
                .decode_utf8()
                .map(String::from)
                .map_err(|_| malformed(&"it is not UTF-8"))
        };
        let mut given: [Option<String>; 5] = Default::default();
        for (name, value) in url.query_pairs() {
            let index = PARAMETERS
                .iter()
                .position(|known| letters(known) == letters(&name));
            let unknown = || {
                malformed(&format_args!(
                    "its parameters can only be {}",
                    PARAMETERS.join(", ")
                ))
            };
            given[index.ok_or_else(unknown)?] = Some(value.into());
        }
        let [mode, roots, certificate, key, socket] = given;
        let [roots, certificate, key, socket] =
            [roots, certificate, key, socket].map(|path| path.map(|path| base.join(path)));
        [&roots, &certificate, &key, &socket]
            .into_iter()
            .flatten()
            .try_for_each(|path| access.check_file(path))?;
        let ssl_mode = match mode.as_deref().map(letters).as_deref() {
            None if roots.is_some() => SslMode::VerifyCa,
            None | Some("preferred") => SslMode::Preferred,
            Some("disabled") => SslMode::Disabled,
            Some("required") => SslMode::Required,
            Some("verifyca") if roots.is_none() => {
                return Err(Error::usage(
                    "ssl-mode=verify-ca with the host's trust store would accept any public certificate",
                )
                .remedy("add ssl-ca=FILE to the URL, or use ssl-mode=verify-identity"));
            }
            Some("verifyca") => SslMode::VerifyCa,
            Some("verifyidentity") => SslMode::VerifyIdentity,
            Some(_) => {
                return Err(malformed(
                    &"ssl-mode must be disabled, preferred, required, verify-ca or verify-identity",
                ));
            }
        };
        let settings = TlsSettings {
            checks_name: ssl_mode == SslMode::VerifyIdentity,
            roots: roots.as_deref(),
            certificate: certificate.as_deref(),
            key: key.as_deref(),
            password: None,
            parameters: ["ssl-ca", "ssl-cert", "ssl-key"],
        };
        let user = decoded(url.username())?;
        if user.is_empty() || user.contains('\0') {
            return Err(malformed(&"it names no user"));
        }
        Ok(Self {
            host: url
                .host_str()
                .unwrap_or("localhost")
                .trim_matches(['[', ']'])
                .to_owned(),
            port: url.port().unwrap_or(3306),
            password: Secret::new(decoded(url.password().unwrap_or_default())?),
            database: Some(decoded(url.path().trim_matches('/'))?).filter(|name| !name.is_empty()),
            tls: (ssl_mode != SslMode::Disabled)
                .then(|| Tls::new(settings))
                .transpose()?,
            user,
            socket,
            ssl_mode,
        })
    }

    pub fn place(&self) -> String {
        self.socket.as_ref().map_or_else(
            || format!("{}:{}", self.host, self.port),
            |path| path.display().to_string(),
        )
    }
}

fn letters(name: &str) -> String {
    name.replace(['-', '_'], "").to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_decoded_and_its_parameters_match_in_any_spelling() {
        let url = Url::parse(
            "mysql://cdc%40x:p%2Fw+d@[::1]:3307/shop?sslMode=VERIFY_IDENTITY",
            Path::new(""),
            &Access::default(),
        )
        .unwrap();
        assert_eq!(
            (&*url.user, url.password.expose(), url.place()),
            ("cdc@x", "p/w+d", "::1:3307".into())
        );
        assert_eq!(
            (url.database.as_deref(), url.ssl_mode),
            (Some("shop"), SslMode::VerifyIdentity)
        );
    }

    #[test]
    fn an_error_never_quotes_the_url() {
        for rest in [
            "u:hunter2/x@h/db",
            "u:12/hunter2@h",
            "u:1#hunter2@h",
            "u:1?hunter2@h",
            "u:hunter2@h?ssl-mode=x",
            ":hunter2@h",
        ] {
            let error = Url::parse(
                &format!("mysql://{rest}"),
                Path::new(""),
                &Access::default(),
            )
            .err()
            .unwrap()
            .to_string();
            assert!(
                error.contains("malformed") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}

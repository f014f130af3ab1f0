//! TLS towards a database.

use std::fmt::Display;
use std::net::IpAddr;
use std::path::Path;
use std::pin::Pin;

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslMode as Mode, SslRef, SslVerifyMode,
    SslVersion,
};
use openssl::x509::X509VerifyResult;
use openssl::x509::verify::X509CheckFlags;
use tokio::io::BufReader;
use tokio_openssl::SslStream;
use weir_model::{Error, Result, Secret};

use super::socket::Socket;

/// Each change is a TLS record of its own, and OpenSSL would read each with two system calls.
const READ_AHEAD: usize = 64 << 10;

/// What a source's URL says about TLS.
#[derive(Clone, Copy)]
pub struct TlsSettings<'a> {
    /// Whether the server must have a trusted certificate for the host's name. With `roots` alone, only the chain is checked.
    pub checks_name: bool,
    /// By default the host's trust store.
    pub roots: Option<&'a Path>,
    pub certificate: Option<&'a Path>,
    pub key: Option<&'a Path>,
    pub password: Option<&'a Secret>,
    /// What the URL calls the roots, the certificate and the key.
    pub parameters: [&'static str; 3],
}

pub struct Tls {
    context: SslContext,
    checks_chain: bool,
    checks_name: bool,
    roots_parameter: &'static str,
}

impl Tls {
    pub fn new(settings: TlsSettings<'_>) -> Result<Self> {
        let TlsSettings {
            checks_name,
            parameters: [roots_parameter, ..],
            ..
        } = settings;
        let checks_chain = checks_name || settings.roots.is_some();
        let mut context = SslContext::builder(SslMethod::tls_client()).map_err(broken)?;
        context
            .set_min_proto_version(Some(SslVersion::TLS1_2))
            .map_err(broken)?;
        context.set_mode(
            Mode::ACCEPT_MOVING_WRITE_BUFFER | Mode::ENABLE_PARTIAL_WRITE | Mode::AUTO_RETRY,
        );
        context.set_verify(if checks_chain {
            SslVerifyMode::PEER
        } else {
            SslVerifyMode::NONE
        });
        match settings.roots {
            Some(path) => load(roots_parameter, path, |_| context.set_ca_file(path))?,
            None if checks_chain => context.set_default_verify_paths().map_err(broken)?,
            None => {}
        }
        identify(&mut context, settings)?;
        Ok(Self {
            context: context.build(),
            checks_chain,
            checks_name,
            roots_parameter,
        })
    }

    pub async fn handshake(
        &self,
        socket: Socket,
        host: &str,
    ) -> Result<SslStream<BufReader<Socket>>> {
        let mut ssl = Ssl::new(&self.context).map_err(broken)?;
        let address = host.parse::<IpAddr>().ok();
        if address.is_none() {
            ssl.set_hostname(host).map_err(broken)?;
        }
        if self.checks_name {
            let wanted = ssl.param_mut();
            wanted.set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
            match address {
                Some(address) => wanted.set_ip(address).map_err(broken)?,
                None => wanted.set_host(host).map_err(broken)?,
            }
        }
        let mut stream =
            SslStream::new(ssl, BufReader::with_capacity(READ_AHEAD, socket)).map_err(broken)?;
        let Err(error) = Pin::new(&mut stream).connect().await else {
            return Ok(stream);
        };
        let verdict = stream.ssl().verify_result();
        if self.checks_chain && verdict != X509VerifyResult::OK {
            return Err(Error::fatal(format!(
                "the server's certificate is not trusted: {}",
                verdict.error_string()
            ))
            .remedy(format!(
                "give its authority with {}=FILE, and connect by a name that the certificate holds",
                self.roots_parameter
            )));
        }
        Err(Error::environment(format!(
            "the TLS handshake failed: {error}"
        )))
    }
}

/// Loads the client's certificate and key, if the URL names them.
fn identify(context: &mut SslContextBuilder, settings: TlsSettings<'_>) -> Result<()> {
    let [_, certificate_parameter, key_parameter] = settings.parameters;
    let Some(certificate) = settings.certificate else {
        return settings.key.map_or(Ok(()), |_| {
            Err(Error::usage(format!(
                "the source URL has {key_parameter} but no {certificate_parameter}"
            )))
        });
    };
    load(certificate_parameter, certificate, |_| {
        context.set_certificate_chain_file(certificate)
    })?;
    load(key_parameter, settings.key.unwrap_or(certificate), |pem| {
        // Given no passphrase at all, OpenSSL would ask for one on the terminal.
        let passphrase = settings.password.map_or("", |password| password.expose());
        let key = PKey::private_key_from_pem_passphrase(pem, passphrase.as_bytes())?;
        context.set_private_key(&key)?;
        context.check_private_key()
    })
}

/// Reads the file first, since OpenSSL's own words for a missing one are obscure.
fn load<E: Display>(
    parameter: &str,
    path: &Path,
    take: impl FnOnce(&[u8]) -> Result<(), E>,
) -> Result<()> {
    let unusable = |why: &dyn Display| {
        Error::usage(format!("cannot use {parameter} {}: {why}", path.display()))
    };
    let content = std::fs::read(path).map_err(|error| unusable(&error))?;
    let name = path
        .to_str()
        .ok_or_else(|| unusable(&"its path is not UTF-8"))?;
    take(&content).map_err(|error| {
        unusable(&error).remedy(format!("check that {name} is the right PEM file"))
    })
}

fn broken(error: impl Display) -> Error {
    Error::fatal(format!("cannot set up TLS: {error}"))
}

/// The certificate's digest that SCRAM binds to: `tls-server-end-point` of RFC 5929.
pub fn end_point(ssl: &SslRef) -> Option<Vec<u8>> {
    let certificate = ssl.peer_certificate()?;
    let signed_with = certificate
        .signature_algorithm()
        .object()
        .nid()
        .signature_algorithms()?
        .digest;
    let digest = if [Nid::MD5, Nid::SHA1].contains(&signed_with) {
        Nid::SHA256
    } else {
        signed_with
    };
    Some(
        certificate
            .digest(MessageDigest::from_nid(digest)?)
            .ok()?
            .to_vec(),
    )
}

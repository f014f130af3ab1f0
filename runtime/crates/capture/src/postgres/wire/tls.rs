//! TLS, with the meaning that libpq gives to each `sslmode`.

use std::fmt::Display;
use std::net::IpAddr;
use std::path::Path;
use std::pin::Pin;

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslMethod, SslMode as Mode, SslRef, SslVerifyMode, SslVersion};
use openssl::x509::X509VerifyResult;
use openssl::x509::verify::X509CheckFlags;
use tokio::io::BufReader;
use tokio_openssl::SslStream;
use weir_model::{Error, Result};

use super::socket::Socket;
use super::url::{SslMode, Url};

/// Each change is a TLS record of its own, and OpenSSL would read each with two system calls.
const READ_AHEAD: usize = 64 << 10;

pub struct Tls {
    context: SslContext,
    checks_chain: bool,
    checks_name: bool,
}

impl Tls {
    pub fn new(url: &Url) -> Result<Self> {
        if url.ssl_mode == SslMode::VerifyCa && url.ssl_roots.is_none() {
            return Err(Error::usage(
                "sslmode=verify-ca with the host's trust store would accept any public certificate",
            )
            .remedy("add sslrootcert=FILE to the URL, or use sslmode=verify-full"));
        }
        let checks_name = url.ssl_mode == SslMode::VerifyFull;
        let checks_chain = checks_name || url.ssl_roots.is_some();
        let mut context = SslContext::builder(SslMethod::tls_client()).map_err(broken)?;
        context.set_min_proto_version(Some(SslVersion::TLS1_2)).map_err(broken)?;
        context.set_mode(Mode::ACCEPT_MOVING_WRITE_BUFFER | Mode::ENABLE_PARTIAL_WRITE | Mode::AUTO_RETRY);
        context.set_verify(if checks_chain { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
        match &url.ssl_roots {
            Some(path) => load("sslrootcert", path, |_| context.set_ca_file(path))?,
            None if checks_chain => context.set_default_verify_paths().map_err(broken)?,
            None => {}
        }
        identify(&mut context, url)?;
        Ok(Self { context: context.build(), checks_chain, checks_name })
    }

    pub async fn handshake(&self, socket: Socket, host: &str) -> Result<SslStream<BufReader<Socket>>> {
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
        let mut stream = SslStream::new(ssl, BufReader::with_capacity(READ_AHEAD, socket)).map_err(broken)?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        let verdict = stream.ssl().verify_result();
        if self.checks_chain && verdict != X509VerifyResult::OK {
            return Err(Error::fatal(format!("the server's certificate is not trusted: {}", verdict.error_string()))
                .remedy("give its authority with sslrootcert=FILE, and connect by a name that the certificate holds"));
        }
        Err(Error::environment(format!("the TLS handshake failed: {error}")))
    }
}

/// Loads the client's certificate and key, if the URL names them.
fn identify(context: &mut SslContextBuilder, url: &Url) -> Result<()> {
    let Some(certificate) = &url.ssl_certificate else {
        return url.ssl_key.as_ref().map_or(Ok(()), |_| Err(Error::usage("the source URL has sslkey but no sslcert")));
    };
    load("sslcert", certificate, |_| context.set_certificate_chain_file(certificate))?;
    load("sslkey", url.ssl_key.as_ref().unwrap_or(certificate), |pem| {
        // Given no passphrase at all, OpenSSL would ask for one on the terminal.
        let passphrase = url.ssl_password.as_ref().map_or("", |password| password.expose());
        let key = PKey::private_key_from_pem_passphrase(pem, passphrase.as_bytes())?;
        context.set_private_key(&key)?;
        context.check_private_key()
    })
}

/// Reads the file first, since OpenSSL's own words for a missing one are obscure.
fn load<E: Display>(parameter: &str, path: &Path, take: impl FnOnce(&[u8]) -> Result<(), E>) -> Result<()> {
    let unusable = |why: &dyn Display| Error::usage(format!("cannot use {parameter} {}: {why}", path.display()));
    let content = std::fs::read(path).map_err(|error| unusable(&error))?;
    let name = path.to_str().ok_or_else(|| unusable(&"its path is not UTF-8"))?;
    take(&content).map_err(|error| unusable(&error).remedy(format!("check that {name} is the right PEM file")))
}

fn broken(error: impl Display) -> Error {
    Error::fatal(format!("cannot set up TLS: {error}"))
}

/// The certificate's digest that SCRAM binds to: `tls-server-end-point` of RFC 5929.
pub fn end_point(ssl: &SslRef) -> Option<Vec<u8>> {
    let certificate = ssl.peer_certificate()?;
    let signed_with = certificate.signature_algorithm().object().nid().signature_algorithms()?.digest;
    let digest = if [Nid::MD5, Nid::SHA1].contains(&signed_with) { Nid::SHA256 } else { signed_with };
    Some(certificate.digest(MessageDigest::from_nid(digest)?).ok()?.to_vec())
}

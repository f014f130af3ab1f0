//! Keys and detached signatures, in cosign's forms: ECDSA on P-256 over the SHA-256 of the file.

mod pem;
mod sealed;

use std::fmt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{HasParams, PKey, Private, Public};
use openssl::sign::{Signer, Verifier};
use serde_json::Value;
use weir_model::{Error, Result};

use self::sealed::openssl_failed;
use crate::digest::Digest;
use crate::file::read_up_to;

/// OpenSSL's name for the curve P-256.
const P256: Nid = Nid::X9_62_PRIME256V1;
const MAX_KEY_BYTES: u64 = 64 << 10;
/// How many hexadecimal digits of a public key's digest are shown.
const FINGERPRINT_DIGITS: usize = 16;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// An ECDSA signature, in ASN.1 DER. It is displayed as base64.
pub struct Signature(Vec<u8>);

impl Signature {
    /// Reads base64, or either form of the JSON file that `cosign sign-blob --bundle` writes.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        let json: Value = text.parse().unwrap_or_default();
        let in_sigstore_bundle = json["messageSignature"]["signature"].as_str();
        let in_cosign_bundle = json["base64Signature"].as_str();
        let base64 = in_sigstore_bundle.or(in_cosign_bundle).unwrap_or(text);
        match pem::decode_base64(base64) {
            Some(der) if !der.is_empty() => Ok(Self(der)),
            _ => Err(Error::usage(
                "its signature is malformed: it is neither base64 nor a cosign bundle",
            )
            .remedy("sign it again")),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(&self.0))
    }
}

/// A key that checks signatures.
#[derive(Clone)]
pub struct PublicKey {
    key: PKey<Public>,
    /// Where the key came from, for messages.
    name: String,
}

impl PublicKey {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_key_file(path)?, path.display().to_string())
    }

    /// Parses PEM text. Messages call the key by `name`.
    pub fn parse(text: &str, name: String) -> Result<Self> {
        let der = pem::decode(text, pem::PUBLIC_KEY);
        let Some(key) = der.and_then(|der| PKey::public_key_from_der(&der).ok()) else {
            let cause = format!("{name} is not a public key in PEM");
            return Err(Error::usage(cause).remedy(
                "give the .pub file that `runtime bundle keygen` or \
                 `cosign generate-key-pair` made",
            ));
        };
        check_curve(&key).map_err(|error| error.within(&name))?;
        Ok(Self { key, name })
    }

    /// Returns whether this key made the signature, over exactly these bytes.
    pub fn verifies(&self, bytes: &[u8], signature: &Signature) -> bool {
        let Ok(mut verifier) = Verifier::new(MessageDigest::sha256(), &self.key) else {
            return false;
        };
        verifier
            .verify_oneshot(&signature.0, bytes)
            .unwrap_or(false)
    }
}

impl fmt::Display for PublicKey {
    /// Writes the name and the start of the key's digest, since a file's name proves nothing.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digest = Digest::of(&self.key.public_key_to_der().unwrap_or_default());
        write!(f, "{} ({})", self.name, &digest.hex()[..FINGERPRINT_DIGITS])
    }
}

/// A key that signs.
pub struct PrivateKey(PKey<Private>);

impl PrivateKey {
    pub fn generate() -> Result<Self> {
        let curve = EcGroup::from_curve_name(P256).map_err(openssl_failed)?;
        let key = EcKey::generate(&curve).map_err(openssl_failed)?;
        Ok(Self(PKey::from_ec_key(key).map_err(openssl_failed)?))
    }

    /// Reads a key of cosign's, for which it asks for the password, or an unencrypted one in PEM.
    pub fn read(path: &Path, password: impl FnOnce() -> Result<String>) -> Result<Self> {
        let text = read_key_file(path)?;
        let block = |label| pem::decode(&text, label);
        let encrypted =
            block(pem::ENCRYPTED_SIGSTORE_KEY).or_else(|| block(pem::ENCRYPTED_COSIGN_KEY));
        let der = match encrypted {
            Some(json) => {
                let unsealed = sealed::unseal(&json, &password()?);
                Some(unsealed.map_err(|error| error.within(path.display()))?)
            }
            None => block(pem::PRIVATE_KEY).or_else(|| block(pem::EC_PRIVATE_KEY)),
        };
        let Some(key) = der.and_then(|der| PKey::private_key_from_der(&der).ok()) else {
            let cause = format!("{} is not a private key that Weir reads", path.display());
            return Err(Error::usage(cause).remedy(
                "give the .key file that `runtime bundle keygen` or \
                 `cosign generate-key-pair` made",
            ));
        };
        check_curve(&key).map_err(|error| error.within(path.display()))?;
        Ok(Self(key))
    }

    pub fn sign(&self, bytes: &[u8]) -> Result<Signature> {
        let mut signer = Signer::new(MessageDigest::sha256(), &self.0).map_err(openssl_failed)?;
        let der = signer.sign_oneshot_to_vec(bytes).map_err(openssl_failed)?;
        Ok(Signature(der))
    }

    /// Returns the public half of the key, in PEM.
    pub fn public_pem(&self) -> Result<String> {
        let der = self.0.public_key_to_der().map_err(openssl_failed)?;
        Ok(pem::encode(&der, pem::PUBLIC_KEY))
    }

    /// Returns the key in PEM, encrypted as cosign does it, so that one key serves both programs.
    pub fn sealed_pem(&self, password: &str) -> Result<String> {
        let der = self.0.private_key_to_pkcs8().map_err(openssl_failed)?;
        let json = sealed::seal(&der, password)?;
        Ok(pem::encode(&json, pem::ENCRYPTED_SIGSTORE_KEY))
    }
}

fn check_curve<T: HasParams>(key: &PKey<T>) -> Result<()> {
    let curve = key.ec_key().ok().and_then(|key| key.group().curve_name());
    if curve != Some(P256) {
        return Err(Error::usage("the key is not ECDSA on P-256")
            .remedy("make one with `runtime bundle keygen`"));
    }
    Ok(())
}

fn read_key_file(path: &Path) -> Result<String> {
    let bytes = read_up_to(path, MAX_KEY_BYTES).map_err(|error| {
        Error::usage(format!("cannot read the key {}: {error}", path.display()))
    })?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

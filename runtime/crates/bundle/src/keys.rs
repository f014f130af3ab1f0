//! Keys and detached signatures, in cosign's forms: ECDSA on P-256 over the SHA-256 of the file.

use std::fmt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{HasParams, PKey, Private, Public};
use openssl::sign::{Signer, Verifier};
use serde_json::{Value, json};
use weir_model::{Error, Result};

use crate::Digest;
use crate::artifact::read_up_to;

const MAX_KEY_BYTES: u64 = 64 << 10;
const SEALED: [&str; 2] = [
    "ENCRYPTED SIGSTORE PRIVATE KEY",
    "ENCRYPTED COSIGN PRIVATE KEY",
];
/// The cost of scrypt in cosign's own keys. It reads only a few fixed sets of parameters.
const SCRYPT: [u64; 3] = [65_536, 8, 1];
const MAX_SCRYPT_BYTES: u64 = 256 << 20;

/// ASN.1 DER.
pub struct Signature(Vec<u8>);

impl Signature {
    /// Reads base64, or either form of the JSON file that `cosign sign-blob --bundle` writes.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let json: Value = text.parse().unwrap_or_default();
        let text = json["messageSignature"]["signature"]
            .as_str()
            .or(json["base64Signature"].as_str())
            .unwrap_or(text);
        decode(text)
            .filter(|bytes| !bytes.is_empty())
            .map(Self)
            .ok_or_else(|| {
                Error::usage("its signature is malformed: it is neither base64 nor a cosign bundle")
                    .remedy("sign it again")
            })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(&self.0))
    }
}

#[derive(Clone)]
pub struct PublicKey {
    key: PKey<Public>,
    /// Where it came from.
    name: String,
}

impl PublicKey {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_key(path)?, path.display().to_string())
    }

    pub fn parse(pem: &str, name: String) -> Result<Self> {
        let der = armoured(pem, "PUBLIC KEY").and_then(|der| PKey::public_key_from_der(&der).ok());
        let key = der.ok_or_else(|| {
            Error::usage(format!("{name} is not a public key in PEM"))
                .remedy("give the .pub file that `runtime bundle keygen` or `cosign generate-key-pair` made")
        })?;
        check_curve(&key).map_err(|error| error.within(&name))?;
        Ok(Self { key, name })
    }

    pub fn verifies(&self, bytes: &[u8], signature: &Signature) -> bool {
        let verifier = Verifier::new(MessageDigest::sha256(), &self.key);
        verifier
            .and_then(|mut verifier| verifier.verify_oneshot(&signature.0, bytes))
            .unwrap_or(false)
    }
}

impl fmt::Display for PublicKey {
    /// With the start of the digest of its DER form, since a file's name proves nothing.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digest = Digest::of(&self.key.public_key_to_der().unwrap_or_default());
        write!(f, "{} ({})", self.name, &digest.hex()[..16])
    }
}

pub struct PrivateKey(PKey<Private>);

impl PrivateKey {
    pub fn generate() -> Result<Self> {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).map_err(failed)?;
        EcKey::generate(&curve)
            .and_then(PKey::from_ec_key)
            .map(Self)
            .map_err(failed)
    }

    /// Reads a key of cosign's, for which it asks for the password, or an unencrypted one in PEM.
    pub fn read(path: &Path, password: impl FnOnce() -> Result<String>) -> Result<Self> {
        let pem = read_key(path)?;
        let der = match SEALED.iter().find_map(|label| armoured(&pem, label)) {
            Some(sealed) => {
                Some(unseal(&sealed, &password()?).map_err(|error| error.within(path.display()))?)
            }
            None => ["PRIVATE KEY", "EC PRIVATE KEY"]
                .iter()
                .find_map(|label| armoured(&pem, label)),
        };
        let key = der.and_then(|der| PKey::private_key_from_der(&der).ok()).ok_or_else(|| {
            Error::usage(format!("{} is not a private key that Weir reads", path.display()))
                .remedy("give the .key file that `runtime bundle keygen` or `cosign generate-key-pair` made")
        })?;
        check_curve(&key).map_err(|error| error.within(path.display()))?;
        Ok(Self(key))
    }

    pub fn sign(&self, bytes: &[u8]) -> Result<Signature> {
        let signer = Signer::new(MessageDigest::sha256(), &self.0);
        signer
            .and_then(|mut signer| signer.sign_oneshot_to_vec(bytes))
            .map(Signature)
            .map_err(failed)
    }

    pub fn public_pem(&self) -> Result<String> {
        Ok(armour(
            &self.0.public_key_to_der().map_err(failed)?,
            "PUBLIC KEY",
        ))
    }

    /// Encrypted as cosign does it, so that one key serves both programs.
    pub fn sealed_pem(&self, password: &str) -> Result<String> {
        let (mut salt, mut nonce) = ([0; 32], [0; 24]);
        openssl::rand::rand_bytes(&mut salt)
            .and_then(|()| openssl::rand::rand_bytes(&mut nonce))
            .map_err(failed)?;
        let pkcs8 = self.0.private_key_to_pem_pkcs8().map_err(failed)?;
        let der = armoured(&String::from_utf8_lossy(&pkcs8), "PRIVATE KEY");
        let cipher = cipher(password, &salt, SCRYPT).map_err(failed)?;
        let text = der.and_then(|der| cipher.encrypt(&nonce.into(), &der[..]).ok());
        let text = text.ok_or_else(|| Error::fatal("cannot encrypt the key"))?;
        let [n, r, p] = SCRYPT;
        let sealed = json!({
            "kdf": {"name": "scrypt", "params": {"N": n, "r": r, "p": p}, "salt": STANDARD.encode(salt)},
            "cipher": {"name": "nacl/secretbox", "nonce": STANDARD.encode(nonce)},
            "ciphertext": STANDARD.encode(text),
        });
        Ok(armour(sealed.to_string().as_bytes(), SEALED[0]))
    }
}

fn unseal(sealed: &[u8], password: &str) -> Result<Vec<u8>> {
    let sealed: Value = serde_json::from_slice(sealed).unwrap_or_default();
    let bytes = |pointer| decode(sealed.pointer(pointer)?.as_str()?);
    let open = || {
        let [n, r, p] = ["N", "r", "p"].map(|name| sealed["kdf"]["params"][name].as_u64());
        let cipher = cipher(
            password,
            &bytes("/kdf/salt")?,
            [n?, r?, p.filter(|&p| p <= 16)?],
        )
        .ok()?;
        let nonce: [u8; 24] = bytes("/cipher/nonce")?.try_into().ok()?;
        Some(cipher.decrypt(&nonce.into(), &bytes("/ciphertext")?[..]))
    };
    let opened = open().ok_or_else(|| Error::usage("the key is damaged"))?;
    opened.map_err(|_| {
        Error::usage("the password is wrong").remedy("type it, or set COSIGN_PASSWORD")
    })
}

fn cipher(
    password: &str,
    salt: &[u8],
    [n, r, p]: [u64; 3],
) -> Result<XSalsa20Poly1305, ErrorStack> {
    let mut key = [0; 32];
    openssl::pkcs5::scrypt(
        password.as_bytes(),
        salt,
        n,
        r,
        p,
        MAX_SCRYPT_BYTES,
        &mut key,
    )?;
    Ok(XSalsa20Poly1305::new(&key.into()))
}

fn check_curve<T: HasParams>(key: &PKey<T>) -> Result<()> {
    match key.ec_key().ok().and_then(|key| key.group().curve_name()) {
        Some(Nid::X9_62_PRIME256V1) => Ok(()),
        _ => Err(Error::usage("the key is not ECDSA on P-256")
            .remedy("make one with `runtime bundle keygen`")),
    }
}

fn read_key(path: &Path) -> Result<String> {
    let bytes = read_up_to(path, MAX_KEY_BYTES).map_err(|error| {
        Error::usage(format!("cannot read the key {}: {error}", path.display()))
    })?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn decode(base64: &str) -> Option<Vec<u8>> {
    STANDARD
        .decode(base64.split_whitespace().collect::<String>())
        .ok()
}

fn armoured(pem: &str, label: &str) -> Option<Vec<u8>> {
    decode(
        pem.split_once(&format!("-----BEGIN {label}-----"))?
            .1
            .split_once("-----END")?
            .0,
    )
}

fn armour(bytes: &[u8], label: &str) -> String {
    let lines: String = bytes
        .chunks(48)
        .map(|line| STANDARD.encode(line) + "\n")
        .collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

fn failed(error: ErrorStack) -> Error {
    Error::fatal(format!("OpenSSL failed: {error}"))
}

//! Encrypts a private key under a password as cosign does: scrypt, then NaCl's secretbox.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use openssl::error::ErrorStack;
use serde::{Deserialize, Serialize};
use weir_model::{Error, Result};

use super::pem::decode_base64;

/// The cost of scrypt in cosign's own keys. cosign reads only a few fixed sets of parameters.
const COSIGN_COST: ScryptCost = ScryptCost {
    n: 65_536,
    r: 8,
    p: 1,
};
/// These two bound the memory and the time that a key file can ask for.
const MAX_SCRYPT_BYTES: u64 = 256 << 20;
const MAX_SCRYPT_PARALLELISM: u64 = 16;
const SALT_BYTES: usize = 32;
const NONCE_BYTES: usize = 24;
const CIPHER_KEY_BYTES: usize = 32;

/// cosign's JSON form of an encrypted key. The salt, nonce and ciphertext are in base64.
#[derive(Serialize, Deserialize)]
struct SealedKey {
    kdf: KeyDerivation,
    cipher: Cipher,
    ciphertext: String,
}

#[derive(Serialize, Deserialize)]
struct KeyDerivation {
    #[serde(default)]
    name: String,
    params: ScryptCost,
    salt: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct ScryptCost {
    #[serde(rename = "N")]
    n: u64,
    r: u64,
    p: u64,
}

#[derive(Serialize, Deserialize)]
struct Cipher {
    #[serde(default)]
    name: String,
    nonce: String,
}

/// Returns the JSON that holds the key, encrypted.
pub fn seal(key_der: &[u8], password: &str) -> Result<Vec<u8>> {
    let mut salt = [0; SALT_BYTES];
    openssl::rand::rand_bytes(&mut salt).map_err(openssl_failed)?;
    let mut nonce = [0; NONCE_BYTES];
    openssl::rand::rand_bytes(&mut nonce).map_err(openssl_failed)?;
    let cipher = derive_cipher(password, &salt, COSIGN_COST).map_err(openssl_failed)?;
    let ciphertext = cipher
        .encrypt(&nonce.into(), key_der)
        .map_err(|_| cannot_encrypt())?;
    let sealed = SealedKey {
        kdf: KeyDerivation {
            name: "scrypt".into(),
            params: COSIGN_COST,
            salt: STANDARD.encode(salt),
        },
        cipher: Cipher {
            name: "nacl/secretbox".into(),
            nonce: STANDARD.encode(nonce),
        },
        ciphertext: STANDARD.encode(ciphertext),
    };
    serde_json::to_vec(&sealed).map_err(|_| cannot_encrypt())
}

/// Returns the key in DER.
pub fn unseal(json: &[u8], password: &str) -> Result<Vec<u8>> {
    let damaged = || Error::usage("the key is damaged");
    let sealed: SealedKey = serde_json::from_slice(json).map_err(|_| damaged())?;
    if sealed.kdf.params.p > MAX_SCRYPT_PARALLELISM {
        return Err(damaged());
    }
    let salt = decode_base64(&sealed.kdf.salt).ok_or_else(damaged)?;
    let nonce = decode_base64(&sealed.cipher.nonce).ok_or_else(damaged)?;
    let nonce: [u8; NONCE_BYTES] = nonce.try_into().map_err(|_| damaged())?;
    let ciphertext = decode_base64(&sealed.ciphertext).ok_or_else(damaged)?;
    let cipher = derive_cipher(password, &salt, sealed.kdf.params).map_err(|_| damaged())?;
    cipher
        .decrypt(&nonce.into(), ciphertext.as_slice())
        .map_err(|_| {
            Error::usage("the password is wrong").remedy("type it, or set COSIGN_PASSWORD")
        })
}

fn derive_cipher(
    password: &str,
    salt: &[u8],
    cost: ScryptCost,
) -> Result<XSalsa20Poly1305, ErrorStack> {
    let mut key = [0; CIPHER_KEY_BYTES];
    openssl::pkcs5::scrypt(
        password.as_bytes(),
        salt,
        cost.n,
        cost.r,
        cost.p,
        MAX_SCRYPT_BYTES,
        &mut key,
    )?;
    Ok(XSalsa20Poly1305::new(&key.into()))
}

fn cannot_encrypt() -> Error {
    Error::fatal("cannot encrypt the key")
}

pub fn openssl_failed(error: ErrorStack) -> Error {
    Error::fatal(format!("OpenSSL failed: {error}"))
}

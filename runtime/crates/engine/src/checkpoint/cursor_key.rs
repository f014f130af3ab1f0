//! The key `cursor_key`, and what it seals.
//!
//! Sealed text is the Base64 of a random nonce, the AES-256-GCM ciphertext and its tag. The table's
//! name is authenticated with it, so one table's cursor cannot stand in for another's.

use openssl::base64;
use openssl::rand::rand_bytes;
use openssl::sha::sha256;
use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use weir_config::{FromNode, Node, setting};
use weir_model::{Result, Secret};

/// The key is only hashed, not stretched, so it must be too long to guess.
const LEAST_KEY_CHARS: usize = 32;
const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;
/// What is sealed is padded to a multiple of this, so that its length says little of a key's.
const PADDING_BYTES: usize = 128;

#[derive(Clone)]
pub struct CursorKey([u8; 32]);

impl CursorKey {
    /// The prefix keeps the result apart from any other use of the same secret.
    pub(super) fn derive(secret: &str) -> Self {
        Self(sha256(format!("weir cursor key\n{secret}").as_bytes()))
    }

    /// Seals JSON. It returns `None` only if OpenSSL fails.
    pub(super) fn seal(&self, table: &str, mut json: Vec<u8>) -> Option<String> {
        json.resize(json.len().next_multiple_of(PADDING_BYTES), b' ');
        let mut nonce = [0; NONCE_BYTES];
        rand_bytes(&mut nonce).ok()?;
        let mut tag = [0; TAG_BYTES];
        let cipher = Cipher::aes_256_gcm();
        let name = table.as_bytes();
        let body = encrypt_aead(cipher, &self.0, Some(&nonce), name, &json, &mut tag).ok()?;
        Some(base64::encode_block(&[&nonce[..], &body, &tag].concat()))
    }

    /// Returns the JSON, unless it was sealed with another key or for another table.
    pub(super) fn open(&self, table: &str, sealed: &str) -> Option<Vec<u8>> {
        let bytes = base64::decode_block(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let (body, tag) = rest.split_last_chunk::<TAG_BYTES>()?;
        let cipher = Cipher::aes_256_gcm();
        decrypt_aead(cipher, &self.0, Some(nonce), table.as_bytes(), body, tag).ok()
    }
}

impl FromNode for CursorKey {
    fn from_node(node: &Node) -> Result<Self> {
        let secret = node.text()?;
        if secret.chars().count() < LEAST_KEY_CHARS {
            let problem = format!("must have at least {LEAST_KEY_CHARS} characters");
            return Err(node.error(problem).remedy(
                "make one with `openssl rand -hex 32`, and give it as ${env:NAME} or ${file:PATH}",
            ));
        }
        Ok(Self::derive(&secret))
    }
}

setting!(CursorKey, Secret);

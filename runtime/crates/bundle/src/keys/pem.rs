//! Reads and writes PEM blocks. OpenSSL's own functions do not know the labels that cosign uses.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub const PUBLIC_KEY: &str = "PUBLIC KEY";
pub const PRIVATE_KEY: &str = "PRIVATE KEY";
pub const EC_PRIVATE_KEY: &str = "EC PRIVATE KEY";
pub const ENCRYPTED_SIGSTORE_KEY: &str = "ENCRYPTED SIGSTORE PRIVATE KEY";
pub const ENCRYPTED_COSIGN_KEY: &str = "ENCRYPTED COSIGN PRIVATE KEY";

/// This many bytes make PEM's line of 64 characters.
const BYTES_PER_LINE: usize = 48;

/// Returns the contents of the first block that has this label.
pub fn decode(pem: &str, label: &str) -> Option<Vec<u8>> {
    let (_, after_header) = pem.split_once(&format!("-----BEGIN {label}-----"))?;
    let (base64, _) = after_header.split_once("-----END")?;
    decode_base64(base64)
}

pub fn encode(bytes: &[u8], label: &str) -> String {
    let mut pem = format!("-----BEGIN {label}-----\n");
    for line in bytes.chunks(BYTES_PER_LINE) {
        pem += &STANDARD.encode(line);
        pem.push('\n');
    }
    pem += &format!("-----END {label}-----\n");
    pem
}

/// Decodes base64 that may be broken into lines.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let joined: String = text.split_whitespace().collect();
    STANDARD.decode(joined).ok()
}

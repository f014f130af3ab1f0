//! Values of the kind `bytes`, which rows hold as base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_sdk::{Result, Value};

pub fn decode(value: Value) -> Result<Vec<u8>> {
    let text = value.text()?;
    STANDARD
        .decode(text.as_bytes())
        .map_err(|_| "the value is not base64".into())
}

pub fn encode(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

//! Values of the kind `bytes`, which rows hold as base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use weir_sdk::{Result, Value};

pub fn decode(value: Value) -> Result<Vec<u8>> {
    Ok(STANDARD
        .decode(value.text()?.as_bytes())
        .map_err(|_| "the value is not base64")?)
}

pub fn encode(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

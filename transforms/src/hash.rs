//! The `hash` transform: replaces values with a keyed hash.

use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::Sha256;
use weir_sdk::{ColumnName, Effect, Event, Plan, Result, Selection, Transform};

use crate::settings::require_columns;

const EMPTY_KEY: &str =
    "setting `key`: it is empty, so anyone could test guesses; give a random secret";

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, to hash. Key columns may be among them.
    columns: Vec<ColumnName>,
    /// The secret, best given as ${env:NAME} or ${file:PATH}.
    key: String,
}

/// The `hash` transform.
pub struct Hash {
    columns: Selection,
    /// The hash with the key taken in, which is cloned for each value.
    keyed: Hmac<Sha256>,
}

impl Transform for Hash {
    const NAME: &str = "hash";
    const DESCRIPTION: &str =
        "Replaces values with their HMAC-SHA-256, so that keys and joins still work";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings { columns, key } = settings;
        require_columns(&columns)?;
        if key.trim_ascii().is_empty() {
            return Err(EMPTY_KEY.into());
        }
        let keyed = Hmac::new_from_slice(key.as_bytes()).map_err(|_| EMPTY_KEY)?;
        let effect = Effect::new().hides().keeps_distinct().kind("text");
        let columns = plan.change(&columns, effect);
        if columns.is_empty() {
            plan.skip_apply();
        }
        Ok(Self { columns, keyed })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| {
            let mut hmac = self.keyed.clone();
            hmac.update(value.text()?.as_bytes());
            let digest = hmac.finalize().into_bytes();
            out.set(to_hex(&digest).as_str())
        })
    }
}

fn to_hex(bytes: &[u8]) -> String {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut hex = String::with_capacity(2 * bytes.len());
    for byte in bytes {
        hex.push(DIGITS[usize::from(byte >> 4)].into());
        hex.push(DIGITS[usize::from(byte & 0x0f)].into());
    }
    hex
}

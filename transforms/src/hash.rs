use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::Sha256;
use weir_sdk::{ColumnName, Effect, Event, Plan, Result, Selection, Transform};

use crate::settings::require_columns;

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
    keyed: Hmac<Sha256>,
}

impl Transform for Hash {
    const NAME: &str = "hash";
    const DESCRIPTION: &str =
        "Replaces values with their HMAC-SHA-256, so that keys and joins still work";
    type Settings = Settings;

    fn bind(Settings { columns, key }: Settings, plan: &mut Plan) -> Result<Self> {
        require_columns(&columns)?;
        let keyed = Hmac::new_from_slice(key.as_bytes())
            .ok()
            .filter(|_| !key.trim_ascii().is_empty());
        let keyed = keyed.ok_or(
            "setting `key`: it is empty, so anyone could test guesses; give a random secret",
        )?;
        let columns = plan.change(
            &columns,
            Effect::new().hides().keeps_distinct().kind("text"),
        );
        if columns.is_empty() {
            plan.skip_apply();
        }
        Ok(Self { columns, keyed })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        event.change(&self.columns, |value, out| {
            let digest = self
                .keyed
                .clone()
                .chain_update(value.text()?.as_bytes())
                .finalize()
                .into_bytes();
            let mut hex = String::with_capacity(64);
            for nibble in digest.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
                hex.push(b"0123456789abcdef"[usize::from(nibble)].into());
            }
            out.set(hex.as_str())
        })
    }
}

//! Keeps topics and keys from running into one another.

use std::collections::HashMap;
use std::sync::OnceLock;

use parking_lot::Mutex;
use weir_kafka::Selection;
use weir_model::{Error, Result, topic};

/// Steps can make up any number of topics. Past this many, the oldest claims go unchecked.
const MAX_CLAIMS: usize = 100_000;

#[derive(Default)]
pub struct TopicClaims {
    claims: Mutex<HashMap<String, Claim>>,
    /// The topics that the pipeline reads, where those are in the cluster that it writes to.
    pub read: OnceLock<Selection>,
}

struct Claim {
    topic: String,
    /// The table whose keys there do not name it.
    plain_keys_of: Option<String>,
}

impl TopicClaims {
    /// `plain_keys` says that the keys are made from columns, without `__table`.
    pub fn claim(&self, name: &str, table: &str, plain_keys: bool) -> Result<()> {
        if let Some(fault) = topic::fault(name) {
            return Err(Error::usage(format!(
                "table {table} would go to topic `{name}`, whose name {fault}"
            ))
            .remedy("change topic_prefix, or add a `route` step that gives it a legal name"));
        }
        if self.read.get().is_some_and(|read| read.has(name)) {
            return Err(Error::usage(format!("the pipeline would read its own output, in topic {name}"))
                .remedy("set topic_prefix or add a `route` step, so that the output is outside the source's topics"));
        }
        let mut claims = self.claims.lock();
        if claims.len() >= MAX_CLAIMS {
            claims.clear();
        }
        let claim = claims
            .entry(topic::collision_key(name))
            .or_insert_with(|| Claim {
                topic: name.into(),
                plain_keys_of: None,
            });
        if claim.topic != name {
            return Err(Error::usage(format!(
                "Kafka treats topics {} and {name} as one, since they differ only in `.` and `_`",
                claim.topic
            ))
            .remedy(format!(
                "add a `route` step that gives {table} another topic"
            )));
        }
        if plain_keys && claim.plain_keys_of.get_or_insert_with(|| table.into()) != table {
            let other = claim.plain_keys_of.as_deref().unwrap_or_default();
            return Err(Error::usage(format!(
                "tables {other} and {table} both go to topic {name}, where their keys could merge"
            ))
            .remedy("set table_in_key = true in the `route` step's config, which puts `__table` in each key"));
        }
        Ok(())
    }
}

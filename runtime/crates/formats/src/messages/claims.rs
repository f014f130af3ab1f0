//! Keeps topics and keys from running into one another.
//!
//! A table claims a topic before its first record goes there. All transform threads share the
//! claims, so a clash is found whichever threads the two tables are on.

use std::collections::HashMap;
use std::sync::OnceLock;

use parking_lot::Mutex;
use weir_connector::Inputs;
use weir_model::{Error, Result, topic};

/// Steps can make up any number of topics. Past this many, the oldest claims go unchecked.
const MAX_CLAIMS: usize = 100_000;

/// Whether a table's keys could equal another table's in the same topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyStyle {
    /// They are made from the table's columns alone, so they could.
    ColumnsOnly,
    /// They name the table, or a step or the topic that is read has chosen them.
    Distinguished,
}

#[derive(Default)]
pub struct TopicClaims {
    /// The claims, by the [`topic::collision_key`] of their topics.
    claims: Mutex<HashMap<String, Claim>>,
    /// The topics that the pipeline reads, where those are in the cluster that it writes to.
    inputs: OnceLock<Inputs>,
}

struct Claim {
    topic: String,
    /// The one table whose keys there may be made from columns alone.
    columns_only_table: Option<String>,
}

impl TopicClaims {
    /// Refuses every later claim to a topic that the source reads.
    pub fn refuse_inputs(&self, inputs: &Inputs) {
        self.inputs.get_or_init(|| inputs.clone());
    }

    /// Fails unless the table's records may go to the topic.
    pub fn claim(&self, topic: &str, table: &str, key_style: KeyStyle) -> Result<()> {
        self.check_name(topic, table)?;
        let mut claims = self.claims.lock();
        if claims.len() >= MAX_CLAIMS {
            claims.clear();
        }
        let claim = claims
            .entry(topic::collision_key(topic))
            .or_insert_with(|| Claim {
                topic: topic.into(),
                columns_only_table: None,
            });
        if claim.topic != topic {
            let error = Error::usage(format!(
                "Kafka treats topics {} and {topic} as one, since they differ only in `.` and `_`",
                claim.topic
            ));
            let remedy = format!("add a `route` step that gives {table} another topic");
            return Err(error.remedy(remedy));
        }
        if key_style == KeyStyle::Distinguished {
            return Ok(());
        }
        let first = claim.columns_only_table.get_or_insert_with(|| table.into());
        if first != table {
            return Err(Error::usage(format!(
                "tables {first} and {table} both go to topic {topic}, where their keys could merge"
            ))
            .remedy(
                "set table_in_key = true in the `route` step's config, which puts `__table` in \
                 each key",
            ));
        }
        Ok(())
    }

    fn check_name(&self, topic: &str, table: &str) -> Result<()> {
        if let Some(fault) = topic::fault(topic) {
            return Err(Error::usage(format!(
                "table {table} would go to topic `{topic}`, whose name {fault}"
            ))
            .remedy("change topic_prefix, or add a `route` step that gives it a legal name"));
        }
        if let Some(inputs) = self.inputs.get()
            && (inputs.selects)(topic)
        {
            return Err(Error::usage(format!(
                "the pipeline would read its own output, in topic {topic}"
            ))
            .remedy(
                "set topic_prefix or add a `route` step, so that the output is outside the \
                 source's topics",
            ));
        }
        Ok(())
    }
}

//! `[errors]`: what becomes of an event that cannot go out as it is.

use std::sync::Arc;

use weir_formats::{Format, Output};
use weir_model::{Error, Result};
use weir_names::Glob;

use super::kafka::topic_name;
use super::node::Node;
use super::output;

const KEYS: &[&str] = &[
    "on_failure",
    "on_oversize",
    "on_key_change",
    "on_truncate",
    "dead_letter_topic",
    "dead_letter_payload",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    #[default]
    Stop,
    Skip,
    DeadLetter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnOversize {
    #[default]
    Stop,
    DeadLetter,
    OmitColumns,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnKeyChange {
    #[default]
    Stop,
    Split,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnTruncate {
    #[default]
    Stop,
    Skip,
    Emit,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub on_failure: OnFailure,
    pub on_oversize: OnOversize,
    pub on_key_change: OnKeyChange,
    pub on_truncate: OnTruncate,
    /// There is one wherever a policy asks for dead letters.
    pub dead_letter_topic: Option<String>,
    /// Whether dead letters carry the event as it entered, before any mask.
    pub dead_letter_payload: bool,
    pub output: Arc<Output>,
}

impl Policy {
    /// This policy with the keys of `node` laid over it.
    pub fn with(&self, node: &Node) -> Result<Self> {
        let (section, mut policy) = (node.section(KEYS)?, self.clone());
        section.update("on_failure", &mut policy.on_failure, |node| {
            node.choice(&[
                ("stop", OnFailure::Stop),
                ("skip", OnFailure::Skip),
                ("dead-letter", OnFailure::DeadLetter),
            ])
        })?;
        section.update("on_oversize", &mut policy.on_oversize, |node| {
            node.choice(&[
                ("stop", OnOversize::Stop),
                ("dead-letter", OnOversize::DeadLetter),
                ("omit-columns", OnOversize::OmitColumns),
            ])
        })?;
        section.update("on_key_change", &mut policy.on_key_change, |node| {
            node.choice(&[("stop", OnKeyChange::Stop), ("split", OnKeyChange::Split)])
        })?;
        section.update("on_truncate", &mut policy.on_truncate, |node| {
            node.choice(&[
                ("stop", OnTruncate::Stop),
                ("skip", OnTruncate::Skip),
                ("emit", OnTruncate::Emit),
            ])
        })?;
        section.update("dead_letter_topic", &mut policy.dead_letter_topic, |node| {
            topic_name(node).map(Some)
        })?;
        section.update(
            "dead_letter_payload",
            &mut policy.dead_letter_payload,
            Node::flag,
        )?;
        if policy.uses_dead_letters() && policy.dead_letter_topic.is_none() {
            return Err(node.error("asks for dead letters, so it needs `dead_letter_topic`"));
        }
        Ok(policy)
    }

    pub fn uses_dead_letters(&self) -> bool {
        self.on_failure == OnFailure::DeadLetter || self.on_oversize == OnOversize::DeadLetter
    }
}

/// The pipeline's `[errors]` and `[output]`, and what `[[table]]` entries lay over them.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    pub(super) output: Output,
    pub(super) outputs: Vec<(Vec<Glob>, Node)>,
    /// The pipeline's own comes first.
    pub(super) errors: Vec<(Vec<Glob>, Node)>,
}

impl Policies {
    /// Every matching entry applies, in the file's order.
    pub fn of(&self, table: &str) -> Result<Policy> {
        let is_own = |(globs, _): &&(Vec<Glob>, Node)| globs.iter().any(|glob| glob.matches(table));
        let output = self
            .outputs
            .iter()
            .filter(is_own)
            .try_fold(self.output.clone(), |all, (_, own)| output::with(all, own))?;
        let on_key_change = if output.follows_debezium() {
            OnKeyChange::Split
        } else {
            OnKeyChange::Stop
        };
        let usual = Policy {
            on_key_change,
            output: output.into(),
            ..Policy::default()
        };
        let policy = self
            .errors
            .iter()
            .filter(is_own)
            .try_fold(usual, |policy, (_, node)| policy.with(node))?;
        if policy.on_truncate == OnTruncate::Emit && policy.output.format == Format::Row {
            return Err(Error::usage(format!(
                "table {table} has the format \"row\", which cannot show a TRUNCATE"
            ))
            .remedy("set on_truncate to \"stop\" or \"skip\""));
        }
        Ok(policy)
    }
}

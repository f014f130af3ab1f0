//! Connect's predicates, which become the `when` of a step.

use serde_json::{Value, json};

use super::scope::Scope;
use crate::import::pattern;
use crate::import::settings::Settings;

const PACKAGE: &str = "org.apache.kafka.connect.transforms.predicates.";

/// The records to which a transform applies.
///
/// Weir makes tombstones after its steps, so no `when` can speak of them.
#[derive(Clone)]
pub enum Condition {
    Always,
    IsTombstone,
    IsNotTombstone,
    When(Value),
}

/// The connector's predicates, each under its name.
pub struct Predicates(Vec<NamedPredicate>);

struct NamedPredicate {
    name: String,
    condition: Condition,
}

impl Predicates {
    pub fn take(settings: &mut Settings) -> Self {
        let mut all = Vec::new();
        for name in settings.list("predicates") {
            let prefix = format!("predicates.{name}");
            let mut predicate = Scope::new(settings, &prefix);
            let condition = read_predicate(&mut predicate).unwrap_or_else(|| {
                predicate.refuse(
                    "Weir has no such predicate, or its pattern cannot be written as names \
                     with `*`",
                );
                Condition::Always
            });
            all.push(NamedPredicate { name, condition });
        }
        Self(all)
    }

    /// Takes a transform's `predicate` and `negate`. Returns `None` if the predicate is unknown.
    pub fn take_condition(&self, transform: &mut Scope<'_>) -> Option<Condition> {
        let is_negated = transform.flag("negate").unwrap_or(false);
        let Some(name) = transform.take_non_empty("predicate") else {
            return Some(Condition::Always);
        };
        let predicate = self.0.iter().find(|predicate| predicate.name == name)?;
        Some(match &predicate.condition {
            condition if !is_negated => condition.clone(),
            Condition::When(when) => Condition::When(json!({"not": when})),
            _ => Condition::IsNotTombstone,
        })
    }
}

fn read_predicate(predicate: &mut Scope<'_>) -> Option<Condition> {
    let class = predicate.require("type");
    match class.strip_prefix(PACKAGE)? {
        "RecordIsTombstone" => Some(Condition::IsTombstone),
        "HasHeaderKey" => {
            let header = predicate.require("name");
            // Debezium's own headers are added after the steps.
            if header.starts_with("__") {
                return None;
            }
            Some(Condition::When(json!({"header": pattern::exact(&header)})))
        }
        "TopicNameMatches" => {
            let topics = pattern::globs(&predicate.require("pattern"))?;
            Some(Condition::When(json!({"topic": topics})))
        }
        _ => None,
    }
}

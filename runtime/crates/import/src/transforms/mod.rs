//! The `transforms` chain, with its predicates.

mod connect;
mod debezium;

use serde_json::{Value, json};

use crate::settings::Settings;
use crate::{Import, pattern};

const CONNECT: &str = "org.apache.kafka.connect.transforms.";
const DEBEZIUM: &str = "io.debezium.transforms.";

/// One transform's settings.
struct Own<'a> {
    settings: &'a mut Settings,
    /// `transforms.NAME`
    name: String,
}

impl Own<'_> {
    fn key(&self, name: &str) -> String {
        format!("{}.{name}", self.name)
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.settings.filled(&self.key(name))
    }

    fn require(&mut self, name: &str) -> String {
        self.settings.require(&self.key(name))
    }

    fn list(&mut self, name: &str) -> Vec<String> {
        self.settings.list(&self.key(name))
    }

    fn columns(&mut self, name: &str) -> Vec<String> {
        self.list(name)
            .iter()
            .map(|column| pattern::exact(column))
            .collect()
    }

    /// A list of `a:b`.
    fn pairs(&mut self, name: &str) -> Vec<(String, String)> {
        let pair = |item: &String| {
            item.split_once(':')
                .map(|(a, b)| (pattern::exact(a.trim()), b.trim().to_owned()))
        };
        self.list(name)
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .unwrap_or_else(|| {
                self.refuse(format!("each item of {name} must name a field"));
                Vec::new()
            })
    }

    fn flag(&mut self, name: &str) -> Option<bool> {
        self.settings.flag(&self.key(name))
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.settings.choice(&self.key(name), choices)
    }

    fn only(&mut self, name: &str, value: &str) {
        self.settings.only(&self.key(name), value);
    }

    fn note(&mut self, what: &str) {
        self.settings.note(&self.name, what);
    }

    /// Its other settings need no word then.
    fn refuse(&mut self, why: impl Into<String>) {
        self.settings.refuse(&self.name, why);
        self.settings
            .keys_under(&self.key(""))
            .iter()
            .for_each(|key| _ = self.settings.left.remove(key));
    }
}

#[derive(Clone, PartialEq)]
enum Predicate {
    Always,
    Tombstone,
    NoTombstone,
    When(Value),
}

fn step(transform: &str, config: Value) -> Value {
    json!({"use": transform, "config": config})
}

impl Import {
    pub fn transforms(&mut self) {
        let predicates = self.predicates();
        let mut has_body = false;
        for name in self.settings.list("transforms") {
            let mut own = Own {
                settings: &mut self.settings,
                name: format!("transforms.{name}"),
            };
            let (class, is_negated) = (own.require("type"), own.flag("negate").unwrap_or(false));
            let predicate = match (
                own.take("predicate")
                    .map(|wanted| predicates.iter().find(|(name, _)| *name == wanted)),
                is_negated,
            ) {
                (None, _) => Predicate::Always,
                (Some(None), _) => {
                    own.refuse("its predicate is not in `predicates`");
                    continue;
                }
                (Some(Some((_, Predicate::When(when)))), true) => {
                    Predicate::When(json!({"not": when}))
                }
                (Some(Some(_)), true) => Predicate::NoTombstone,
                (Some(Some((_, predicate))), false) => predicate.clone(),
            };
            own.take("replace.null.with.default");
            let is_row = self
                .file
                .get("output", "format")
                .is_some_and(|format| format == "row");
            let steps = match (
                class.strip_prefix(CONNECT),
                class.strip_prefix(DEBEZIUM),
                &predicate,
            ) {
                (Some("Filter"), _, Predicate::Tombstone) => {
                    let is_flagged = self
                        .file
                        .get("output", "deletes")
                        .is_some_and(|deletes| deletes == "flag");
                    match is_row && !is_flagged {
                        true => self.file.set("output", "deletes", "drop"),
                        false => self.file.set("output", "tombstones", false),
                    }
                    continue;
                }
                (Some("Filter"), _, Predicate::When(_)) => vec![json!({"use": "filter"})],
                (_, _, Predicate::Tombstone) | (Some("Filter"), ..) => {
                    own.refuse("Weir cannot apply it with this predicate");
                    continue;
                }
                (Some(class), ..) => connect::steps(&mut own, class, is_row, &self.file),
                (_, Some(class), _) => {
                    has_body |= class.ends_with("EventRouter");
                    debezium::steps(
                        &mut own,
                        class,
                        matches!(predicate, Predicate::When(_)),
                        &mut self.file,
                    )
                }
                _ => {
                    own.refuse("Weir has no such transform; write it with `runtime transform new`");
                    continue;
                }
            };
            for mut step in steps {
                if let Predicate::When(when) = &predicate {
                    step["when"] = step
                        .get("when")
                        .map_or(when.clone(), |own| json!({"all": [own, when]}));
                }
                self.file.add_step(&format!("transforms.{name}"), step);
            }
        }
        let is_text = |encoding: &Value| encoding == "string" || encoding == "bytes";
        if self
            .file
            .get("output", "value_encoding")
            .is_some_and(is_text)
            && !has_body
        {
            self.settings.refuse(
                "value.converter",
                "Weir does not write a row as this converter does",
            );
        }
    }

    fn predicates(&mut self) -> Vec<(String, Predicate)> {
        let mut all = Vec::new();
        for name in self.settings.list("predicates") {
            let mut own = Own {
                settings: &mut self.settings,
                name: format!("predicates.{name}"),
            };
            let predicate = match own.require("type").strip_prefix(CONNECT) {
                Some("predicates.RecordIsTombstone") => Some(Predicate::Tombstone),
                Some("predicates.HasHeaderKey") => {
                    // Debezium's own headers are added after the steps.
                    let header =
                        Some(own.require("name")).filter(|header| !header.starts_with("__"));
                    header.map(|header| Predicate::When(json!({"header": pattern::exact(&header)})))
                }
                Some("predicates.TopicNameMatches") => pattern::globs(&own.require("pattern"))
                    .map(|topics| Predicate::When(json!({"topic": topics}))),
                _ => None,
            };
            if predicate.is_none() {
                own.refuse("Weir has no such predicate, or its pattern cannot be written as names with `*`");
            }
            all.push((name, predicate.unwrap_or(Predicate::Always)));
        }
        all
    }
}

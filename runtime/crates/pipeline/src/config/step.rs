//! `[[transform]]`.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value as Json;
use weir_bundle::{Artifact, Reference};
use weir_model::{Error, Result};
use weir_names::ColumnName;
use weir_sandbox::{Allow, Grant, Limits};

use super::document::flag_value;
use super::node::{Node, Place, Value};
use super::when;
use crate::predicate::Predicate;

const KEYS: &[&str] = &[
    "name",
    "use",
    "config",
    "when",
    "grant",
    "allow",
    "limits",
    "optional",
    "append_only",
];
const LIMITS: &[&str] = &[
    "memory",
    "time",
    "stack",
    "handles",
    "log",
    "events",
    "output",
    "component",
];

/// Where a step's code comes from.
#[derive(Clone)]
pub enum Code {
    Standard,
    File(PathBuf),
    Registry(Reference),
    /// The component that test cases are about, with its name.
    Given(String, Arc<Artifact>),
}

impl Code {
    pub fn is_standard(&self) -> bool {
        matches!(self, Self::Standard)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard => f.write_str("the standard transforms"),
            Self::File(path) => path.display().fmt(f),
            Self::Registry(reference) => reference.fmt(f),
            Self::Given(name, _) => f.write_str(name),
        }
    }
}

#[derive(Clone)]
pub struct StepConfig {
    pub place: Place,
    pub name: Option<String>,
    pub code: Code,
    pub transform: Option<String>,
    config: Vec<Node>,
    pub when: Option<Predicate>,
    /// `when` as JSON, to tell whether it has changed since the last run.
    pub when_text: String,
    pub grant: Grant,
    pub limits: Limits,
    /// Whether its column names may match nothing.
    pub optional: bool,
    /// The operator's word that the columns which it places rows by never change.
    pub append_only: bool,
}

/// With `given`, a `use` of `#NAME` or `#` means that component.
pub fn read(node: &Node, given: Option<&Code>) -> Result<StepConfig> {
    let section = node.section(KEYS)?;
    let reference = section.require("use")?;
    let text = reference.text()?;
    let (source, pick) = match text.rsplit_once('#') {
        Some((source, pick)) if !reference.place.path(&text).is_file() => {
            (source, Some(pick.to_owned()))
        }
        _ => (text.as_str(), None),
    };
    let (code, transform) = match given {
        Some(given) if source.is_empty() => (given.clone(), pick.filter(|name| !name.is_empty())),
        _ if Reference::is_meant_by(source) => (
            Code::Registry(
                source
                    .parse()
                    .map_err(|error: Error| error.within(&reference.place))?,
            ),
            pick,
        ),
        _ if source.contains("://") => {
            return Err(reference
                .error("is a URL, and transforms are loaded only from files and from oci:// registries")
                .remedy("download the component and give its path"));
        }
        _ if source.contains(['/', '.']) => (Code::File(reference.place.path(source)), pick),
        _ => (Code::Standard, Some(text.clone())),
    };
    if code.is_standard() && text.eq_ignore_ascii_case("filter") && section.get("when").is_none() {
        return Err(reference
            .error("is a filter without `when`, which would discard every event")
            .remedy(
                "say what to discard, as in when = { column = \"status\", equals = \"draft\" }",
            ));
    }
    let grant = match (section.get("grant"), section.get("allow")) {
        (None, None) => Grant::WholeEvent,
        (None, Some(idle)) => {
            return Err(idle
                .error("has no effect without `grant`")
                .remedy("grant = [] gives a step no column"));
        }
        (Some(columns), allow) => Grant::Only {
            columns: read_grant(columns)?,
            allow: allow.map(read_allow).transpose()?.unwrap_or_default(),
            asked: None,
        },
    };
    Ok(StepConfig {
        place: reference.place.clone(),
        name: section.read("name", Node::text)?,
        code,
        transform,
        config: section
            .read("config", Node::entries)?
            .unwrap_or_default()
            .to_vec(),
        when: section.read("when", when::read)?,
        when_text: section
            .get("when")
            .map(|when| when.to_json().to_string())
            .unwrap_or_default(),
        grant,
        limits: section.read("limits", read_limits)?.unwrap_or_default(),
        optional: section.read("optional", Node::flag)?.unwrap_or(false),
        append_only: section.read("append_only", Node::flag)?.unwrap_or(false),
    })
}

pub fn column_name(node: &Node) -> Result<ColumnName> {
    node.text()?
        .parse()
        .map_err(|error| node.error(format_args!("is wrong: {error}")))
}

pub fn read_grant(node: &Node) -> Result<Vec<ColumnName>> {
    node.each(whole_column)
}

pub fn read_allow(node: &Node) -> Result<Vec<Allow>> {
    node.each(|node| node.choice(&Allow::ALL.map(|allow| (allow.as_str(), allow))))
}

fn whole_column(node: &Node) -> Result<ColumnName> {
    Some(column_name(node)?)
        .filter(|name| name.path().is_empty())
        .ok_or_else(|| node.error("takes whole columns, not paths into them"))
}

pub fn read_limits(node: &Node) -> Result<Limits> {
    let (section, mut limits) = (node.section(LIMITS)?, Limits::default());
    for (key, size) in [
        ("memory", &mut limits.memory),
        ("stack", &mut limits.stack),
        ("log", &mut limits.log),
        ("output", &mut limits.output),
        ("component", &mut limits.component),
    ] {
        section.update(key, size, Node::size)?;
    }
    section.update("time", &mut limits.time, Node::duration)?;
    section.update("handles", &mut limits.handles, |node| {
        node.count(1..=Limits::MAX_COUNT)
    })?;
    section.update("events", &mut limits.events, |node| {
        node.count(1..=Limits::MAX_COUNT)
    })?;
    limits
        .check()
        .map(|()| limits)
        .map_err(|error| error.within(&node.place))
}

impl StepConfig {
    /// The settings as JSON. Text takes the type that the transform's schema gives its key.
    pub fn settings(&self, schema: &Json) -> Json {
        let typed = |node: &Node| {
            (
                node.key.clone(),
                typed(node, &schema["properties"][&node.key], schema),
            )
        };
        self.config.iter().map(typed).collect()
    }
}

fn typed(node: &Node, schema: &Json, root: &Json) -> Json {
    let Value::Text(text) = &node.value else {
        return node.to_json();
    };
    let mut forms = Vec::new();
    alternatives(schema, root, 0, &mut forms);
    let form = |kind: &str| {
        let has = |types: &Json| {
            types == kind
                || types
                    .as_array()
                    .is_some_and(|types| types.iter().any(|one| one == kind))
        };
        forms.iter().copied().find(|form| has(&form["type"]))
    };
    if form("array").is_some() || form("object").is_some() {
        // JSON, or an inline list or table of TOML.
        match (text.parse(), flag_value(&node.key, text, &node.place)) {
            (Ok(json @ (Json::Array(_) | Json::Object(_))), _) => return json,
            (_, value @ (Value::List(_) | Value::Table(_))) => {
                return Node {
                    value,
                    ..node.clone()
                }
                .to_json();
            }
            _ => {}
        }
    }
    if let Some(array) = form("array") {
        let item = |item: &Node| {
            scalar(&item.text().unwrap_or_default(), |kind| {
                array["items"]["type"] == kind
            })
        };
        return node.items().iter().map(item).collect();
    }
    if form("string").is_some() {
        node.to_json()
    } else {
        scalar(text, |kind| form(kind).is_some())
    }
}

fn scalar(text: &str, may_be: impl Fn(&str) -> bool) -> Json {
    match text.trim().to_ascii_lowercase().parse() {
        Ok(json @ Json::Bool(_)) if may_be("boolean") => json,
        Ok(json @ Json::Number(_)) if may_be("integer") || may_be("number") => json,
        _ => text.into(),
    }
}

/// A schema and all that it refers to or offers as a choice. A guest wrote it, so it may loop.
fn alternatives<'a>(schema: &'a Json, root: &'a Json, depth: usize, forms: &mut Vec<&'a Json>) {
    if depth > 8 || forms.len() > 256 {
        return;
    }
    forms.push(schema);
    let referred = schema["$ref"]
        .as_str()
        .and_then(|pointer| root.pointer(pointer.strip_prefix('#')?));
    let choices = ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(|key| schema[key].as_array())
        .flatten();
    referred
        .into_iter()
        .chain(choices)
        .for_each(|inner| alternatives(inner, root, depth + 1, forms));
}

//! A file of test cases.

use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item};
use weir_model::{Column, Error, Result};
use weir_pipeline::document;
use weir_pipeline::node::{Node, Place, Section, Value, same_name};
use weir_sandbox::Allow;

/// A case has all but the first. The top of a file has all but the last three, for every case in it.
const CASE_KEYS: &[&str] = &[
    "case",
    "pipeline",
    "columns",
    "table",
    "key",
    "errors",
    "protect",
    "use",
    "config",
    "when",
    "grant",
    "allow",
    "limits",
    "append_only",
    "name",
    "input",
    "output",
];
const STEP_KEYS: [&str; 7] = [
    "use",
    "config",
    "when",
    "grant",
    "allow",
    "limits",
    "append_only",
];

pub struct CaseFile {
    pub path: PathBuf,
    pub text: String,
    pub cases: Vec<Case>,
}

pub struct Case {
    pub name: String,
    pub place: Place,
    pub chain: Chain,
    /// Empty for events with no schema.
    pub columns: Vec<Column>,
    /// `[source]`'s `tables` and `key`, where the case sets them.
    pub source: Vec<Node>,
    pub input: String,
    pub output: Option<String>,
}

pub enum Chain {
    /// A pipeline's document, with one step: the component under test, or another.
    Step {
        document: Node,
        is_own: bool,
    },
    Pipeline(PathBuf),
}

impl CaseFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, document::read_text(path, "the case file")?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let root = document::parse(path, &text)?;
        let top = root.section(&CASE_KEYS[..CASE_KEYS.len() - 3])?;
        let cases = top.list("case", |node| {
            Case::read(node.section(&CASE_KEYS[1..])?, top)
        })?;
        if cases.is_empty() {
            return Err(Error::usage(format!("{} has no [[case]]", path.display())));
        }
        Ok(Self {
            path: path.into(),
            text,
            cases,
        })
    }

    /// Whether it needs nothing but the component under test.
    pub fn is_portable(&self) -> bool {
        self.cases
            .iter()
            .all(|case| matches!(case.chain, Chain::Step { is_own: true, .. }))
    }

    /// Rewrites the `output` of the cases at these indexes, and keeps all else as it was written.
    pub fn update(&self, outputs: &[(usize, Vec<String>)]) -> Result<()> {
        let unusable = || {
            Error::usage(format!("cannot update {}", self.path.display()))
                .remedy("write each case as a [[case]] table")
        };
        let mut file: DocumentMut = self.text.parse().map_err(|_| unusable())?;
        let cases = file.iter_mut().find(|(key, _)| same_name(key, "case"));
        let cases = cases
            .and_then(|(_, cases)| cases.as_array_of_tables_mut())
            .ok_or_else(unusable)?;
        for (index, lines) in outputs {
            let case = cases.get_mut(*index).ok_or_else(unusable)?;
            let key = case
                .iter()
                .map(|(key, _)| key)
                .find(|key| same_name(key, "output"))
                .unwrap_or("output")
                .to_owned();
            let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
            let literal = format!("'''\n{text}'''").parse::<toml_edit::Value>().ok();
            let value = literal
                .filter(|value| value.as_str() == Some(&text))
                .unwrap_or_else(|| text.into());
            case[&key] = Item::Value(value);
        }
        let mut text = file.to_string();
        if self.text.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        weir_bundle::write_whole(&self.path, text.as_bytes())
    }
}

impl Case {
    fn read(case: Section<'_>, top: Section<'_>) -> Result<Self> {
        let get = |key: &str| case.get(key).or_else(|| top.get(key)).cloned();
        let place = &case.node.place;
        let chain = match get("pipeline") {
            Some(file) => {
                if let Some(idle) = STEP_KEYS
                    .into_iter()
                    .chain(["errors", "protect"])
                    .find_map(|key| case.get(key))
                {
                    return Err(idle
                        .error("has no effect with `pipeline`")
                        .remedy("set it in the pipeline file"));
                }
                Chain::Pipeline(file.place.path(&file.text()?))
            }
            None => one_step(&get, place)?,
        };
        let columns = get("columns").map(|columns| {
            columns
                .entries()?
                .iter()
                .map(column)
                .collect::<Result<Vec<_>>>()
        });
        let tables = get("table").map(|table| Node {
            key: "tables".into(),
            ..table
        });
        Ok(Self {
            name: case.require("name")?.text()?,
            place: place.clone(),
            chain,
            columns: columns.transpose()?.unwrap_or_default(),
            source: tables.into_iter().chain(get("key")).collect(),
            input: case.require("input")?.text()?,
            output: case.read("output", Node::text)?,
        })
    }
}

fn one_step(get: &dyn Fn(&str) -> Option<Node>, place: &Place) -> Result<Chain> {
    let node = |key: &str, value| Node {
        key: key.into(),
        place: place.clone(),
        value,
    };
    let text = |key: &str, text: &str| node(key, Value::Text(text.into()));
    let mut step: Vec<_> = STEP_KEYS.into_iter().filter_map(get).collect();
    let is_own = get("use")
        .map(|reference| reference.text())
        .transpose()?
        .is_none_or(|text| text.starts_with('#'));
    step.extend(get("use").is_none().then(|| text("use", "#")));
    // The bundle's manifest narrows this.
    if is_own && get("grant").is_none() {
        step.push(text("grant", "*"));
        step.extend(
            get("allow")
                .is_none()
                .then(|| text("allow", &Allow::ALL.map(Allow::as_str).join(","))),
        );
    }
    let mut errors = get("errors")
        .map(|errors| errors.entries().map(<[_]>::to_vec))
        .transpose()?
        .unwrap_or_default();
    if !errors
        .iter()
        .any(|entry| same_name(&entry.key, "on_failure"))
    {
        errors.push(text("on_failure", "skip"));
    }
    let steps = Value::List(vec![node("transform", Value::Table(step))]);
    let entries = [
        node("transform", steps),
        node("errors", Value::Table(errors)),
    ]
    .into_iter()
    .chain(get("protect"));
    Ok(Chain::Step {
        document: node("", Value::Table(entries.collect())),
        is_own,
    })
}

fn column(node: &Node) -> Result<Column> {
    let declared = node.text()?;
    let required = declared.trim().strip_suffix("not null");
    let kind = required.unwrap_or(&declared).trim().to_owned();
    Ok(Column {
        kind,
        nullable: required.is_none(),
        ..Column::untyped(&node.key)
    })
}

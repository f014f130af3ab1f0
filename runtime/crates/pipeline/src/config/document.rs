//! Reads a pipeline file into nodes, and lays the command line over them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use weir_model::{Error, Result};

use super::node::{Node, Place, Value, same_name};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_OPT_DEPTH: usize = 16;
/// Tables whose keys are the user's own, and may have dots.
const OPEN_TABLES: [&str; 4] = ["client", "columns", "config", "connect"];

/// What the command line says about a pipeline.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Flags {
    /// What its paths are relative to; empty for the current folder.
    pub folder: PathBuf,
    pub file: Option<PathBuf>,
    pub name: Option<String>,
    pub source: Option<String>,
    pub tables: Vec<String>,
    pub key: Vec<String>,
    /// Each reference, with its `KEY=VALUE` settings.
    pub transforms: Vec<(String, Vec<String>)>,
    pub kafka: Option<String>,
    pub opts: Vec<String>,
    pub state_dir: Option<String>,
}

impl Flags {
    /// The same, for a process that has another current folder.
    pub(crate) fn anchored(self) -> std::io::Result<Self> {
        Ok(Self {
            folder: std::env::current_dir()?.join(self.folder),
            ..self
        })
    }

    pub(super) fn path(&self) -> Option<PathBuf> {
        self.file.as_ref().map(|file| self.folder.join(file))
    }

    fn place(&self, flag: &str) -> Place {
        Place::Flag(flag.into(), self.folder.as_path().into())
    }
}

/// A file that a failed copy left empty must not run as a pipeline with no masks.
fn read_file(path: &Path) -> Result<Node> {
    let root = parse(path, &read_text(path, "the pipeline file")?)?;
    match &root.value {
        Value::Table(entries) if entries.is_empty() => {
            Err(Error::usage(format!("{} has no settings", path.display()))
                .remedy("restore the pipeline file, or leave it out to run from flags alone"))
        }
        _ => Ok(root),
    }
}

pub fn read(flags: &Flags) -> Result<Node> {
    let mut root = match &flags.path() {
        Some(path) => read_file(path)?,
        None => Node {
            key: String::new(),
            place: flags.place("the command line"),
            value: Value::Table(Vec::new()),
        },
    };
    let text = |text: &Option<String>| text.clone().map(Value::Text);
    let list = |flag: &str, items: &[String]| {
        let item = |text: &String| Node {
            key: flag.into(),
            place: flags.place(flag),
            value: Value::Text(text.clone()),
        };
        (!items.is_empty())
            .then(|| Value::List(items.iter().flat_map(|text| item(text).items()).collect()))
    };
    for (flag, path, value) in [
        ("--name", &["name"][..], text(&flags.name)),
        ("--state-dir", &["state_dir"], text(&flags.state_dir)),
        ("--source", &["source", "url"], text(&flags.source)),
        (
            "--table",
            &["source", "tables"],
            list("--table", &flags.tables),
        ),
        ("--key", &["source", "key"], list("--key", &flags.key)),
        ("--kafka", &["kafka", "bootstrap"], text(&flags.kafka)),
    ] {
        if let Some(value) = value {
            set(&mut root, path, &flags.place(flag), value)?;
        }
    }
    for (reference, settings) in &flags.transforms {
        add_step(&mut root, flags, reference, settings)?;
    }
    for opt in &flags.opts {
        let (key, value, place) = assignment(flags, "--opt", opt)?;
        set(
            &mut root,
            &opt_path(key),
            &place,
            flag_value(key, value, &place),
        )?;
    }
    Ok(root)
}

/// From keys as `--opt` has them. `transform.1.use` and its like make their list.
pub fn from_entries<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Node> {
    let flags = Flags::default();
    let mut root = Node {
        key: String::new(),
        place: flags.place("the configuration"),
        value: Value::Table(Vec::new()),
    };
    for (key, value) in entries {
        let (path, place) = (opt_path(key), flags.place(key));
        let number = path
            .get(1)
            .and_then(|number| number.parse::<usize>().ok())
            .filter(|number| *number <= super::MAX_STEPS);
        if let Some(number) = number.filter(|_| {
            ["transform", "table"]
                .iter()
                .any(|list| same_name(list, path[0]))
        }) {
            let mut items = root
                .entry_mut(path[0])
                .map(|list| list.items())
                .unwrap_or_default();
            let item = Node {
                key: path[0].into(),
                place: flags.place(&path[..2].join(".")),
                value: Value::Table(Vec::new()),
            };
            items.resize(items.len().max(number), item);
            set(&mut root, &path[..1], &place, Value::List(items))?;
        }
        set(&mut root, &path, &place, flag_value(key, value, &place))?;
    }
    Ok(root)
}

/// Reads a file that a person saved, in UTF-8 or, with its byte order mark, UTF-16.
pub fn read_text(path: &Path, what: &str) -> Result<String> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::usage(format!("cannot read {what} {}: {why}", path.display()))
    };
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unusable(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(unusable(&format_args!(
            "it is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(
            &bytes
                .as_chunks()
                .0
                .iter()
                .map(|&pair| unit(pair))
                .collect::<Vec<_>>(),
        )
        .ok()
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    let text = text.ok_or_else(|| unusable(&"it is not UTF-8 text").remedy("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn parse(path: &Path, text: &str) -> Result<Node> {
    let file: Arc<Path> = path.into();
    let line_starts: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let place = |offset: usize| {
        Place::Line(
            file.clone(),
            1 + line_starts.partition_point(|&start| start < offset),
        )
    };
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        Error::usage(format!("not valid TOML: {}", error.message().trim()))
            .within(place(offset))
            .remedy("text needs straight quotes, as in name = \"shop\"; single quotes keep backslashes as they are")
    })?;
    Ok(convert(
        String::new(),
        &Spanned::new(0..0, DeValue::Table(table.into_inner())),
        0,
        &place,
    ))
}

fn convert(
    key: String,
    value: &Spanned<DeValue<'_>>,
    offset: usize,
    place: &dyn Fn(usize) -> Place,
) -> Node {
    let value = match value.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(number) => {
            let exact = i128::from_str_radix(number.as_str(), number.radix());
            Value::Number(
                exact.map_or_else(|_| number.as_str().into(), |number| number.to_string()),
            )
        }
        DeValue::Float(number) => Value::Number(number.as_str().trim_start_matches('+').into()),
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(items) => Value::List(
            items
                .iter()
                .map(|item| convert(key.clone(), item, item.span().start, place))
                .collect(),
        ),
        DeValue::Table(entries) => Value::Table(
            entries
                .iter()
                .map(|(key, value)| {
                    convert(key.get_ref().to_string(), value, key.span().start, place)
                })
                .collect(),
        ),
    };
    Node {
        key,
        place: place(offset),
        value,
    }
}

/// Splits `KEY=VALUE`. The place names the key alone, since the value may be a secret.
fn assignment<'a>(flags: &Flags, flag: &str, text: &'a str) -> Result<(&'a str, &'a str, Place)> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or_else(|| Error::usage(format!("{flag} takes KEY=VALUE")))?;
    Ok((
        key.trim(),
        value,
        flags.place(&format!("{flag} {}", key.trim())),
    ))
}

/// Text, unless it is a TOML list or table.
pub(super) fn flag_value(key: &str, text: &str, place: &Place) -> Value {
    match text.starts_with(['[', '{']).then(|| DeValue::parse(text)) {
        Some(Ok(value)) => convert(key.into(), &value, 0, &|_| place.clone()).value,
        _ => Value::Text(text.into()),
    }
}

fn opt_path(key: &str) -> Vec<&str> {
    let (mut path, mut rest) = (Vec::new(), key);
    while let Some((first, more)) = rest.split_once('.') {
        path.push(first);
        rest = more;
        if path.len() == MAX_OPT_DEPTH || OPEN_TABLES.iter().any(|open| same_name(open, first)) {
            break;
        }
    }
    path.push(rest);
    if same_name(key, "snapshot_mode") {
        vec!["source", "snapshot_mode"]
    } else if super::KEYS.iter().any(|top| same_name(top, path[0])) {
        path
    } else if path.len() == 1 || same_name(path[0], "client") {
        [&["kafka"], &path[..]].concat()
    } else if super::kafka::KEYS.iter().any(|known| same_name(known, key)) {
        vec!["kafka", key]
    } else {
        path
    }
}

/// Adds a step after the file's. Its settings stay text until the transform's schema is known.
fn add_step(root: &mut Node, flags: &Flags, reference: &str, settings: &[String]) -> Result<()> {
    let place = flags.place(&format!("--transform {reference}"));
    let mut step = Node {
        key: "transform".into(),
        place: place.clone(),
        value: Value::Table(Vec::new()),
    };
    set(&mut step, &["use"], &place, Value::Text(reference.into()))?;
    for setting in settings {
        let (key, value, place) = assignment(flags, "--set", setting)?;
        set(
            &mut step,
            &["config", key],
            &place,
            Value::Text(value.into()),
        )?;
    }
    let mut steps = root
        .entries()?
        .iter()
        .find(|entry| same_name(&entry.key, "transform"))
        .map(Node::items)
        .unwrap_or_default();
    steps.push(step);
    set(root, &["transform"], &place, Value::List(steps))
}

/// Sets the value at a path of keys. In a list, a key is an item's number from 1, or its name.
fn set(node: &mut Node, path: &[&str], place: &Place, value: Value) -> Result<()> {
    let Some((&key, rest)) = path.split_first() else {
        (node.value, node.place) = (value, place.clone());
        return Ok(());
    };
    let is_open = OPEN_TABLES.iter().any(|open| same_name(open, &node.key));
    let missing = Error::usage(format!("`{}` has no `{key}`", node.key)).within(place);
    let child = match &mut node.value {
        Value::Table(entries) => {
            let found = entries.iter().position(|entry| {
                if is_open {
                    entry.key == key
                } else {
                    same_name(&entry.key, key)
                }
            });
            match found {
                Some(index) => &mut entries[index],
                None => entries.push_mut(Node {
                    key: key.into(),
                    place: place.clone(),
                    value: Value::Table(Vec::new()),
                }),
            }
        }
        Value::List(items) => {
            let names = |entry: &Node| {
                ["name", "use", "match"]
                    .iter()
                    .any(|name| same_name(name, &entry.key))
                    && entry.text().is_ok_and(|name| name == key)
            };
            let by_name = || {
                items.iter().position(|item| {
                    item.entries()
                        .is_ok_and(|entries| entries.iter().any(names))
                })
            };
            let index = key
                .parse::<usize>()
                .ok()
                .and_then(|number| number.checked_sub(1))
                .or_else(by_name);
            index
                .and_then(|index| items.get_mut(index))
                .ok_or(missing)?
        }
        _ => return Err(missing),
    };
    set(child, rest, place, value)
}

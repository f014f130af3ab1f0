//! A transform's project: a folder with a `weir.toml`.

use std::path::{Path, PathBuf};

use weir_model::{Error, Result};
use weir_pipeline::node::{Node, Section};
use weir_pipeline::{document, read_allow, read_grant, read_limits};
use weir_sandbox::{Allow, Limits};

use crate::Language;

pub(crate) const FILE: &str = "weir.toml";
const KEYS: &[&str] = &[
    "name",
    "version",
    "description",
    "license",
    "language",
    "component",
    "grant",
    "allow",
    "limits",
    "transform",
];
const MAX_NAME_CHARS: usize = 64;

pub struct Project {
    pub folder: PathBuf,
    pub name: String,
    /// `None` where something else builds the component.
    pub(crate) language: Option<Language>,
    pub(crate) version: String,
    pub(crate) description: String,
    pub(crate) license: String,
    pub(crate) component: PathBuf,
    pub(crate) asks: Asks,
    /// For single transforms, each with the table that names it.
    pub(crate) own_asks: Vec<(Node, Asks)>,
}

/// The most that a transform may be given.
#[derive(Clone)]
pub(crate) struct Asks {
    pub grant: Vec<String>,
    pub allow: Vec<Allow>,
    pub limits: Limits,
}

impl Project {
    /// Takes the folder or its `weir.toml`.
    pub fn open(path: &Path) -> Result<Self> {
        let file = if path.is_file() {
            path.to_owned()
        } else {
            path.join(FILE)
        };
        if !file.is_file() {
            return Err(Error::usage(format!("{} is not a transform's project: it has no {FILE}", path.display()))
                .remedy("give the project's folder, or make one with `runtime transform new NAME --lang LANGUAGE`"));
        }
        let root = document::parse(&file, &document::read_text(&file, "the project file")?)?;
        let top = Node {
            key: FILE.into(),
            ..root
        };
        let section = top.section(KEYS)?;
        let named = section.require("name")?;
        let name = Some(named.text()?)
            .filter(|name| is_name(name))
            .ok_or_else(|| named.error(NAME_RULE))?;
        let asks = Asks {
            grant: vec!["*".into()],
            allow: Vec::new(),
            limits: Limits::default(),
        }
        .with(section)?;
        let own = |node: &Node| {
            Ok((
                node.clone(),
                asks.clone()
                    .with(node.section(&["grant", "allow", "limits"])?)?,
            ))
        };
        let text = |key| section.read(key, Node::text).map(Option::unwrap_or_default);
        let folder = file
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        Ok(Self {
            component: folder.join(
                section
                    .read("component", Node::text)?
                    .unwrap_or_else(|| format!("{name}.wasm")),
            ),
            language: section.read("language", |node| {
                node.text()?.parse().map_err(|why| node.error(why))
            })?,
            version: version(section.require("version")?)?,
            description: text("description")?,
            license: text("license")?,
            own_asks: section
                .read("transform", Node::entries)?
                .unwrap_or_default()
                .iter()
                .map(own)
                .collect::<Result<_>>()?,
            folder: folder.to_owned(),
            name,
            asks,
        })
    }

    /// The project that a file or folder lies in.
    pub(crate) fn around(path: &Path) -> Result<Option<Self>> {
        let whole = path.canonicalize().unwrap_or_default();
        let folder = path
            .ancestors()
            .chain(whole.ancestors())
            .find(|folder| folder.join(FILE).is_file());
        folder.map(Self::open).transpose()
    }

    pub(crate) fn cases(&self) -> PathBuf {
        self.folder.join("cases")
    }
}

impl Asks {
    fn with(mut self, section: Section<'_>) -> Result<Self> {
        section.update("grant", &mut self.grant, |node| {
            read_grant(node).and_then(|_| node.each(Node::text))
        })?;
        section.update("allow", &mut self.allow, read_allow)?;
        section.update("limits", &mut self.limits, read_limits)?;
        Ok(self)
    }
}

pub(crate) const NAME_RULE: &str =
    "must start with a letter, and have up to 64 characters from a-z, 0-9, `_` and `-`";

/// One that every toolchain and registry takes.
pub(crate) fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_CHARS
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c))
}

fn version(node: &Node) -> Result<String> {
    let is_plain = |version: &String| {
        (1..=MAX_NAME_CHARS).contains(&version.len())
            && version
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
    };
    Some(node.text()?)
        .filter(is_plain)
        .ok_or_else(|| node.error("must be a version such as \"1.2.0\""))
}

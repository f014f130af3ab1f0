//! A transform's project: a folder with a `weir.toml`.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use weir_chain::{AllowSetting, GrantedColumn, LimitsSetting};
use weir_config::{FromNode, Keys, Located, Node, Place, setting};
use weir_model::{Error, Result};
use weir_sandbox::{Allow, Limits};

use crate::language::Language;

pub const PROJECT_FILE: &str = "weir.toml";
pub const CASES_FOLDER: &str = "cases";
pub const NAME_RULE: &str =
    "must start with a letter, and have up to 64 characters from a-z, 0-9, `_` and `-`";
const MAX_NAME_CHARS: usize = 64;
const MAX_VERSION_CHARS: usize = 64;

pub struct Project {
    pub folder: PathBuf,
    pub name: String,
    /// The language to build from, or `None` where something else builds the component.
    pub(crate) language: Option<Language>,
    pub(crate) version: String,
    pub(crate) description: String,
    pub(crate) license: String,
    /// The built file.
    pub(crate) component: PathBuf,
    /// What each transform asks for, unless it is among `overrides`.
    pub(crate) needs: Needs,
    pub(crate) overrides: Vec<TransformOverride>,
}

/// The most that a transform asks to be given.
#[derive(Clone)]
pub struct Needs {
    pub grant: Vec<String>,
    pub allow: Vec<Allow>,
    pub limits: Limits,
}

/// A `[transform.NAME]` table.
pub struct TransformOverride {
    pub name: String,
    pub place: Place,
    pub needs: Needs,
}

/// The keys of `weir.toml` that say what the project is.
#[derive(Deserialize, JsonSchema)]
struct ProjectSettings {
    name: ProjectName,
    version: Version,
    #[serde(default)]
    description: String,
    #[serde(default)]
    license: String,
    language: Option<Language>,
    component: Option<String>,
}

/// The keys that stand at the top for all transforms, or in `[transform.NAME]` for one.
#[derive(Deserialize, JsonSchema)]
struct NeedsSettings {
    grant: Option<Vec<Located<GrantedColumn>>>,
    allow: Option<Vec<AllowSetting>>,
    limits: Option<LimitsSetting>,
}

#[derive(Deserialize, JsonSchema)]
struct OverrideSettings {
    /// The keys of this table are the names of transforms.
    transform: Option<Node>,
}

impl Project {
    /// Opens a project, given its folder or its `weir.toml`.
    pub fn open(path: &Path) -> Result<Self> {
        let file = find_project_file(path)?;
        let text = weir_config::read_text(&file, "the project file")?;
        let mut root = weir_config::parse(&file, &text)?;
        // Errors about the file as a whole call it by this key.
        root.key = PROJECT_FILE.into();
        let keys = Keys::of::<ProjectSettings>()
            .and::<NeedsSettings>()
            .and::<OverrideSettings>();
        root.check_keys(&keys)?;

        let settings: ProjectSettings = root.read_part()?;
        let needs = Needs::default().with(root.read_part()?)?;
        let overrides = read_overrides(root.read_part()?, &needs)?;
        let folder = match file.parent() {
            Some(folder) if !folder.as_os_str().is_empty() => folder,
            _ => Path::new("."),
        };
        let name = settings.name.0;
        let component = settings.component.unwrap_or_else(|| format!("{name}.wasm"));
        Ok(Self {
            folder: folder.to_owned(),
            name,
            language: settings.language,
            version: settings.version.0,
            description: settings.description,
            license: settings.license,
            component: folder.join(component),
            needs,
            overrides,
        })
    }

    /// Opens the project that a file or folder lies in, if there is one.
    pub(crate) fn around(path: &Path) -> Result<Option<Self>> {
        // The path as it was typed comes first, so that messages show it in that form.
        let absolute = path.canonicalize().unwrap_or_default();
        for folder in path.ancestors().chain(absolute.ancestors()) {
            if folder.join(PROJECT_FILE).is_file() {
                return Self::open(folder).map(Some);
            }
        }
        Ok(None)
    }

    pub(crate) fn needs_of(&self, transform: &str) -> &Needs {
        for own in &self.overrides {
            if own.name.eq_ignore_ascii_case(transform) {
                return &own.needs;
            }
        }
        &self.needs
    }
}

fn find_project_file(path: &Path) -> Result<PathBuf> {
    if path.is_file() {
        return Ok(path.to_owned());
    }
    let file = path.join(PROJECT_FILE);
    if file.is_file() {
        return Ok(file);
    }
    let path = path.display();
    let cause = format!("{path} is not a transform's project: it has no {PROJECT_FILE}");
    Err(Error::usage(cause).remedy(
        "give the project's folder, or make one with `runtime transform new NAME --lang LANGUAGE`",
    ))
}

fn read_overrides(settings: OverrideSettings, usual: &Needs) -> Result<Vec<TransformOverride>> {
    let Some(transforms) = settings.transform else {
        return Ok(Vec::new());
    };
    let mut overrides = Vec::new();
    for table in transforms.entries()? {
        overrides.push(TransformOverride {
            name: table.key.clone(),
            place: table.place.clone(),
            needs: usual.clone().with(table.read()?)?,
        });
    }
    Ok(overrides)
}

impl Default for Needs {
    /// Asks for every column, and nothing else.
    fn default() -> Self {
        Self {
            grant: vec!["*".into()],
            allow: Vec::new(),
            limits: Limits::default(),
        }
    }
}

impl Needs {
    /// Returns these needs with each of the keys that is set in place of its own.
    fn with(mut self, settings: NeedsSettings) -> Result<Self> {
        if let Some(columns) = settings.grant {
            // The manifest has the names as they were written.
            let names = columns.iter().map(|column| column.node.text());
            self.grant = names.collect::<Result<_>>()?;
        }
        if let Some(allow) = settings.allow {
            self.allow = allow.into_iter().map(|allow| allow.0).collect();
        }
        if let Some(limits) = settings.limits {
            self.limits = limits.0;
        }
        Ok(self)
    }
}

/// Returns whether every toolchain and registry takes this as a name.
pub fn is_project_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
    name.len() <= MAX_NAME_CHARS
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(is_allowed)
}

struct ProjectName(String);

impl FromNode for ProjectName {
    fn from_node(node: &Node) -> Result<Self> {
        let name = node.text()?;
        if !is_project_name(&name) {
            return Err(node.error(NAME_RULE));
        }
        Ok(Self(name))
    }
}

setting!(ProjectName);

struct Version(String);

impl FromNode for Version {
    fn from_node(node: &Node) -> Result<Self> {
        let version = node.text()?;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        let has_good_length = (1..=MAX_VERSION_CHARS).contains(&version.len());
        if !has_good_length || !version.chars().all(is_allowed) {
            return Err(node.error("must be a version such as \"1.2.0\""));
        }
        Ok(Self(version))
    }
}

setting!(Version);

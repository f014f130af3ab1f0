//! `[[transform]]`: one step of the chain.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_bundle::{Artifact, Reference};
use weir_config::{Located, Place};
use weir_model::{Error, Result};
use weir_sandbox::{Grant, Limits};

use super::grant::{self, AllowSetting, GrantedColumn};
use super::limits::LimitsSetting;
use super::transform_config::TransformConfig;
use super::when::When;

/// One `[[transform]]`.
#[derive(Clone, Deserialize, JsonSchema)]
pub struct StepSettings {
    /// The step's name in logs and metrics. The default is its transform's name.
    name: Option<String>,
    /// The name of a standard transform, the path of a .wasm file, or an oci:// reference. `#NAME`
    /// after a path or reference picks one of several transforms.
    #[serde(rename = "use")]
    reference: Located<String>,
    /// The transform's own settings.
    config: Option<TransformConfig>,
    /// The events that the step applies to. The default is all.
    when: Option<When>,
    /// The only columns that the step may see and change. The default is the whole event.
    grant: Option<Vec<GrantedColumn>>,
    /// What else a step with a grant may touch or do: key, topic, partition, headers, metadata,
    /// body, discard or split.
    allow: Option<Located<Vec<AllowSetting>>>,
    /// The memory, time and other resources that the step may use.
    limits: Option<LimitsSetting>,
    /// Whether the step's names of columns and tables may match nothing.
    #[serde(default)]
    optional: bool,
    /// Declares that rows are never updated or deleted, so that the step may take the key, topic or
    /// partition from any column.
    #[serde(default)]
    append_only: bool,
}

/// The component that test cases are about.
#[derive(Clone)]
pub struct GivenComponent {
    pub name: String,
    pub artifact: Arc<Artifact>,
}

/// Where a step's code comes from.
#[derive(Clone)]
pub enum Code {
    /// The component that is part of this binary.
    Standard,
    File(PathBuf),
    Registry(Reference),
    Given(GivenComponent),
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
            Self::Given(component) => f.write_str(&component.name),
        }
    }
}

/// A step's settings, checked. [`StepSettings`] says what each of them means.
#[derive(Clone)]
pub struct StepConfig {
    /// Where its `use` was written.
    pub place: Place,
    pub code: Code,
    pub limits: Limits,
    pub(crate) name: Option<String>,
    /// Which of the code's transforms to run. Code that has only one needs no name.
    pub(crate) transform: Option<String>,
    pub(crate) config: TransformConfig,
    pub(crate) when: Option<When>,
    pub(crate) grant: Grant,
    pub(crate) optional: bool,
    pub(crate) append_only: bool,
}

impl StepConfig {
    pub(super) fn new(settings: &StepSettings, given: Option<&GivenComponent>) -> Result<Self> {
        let reference = &settings.reference;
        let UsedTransform { code, name } = UsedTransform::parse(reference, given)?;
        let is_filter = code.is_standard() && reference.eq_ignore_ascii_case("filter");
        if is_filter && settings.when.is_none() {
            let remedy =
                "say what to discard, as in when = { column = \"status\", equals = \"draft\" }";
            return Err(reference
                .error("is a filter without `when`, which would discard every event")
                .remedy(remedy));
        }
        Ok(Self {
            place: reference.node.place.clone(),
            code,
            limits: settings.limits.unwrap_or_default().0,
            name: settings.name.clone(),
            transform: name,
            config: settings.config.clone().unwrap_or_default(),
            when: settings.when.clone(),
            grant: grant::combine(settings.grant.as_deref(), settings.allow.as_ref())?,
            optional: settings.optional,
            append_only: settings.append_only,
        })
    }
}

/// What a step's `use` refers to.
struct UsedTransform {
    code: Code,
    name: Option<String>,
}

impl UsedTransform {
    /// Reads a `use`. One that is `#NAME` or `#` means the `given` component, if there is one.
    fn parse(reference: &Located<String>, given: Option<&GivenComponent>) -> Result<Self> {
        let text = reference.as_str();
        let place = &reference.node.place;
        let (location, name) = match text.rsplit_once('#') {
            // A file may have a `#` in its own name.
            Some((location, name)) if !place.path(text).is_file() => {
                (location, Some(name.to_owned()))
            }
            _ => (text, None),
        };

        if let Some(component) = given
            && location.is_empty()
        {
            let code = Code::Given(component.clone());
            let name = name.filter(|name| !name.is_empty());
            return Ok(Self { code, name });
        }
        if Reference::is_meant_by(location) {
            let parsed = location.parse();
            let code = Code::Registry(parsed.map_err(|error: Error| error.within(place))?);
            return Ok(Self { code, name });
        }
        if location.contains("://") {
            let problem =
                "is a URL, and transforms are loaded only from files and from oci:// registries";
            return Err(reference
                .error(problem)
                .remedy("download the component and give its path"));
        }
        if location.contains(['/', '.']) {
            let code = Code::File(place.path(location));
            return Ok(Self { code, name });
        }
        Ok(Self {
            code: Code::Standard,
            name: Some(text.to_owned()),
        })
    }
}

//! A compiled component and the transforms that it offers.

use serde::Deserialize;
use tokio::runtime::Handle;
use wasmtime::component::{Component, InstancePre, Linker};
use weir_model::{Error, Result, suggestion};

use crate::Limits;
use crate::abi::{BUILD_AGAIN, INTERFACE};
use crate::instance::{Host, Instance};
use crate::output::printable;

#[derive(Clone, Debug, Deserialize)]
pub struct TransformDescription {
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema.
    #[serde(default)]
    pub settings: serde_json::Value,
}

pub struct Guest {
    pub(crate) linked: InstancePre<Host>,
    pub(crate) reactor: Handle,
    /// Whether it imports files or sockets, which it will find closed.
    pub(crate) asks_for_io: bool,
    imports: Vec<String>,
    transforms: Vec<TransformDescription>,
}

impl Guest {
    pub(crate) fn new(
        linker: &Linker<Host>,
        component: &Component,
        reactor: Handle,
        limits: &Limits,
    ) -> Result<Self> {
        let kind = component.component_type();
        if component.get_export_index(None, INTERFACE).is_none() {
            let exports: Vec<_> = kind
                .exports(linker.engine())
                .map(|(name, _)| name)
                .collect();
            let found = if exports.is_empty() {
                "nothing".into()
            } else {
                printable(&exports.join(", "))
            };
            let cause = format!(
                "this component is not a Weir transform: it exports {found}, not {INTERFACE}"
            );
            return Err(Error::usage(cause).remedy(BUILD_AGAIN));
        }
        let linked = linker.instantiate_pre(component).map_err(|error| {
            Error::usage(format!(
                "this component needs something that the sandbox does not give: {error}"
            ))
            .remedy("build it without that import; only WASI 0.2 without HTTP is linked")
        })?;
        let imports: Vec<String> = kind
            .imports(linker.engine())
            .map(|(name, _)| name.into())
            .collect();
        let asks_for_io = imports
            .iter()
            .any(|name| name.starts_with("wasi:filesystem/") || name.starts_with("wasi:sockets/"));
        let mut guest = Self {
            linked,
            reactor,
            asks_for_io,
            imports,
            transforms: Vec::new(),
        };

        #[derive(Deserialize)]
        struct Described {
            transforms: Vec<TransformDescription>,
        }
        let text = Instance::new(&guest, limits)
            .and_then(|mut instance| instance.describe())
            .map_err(|fault| {
                Error::usage(format!(
                    "this component cannot start: it {}",
                    fault.explain(limits)
                ))
            })?;
        let described: Described = serde_json::from_str(&text).map_err(|error| {
            Error::usage(format!(
                "this component's description is malformed: {}",
                printable(&error.to_string())
            ))
            .remedy(BUILD_AGAIN)
        })?;
        guest.transforms = described.transforms;
        Ok(guest)
    }

    pub fn transforms(&self) -> &[TransformDescription] {
        &self.transforms
    }

    /// The interfaces that it imports, with their versions.
    pub fn imports(&self) -> &[String] {
        &self.imports
    }

    /// The named transform, or the only one.
    pub fn transform(&self, name: Option<&str>) -> Result<&TransformDescription> {
        pick_transform(&self.transforms, |transform| &transform.name, name)
    }
}

/// Of a component's transforms, the named one or the only one.
pub fn pick_transform<'a, T>(
    transforms: &'a [T],
    name_of: impl Fn(&T) -> &String,
    name: Option<&str>,
) -> Result<&'a T> {
    let names = || {
        transforms
            .iter()
            .map(|transform| name_of(transform).as_str())
    };
    let list = || printable(&names().collect::<Vec<_>>().join(", "));
    match (name, transforms) {
        (_, []) => Err(Error::usage("this component describes no transform").remedy(BUILD_AGAIN)),
        (None, [only]) => Ok(only),
        (None, _) => Err(Error::usage(format!(
            "this component has several transforms: {}",
            list()
        ))
        .remedy("pick one with FILE#NAME")),
        (Some(name), all) => all
            .iter()
            .find(|transform| name_of(transform).eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let near = suggestion(name, names())
                    .map(|near| format!("did you mean `{near}`? "))
                    .unwrap_or_default();
                Error::usage(format!("there is no transform named `{name}`"))
                    .remedy(format!("{near}There are: {}", list()))
            }),
    }
}

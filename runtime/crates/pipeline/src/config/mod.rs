//! The pipeline file, with the command line laid over it.

pub mod document;
mod errors;
mod hosting;
mod kafka;
pub mod node;
mod output;
mod reading;
mod secrets;
mod source;
mod step;
mod topics;
mod trust;
mod when;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use weir_bundle::{Artifact, Shelf, signature_path};
use weir_capture::{RecordFormat, SourceSettings};
use weir_model::Result;
use weir_names::{ColumnName, Glob};

pub use self::document::Flags;
pub(crate) use self::errors::{OnFailure, OnKeyChange, OnOversize, OnTruncate, Policies, Policy};
pub use self::hosting::Hosting;
pub(crate) use self::kafka::{Naming, TargetConfig};
use self::node::{Node, Place, Section, Value};
pub use self::reading::Reading;
pub use self::secrets::Secrets;
pub(crate) use self::step::{Code, StepConfig};
pub use self::step::{read_allow, read_grant, read_limits};
use self::trust::TrustConfig;

const KEYS: &[&str] = &[
    "name",
    "protect",
    "state_dir",
    "workers",
    "source",
    "transform",
    "kafka",
    "output",
    "errors",
    "table",
    "metrics",
    "trust",
];
/// What a reload cannot change, besides the name and the state folder.
const FIXED_KEYS: [&str; 4] = ["source", "kafka", "workers", "metrics"];
const MAX_STEPS: usize = 256;
/// With `weir_` before it, a name must fit a PostgreSQL identifier.
const MAX_NAME_CHARS: usize = 48;

#[derive(Clone, Debug)]
pub struct MetricsConfig {
    pub listen: Option<SocketAddr>,
    /// How long progress may stall before the health route fails.
    pub unhealthy_after: Duration,
}

/// Holds secrets, so it cannot be printed.
pub struct Config {
    pub name: String,
    pub source: SourceSettings,
    pub metrics: MetricsConfig,
    /// Where the checkpoint is, or would be.
    pub(crate) state_dir: PathBuf,
    /// A run to standard output with no state folder given saves nothing.
    pub(crate) trial: bool,
    /// Which of a worker's tasks for one pipeline this is.
    pub(crate) task: u32,
    pub(crate) is_hosted: bool,
    pub(crate) workers: usize,
    pub(crate) protect: Vec<ColumnName>,
    pub(crate) steps: Vec<StepConfig>,
    pub(crate) target: TargetConfig,
    pub(crate) policies: Policies,
    /// Table names outside `[source]`, each with where it stands, to be checked against the source.
    pub(crate) table_names: Vec<(String, Glob)>,
    pub(crate) trust: Option<TrustConfig>,
    /// The values of the fixed keys, with their secret references as written.
    fixed: [Option<serde_json::Value>; FIXED_KEYS.len()],
}

impl Config {
    pub fn load(flags: &Flags, secrets: &Secrets) -> Result<Self> {
        let mut root = document::read(flags)?;
        let fixed = FIXED_KEYS.map(|key| root.entry_mut(key).map(|node| node.to_json()));
        secrets.resolve(&mut root)?;
        Ok(Self {
            fixed,
            ..Self::read(&root, None)?
        })
    }

    /// The chain of a document, with nothing that reaches a server. `given` is what `use = "#NAME"`
    /// means. Without `secrets`, references stay text.
    pub fn for_rehearsal(
        mut root: Node,
        given: Option<(String, Arc<Artifact>)>,
        secrets: Option<&Secrets>,
    ) -> Result<Self> {
        root.section(KEYS)?;
        root.retain(&[
            "name",
            "protect",
            "source",
            "transform",
            "kafka",
            "output",
            "errors",
            "table",
            "trust",
        ]);
        if let Some(source) = root.entry_mut("source") {
            source.retain(&["tables", "key", "columns", "on_unlisted"]);
        }
        if let Some(kafka) = root.entry_mut("kafka") {
            kafka.retain(kafka::RECORD_KEYS);
            // As flags, these need no broker.
            kafka.place = Place::Flag("[kafka]".into(), PathBuf::new().into());
        }
        let offline = |node: &mut Node| {
            node.entry_mut("output")
                .into_iter()
                .for_each(|output| output.retain(output::OFFLINE_KEYS))
        };
        offline(&mut root);
        if let Some(Node {
            value: Value::List(tables),
            ..
        }) = root.entry_mut("table")
        {
            tables.iter_mut().for_each(offline);
        }
        secrets
            .map(|secrets| secrets.resolve(&mut root))
            .transpose()?;
        let mut config = Self::read(
            &root,
            given
                .map(|(name, artifact)| Code::Given(name, artifact))
                .as_ref(),
        )?;
        config.policies.output.is_rehearsed = true;
        Ok(config)
    }

    /// A pipeline's name and state folder, for which none of its other secrets is needed.
    pub(crate) fn locate(flags: &Flags, secrets: &Secrets) -> Result<(String, PathBuf)> {
        let mut root = document::read(flags)?;
        root.retain(&["name", "state_dir"]);
        secrets.resolve(&mut root)?;
        Self::read(&root, None).map(|config| (config.name, config.state_dir))
    }

    /// The first thing that differs from a running pipeline's, and that a reload cannot change.
    pub(crate) fn needs_restart_from(&self, running: &Self) -> Option<String> {
        let folder = |config: &Self| config.state_dir.canonicalize().ok();
        let by_table = |config: &Self| {
            format!(
                "{:?}",
                (&config.source.snapshot_modes, &config.source.emits_truncate)
            )
        };
        let keys = FIXED_KEYS
            .into_iter()
            .zip(self.fixed.iter().zip(&running.fixed).map(|(a, b)| a == b));
        let mut keys = keys.chain([
            ("name", self.name == running.name),
            ("state_dir", folder(self) == folder(running)),
        ]);
        let changed = keys
            .find(|(_, is_same)| !is_same)
            .map(|(key, _)| format!("`{key}`"));
        changed
            .or_else(|| {
                (self.is_verbatim() != running.is_verbatim())
                    .then(|| "whether records pass byte for byte".into())
            })
            .or_else(|| {
                (by_table(self) != by_table(running))
                    .then(|| "a table's snapshot_mode or on_truncate".into())
            })
    }

    /// Those whose change calls for a reload.
    pub(crate) fn files(&self, flags: &Flags) -> Vec<PathBuf> {
        let code = self.steps.iter().flat_map(|step| match &step.code {
            Code::File(path) => vec![path.clone(), signature_path(path)],
            _ => Vec::new(),
        });
        let keys = self.trust.iter().flat_map(|trust| trust.key_files.clone());
        flags.path().into_iter().chain(code).chain(keys).collect()
    }

    pub(crate) fn shelf(&self) -> Shelf {
        Shelf::new(&self.state_dir, &self.name)
    }

    fn read(root: &Node, given: Option<&Code>) -> Result<Self> {
        let top = root.section(KEYS)?;
        let name = top.read("name", name)?.unwrap_or_else(|| "default".into());
        let state_dir = top.read("state_dir", |node| Ok(node.place.path(&node.text()?)))?;
        let target = kafka::read(top.get("kafka"), &name)?;
        let steps = top.list("transform", |node| step::read(node, given))?;
        if steps.len() > MAX_STEPS {
            return Err(top
                .require("transform")?
                .error(format_args!("has more than {MAX_STEPS} steps")));
        }
        let prefix = if let Naming::Prefix(prefix) = &target.naming {
            prefix.trim_end_matches('.')
        } else {
            ""
        };
        let output = output::read(
            top.get("output"),
            if prefix.is_empty() {
                name.clone()
            } else {
                prefix.into()
            },
        )?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut config = Self {
            source: source::read(top.get("source"), &name)?,
            metrics: metrics(top.get("metrics"))?,
            trial: state_dir.is_none() && target.kafka.is_none(),
            state_dir: state_dir.unwrap_or_else(|| root.place.path(".weir")),
            workers: top
                .read("workers", |node| node.count(1..=256))?
                .unwrap_or(cores.min(4)),
            protect: top.list("protect", step::column_name)?,
            policies: Policies {
                output,
                ..Policies::default()
            },
            table_names: Vec::new(),
            trust: top.read("trust", trust::read)?,
            fixed: Default::default(),
            task: 0,
            is_hosted: false,
            name,
            steps,
            target,
        };
        let usual = top
            .read("errors", |node| Policy::default().with(node))?
            .unwrap_or_default();
        config.policies.errors.extend(
            top.get("errors")
                .map(|node| (vec![Glob::new("*")], node.clone())),
        );
        config
            .source
            .emits_truncate
            .push((Glob::new("*"), usual.on_truncate == OnTruncate::Emit));
        for table in top.get("table").map(Node::items).unwrap_or_default() {
            config.read_table(
                table.section(&["match", "errors", "output", "snapshot_mode"])?,
                &usual,
            )?;
        }
        config.settle_verbatim(top);
        for step in &config.steps {
            let globs = step.when.iter().flat_map(|when| when.table_names());
            config.table_names.extend(
                globs
                    .filter(|_| !step.optional)
                    .map(|glob| (step.place.to_string(), glob.clone())),
            );
        }
        Ok(config)
    }

    /// Records of topics pass byte for byte, unless something asks for them to be read as rows.
    fn settle_verbatim(&mut self, top: Section<'_>) {
        let (
            SourceSettings {
                topics,
                tables,
                key,
                admission,
                ..
            },
            policies,
        ) = (&mut self.source, &self.policies);
        let is_shaped =
            top.get("output").is_some() || !policies.outputs.is_empty() || !self.steps.is_empty();
        let is_picked = !tables.is_empty()
            || !key.is_empty()
            || admission.is_listed()
            || !self.protect.is_empty();
        let is_open = |format| matches!(format, RecordFormat::Auto | RecordFormat::Bytes);
        if let Some(topics) = topics
            .as_mut()
            .filter(|topics| is_open(topics.format) && !is_shaped && !is_picked)
        {
            (topics.format, topics.verbatim) = (RecordFormat::Bytes, true);
        }
    }

    pub(crate) fn is_verbatim(&self) -> bool {
        self.source
            .topics
            .as_ref()
            .is_some_and(|topics| topics.verbatim)
    }

    fn read_table(&mut self, section: Section<'_>, usual: &Policy) -> Result<()> {
        let matches = section.require("match")?;
        let globs = matches.each(source::glob)?;
        self.table_names.extend(
            globs
                .iter()
                .map(|glob| (matches.place.to_string(), glob.clone())),
        );
        if let Some(own) = section.get("output") {
            output::with(self.policies.output.clone(), own)?;
            self.policies.outputs.push((globs.clone(), own.clone()));
        }
        if let Some(mode) = section.read("snapshot_mode", source::snapshot_mode)? {
            self.source
                .snapshot_modes
                .extend(globs.iter().map(|glob| (glob.clone(), mode)));
        }
        if let Some(errors) = section.get("errors") {
            let emits = usual.with(errors)?.on_truncate == OnTruncate::Emit;
            if errors
                .entries()?
                .iter()
                .any(|entry| node::same_name(&entry.key, "on_truncate"))
            {
                self.source
                    .emits_truncate
                    .extend(globs.iter().map(|glob| (glob.clone(), emits)));
            }
            self.policies.errors.push((globs, errors.clone()));
        }
        Ok(())
    }
}

fn name(node: &Node) -> Result<String> {
    let name = node.text()?;
    if !(1..=MAX_NAME_CHARS).contains(&name.len())
        || !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return Err(node.error(format_args!(
            "must have 1 to {MAX_NAME_CHARS} characters from a-z, A-Z, 0-9, `_` and `-`"
        )));
    }
    Ok(name)
}

fn metrics(node: Option<&Node>) -> Result<MetricsConfig> {
    let mut config = MetricsConfig {
        listen: None,
        unhealthy_after: Duration::from_secs(60),
    };
    if let Some(node) = node {
        let section = node.section(&["listen", "unhealthy_after"])?;
        config.listen = section.read("listen", |node| {
            let address = node
                .text()?
                .to_socket_addrs()
                .ok()
                .and_then(|mut addresses| addresses.next());
            address.ok_or_else(|| {
                node.error("must be an address and port, such as \"127.0.0.1:9464\"")
            })
        })?;
        section.update(
            "unhealthy_after",
            &mut config.unhealthy_after,
            Node::duration,
        )?;
    }
    Ok(config)
}

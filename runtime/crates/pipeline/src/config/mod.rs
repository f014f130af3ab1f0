//! The pipeline file, with the command line laid over it.

mod document;
mod errors;
mod kafka;
mod node;
mod secrets;
mod source;
mod step;
mod when;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use weir_capture::SourceSettings;
use weir_model::Result;
use weir_names::{ColumnName, Glob};

pub use self::document::Flags;
pub(crate) use self::errors::{OnFailure, OnKeyChange, OnOversize, OnTruncate, Policies, Policy};
pub(crate) use self::kafka::{Naming, TargetConfig};
use self::node::{Node, Section};
pub use self::secrets::Secrets;
pub(crate) use self::step::StepConfig;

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
];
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
    pub(crate) workers: usize,
    pub(crate) protect: Vec<ColumnName>,
    pub(crate) steps: Vec<StepConfig>,
    pub(crate) target: TargetConfig,
    pub(crate) policies: Policies,
    /// Table names outside `[source]`, each with where it stands, to be checked against the source.
    pub(crate) table_names: Vec<(String, Glob)>,
}

impl Config {
    pub fn load(flags: &Flags, secrets: &Secrets) -> Result<Self> {
        let mut root = document::read(flags)?;
        secrets.resolve(&mut root)?;
        let top = root.section(KEYS)?;
        let name = top.read("name", name)?.unwrap_or_else(|| "default".into());
        let state_dir = top.read("state_dir", |node| Ok(node.place.path(&node.text()?)))?;
        let target = kafka::read(top.get("kafka"), &name)?;
        let steps = top.list("transform", step::read)?;
        if steps.len() > MAX_STEPS {
            return Err(top.require("transform")?.error(format_args!("has more than {MAX_STEPS} steps")));
        }
        top.read("output", output)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut config = Self {
            source: source::read(top.get("source"), &name)?,
            metrics: metrics(top.get("metrics"))?,
            trial: state_dir.is_none() && target.kafka.is_none(),
            state_dir: state_dir.unwrap_or_else(|| root.place.path(".weir")),
            workers: top.read("workers", |node| node.count(1..=256))?.unwrap_or(cores.min(4)),
            protect: top.list("protect", step::column_name)?,
            policies: Policies::default(),
            table_names: Vec::new(),
            name,
            steps,
            target,
        };
        top.update("errors", &mut config.policies.all, |node| Policy::default().with(node))?;
        config.source.emits_truncate.push((Glob::new("*"), config.policies.all.on_truncate == OnTruncate::Emit));
        for table in top.get("table").map(Node::items).unwrap_or_default() {
            config.read_table(table.section(&["match", "errors", "output", "snapshot_mode"])?)?;
        }
        for step in &config.steps {
            let globs = step.when.iter().flat_map(|when| when.table_names());
            config
                .table_names
                .extend(globs.filter(|_| !step.optional).map(|glob| (step.place.to_string(), glob.clone())));
        }
        Ok(config)
    }

    fn read_table(&mut self, section: Section<'_>) -> Result<()> {
        let matches = section.require("match")?;
        let globs = matches.each(source::glob)?;
        self.table_names.extend(globs.iter().map(|glob| (matches.place.to_string(), glob.clone())));
        section.read("output", output)?;
        if let Some(mode) = section.read("snapshot_mode", source::snapshot_mode)? {
            self.source.snapshot_modes.extend(globs.iter().map(|glob| (glob.clone(), mode)));
        }
        if let Some(errors) = section.get("errors") {
            let emits = self.policies.all.with(errors)?.on_truncate == OnTruncate::Emit;
            if errors.entries()?.iter().any(|entry| node::same_name(&entry.key, "on_truncate")) {
                self.source.emits_truncate.extend(globs.iter().map(|glob| (glob.clone(), emits)));
            }
            self.policies.by_table.push((globs, errors.clone()));
        }
        Ok(())
    }
}

fn name(node: &Node) -> Result<String> {
    let name = node.text()?;
    if !(1..=MAX_NAME_CHARS).contains(&name.len())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return Err(
            node.error(format_args!("must have 1 to {MAX_NAME_CHARS} characters from a-z, A-Z, 0-9, `_` and `-`"))
        );
    }
    Ok(name)
}

fn output(node: &Node) -> Result<()> {
    node.section(&["format"])?.read("format", |node| node.choice(&[("weir", ())])).map(drop)
}

fn metrics(node: Option<&Node>) -> Result<MetricsConfig> {
    let mut config = MetricsConfig { listen: None, unhealthy_after: Duration::from_secs(60) };
    if let Some(node) = node {
        let section = node.section(&["listen", "unhealthy_after"])?;
        config.listen = section.read("listen", |node| {
            let address = node.text()?.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
            address.ok_or_else(|| node.error("must be an address and port, such as \"127.0.0.1:9464\""))
        })?;
        section.update("unhealthy_after", &mut config.unhealthy_after, Node::duration)?;
    }
    Ok(config)
}

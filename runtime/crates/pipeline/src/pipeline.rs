//! A pipeline, with its steps loaded and nothing yet connected.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use weir_bundle::Shelf;
use weir_capture::{Membership, Source};
use weir_model::{Error, Result};
use weir_publish::{KafkaTarget, StdoutTarget};
use weir_sandbox::Sandbox;

use crate::chain::Blueprint;
use crate::checkpoint::Checkpoint;
use crate::run::Running;
use crate::{Config, Monitor};

/// What the pipelines of one process share.
pub struct Host {
    pub sandbox: Sandbox,
    /// Whether to show what guests print and why they fail events, which may hold row values.
    pub guest_output: bool,
}

impl Host {
    pub fn new(reactor: Handle, guest_output: bool) -> Self {
        let chosen = std::env::var_os("WEIR_CODE_CACHE")
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from);
        let usual = || {
            Some(
                etcetera::choose_base_strategy()
                    .ok()?
                    .cache_dir()
                    .join("weir/code"),
            )
        };
        Self {
            sandbox: Sandbox::new(reactor, chosen.or_else(usual).as_deref()),
            guest_output,
        }
    }
}

pub struct Pipeline {
    /// As it started. After a reload, the blueprint has the chain and its policies.
    pub config: Config,
    pub monitor: Arc<Monitor>,
    pub(crate) source: Source,
    pub(crate) blueprint: Mutex<Arc<Blueprint>>,
    /// The run that is under way.
    pub(crate) running: watch::Sender<Option<Running>>,
    /// Notified once this process holds the checkpoint.
    pub(crate) locked: Notify,
    pub(crate) membership: Membership,
}

impl Pipeline {
    /// Compiles the steps, so it blocks, and must not be called on the reactor.
    pub fn new(config: Config, host: &Host) -> Result<Arc<Self>> {
        let source = Source::new(config.source.clone())?;
        if config.target.positions.is_some() && !source.can_resume() {
            return Err(Error::usage(
                "this source cannot be read twice, so it has no position to keep in a topic",
            ));
        }
        let monitor = Arc::new(Monitor::new(&config.key()));
        let blueprint = Mutex::new(Arc::new(Blueprint::load(
            &config,
            host,
            monitor.metrics.clone(),
        )?));
        Ok(Arc::new(Self {
            config,
            monitor,
            source,
            blueprint,
            running: watch::Sender::default(),
            locked: Notify::new(),
            membership: Membership::default(),
        }))
    }

    pub(crate) fn is_exactly_once(&self) -> bool {
        self.config
            .target
            .positions
            .as_ref()
            .is_some_and(|positions| positions.exactly_once)
    }

    pub(crate) fn keeps_checkpoint(&self) -> bool {
        !self.config.trial && self.source.can_resume()
    }

    pub(crate) fn checkpoint_delay(&self) -> Duration {
        self.config
            .target
            .kafka
            .as_ref()
            .and_then(|kafka| kafka.weaker)
            .unwrap_or_default()
    }

    /// Where pulled bundles are kept. A trial keeps nothing.
    pub(crate) fn shelf(&self) -> Option<Shelf> {
        (!self.config.trial).then(|| self.config.shelf())
    }

    /// Reaches the target and returns its identity, unless the checkpoint belongs to another.
    pub(crate) async fn identify_target(&self, checkpoint: Option<&Checkpoint>) -> Result<String> {
        let identity = match self.config.target.kafka.clone() {
            Some(settings) => blocking(move || KafkaTarget::identify(&settings)).await?,
            None => StdoutTarget::IDENTITY.into(),
        };
        match checkpoint.filter(|checkpoint| checkpoint.target != identity) {
            Some(other) => Err(Error::fatal(format!(
                "the checkpoint of pipeline {} is for {}, and this run would publish to {identity}",
                self.config.name, other.target
            ))
            .remedy("each would miss what the other got; use another --name, or for a trial give neither a state folder nor Kafka")),
            None => Ok(identity),
        }
    }
}

/// Runs work that blocks off the reactor.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
        .await
        .map_err(|_| crashed())?
}

pub(crate) fn crashed() -> Error {
    Error::fatal("a part of Weir crashed, which is a bug; nothing is lost")
        .remedy("please report it, with the message above")
}

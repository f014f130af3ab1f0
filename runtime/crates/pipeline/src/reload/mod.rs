//! Reads a running pipeline's configuration again, and swaps in the chain that it describes.

mod socket;
mod swap;

use std::convert::Infallible;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use weir_model::{Error, Result};

use self::socket::Socket;
pub use self::socket::request_reload;
use crate::chain::Blueprint;
use crate::pipeline::blocking;
use crate::{Config, Flags, Host, Pipeline, Secrets};

const POLL: Duration = Duration::from_millis(300);

pub struct Reloader {
    pub pipeline: Arc<Pipeline>,
    host: Arc<Host>,
    secrets: Secrets,
    /// Locked for the whole of a reload.
    state: Mutex<State>,
}

struct State {
    /// Those of the running chain.
    flags: Flags,
    has_trust: bool,
    /// The files of the latest attempt, as they were before it read them.
    files: Stamps,
}

impl Reloader {
    /// Loads the pipeline, so it blocks, and must not be called on the reactor.
    pub fn new(flags: Flags, host: Arc<Host>, secrets: Secrets) -> Result<Self> {
        let config = Config::load(&flags, &secrets)?;
        let state = State {
            files: Stamps::of(config.files(&flags)),
            has_trust: config.trust.is_some(),
            flags,
        };
        Ok(Self {
            pipeline: Pipeline::new(config, &host)?,
            host,
            secrets,
            state: Mutex::new(state),
        })
    }

    /// Logs the outcome too. With no `flags`, those of the running chain are read again.
    pub async fn reload(&self, flags: Option<Flags>, accept_change: bool) -> Result<String> {
        let outcome = self
            .attempt(&mut *self.state.lock().await, flags, accept_change)
            .await;
        let outcome =
            outcome.map_err(|error| error.within("not reloaded, and the old chain keeps running"));
        self.pipeline.monitor.metrics.reloaded(outcome.is_ok());
        outcome
            .inspect(|text| tracing::info!("{text}"))
            .inspect_err(|error| tracing::error!("{error}"))
    }

    async fn attempt(
        &self,
        state: &mut State,
        flags: Option<Flags>,
        accept_change: bool,
    ) -> Result<String> {
        let flags = flags.unwrap_or_else(|| state.flags.clone());
        state.files = state.files.now();
        let config = Config::load(&flags, &self.secrets)?;
        state.files = Stamps::of(config.files(&flags));
        if let Some(key) = config.needs_restart_from(&self.pipeline.config) {
            return Err(Error::usage(format!("{key} is not what the pipeline started with"))
                .remedy("a reload changes only the chain; give the same arguments, or restart the pipeline"));
        }
        let has_trust = config.trust.is_some();
        if state.has_trust && !has_trust {
            return Err(Error::usage("[trust] is gone")
                .remedy("put it back, or restart the pipeline to do without"));
        }
        let (host, metrics) = (self.host.clone(), self.pipeline.monitor.metrics.clone());
        let blueprint = Arc::new(blocking(move || Blueprint::load(&config, &host, metrics)).await?);
        self.pipeline.swap(blueprint.clone(), accept_change).await?;
        (state.flags, state.has_trust) = (flags, has_trust);
        let steps: Vec<_> = blueprint
            .steps
            .iter()
            .map(|step| step.settings.name.as_str())
            .collect();
        let steps = if steps.is_empty() {
            "no step".into()
        } else {
            steps.join(", ")
        };
        Ok(format!(
            "reloaded pipeline {}, which now runs: {steps}",
            blueprint.pipeline
        ))
    }

    /// Reloads whenever a file of the pipeline has changed and then come to rest.
    pub async fn watch(&self) -> Infallible {
        let mut before = None;
        loop {
            tokio::time::sleep(POLL).await;
            let read = self.state.lock().await.files.clone();
            let now = read.now();
            if now != read && before.as_ref() == Some(&now) {
                let _ = self.reload(None, false).await;
            }
            before = Some(now);
        }
    }

    /// Answers `runtime reload`, from when the pipeline holds its checkpoint.
    pub async fn serve(&self) -> Infallible {
        self.pipeline.locked.notified().await;
        let Config {
            state_dir, name, ..
        } = &self.pipeline.config;
        let socket = match Socket::bind(state_dir, name) {
            Ok(socket) => socket,
            Err(error) => {
                tracing::warn!(
                    "`runtime reload` will not work, but SIGHUP will: no socket in the state folder: {error}"
                );
                return std::future::pending().await;
            }
        };
        loop {
            let reload = async |request: socket::Request| {
                self.reload(Some(request.flags), request.accept_change)
                    .await
            };
            if let Err(error) = socket.serve_one(&self.secrets, reload).await {
                tracing::warn!("a call of `runtime reload` failed: {error}");
                tokio::time::sleep(POLL).await;
            }
        }
    }
}

/// Enough about some files to tell that one has been written, replaced or removed.
#[derive(Clone, PartialEq, Eq)]
struct Stamps(Vec<(PathBuf, Option<[i128; 4]>)>);

impl Stamps {
    fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp = |file: std::fs::Metadata| {
            [
                file.ino().into(),
                file.len().into(),
                file.mtime().into(),
                file.mtime_nsec().into(),
            ]
        };
        Self(
            files
                .into_iter()
                .map(|path| (path.clone(), path.metadata().ok().map(stamp)))
                .collect(),
        )
    }

    fn now(&self) -> Self {
        Self::of(self.0.iter().map(|(path, _)| path.clone()))
    }
}

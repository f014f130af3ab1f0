//! Runs a pipeline, and takes it back to its checkpoint after an environment failure.

mod flow;
mod gate;
mod supervisor;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use weir_capture::Backoff;
use weir_model::{Class, Result};
use weir_names::Glob;
use weir_publish::{KafkaTarget, StdoutTarget, Target};

pub use self::supervisor::Running;
use self::supervisor::Supervisor;
use crate::Pipeline;
use crate::check::Survey;
use crate::checkpoint::{Checkpoint, Nowhere, Store};
use crate::pipeline::blocking;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub until_caught_up: bool,
    /// Tables to publish again.
    pub resnapshot: Vec<String>,
    /// Forget which columns were hidden and how keys were made.
    pub accept_change: bool,
}

impl RunOptions {
    pub(crate) fn resnapshot_globs(&self) -> Vec<Glob> {
        self.resnapshot.iter().map(|name| Glob::new(name)).collect()
    }
}

/// Asks a running pipeline to finish what it has read, save its checkpoint and return.
#[derive(Clone, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub async fn requested(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|&stop| stop).await;
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }
}

impl Pipeline {
    pub async fn run(self: &Arc<Self>, options: RunOptions, stop: &Stop) -> Result<()> {
        let store: Arc<dyn Store> = match self.keeps_checkpoint() {
            true => self.config.store(true, self.membership.clone())?,
            false => Arc::new(Nowhere),
        };
        if self.keeps_checkpoint() {
            self.locked.notify_one();
        }
        let result = self.keep_running(&store, options, stop).await;
        // A stop can leave a thread in the middle of taking the checkpoint, where it would lock out or fence a successor.
        while self.config.is_hosted && Arc::strong_count(&store) > 1 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        result
    }

    async fn keep_running(
        self: &Arc<Self>,
        store: &Arc<dyn Store>,
        mut options: RunOptions,
        stop: &Stop,
    ) -> Result<()> {
        let (mut backoff, mut setback) = (Backoff::default(), None);
        loop {
            let records = self.monitor.metrics.records.get();
            let started = tokio::select! {
                started = self.prepare(store, &options) => started,
                () = stop.requested() => return Ok(()),
            };
            let result = match started {
                Ok(supervisor) => {
                    let result = supervisor.run(&mut options, stop, setback.take()).await;
                    self.running.send_replace(None);
                    result.inspect_err(|error| setback = Some(error.cause.clone()))
                }
                Err(error) => Err(error),
            };
            // With no checkpoint, this has never worked, and a wrong address is likelier than an outage.
            let error = match result {
                Err(error)
                    if error.class == Class::Environment
                        && !stop.is_requested()
                        && store.may_have_run() =>
                {
                    error
                }
                ended => return ended,
            };
            self.monitor.is_held_up(&error.cause);
            self.monitor.metrics.restarts.inc();
            if self.monitor.metrics.records.get() > records {
                backoff.reset();
            }
            tokio::select! {
                () = backoff.pause(&error) => {}
                () = stop.requested() => return Ok(()),
            }
        }
    }

    /// Does all that can fail before anything is created on the source.
    async fn prepare(
        self: &Arc<Self>,
        store: &Arc<dyn Store>,
        options: &RunOptions,
    ) -> Result<Supervisor> {
        let taking = store.clone();
        let (transactional, stored) =
            blocking(move || Ok((taking.take()?.map(Closing), taking.load()?))).await?;
        let survey = self.survey(stored.as_ref(), options).await?;
        survey.findings.verdict()?;
        survey.warn();
        let Survey {
            target: identity,
            chain,
            watch,
            topics,
            ..
        } = survey;
        chain.blueprint.keep_bundles(self.shelf().as_ref())?;
        let target = match (transactional, &self.config.target.kafka) {
            (Some(target), _) => target,
            (None, Some(settings)) => Closing(Arc::new(KafkaTarget::new(settings)?)),
            (None, None) => Closing(Arc::new(StdoutTarget::default())),
        };
        let preparing = target.0.clone();
        blocking(move || preparing.prepare(&topics)).await?;

        let checkpoint = Checkpoint {
            target: identity.unwrap_or_default(),
            ..stored.unwrap_or_default()
        };
        let from = checkpoint
            .source
            .position
            .as_ref()
            .map(|position| format!(", from {position}"))
            .unwrap_or_default();
        tracing::info!(
            "pipeline {} is publishing to {}{from}",
            self.config.name,
            checkpoint.target
        );
        Supervisor::new(
            self.clone(),
            store.clone(),
            checkpoint,
            target,
            chain,
            watch,
        )
    }
}

/// Closes a target however its run ends, so that no thread stays blocked in it.
struct Closing(Arc<dyn Target>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

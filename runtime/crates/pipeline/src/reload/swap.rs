//! Swaps a running pipeline's chain.
//!
//! No event is lost, repeated or left untransformed, because the source and the target go on as they
//! are: the workers are held between two batches until all earlier ones are in the saved checkpoint,
//! and each batch is given to exactly one chain. All that can fail is done before the swap.

use std::sync::Arc;
use std::time::Duration;

use weir_model::{Error, Findings, Result};

use crate::chain::{Blueprint, Chain};
use crate::check::Survey;
use crate::guard::Watch;
use crate::pipeline::blocking;
use crate::run::Running;
use crate::{Pipeline, RunOptions};

const PATIENCE: Duration = Duration::from_secs(30);

impl Pipeline {
    pub(super) async fn swap(
        self: &Arc<Self>,
        blueprint: Arc<Blueprint>,
        accept_change: bool,
    ) -> Result<()> {
        let mut runs = self.running.subscribe();
        let is_live = |run: &Option<Running>| run.as_ref().is_some_and(|run| !run.flow.is_halted());
        let found = tokio::time::timeout(PATIENCE, runs.wait_for(is_live)).await;
        let mut run = found
            .ok()
            .and_then(|run| run.ok()?.clone())
            .ok_or_else(|| self.not_flowing())?;

        let (saved, start) = (
            run.saved.borrow().progress.clone(),
            self.start(&RunOptions::default()),
        );
        // Where the source has no schema or does not answer, the tables are as they were last seen.
        let mut tables = self
            .source
            .inspect(&saved, &start, &mut Findings::default())
            .await;
        let seen = run.flow.watch.lock().tables();
        let unlisted: Vec<_> = seen
            .into_iter()
            .filter(|seen| tables.iter().all(|now| now.name != seen.name))
            .collect();
        tables.extend(unlisted);

        if let Some(read) = self.blueprint.lock().claims.read.get() {
            let _ = blueprint.claims.read.set(read.clone());
        }
        let flow = run.flow.clone();
        let memory = || {
            if accept_change {
                Watch::default()
            } else {
                Watch::new(flow.watch.lock().memory().clone())
            }
        };
        let survey = Survey::new(Chain::new(blueprint.clone()), tables, memory());
        let target = run.target.clone();
        let mut survey = blocking(move || {
            let survey = survey.bind_all();
            survey.findings.verdict()?;
            target.prepare(&survey.topics).map(|()| survey)
        })
        .await?;
        survey.warn();

        let hold = flow.gate.hold();
        run.hurry.notify_one();
        let saved = run
            .saved
            .wait_for(|saved| saved.batches >= hold.passed || saved.last);
        let is_saved = tokio::time::timeout(PATIENCE, saved)
            .await
            .is_ok_and(|saved| saved.is_ok());
        // The old chain may have hidden more by now.
        survey.watch = memory();
        let (survey, shelf) = (blocking(move || Ok(survey.bind_all())).await?, self.shelf());
        survey.findings.verdict()?;
        let mut current = self.blueprint.lock();
        if !is_saved || flow.is_halted() {
            return Err(self.not_flowing());
        }
        blueprint.keep_bundles(shelf.as_ref())?;
        *flow.watch.lock() = survey.watch;
        flow.ledger.lock().advances += 1;
        run.hurry.notify_one();
        hold.swap(blueprint.clone());
        *current = blueprint;
        Ok(())
    }

    fn not_flowing(&self) -> Error {
        let why = self
            .monitor
            .stall(Duration::ZERO)
            .map(|stall| format!(": {stall}"))
            .unwrap_or_default();
        Error::fatal(format!(
            "the pipeline cannot reach a checkpoint to swap at{why}"
        ))
        .remedy("reload once it flows again, or restart it")
    }
}

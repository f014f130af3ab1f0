//! Swaps a running pipeline's chain.
//!
//! No event is lost, repeated or left untransformed, because the source and the target go on as
//! they are. The transform threads are held between two batches until all earlier ones are in the
//! saved checkpoint, and each batch is given to exactly one chain. All that can fail is done before
//! the swap.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use weir_chain::{Chain, CompiledChain};
use weir_connector::blocking;
use weir_model::{Error, Findings, History, Result, Table};

use crate::pipeline::Pipeline;
use crate::preflight::Review;
use crate::run::{LiveRun, RunOptions};

/// How long a reload waits for a run to be under way, and then for its checkpoint.
const WAIT_LIMIT: Duration = Duration::from_secs(30);

impl Pipeline {
    pub(super) async fn swap(
        &self,
        new_chain: Arc<CompiledChain>,
        accept_change: bool,
    ) -> Result<()> {
        let mut run = self.wait_for_live_run().await?;
        let (tables, on_record) = self.known_tables(&run).await;
        if let Some(inputs) = &*self.own_inputs.lock() {
            new_chain.encoding().refuse_inputs(inputs);
        }

        // This first review finds what is wrong with the new chain while the old one still runs.
        let chain = Chain::new(new_chain.clone());
        let review = review_for(&run, chain, tables, &on_record, accept_change).await?;
        let session = run.session.clone();
        let destinations = review.destinations.clone();
        blocking(move || session.prepare(&destinations)).await?;
        review.log_warnings();

        let switch = run.switch.clone();
        let hold = switch.hold();
        let is_saved = wait_until_saved(&mut run, hold.batches_passed).await;
        // The old chain may have hidden more by now.
        let review =
            review_for(&run, review.chain, review.tables, &on_record, accept_change).await?;

        // While this is locked, a run that starts after a failure cannot take the old chain.
        let mut current_chain = self.chain.lock();
        if !is_saved || run.flow.is_halted() {
            return Err(self.not_flowing());
        }
        new_chain.keep_bundles(self.bundle_cache().as_ref())?;
        run.flow.replace_guard(review.guard);
        run.checkpoint_requests.request();
        hold.swap(new_chain.clone());
        *current_chain = new_chain;
        Ok(())
    }

    async fn wait_for_live_run(&self) -> Result<LiveRun> {
        let mut runs = self.live_run.subscribe();
        let is_live = |run: &Option<LiveRun>| run.as_ref().is_some_and(|run| !run.flow.is_halted());
        match timeout(WAIT_LIMIT, runs.wait_for(is_live)).await {
            Ok(Ok(run)) => run.clone().ok_or_else(|| self.not_flowing()),
            _ => Err(self.not_flowing()),
        }
    }

    /// Returns the source's tables as they are now. Where it has no schema or does not answer, they
    /// are as they were last seen. With them come the names of all tables on record.
    async fn known_tables(&self, run: &LiveRun) -> (Vec<Arc<Table>>, Vec<String>) {
        let saved = run.saved.borrow().progress.clone();
        let start = self.source_start(&RunOptions::default());
        let inspection = self
            .config
            .source
            .inspect(&saved, &start, &mut Findings::default())
            .await;
        let mut tables = inspection.tables;
        let listed: HashSet<String> = tables.iter().map(|table| table.name.clone()).collect();
        let last_seen = run.flow.guard.lock().tables();
        tables.extend(
            last_seen
                .into_iter()
                .filter(|table| !listed.contains(&table.name)),
        );
        (tables, self.tables_on_record(&saved, inspection.skipped))
    }

    fn not_flowing(&self) -> Error {
        let mut cause = "the pipeline cannot reach a checkpoint to swap at".to_owned();
        if let Some(stall) = self.monitor.stall(Duration::ZERO) {
            cause += &format!(": {stall}");
        }
        Error::fatal(cause).remedy("reload once it flows again, or restart it")
    }
}

/// Holds a chain against what the run has hidden so far, and fails if the review finds a problem.
async fn review_for(
    run: &LiveRun,
    chain: Chain,
    tables: Vec<Arc<Table>>,
    on_record: &[String],
    accept_change: bool,
) -> Result<Review> {
    let history = if accept_change {
        History::default()
    } else {
        run.flow.guard.lock().history().clone()
    };
    let on_record = on_record.to_vec();
    let review = blocking(move || {
        let findings = Findings::default();
        Ok(Review::new(chain, tables, &on_record, history, findings))
    })
    .await?;
    review.findings.verdict()?;
    Ok(review)
}

/// Returns whether the saved checkpoint came to cover so many batches, or the run ended, in time.
async fn wait_until_saved(run: &mut LiveRun, batches: u64) -> bool {
    run.checkpoint_requests.request();
    let saved = run
        .saved
        .wait_for(|saved| saved.batches >= batches || saved.is_final);
    matches!(timeout(WAIT_LIMIT, saved).await, Ok(Ok(_)))
}

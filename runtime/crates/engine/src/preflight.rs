//! All that can be found out before the first event. A start and `check` ask the same questions,
//! and a reload asks those about the chain.

use std::sync::Arc;

use weir_chain::{Chain, CompiledChain, Guard};
use weir_connector::{Checkpoint, Inputs, SystemId, blocking};
use weir_model::{Error, Findings, History, Progress, Result, Table};

use crate::pipeline::Pipeline;
use crate::run::RunOptions;

/// A chain that has been bound to some tables, and held against the guard's history.
pub struct Review {
    pub findings: Findings,
    pub chain: Chain,
    pub tables: Vec<Arc<Table>>,
    pub guard: Guard,
    /// The topics or tables that are sure to be written to.
    pub destinations: Vec<Arc<str>>,
}

impl Review {
    /// Binds the chain, and adds what is wrong with it to `findings`. It runs guests, so it blocks.
    pub fn new(
        mut chain: Chain,
        tables: Vec<Arc<Table>>,
        on_record: &[String],
        history: History,
        mut findings: Findings,
    ) -> Self {
        let mut guard = Guard::new(history);
        let destinations = chain.review(&tables, on_record, &mut guard, &mut findings);
        Self {
            findings,
            chain,
            tables,
            guard,
            destinations,
        }
    }

    /// Logs those warnings that have not been logged for this chain.
    pub fn log_warnings(&self) {
        for warning in &self.findings.warnings {
            self.chain.compiled().warn_once(warning);
        }
    }
}

pub struct Preflight {
    pub review: Review,
    /// It is `None` only if the review's findings have a problem.
    pub target: Option<SystemId>,
}

impl Pipeline {
    /// Looks at the source, the target and the chain, for a run from this checkpoint. It changes
    /// nothing, on the servers or on disk.
    pub(crate) async fn preflight(
        &self,
        checkpoint: Option<&Checkpoint>,
        options: &RunOptions,
    ) -> Result<Preflight> {
        let mut findings = Findings::default();
        let progress = checkpoint
            .map(|checkpoint| checkpoint.source.clone())
            .unwrap_or_default();
        let start = self.source_start(options);
        let (inspection, target) = tokio::join!(
            self.config.source.inspect(&progress, &start, &mut findings),
            self.identify_target(checkpoint),
        );
        let target = findings.note(target);
        if let Some(target) = &target
            && !self.config.target.is_display()
        {
            findings
                .passed
                .push(format!("{target} answers and accepts the connection"));
        }
        findings.warnings.extend(self.config.target.warnings());

        let compiled = self.chain.lock().clone();
        if let Some(inputs) = inspection.inputs
            && target.as_ref() == Some(&inputs.system)
        {
            findings.note(refuse_loops(&compiled, &inputs));
            *self.own_inputs.lock() = Some(inputs);
        }

        let history = match checkpoint {
            Some(checkpoint) if !options.accept_change => checkpoint.chain.clone(),
            _ => History::default(),
        };
        let tables = inspection.tables;
        let on_record = self.tables_on_record(&progress, inspection.skipped);
        let review = blocking(move || {
            let chain = Chain::new(compiled);
            Ok(Review::new(chain, tables, &on_record, history, findings))
        });
        Ok(Preflight {
            review: review.await?,
            target,
        })
    }

    /// Returns the tables that the pipeline has captured or skipped, whether or not they still exist.
    pub(crate) fn tables_on_record(
        &self,
        progress: &Progress,
        mut skipped: Vec<String>,
    ) -> Vec<String> {
        skipped.extend(self.monitor.source.lock().skipped_tables.keys().cloned());
        let captured = progress.tables.keys().chain(progress.repairs.keys());
        captured.cloned().chain(skipped).collect()
    }

    /// Reaches the target and returns who it is, unless the checkpoint belongs to another.
    async fn identify_target(&self, checkpoint: Option<&Checkpoint>) -> Result<SystemId> {
        let target = self.config.target.clone();
        let identity = blocking(move || target.identify()).await?;
        match checkpoint {
            Some(checkpoint) if checkpoint.target != identity => Err(Error::fatal(format!(
                "the checkpoint of pipeline {} is for {}, and this run would publish to {identity}",
                self.config.name, checkpoint.target
            ))
            .remedy(
                "each would miss what the other got; use another --name, or for a trial give \
                 neither a state folder nor Kafka",
            )),
            _ => Ok(identity),
        }
    }
}

/// Keeps the pipeline from writing to what it reads. Where steps choose the destinations, a loop
/// shows only with the first record, and still before that is sent.
fn refuse_loops(chain: &CompiledChain, inputs: &Inputs) -> Result<()> {
    chain.encoding().refuse_inputs(inputs);
    if !chain.may_route() {
        for input in &inputs.names {
            chain.encoding().check_unrouted(input)?;
        }
    }
    Ok(())
}

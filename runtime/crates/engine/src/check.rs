//! `runtime check`: what a start would find, and what the chain does to each table.

use std::path::PathBuf;

use weir_chain::column_list;
use weir_connector::blocking;
use weir_model::{Batch, Findings, Result};

use crate::checkpoint;
use crate::control::repair_warnings;
use crate::pipeline::Pipeline;
use crate::preflight::Review;
use crate::run::RunOptions;

#[derive(Default)]
pub struct CheckReport {
    pub findings: Findings,
    /// What the chain does to each table.
    pub tables: Vec<String>,
    /// Rows before and after the chain, if they were asked for.
    pub samples: Vec<String>,
    /// A `[source.columns]` section that admits what enters today.
    pub column_list: String,
    /// How many tables need repair. Each is among the warnings.
    pub repair_count: usize,
    /// The state folder, if this checks a trial although that folder has a checkpoint.
    pub ignored_state_dir: Option<PathBuf>,
}

impl Pipeline {
    /// Checks the pipeline, and tries its chain on up to `sample_rows` rows of each table. It
    /// changes nothing, on the servers or on disk.
    pub async fn check(&self, options: &RunOptions, sample_rows: usize) -> Result<CheckReport> {
        let mut loaded = Ok(None);
        if self.keeps_checkpoint() {
            let store = checkpoint::open_for_reading(&self.config);
            loaded = blocking(move || store.load()).await;
        }
        let mut warnings = Vec::new();
        let mut repair_count = 0;
        if let Ok(Some(checkpoint)) = &mut loaded {
            warnings = self.config.cursors.unseal(&mut checkpoint.source);
            let repairs = repair_warnings(&self.config, &checkpoint.source);
            repair_count = repairs.len();
            warnings.extend(repairs.into_values());
        }
        let checkpoint = loaded.as_ref().ok().and_then(Option::as_ref);
        let mut review = self.preflight(checkpoint, options).await?.review;
        review.findings.note(loaded);
        review.findings.warnings.extend(warnings);

        // With problems and no table, the source could probably not even be reached.
        let can_sample = !review.tables.is_empty() || review.findings.problems.is_empty();
        let mut samples = Vec::new();
        if sample_rows > 0 && can_sample {
            let sampled = self.config.source.sample(sample_rows).await;
            samples = review.findings.note(sampled).unwrap_or_default();
        }
        let ignores_checkpoint = self.config.is_trial && checkpoint::has_file(&self.config);
        Ok(CheckReport {
            repair_count,
            ignored_state_dir: ignores_checkpoint.then(|| self.config.state_dir.clone()),
            ..blocking(move || Ok(report(review, samples))).await?
        })
    }
}

/// It runs guests, so it blocks.
fn report(review: Review, samples: Vec<Batch>) -> CheckReport {
    let Review {
        findings,
        mut chain,
        mut tables,
        ..
    } = review;
    if tables.is_empty() {
        // A source with no schema shows its tables only through its rows.
        let sampled = samples.iter().flat_map(|batch| &batch.changes);
        tables.extend(sampled.map(|changes| changes.table.clone()));
    }
    let mut report = CheckReport {
        findings,
        tables: tables
            .iter()
            .filter_map(|table| chain.explain(table))
            .collect(),
        column_list: column_list(&tables),
        ..CheckReport::default()
    };
    for batch in samples {
        report
            .samples
            .extend(chain.show_sample(batch, &mut report.findings));
    }
    report
}

//! Tells the operator which tables need repair, and how to mend each.

use std::collections::BTreeMap;
use std::convert::Infallible;

use tokio::sync::watch;
use weir_connector::Saved;
use weir_model::{Error, Progress, Repair};

use crate::config::Config;

/// Logs each need for repair once for as long as it lasts.
#[derive(Default)]
pub struct RepairLog {
    logged: BTreeMap<String, Error>,
}

impl RepairLog {
    /// Logs what is new in a run's saved checkpoints.
    pub async fn follow(
        &mut self,
        config: &Config,
        mut saved: watch::Receiver<Saved>,
    ) -> Infallible {
        loop {
            let progress = saved.borrow_and_update().progress.clone();
            self.update(config, &progress);
            if saved.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    pub fn update(&mut self, config: &Config, progress: &Progress) {
        let warnings = repair_warnings(config, progress);
        for (table, warning) in &warnings {
            if self.logged.get(table) != Some(warning) {
                tracing::warn!("{warning}");
            }
        }
        self.logged = warnings;
    }
}

/// Returns a warning for each table that needs repair.
pub fn repair_warnings(config: &Config, progress: &Progress) -> BTreeMap<String, Error> {
    let mut warnings = BTreeMap::new();
    for (table, repair) in progress.open_repairs() {
        let warning = Error::usage(format!("table {table} needs repair: {}", repair.cause));
        warnings.insert(table.clone(), warning.remedy(remedy(config, table, repair)));
    }
    warnings
}

fn remedy(config: &Config, table: &str, repair: &Repair) -> String {
    let route = &config.route;
    let mut mend = route.how_to_snapshot(table);
    if !config.can_mend(table, repair) {
        mend = format!("{}, then {mend}", route.how_to_emit_truncate());
    }
    format!("{mend}; {} dismisses this", route.short_cancel(table))
}

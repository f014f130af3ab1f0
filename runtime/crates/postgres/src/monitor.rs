//! Watches, on the side, what the stream cannot tell: the slot's health and changes to the tables.
//!
//! Its connection also shows when the server shuts down. A server waits for its streams to be
//! acknowledged to the end, which a pipeline with a stalled target would never do. It ends ordinary
//! sessions first, though, and the failure here then drops the stream.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use weir_connector::Feed;
use weir_database::TablePatterns;
use weir_model::{Error, Findings, Result};

use crate::catalog::Types;
use crate::checkpoint::StreamPosition;
use crate::config::{RunNames, SourceConfig};
use crate::connection::QueryConnection;
use crate::selection::Selector;
use crate::slot::{self, Slot};
use crate::stream::Goal;

const CHECK_SLOT_EVERY: Duration = Duration::from_secs(1);
const CHECK_TABLES_EVERY: Duration = Duration::from_secs(2);
/// In a large catalog, the pause after checking the tables is this many times as long as the check.
const PAUSE_PER_CHECK_TIME: u32 = 50;

/// Holds what lasts through an attempt, from catching up to the snapshot and on to the stream.
pub struct Monitor {
    types: Types,
    /// There is no next check once a change has been found.
    next_table_check: Option<Instant>,
    /// The causes of the problems that have been logged.
    reported: HashSet<String>,
}

impl Monitor {
    pub fn new(types: Types) -> Self {
        Self {
            types,
            next_table_check: Some(Instant::now() + CHECK_TABLES_EVERY),
            reported: HashSet::new(),
        }
    }

    /// Watches until something fails. When the tables must be selected again, it brings `goal`
    /// forward, so that the stream ends once it has all changes until then.
    ///
    /// It may be cancelled at any point, and called again.
    pub async fn watch(
        &mut self,
        config: &SourceConfig,
        names: &RunNames,
        feed: &Feed,
        catalog: &Mutex<QueryConnection>,
        goal: &Goal,
    ) -> Error {
        loop {
            if let Err(error) = check_slot(&mut *catalog.lock().await, names, feed).await {
                return error;
            }
            if self.is_table_check_due() {
                let selector = Selector {
                    config,
                    names,
                    progress: &feed.sent(),
                    resnapshot: &TablePatterns::default(),
                    has_started: true,
                };
                let mut catalog = catalog.lock().await;
                if let Err(error) = self.check_tables(&selector, &mut catalog, goal).await {
                    return error;
                }
            }
            tokio::time::sleep(CHECK_SLOT_EVERY).await;
        }
    }

    fn is_table_check_due(&self) -> bool {
        self.next_table_check
            .is_some_and(|due| due <= Instant::now())
    }

    async fn check_tables(
        &mut self,
        selector: &Selector<'_>,
        catalog: &mut QueryConnection,
        goal: &Goal,
    ) -> Result<()> {
        let began = Instant::now();
        if self.have_tables_changed(selector, catalog).await? {
            goal.bring_forward(slot::end_of_log(catalog).await?);
            self.next_table_check = None;
        } else {
            let pause = CHECK_TABLES_EVERY.max(began.elapsed() * PAUSE_PER_CHECK_TIME);
            self.next_table_check = Some(Instant::now() + pause);
        }
        Ok(())
    }

    /// Tells whether a new attempt would capture other tables, or find a problem.
    async fn have_tables_changed(
        &mut self,
        selector: &Selector<'_>,
        catalog: &mut QueryConnection,
    ) -> Result<bool> {
        let mut findings = Findings::default();
        let selected = selector.select(catalog, &mut self.types, &mut findings);
        let selection = match selected.await {
            Ok(selection) => selection,
            Err(error) if error.is_retryable() => return Err(error),
            // A table that is dropped during the check can fail it. The next check will tell.
            Err(error) => {
                tracing::debug!("cannot look for changes to the tables: {}", error.cause);
                return Ok(false);
            }
        };
        selector.check_publication(&selection, &mut findings);
        for problem in &selection.passed_over {
            if self.reported.insert(problem.cause.clone()) {
                tracing::warn!(
                    "a new table is not captured, and the next start will refuse it: {problem}"
                );
            }
        }
        let enrolled = &selector.progress.tables;
        let selected = &selection.tables;
        let are_same = selected.len() == enrolled.len()
            && selected
                .iter()
                .all(|table| enrolled.contains_key(table.name()));
        Ok(!are_same || !findings.problems.is_empty())
    }
}

/// Fails if the slot is gone or invalidated, and otherwise updates the figures for the lag.
async fn check_slot(catalog: &mut QueryConnection, names: &RunNames, feed: &Feed) -> Result<()> {
    let found = Slot::read(catalog, &names.slot).await?;
    // A trial's slot goes with its stream, which is the one to say why.
    if found.is_none() && names.is_trial {
        return Ok(());
    }
    let slot = Slot::require_intact(found, &names.slot)?;
    let lag_bytes = match StreamPosition::of(&feed.saved()) {
        Some(saved) => slot.end_of_log.0.saturating_sub(saved.lsn.0),
        None => 0,
    };
    let mut status = feed.status().lock();
    status.lag_bytes = lag_bytes;
    status.retained_bytes = slot.retained_bytes;
    Ok(())
}

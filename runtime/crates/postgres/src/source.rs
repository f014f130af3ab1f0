//! The source as the engine sees it.

use async_trait::async_trait;
use weir_connector::{Feed, Inspection, Source, Start};
use weir_model::{Batch, Dialect, Findings, Position, Progress, Result};

use crate::catalog::Types;
use crate::checkpoint::StreamPosition;
use crate::config::{RunNames, SourceConfig, table_patterns};
use crate::run::PostgresCapture;
use crate::selection::Selector;
use crate::{origin, removal, snapshot, survey};

pub struct PostgresSource {
    config: SourceConfig,
}

impl PostgresSource {
    pub fn new(config: SourceConfig) -> Self {
        Self { config }
    }

    fn names_for(&self, start: &Start) -> RunNames {
        if start.is_trial {
            self.config.trial_names()
        } else {
            self.config.pipeline_names()
        }
    }
}

#[async_trait]
impl Source for PostgresSource {
    async fn inspect(
        &self,
        progress: &Progress,
        start: &Start,
        findings: &mut Findings,
    ) -> Inspection {
        let selector = Selector {
            config: &self.config,
            names: &self.names_for(start),
            progress,
            resnapshot: &table_patterns(&start.resnapshot),
            has_started: false,
        };
        let surveyed = survey::survey(&selector, findings).await;
        let mut inspection = Inspection::default();
        if let Some(survey) = findings.note(surveyed) {
            for table in survey.selection.keyed_tables() {
                inspection.tables.push(table.layout.table.clone());
            }
        }
        inspection
    }

    async fn sample(&self, rows: usize) -> Result<Vec<Batch>> {
        let mut connection = self.config.connector.find_server().await?;
        let selector = Selector {
            config: &self.config,
            names: &self.config.pipeline_names(),
            progress: &Progress::default(),
            resnapshot: &table_patterns(&[]),
            has_started: false,
        };
        // What would stop a run is for `inspect` to report.
        let mut ignored = Findings::default();
        let selection = selector
            .select(&mut connection, &mut Types::default(), &mut ignored)
            .await?;
        let mut batches = Vec::new();
        for table in selection.keyed_tables() {
            match snapshot::sample(&mut connection, table, rows).await {
                Ok(batch) => batches.push(batch),
                Err(error) => return Err(error.within(format!("cannot sample {}", table.name()))),
            }
        }
        Ok(batches)
    }

    async fn run(&self, feed: Feed, start: &Start) -> Result<()> {
        let capture = PostgresCapture::new(&self.config, self.names_for(start));
        weir_database::drive(capture, feed, start).await
    }

    async fn remove(&self, progress: &Progress) -> Result<Vec<String>> {
        removal::remove(&self.config, progress).await
    }

    fn describe(&self, position: &Position) -> Option<String> {
        Some(StreamPosition::read(position)?.to_string())
    }

    fn dialect(&self) -> Dialect {
        origin::dialect(&self.config.url().database)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::tests::config;

    #[test]
    fn a_run_can_move_between_threads() {
        let source = PostgresSource::new(config("shop", &["orders"], "failover = false").unwrap());
        let (feed, _intake) = Feed::open(Progress::default(), Arc::default());
        let start = Start::default();
        let _: &dyn Send = &source.run(feed, &start);
    }
}

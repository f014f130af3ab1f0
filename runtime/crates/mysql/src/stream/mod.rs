//! Follows the binary log, and publishes what commits.
//!
//! `reader` takes events off the connection and gives them to the tracker. For each table map,
//! `tables` finds or makes a plan (`plan`). For each commit, `publisher` turns the rows into events
//! and carries out what the statements mean for the captured tables (`effects`).

mod effects;
mod plan;
mod publisher;
mod reader;
mod tables;

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::Mutex;
use weir_connector::Feed;
use weir_database::StreamEnd;
use weir_model::Result;

use self::publisher::Publisher;
use self::reader::LogReader;
use self::tables::StreamTables;
use crate::binlog::tracker::Tracker;
use crate::catalog::Catalog;
use crate::position::{BinlogPlace, BinlogPosition};
use crate::server::Requester;
use crate::settings::MysqlConfig;
use crate::survey::SelectedTable;

const LAG_INTERVAL: Duration = Duration::from_secs(2);

/// What one stream starts from.
pub struct LogFollower<'a> {
    pub config: &'a MysqlConfig,
    pub feed: &'a Feed,
    pub tables: &'a [SelectedTable],
    /// How far the log has been sent.
    pub position: &'a BinlogPosition,
    pub server_id: u32,
    /// Where to end, if anywhere.
    pub goal: Option<BinlogPlace>,
    /// Rows of a selected table that is not enrolled end the stream, so that the tables are
    /// selected again. This holds the folded names for which that has been done. It outlasts the
    /// stream, or a table that is gone or cannot be captured would end each one at the same place.
    pub looked_up: &'a mut HashSet<String>,
}

impl LogFollower<'_> {
    /// Opens a connection for the log, and follows it until the goal is reached or the tables must
    /// be selected again. Once the source is asked to stop, this may never return.
    pub async fn follow(self, catalog: &mut Catalog) -> Result<StreamEnd> {
        let server = &catalog.server;
        let mut connection = self.config.connector.connect_for_log().await?;
        server.check_log_connection(&mut connection).await?;
        let start = server.resume_place(self.position);
        let server_id = self.server_id;
        let requester = Requester::Replica { server_id };
        server
            .request_log(&mut connection, &start, requester)
            .await?;
        let from = match &start.gtids {
            Some(gtids) => format!("GTIDs [{gtids}]"),
            None => start.to_string(),
        };
        tracing::info!("following the binary log from {from} as server {server_id}");

        let tracker = Tracker::new(self.position, start, &server.identity);
        let tables = StreamTables::new(
            self.config.captured_tables(server),
            &self.config.capture.admission,
            &self.feed.sent(),
            self.tables,
            self.looked_up,
        );
        // The reader and the measuring of lag take turns on the connection for queries.
        let catalog = Mutex::new(catalog);
        let reader = LogReader {
            tracker,
            tables,
            publisher: Publisher::new(self.config, self.feed, self.position.clone()),
            catalog: &catalog,
            goal: self.goal,
        };
        let end = tokio::select! {
            biased;
            end = reader.run(&mut connection) => end,
            Err(error) = measure_lag(&catalog, self.feed) => Err(error),
        };
        match end {
            Err(error) if error.is_retryable() => {
                let address = self.config.connector.url.address();
                Err(error.within(format_args!("MySQL at {address}")))
            }
            end => end,
        }
    }
}

/// Keeps the status's lag up to date. No log counts as retained, since the server keeps its log by
/// age and none of it for this pipeline's sake.
async fn measure_lag(catalog: &Mutex<&mut Catalog>, feed: &Feed) -> Result<Infallible> {
    loop {
        let saved = BinlogPosition::of(&feed.saved())?;
        if let Some(saved) = saved {
            let catalog = &mut **catalog.lock().await;
            let lag = catalog
                .server
                .bytes_after(&mut catalog.connection, &saved.place);
            let lag_bytes = lag.await?.unwrap_or(0);
            feed.status().lock().lag_bytes = lag_bytes;
        }
        tokio::time::sleep(LAG_INTERVAL).await;
    }
}

//! A task's inbox: the requests in its connector's record.
//!
//! The worker that took a request from its client removes it once it is answered. One that had to
//! wait has no such worker, so the task removes what is left, a while later. It does not do so at
//! once, because its write could undo one that another worker is making for the same client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_engine::{Inbox, InboxKind, Request};
use weir_model::Result;

use crate::record::Connector;
use crate::server::Server;

const TIDY_AFTER: Duration = Duration::from_secs(30);

pub struct RecordInbox {
    server: Arc<Server>,
    /// The record that the task started from.
    started_from: Arc<Connector>,
    /// The last request that was taken up, and since when that is so.
    last_taken: Mutex<Option<(String, Instant)>>,
}

impl RecordInbox {
    pub fn new(server: Arc<Server>, started_from: Arc<Connector>) -> Self {
        Self {
            server,
            started_from,
            last_taken: Mutex::default(),
        }
    }

    fn is_due_for_tidying(&self, id: &str) -> bool {
        match &mut *self.last_taken.lock() {
            Some((known, since)) if known == id => since.elapsed() > TIDY_AFTER,
            other => {
                *other = Some((id.to_owned(), Instant::now()));
                false
            }
        }
    }
}

impl Inbox for RecordInbox {
    fn kind(&self) -> InboxKind {
        InboxKind::ConnectorRecord
    }

    /// A request that follows a change of the connector is meant for the task's successor.
    fn requests(&self) -> Result<Vec<Request>> {
        let is_unchanged = |now: &Arc<Connector>| {
            now.tasks == self.started_from.tasks
                && now.target_state == self.started_from.target_state
        };
        let connector = self.server.shared.connector(&self.started_from.name);
        Ok(match connector.filter(is_unchanged) {
            Some(connector) => connector.requests.clone(),
            None => Vec::new(),
        })
    }

    fn release(&self, last_taken: &str) -> Result<()> {
        let is_left = self
            .requests()?
            .iter()
            .any(|request| request.id == last_taken);
        if is_left && self.is_due_for_tidying(last_taken) {
            self.server
                .remove_requests(&self.started_from.name, last_taken)?;
        }
        Ok(())
    }
}

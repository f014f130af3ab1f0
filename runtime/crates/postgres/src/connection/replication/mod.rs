//! A connection to PostgreSQL, for queries or for replication.
//!
//! No driver on the registry offers a replication connection with the control that a source needs,
//! and once there is one, queries cost only this file. Rows are lent out of the read buffer, so a
//! snapshot pays no allocation or wake-up for a row.

mod connector;
mod fault;
mod frames;
mod login;
mod url;

use std::time::Duration;

pub use crate::net::{Outbox, lost, silent};
pub use connector::{Connector, Endpoint, Purpose};
pub use fault::Fault;
pub use frames::Inbox;
pub use login::Greeting;
pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};
use postgres_protocol::message::frontend;
use serde::de::DeserializeOwned;
pub use url::{Host, Url};
use weir_model::{Error, Result};

use super::message::DataRow;

/// How long a closing connection waits for the server to end the session.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Connection {
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub greeting: Greeting,
    pub endpoint: Endpoint,
    /// Queries whose answers have not been read to the end, because they failed or were given up.
    unanswered: usize,
}

impl Connection {
    /// Sends statements, whose answer [`Connection::receive`] then gives.
    pub async fn ask(&mut self, sql: &str) -> Result<()> {
        while self.unanswered > 0 {
            if self.inbox.receive().await?.tag == b'Z' {
                self.unanswered -= 1;
            }
        }
        self.unanswered += 1;
        self.outbox.send(|out| frontend::query(sql, out)).await
    }

    /// The tag and body of the answer's next message, or `None` at its end.
    pub async fn receive(&mut self) -> Result<Option<(u8, &[u8])>, Fault> {
        let frame = self.inbox.receive().await?;
        match frame.tag {
            b'E' => Err(Fault::parse(frame.body)),
            b'Z' => {
                self.unanswered = self.unanswered.saturating_sub(1);
                Ok(None)
            }
            tag => Ok(Some((tag, frame.body))),
        }
    }

    pub async fn execute(&mut self, sql: &str) -> Result<(), Fault> {
        self.texts(sql).await.map(drop)
    }

    /// The rows that statements return, with empty text for null.
    pub async fn texts(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Fault> {
        self.ask(sql).await?;
        let mut rows = Vec::new();
        while let Some((tag, body)) = self.receive().await? {
            if tag == b'D' {
                rows.push(
                    DataRow::parse(body)
                        .and_then(DataRow::texts)
                        .map_err(Error::from)?,
                );
            }
        }
        Ok(rows)
    }

    /// The rows of a query, each read into the fields that its columns name.
    pub async fn query<T: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<T>> {
        let rows = self
            .texts(&format!("SELECT to_json(found) FROM ({sql}) found"))
            .await?;
        rows.iter()
            .flatten()
            .map(|json| serde_json::from_str(json).map_err(unexpected))
            .collect()
    }

    pub async fn query_one<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        self.query(sql)
            .await?
            .pop()
            .ok_or_else(|| unexpected("no row"))
    }

    /// Ends the session and waits for the server to do the same, so that what was sent has been
    /// acted on and the session's slot is free.
    pub async fn close(mut self) {
        let farewell = async {
            let terminate = self.outbox.send(|out| {
                frontend::terminate(out);
                Ok(())
            });
            if terminate.await.is_ok() {
                while self.inbox.receive().await.is_ok() {}
            }
        };
        // Dropping the socket ends the session too, only less tidily.
        let _ = tokio::time::timeout(FAREWELL, farewell).await;
    }
}

pub fn unexpected(what: impl std::fmt::Display) -> Error {
    Error::fatal(format!(
        "PostgreSQL gave an unexpected answer about its catalog or state: {what}"
    ))
}

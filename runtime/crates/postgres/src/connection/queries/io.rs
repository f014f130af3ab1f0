//! Does a query connection's reading and writing, and notices when the server falls silent.
//!
//! tokio-postgres leaves the I/O to a `Connection`, which is usually spawned as a task. Here it is
//! polled by whoever waits for an answer. So rows do not cross threads, the stall timeout runs only
//! while someone waits for the server, and no task outlives the client and keeps its socket open.

use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;
use weir_database::net::{lost, silent};
use weir_model::Error;

use super::socket::{LastRead, QuerySocket};
use crate::connection::error::PgError;
use crate::cursor::Malformed;

/// How long a closing connection tries to tell the server.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

type Connection = tokio_postgres::Connection<QuerySocket, QuerySocket>;

pub struct ConnectionIo {
    state: ConnectionState,
    last_read: LastRead,
    read_timeout: Duration,
}

enum ConnectionState {
    Open(Box<Connection>),
    /// Holds why the connection ended, of which a request itself learns only that it did.
    Ended(PgError),
}

impl ConnectionIo {
    pub fn new(connection: Connection, last_read: LastRead, read_timeout: Duration) -> Self {
        Self {
            state: ConnectionState::Open(Box::new(connection)),
            last_read,
            read_timeout,
        }
    }

    /// Returns a setting that the server has reported, such as `server_version`.
    pub fn reported_setting(&self, name: &str) -> Option<&str> {
        match &self.state {
            ConnectionState::Open(connection) => connection.parameter(name),
            ConnectionState::Ended(_) => None,
        }
    }

    /// Does the connection's I/O until `request` has its answer. It fails if not one byte comes
    /// within the read timeout; an answer that keeps coming may take any time.
    pub async fn wait_for<T>(
        &mut self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, PgError> {
        // A server that is always ahead would otherwise keep this task from ever giving way.
        tokio::task::coop::consume_budget().await;
        let mut request = pin!(request);
        let waiting_since = Instant::now();
        let mut time_left = self.read_timeout;
        loop {
            let answer = poll_fn(|context| {
                // If the connection has ended, the request still gets what came before the end.
                let _has_ended = self.poll_connection(context);
                request.as_mut().poll(context)
            });
            if let Ok(answer) = tokio::time::timeout(time_left, answer).await {
                return answer.map_err(|error| self.explain(&error));
            }
            let silence = self.last_read.get().max(waiting_since).elapsed();
            if silence >= self.read_timeout {
                return Err(silent(self.read_timeout).into());
            }
            time_left = self.read_timeout - silence;
        }
    }

    /// Turns the error of a request into one of Weir's.
    #[cold]
    pub fn explain(&self, error: &tokio_postgres::Error) -> PgError {
        match &self.state {
            ConnectionState::Ended(why) if error.is_closed() => why.clone(),
            _ => translate(error),
        }
    }

    /// Sends what is left to send, once the client has been dropped.
    pub async fn finish(mut self) {
        let ended = poll_fn(|context| self.poll_connection(context));
        // If this fails, dropping the socket ends the session too, only less tidily.
        tokio::time::timeout(CLOSE_TIMEOUT, ended).await.ok();
    }

    /// Reads and writes as far as can be done without waiting. Is ready once the connection ends.
    fn poll_connection(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while let ConnectionState::Open(connection) = &mut self.state {
            match ready!(connection.poll_message(context)) {
                // A notice is not logged, since it can quote a row.
                Some(Ok(_notice)) => {}
                Some(Err(error)) => self.state = ConnectionState::Ended(translate(&error)),
                None => self.state = ConnectionState::Ended(lost("it was closed").into()),
            }
        }
        Poll::Ready(())
    }
}

/// Words an error of tokio-postgres as the replication connection would.
pub fn translate(error: &tokio_postgres::Error) -> PgError {
    if let Some(reported) = error.as_db_error() {
        return PgError::from_server(
            reported.code().code(),
            reported.message(),
            reported.detail(),
        );
    }
    if error.is_closed() {
        return lost("the server closed it").into();
    }
    match socket_error(error) {
        Some(cause) => lost(cause).into(),
        None => Error::from(Malformed).into(),
    }
}

/// Returns the failure of the socket behind an error, if there is one.
pub fn socket_error(error: &tokio_postgres::Error) -> Option<&io::Error> {
    let cause = error.source()?.downcast_ref::<io::Error>()?;
    QuerySocket::own_error(cause)
}

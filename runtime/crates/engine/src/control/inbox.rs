//! Where requests wait until a run takes them up.

use std::time::Duration;

use weir_model::{Error, Mark, Opaque, Progress, Result};

use super::command::Request;

/// How long a caller is kept waiting for a pipeline that is up. After that it is told that its
/// request waits.
pub const ANSWER_WAIT: Duration = Duration::from_secs(20);
const MAX_WAITING: usize = 32;

/// A durable list of requests. They are added at its end, and removed only from its start. So the
/// id of the last one that was taken up tells which of them are still to do.
pub trait Inbox: Send + Sync {
    fn kind(&self) -> InboxKind;

    /// Returns the list. It is asked several times a second, and waits for no server.
    fn requests(&self) -> Result<Vec<Request>>;

    /// Lets go of the requests up to this one, which have been taken up. It may block, and is
    /// called again for as long as they are in the list.
    fn release(&self, last_taken: &str) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InboxKind {
    StateFolder,
    ConnectorRecord,
}

impl InboxKind {
    fn fact(self) -> &'static str {
        match self {
            Self::StateFolder => "last request by command",
            Self::ConnectorRecord => "last request by API",
        }
    }

    /// Returns the id of the last request from such an inbox that was taken up.
    pub(super) fn last_taken(self, progress: &Progress) -> Option<String> {
        progress.fact(self.fact())
    }

    pub(super) fn mark_taken(self, request: &Request) -> Mark {
        Mark::Fact {
            name: self.fact().to_owned(),
            value: Some(Opaque::new(&request.id)),
        }
    }
}

/// Adds a request to an inbox's list, if there is room.
pub fn add_request(requests: &mut Vec<Request>, request: Request) -> Result<()> {
    // A caller whose call broke off leaves its request again, and a second cancel would dismiss
    // the report that the first has made.
    if requests.iter().any(|waiting| waiting.id == request.id) {
        return Ok(());
    }
    if requests.len() >= MAX_WAITING {
        return Err(
            Error::fatal(format!("{MAX_WAITING} requests are waiting already"))
                .remedy("ask again once the pipeline flows; one pattern can name many tables"),
        );
    }
    requests.push(request);
    Ok(())
}

/// Removes a request from an inbox's list, with all before it. Returns whether it was there.
pub fn remove_through(requests: &mut Vec<Request>, id: &str) -> bool {
    let Some(index) = requests.iter().position(|request| request.id == id) else {
        return false;
    };
    requests.drain(..=index);
    true
}

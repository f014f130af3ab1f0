//! Notices that a topic was deleted and made again during a run.
//!
//! librdkafka would go on in the new topic at the old offset, and say nothing. So the ids are
//! checked before records are sent on. A changed one ends the run, and the next run reads the new
//! topic from its beginning.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_model::{Error, Result};

use super::position::RunIdentity;
use crate::consumer::{Reader, TopicIds};

/// How old the last check may be when records are sent. It is less than it takes to replace a topic
/// and for the library to fetch from the new one.
pub const BEFORE_SENDING: Duration = Duration::from_millis(250);
pub const WHILE_IDLE: Duration = Duration::from_secs(5);
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);
/// Checks hold up the records, so they get no more than one part in so many of the time.
const TIME_SHARE: u32 = 10;

pub struct TopicWatch {
    run: Arc<RunIdentity>,
    is_trial: bool,
    state: State,
}

enum State {
    Unchecked,
    Checked {
        at: Instant,
        took: Duration,
    },
    /// The brokers give no ids.
    Blind,
    Replaced(Error),
}

impl TopicWatch {
    pub fn new(run: Arc<RunIdentity>, is_trial: bool) -> Self {
        Self {
            run,
            is_trial,
            state: State::Unchecked,
        }
    }

    /// Fails once a topic is known to have been replaced. It asks the brokers if the last check is
    /// older than `max_age`. If they do not answer, the records that are in hand still go out.
    pub fn check(&mut self, reader: &Reader, max_age: Duration) -> Result<()> {
        let is_due = match &self.state {
            State::Unchecked => true,
            State::Checked { at, took } => at.elapsed() > max_age.max(*took * TIME_SHARE),
            State::Blind | State::Replaced(_) => false,
        };
        if is_due && let Err(error) = self.ask(reader, CHECK_TIMEOUT) {
            tracing::debug!("cannot check the ids of topics: {}", error.cause);
        }
        self.verdict()
    }

    /// Asks the brokers now, and returns the topics that exist.
    pub fn ask(&mut self, reader: &Reader, timeout: Duration) -> Result<TopicIds> {
        if reader.topics().is_empty() {
            return Ok(TopicIds::new());
        }
        let began = Instant::now();
        let answer = reader.client().topic_ids(reader.topics(), timeout);
        self.state = State::Checked {
            at: Instant::now(),
            took: began.elapsed(),
        };
        let found = answer?;
        if let Some(topic) = self.run.learn(&found) {
            self.state = State::Replaced(self.replaced(&topic));
        } else if !found.is_empty() && found.values().all(Option::is_none) {
            self.state = State::Blind;
        }
        Ok(found)
    }

    /// Fails if a topic is known to have been replaced. It asks no broker.
    pub fn verdict(&self) -> Result<()> {
        match &self.state {
            State::Replaced(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Returns what has really ended a run. A new topic that is shorter than the old one makes the
    /// library say that records were deleted.
    pub fn explain(&mut self, reader: &Reader, error: Error) -> Error {
        if self.verdict().is_ok() {
            // Without an answer, the error stands as it is.
            self.ask(reader, CHECK_TIMEOUT).ok();
        }
        self.verdict().err().unwrap_or(error)
    }

    fn replaced(&self, topic: &str) -> Error {
        let cause = format!("topic {topic} has been replaced by a new one of that name");
        if self.is_trial {
            // A trial has no group, and so cannot go on where it was in the other topics.
            return Error::fatal(cause).remedy("run it again");
        }
        Error::environment(cause)
    }
}

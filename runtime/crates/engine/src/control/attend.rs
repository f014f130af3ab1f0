//! Takes up the requests that wait in a pipeline's inboxes, for as long as a run lasts.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use weir_connector::{Feed, blocking};
use weir_model::Result;

use super::command::{Outcome, Receipt, Refusal, Request};
use super::inbox::{Inbox, InboxKind, remove_through};
use super::snapshot::Plan;
use crate::pipeline::Pipeline;
use crate::run::SourceRelease;

const LOOK_EVERY: Duration = Duration::from_millis(100);

impl Pipeline {
    /// Takes up what is waiting, lets the source start, and goes on with what comes later. A run
    /// that ends once it has caught up thus meets every request that was made before it began.
    ///
    /// Sending never returns once the run has ended, so this must be dropped then.
    pub(crate) async fn attend(
        &self,
        feed: &Feed,
        inboxes: &[Arc<dyn Inbox>],
        release: SourceRelease,
    ) -> Infallible {
        let mut release = Some(release);
        let mut logged_error = None;
        loop {
            let mut error = None;
            for inbox in inboxes {
                error = self.empty_inbox(feed, inbox).await.err().or(error);
            }
            if let Some(error) = &error
                && logged_error.as_ref() != Some(error)
            {
                tracing::warn!("{error}");
            }
            logged_error = error;

            if let Some(release) = release.take() {
                release.let_source_start();
            }
            self.outcomes.follow_snapshots(feed);
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn empty_inbox(&self, feed: &Feed, inbox: &Arc<dyn Inbox>) -> Result<()> {
        let mut requests = inbox.requests()?;
        if requests.is_empty() {
            return Ok(());
        }
        let kind = inbox.kind();
        if let Some(id) = kind.last_taken(&feed.saved()) {
            remove_through(&mut requests, &id);
        }
        for (index, request) in requests.iter().enumerate() {
            let holds_up_others = index + 1 < requests.len();
            if self.must_wait_for_enrolment(feed, request, holds_up_others) {
                break;
            }
            self.take_up(feed, kind, request).await;
        }
        release_taken(feed, inbox).await
    }

    /// Lets go of what a run has taken up in its last moments.
    pub(crate) async fn release_requests(&self, feed: &Feed, inboxes: &[Arc<dyn Inbox>]) {
        for inbox in inboxes {
            // If this fails, the next run does it.
            let _ = release_taken(feed, inbox).await;
        }
    }

    /// A source enrols its tables a moment after it starts: all of them at a first start, and later
    /// those that are new. Until then, a name that matches nothing may yet be right.
    fn must_wait_for_enrolment(
        &self,
        feed: &Feed,
        request: &Request,
        holds_up_others: bool,
    ) -> bool {
        let has_enrolled = feed.status().lock().has_saved_resnapshot;
        let progress = feed.sent();
        if has_enrolled || (holds_up_others && !progress.tables.is_empty()) {
            return false;
        }
        let pattern = request.command.pattern();
        let named = pattern.and_then(|name| self.config.source.tables_named(&name, &progress));
        named.is_ok_and(|tables| tables.is_empty())
    }

    async fn take_up(&self, feed: &Feed, kind: InboxKind, request: &Request) {
        let planned = Plan::of(&request.command, &self.config, feed).await;
        // A refused request is marked too, so that no later run carries it out after all.
        let mut marks = vec![kind.mark_taken(request)];
        let outcome = match &planned {
            Ok(plan) => {
                marks.extend(plan.marks());
                self.outcomes.before_sending(plan);
                Outcome::Taken(plan.answer())
            }
            Err(error) => Outcome::Refused(Refusal::new(error, &self.config.secrets)),
        };
        let id = request.id.clone();
        self.outcomes.expect(Receipt { id, outcome });
        feed.save_marks(marks).await;
        self.outcomes.confirm();

        match planned {
            Ok(plan) => {
                for line in plan.answer().message.lines() {
                    tracing::info!("{line}");
                }
            }
            Err(error) => tracing::warn!("{}", error.within("a request is refused")),
        }
    }
}

async fn release_taken(feed: &Feed, inbox: &Arc<dyn Inbox>) -> Result<()> {
    let Some(last_taken) = inbox.kind().last_taken(&feed.saved()) else {
        return Ok(());
    };
    let inbox = inbox.clone();
    blocking(move || inbox.release(&last_taken)).await
}

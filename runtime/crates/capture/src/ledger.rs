//! A feed that remembers the progress which it has been sent.
//!
//! After a crash a source goes on from the saved checkpoint. After a lost connection it goes on from
//! here, which is further, because all that was sent will still be published. So nothing repeats.

use parking_lot::Mutex;
use weir_model::{Batch, Mark, Progress};

use crate::Feed;

pub struct Ledger {
    pub feed: Feed,
    sent: Mutex<Progress>,
}

impl Ledger {
    pub fn new(feed: Feed) -> Self {
        Self {
            sent: Mutex::new(Progress::clone(&feed.saved())),
            feed,
        }
    }

    /// Reads the checkpoint as it will be once all that was sent is published.
    pub fn sent<T>(&self, read: impl FnOnce(&Progress) -> T) -> T {
        read(&self.sent.lock())
    }

    /// As [`Feed::send`].
    pub async fn send(&self, batch: &mut Batch) {
        let marks = batch.marks.clone();
        self.feed.send(batch).await;
        let mut sent = self.sent.lock();
        marks.into_iter().for_each(|mark| sent.apply(mark));
    }

    /// Sends marks by themselves.
    pub async fn mark(&self, marks: Vec<Mark>) {
        let mut batch = Batch::default();
        batch.marks = marks;
        self.send(&mut batch).await;
    }

    /// Sends marks and waits until they are durable. Like sending, this never returns once the
    /// pipeline has ended: race it with [`Feed::stopping`].
    pub async fn save(&self, marks: Vec<Mark>) {
        if marks.is_empty() {
            return;
        }
        self.mark(marks).await;
        if !self.feed.settle().await {
            std::future::pending().await
        }
    }

    /// The mark that sets or removes a fact, unless the fact is so already.
    pub fn fact(&self, name: &str, value: Option<String>) -> Option<Mark> {
        self.sent(|sent| sent.facts.get(name) != value.as_ref())
            .then(|| Mark::Fact(name.to_owned(), value))
    }
}

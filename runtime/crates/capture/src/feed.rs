//! The link between a source and the rest of the pipeline: batches go one way, through a queue
//! bounded in bytes, and the saved checkpoint comes back.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use weir_model::{Batch, Progress};

/// A batch larger than this passes alone.
const QUEUE_BYTES: usize = 2 << 20;
/// The least that a batch counts for, which bounds their number too.
const LEAST_BYTES: usize = 4 << 10;

/// The latest durable checkpoint.
#[derive(Clone, Debug)]
pub struct Saved {
    pub progress: Arc<Progress>,
    /// How many of this run's batches it covers in full.
    pub batches: u64,
    /// Whether the pipeline has ended, so that no later checkpoint will come.
    pub last: bool,
}

/// A batch, which counts against the queue's bound until this is dropped.
#[derive(Debug)]
pub struct Queued {
    /// Counts from 0, with no gaps.
    pub number: u64,
    pub batch: Batch,
    _room: OwnedSemaphorePermit,
}

/// The source's end. Clones share one queue.
#[derive(Clone, Debug)]
pub struct Feed {
    queue: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
    sent: Arc<Mutex<u64>>,
    saved: watch::Receiver<Saved>,
    stop: watch::Receiver<bool>,
    hurry: Arc<tokio::sync::Notify>,
}

/// The pipeline's end.
#[derive(Debug)]
pub struct Intake {
    pub batches: mpsc::Receiver<Queued>,
    pub saved: watch::Sender<Saved>,
    /// Set to ask the source to stop.
    pub stop: watch::Sender<bool>,
    /// Notified when the source waits for a checkpoint, which should then not be put off.
    pub hurry: Arc<tokio::sync::Notify>,
}

/// Links a source to a pipeline whose checkpoint holds `progress`.
pub fn feed(progress: Progress) -> (Feed, Intake) {
    let (queue, batches) = mpsc::channel(QUEUE_BYTES / LEAST_BYTES);
    let (saved_sender, saved) = watch::channel(Saved {
        progress: Arc::new(progress),
        batches: 0,
        last: false,
    });
    let (stop_sender, stop) = watch::channel(false);
    let hurry = Arc::<tokio::sync::Notify>::default();
    let room = Arc::new(Semaphore::new(QUEUE_BYTES));
    let feed = Feed {
        queue,
        room,
        sent: Arc::default(),
        saved,
        stop,
        hurry: hurry.clone(),
    };
    (
        feed,
        Intake {
            batches,
            saved: saved_sender,
            stop: stop_sender,
            hurry,
        },
    )
}

impl Feed {
    /// Waits for room, then queues the batch and leaves an empty one in its place.
    ///
    /// If the wait is cancelled, the batch is untouched. Once the source is asked to stop, this
    /// never returns, so that no later batch can pass one that was given up: race it with
    /// [`Feed::stopping`].
    pub async fn send(&self, batch: &mut Batch) {
        if batch.is_empty() {
            return;
        }
        let bytes = batch.bytes().clamp(LEAST_BYTES, QUEUE_BYTES) as u32;
        if let Ok(room) = self.room.clone().acquire_many_owned(bytes).await
            && let Ok(place) = self.queue.reserve().await
            && !self.is_stopping()
        {
            let mut sent = self.sent.lock();
            place.send(Queued {
                number: *sent,
                batch: std::mem::take(batch),
                _room: room,
            });
            *sent += 1;
            return;
        }
        std::future::pending().await
    }

    /// The checkpoint as it was last saved.
    pub fn saved(&self) -> Arc<Progress> {
        self.saved.borrow().progress.clone()
    }

    /// Waits until all that was sent is in the saved checkpoint. False if the pipeline ended first.
    pub async fn settle(&self) -> bool {
        let sent = *self.sent.lock();
        self.hurry.notify_one();
        let mut saved = self.saved.clone();
        saved
            .wait_for(|saved| saved.batches >= sent || saved.last)
            .await
            .is_ok_and(|saved| saved.batches >= sent)
    }

    /// Waits until the source is asked to stop.
    pub async fn stopping(&self) {
        // An error means that the pipeline is gone, which is a reason to stop too.
        let _ = self.stop.clone().wait_for(|&stop| stop).await;
    }

    pub fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }
}

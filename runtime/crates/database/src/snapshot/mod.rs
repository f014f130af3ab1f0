//! Reads the tables whose snapshot the checkpoint asks for, with several readers.
//!
//! A table is cut into ranges of its key, and each range is read in key order. A batch carries the
//! mark that moves its range's start past the batch's last row, so the checkpoint holds exactly the
//! keys that are yet to be published. Those can be read later, from a newer state of the table,
//! provided that the source publishes every change made in between. A physical position would not
//! do: an update can move an unread row to a place that has been read.
//!
//! There are two ways. [`read_while_paused`] reads whole ranges while the stream stands still.
//! A [`Backfill`] reads them in short chunks beside the stream, through the [`Gate`](crate::Gate).
//!
//! | Module | Job |
//! |---|---|
//! | `reader` | The contract of a database's connection |
//! | `backfill` | Opens readers whenever a snapshot is wanted |
//! | `round` | Has a set of readers work until no snapshot is wanted |
//! | `queue` | Says what a free reader does next |
//! | `table` | Plans a group of tables, and begins the snapshot of each |
//! | `chunk` | Reads part of a range, and sends its rows |
//! | `pacing` | Sizes chunks, and keeps snapshots from crowding out changes |
//! | `status` | Tells the operator how each table stands |

mod backfill;
mod chunk;
mod pacing;
mod queue;
mod reader;
mod round;
mod status;
mod table;

pub use self::backfill::{Backfill, open_readers, read_while_paused};
pub use self::chunk::Chunk;
pub use self::reader::{Key, Setback, SnapshotPlan, SnapshotReader, WantedTable};

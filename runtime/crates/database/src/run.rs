//! What a database is given for one run.

use weir_config::Pattern;
use weir_connector::{Feed, Start};

/// The driver lends this to each attempt.
pub struct RunContext<'a> {
    pub feed: Feed,
    pub start: &'a Start,
    /// Whether an attempt has opened its session. From then on the tables have been accepted, so a
    /// new one that cannot be captured must not stop the others.
    pub has_started: bool,
}

impl RunContext<'_> {
    /// Returns the patterns of the tables to publish again. The first attempt that opens its
    /// session records those in the checkpoint, so later attempts get none.
    pub fn resnapshot(&self) -> &[Pattern] {
        if self.has_started {
            &[]
        } else {
            &self.start.resnapshot
        }
    }
}

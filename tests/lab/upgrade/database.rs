//! The upgrade of one `runtime run` that reads a database.

use std::time::Duration;

use weir_tests::Process;

use super::accounts::Accounts;
use super::case::{Database, Delivery, Phase, Stop};
use super::checkpoint::{OldCheckpoint, POSITIONS_TOPIC, StoredCheckpoint};
use super::lab::Lab;

/// With this, a snapshot lasts several seconds.
const NETWORK_DELAY: Duration = Duration::from_millis(5);
pub const MASK_STEP: &str = "[[transform]]\nuse = 'mask'\nconfig = { columns = ['email'] }\n";

pub fn run(lab: &Lab, database: Database, delivery: Delivery, phase: Phase, stop: Stop) -> String {
    let mut accounts = Accounts::start(lab, database, delivery, phase);
    let arguments = lab.pipeline(&accounts.name, &(accounts.sections() + MASK_STEP));
    let mut stored = match delivery {
        Delivery::AtLeastOnce => StoredCheckpoint::in_file(lab.checkpoint_file(&accounts.name)),
        Delivery::ExactlyOnce => {
            StoredCheckpoint::in_topic(&lab.kafka, POSITIONS_TOPIC, &accounts.name)
        }
    };

    lab.slow_network(NETWORK_DELAY);
    let old = lab.old.start(&arguments);
    let checkpoint = run_and_stop(old, &mut accounts, &mut stored, stop);
    lab.restore_network();
    run_to_end(lab.new.start(&arguments), &mut accounts);

    let findings = accounts.audit(&checkpoint);
    if stop == Stop::Terminate {
        assert_eq!(findings.repeats(), 0, "records came twice after SIGTERM");
    }
    stored.expect_migrated();
    findings.to_string()
}

/// Lets the old build come to the case's phase, stops it there, and returns what it has stored.
pub fn run_and_stop(
    mut old: Process,
    accounts: &mut Accounts<'_>,
    stored: &mut StoredCheckpoint<'_>,
    stop: Stop,
) -> OldCheckpoint {
    old.wait_until("the moment to stop", || {
        accounts.is_ready_to_stop(stored.poll_old())
    });
    // This leaves the old build with changes under way as it stops.
    accounts.mark();
    stop.end(vec![old]);
    // And this one is sure to be committed while no build runs.
    accounts.mark();
    stored.last_old()
}

/// Lets the new build catch up under writes, and stops it once the writers have stopped.
pub fn run_to_end(mut new: Process, accounts: &mut Accounts<'_>) {
    new.wait_until("the new build to catch up", || {
        accounts.has_published_marker()
    });
    accounts.stop_writing();
    new.wait_until("the last change", || accounts.has_published_marker());
    new.terminate().expect_success();
}

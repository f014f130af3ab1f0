//! The layout of a checkpoint in records, with a list in place of the partition.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_connector::{Checkpoint, Owner};
use weir_model::{ErrorKind, Mark, Opaque, TableHistory};

use super::owner::OwnerId;
use super::records::{CheckpointKey, StoredRecords};
use crate::state::StateRecord;

fn key(name: &str) -> CheckpointKey {
    CheckpointKey {
        topic: "positions".into(),
        name: name.into(),
    }
}

fn replay(partition: &[StateRecord]) -> StoredRecords {
    let mut stored = StoredRecords::new(key("orders"));
    for record in partition {
        stored.add(record.clone());
    }
    stored
}

fn head_record(value: Value) -> StateRecord {
    StateRecord {
        key: "orders".into(),
        value: Some(value.to_string().into_bytes()),
    }
}

fn with_tables(names: &[&str]) -> Checkpoint {
    let mut checkpoint = Checkpoint::default();
    for name in names {
        Arc::make_mut(&mut checkpoint.chain).insert((*name).into(), TableHistory::default());
    }
    checkpoint
}

fn save(earlier: Option<&Checkpoint>, now: Option<&Checkpoint>) -> Vec<StateRecord> {
    key("orders").records_of_save(&OwnerId::new(&Owner::Process), earlier, now)
}

/// Does what `acquire` does to the records, and returns those that it has added.
fn acquire(partition: &mut Vec<StateRecord>) -> Vec<StateRecord> {
    let stored = replay(partition);
    let checkpoint = stored.checkpoint().unwrap();
    let added = stored.records_of_takeover(&OwnerId::new(&Owner::Process), checkpoint.as_ref());
    let added = added.unwrap();
    partition.extend(added.clone());
    assert_eq!(replay(partition).checkpoint().unwrap(), checkpoint);
    added
}

/// Returns the keys, with `-` ahead of a tombstone's.
fn keys(records: &[StateRecord]) -> Vec<String> {
    let show = |record: &StateRecord| match record.value {
        Some(_) => record.key.clone(),
        None => format!("-{}", record.key),
    };
    records.iter().map(show).collect()
}

#[test]
fn a_save_writes_what_has_changed_and_then_the_head() {
    let first = with_tables(&["a", "b"]);
    let mut partition = save(None, Some(&first));

    let mut moved = first.clone();
    moved.source.apply(Mark::Position(Opaque::new(&7)));
    assert_eq!(keys(&save(Some(&first), Some(&moved))), ["orders"]);

    let second = with_tables(&["b", "c"]);
    let records = save(Some(&first), Some(&second));
    assert_eq!(
        keys(&records),
        ["orders/history/c", "-orders/history/a", "orders"]
    );
    partition.extend(records);
    assert_eq!(replay(&partition).checkpoint().unwrap(), Some(second));
    assert_eq!(keys(&acquire(&mut partition)), ["orders"]);
}

#[test]
fn a_checkpoint_is_in_the_partition_that_format_1_chose() {
    assert_eq!(key("orders").partition(16), 14);
}

#[test]
fn removing_a_checkpoint_clears_its_entries() {
    let checkpoint = with_tables(&["a"]);
    let mut partition = save(None, Some(&checkpoint));
    let records = save(Some(&checkpoint), None);
    assert_eq!(keys(&records), ["-orders/history/a", "orders"]);
    partition.extend(records);
    assert_eq!(replay(&partition).checkpoint().unwrap(), None);
}

#[test]
fn format_1_lasts_until_the_first_save_and_stray_entries_do_not_count() {
    let mut partition = save(None, Some(&with_tables(&["stray"])));
    let state = json!({"target": "t", "source": {"position": 7}, "chain": {"a": {"keys": {}}}});
    partition.push(head_record(
        json!({"version": 1, "owner": "process 1 (0)", "state": state}),
    ));
    let checkpoint = replay(&partition).checkpoint().unwrap().unwrap();
    assert_eq!(checkpoint.chain, with_tables(&["a"]).chain);
    assert_eq!(
        keys(&acquire(&mut partition)),
        ["-orders/history/stray", "orders"]
    );
    assert!(replay(&partition).is_version_1().unwrap());

    partition.extend(save(None, Some(&checkpoint)));
    assert!(!replay(&partition).is_version_1().unwrap());
    assert_eq!(replay(&partition).checkpoint().unwrap(), Some(checkpoint));
}

#[test]
fn the_owner_of_a_format_1_record_learns_who_has_taken_over() {
    let released = head_record(json!({"version": 1, "owner": "process 1 (0)", "state": null}));
    let first = OwnerId::new(&Owner::Process);
    let second = OwnerId::new(&Owner::Worker("w:1".into()));
    let mut partition = vec![released.clone()];
    for owner in [&first, &second] {
        let records = replay(&partition).records_of_takeover(owner, None);
        partition.extend(records.unwrap());
        replay(&partition).check_owner(owner).unwrap();
    }
    let replaced = replay(&partition).check_owner(&first).unwrap_err();
    assert_eq!(replaced.kind, ErrorKind::TakenOverByWorker);

    partition.push(released);
    assert!(replay(&partition).check_owner(&second).is_err());
}

#[test]
fn entries_under_no_checkpoint_are_cleared() {
    let tombstone = StateRecord {
        key: "orders".into(),
        value: None,
    };
    for head in [tombstone, save(None, None).remove(0)] {
        let mut partition = save(None, Some(&with_tables(&["stray"])));
        partition.push(head);
        assert_eq!(replay(&partition).checkpoint().unwrap(), None);
        assert_eq!(
            keys(&acquire(&mut partition)),
            ["-orders/history/stray", "orders"]
        );
    }
}

#[test]
fn a_replay_that_ends_inside_a_save_gives_the_checkpoint_before_it() {
    let first = with_tables(&["a"]);
    let mut partition = save(None, Some(&first));
    partition.extend(save(Some(&first), Some(&with_tables(&["b"]))));
    partition.pop();
    assert_eq!(replay(&partition).checkpoint().unwrap(), Some(first));
    acquire(&mut partition);
}

#[test]
fn the_records_of_other_pipelines_and_tasks_are_left_alone() {
    let owner = OwnerId::new(&Owner::Process);
    let mut partition = Vec::new();
    for name in ["orders.1", "orders2"] {
        partition.extend(key(name).records_of_save(&owner, None, Some(&with_tables(&["a"]))));
    }
    assert_eq!(keys(&acquire(&mut partition)), ["orders"]);
}

#[test]
fn an_earlier_owner_learns_who_has_taken_over() {
    let earlier = OwnerId::new(&Owner::Process);
    for (successor, kind, name) in [
        (
            Owner::Worker("w:1".into()),
            ErrorKind::TakenOverByWorker,
            "worker w:1 (",
        ),
        (Owner::Process, ErrorKind::TakenOverByProcess, "process "),
    ] {
        let successor = OwnerId::new(&successor);
        let stored = replay(&key("orders").records_of_save(&successor, None, None));
        stored.check_owner(&successor).unwrap();
        let error = stored.check_owner(&earlier).unwrap_err();
        assert_eq!(error.kind, kind);
        assert!(
            error
                .cause
                .starts_with(&format!("the pipeline has been taken over by {name}"))
        );
    }
}

#[test]
fn a_newer_format_is_told_from_damage() {
    let cause = |value| {
        replay(&[head_record(value)])
            .checkpoint()
            .unwrap_err()
            .cause
    };
    assert!(cause(json!({"version": 3, "owner": "x", "head": 5})).contains("newer format"));
    assert!(cause(json!({"version": 2, "owner": "x", "head": 5})).contains("is damaged"));
}

#[test]
fn a_release_that_knows_only_format_1_finds_the_members_that_it_reads_first() {
    let json = save(None, None).remove(0).value.unwrap();
    let record: Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(record["version"], 2);
    assert!(record["owner"].is_string());
}

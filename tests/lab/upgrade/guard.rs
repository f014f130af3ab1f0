//! The guard's history across an upgrade: it accepts the same chain, and refuses a weaker one.
//!
//! The history holds digests of conditions and of how keys are made, so the new build must compute
//! them as the old one did. A hashed key is kept out of the checkpoint, so a snapshot would start
//! over under either build, and the stop falls in mid-stream.

use std::collections::HashMap;

use serde_json::{Value, json};
use weir_tests::Record;
use weir_tests::faults::STAMP_STEP;

use super::accounts::Accounts;
use super::case::{Database, Delivery, Phase, Stop};
use super::checkpoint::StoredCheckpoint;
use super::database::{run_and_stop, run_to_end};
use super::lab::Lab;

const DEBEZIUM_FORMAT: &str = "format = 'debezium'\n";
/// Its condition holds for every row, since the audit lets no address through.
const CONDITIONAL_MASK: &str = "[[transform]]
use = 'mask'
config = { columns = ['email'] }
when = { any = [{ column = 'stamp', at_least = 0 }, { column = 'note', matches = 'x.*' }] }
";
const HASH_KEY: &str = "the first key";

pub fn run(lab: &Lab, database: Database) -> String {
    let mut accounts = Accounts::start(lab, database, Delivery::AtLeastOnce, Phase::Stream);
    accounts.translate = to_weirs_envelope;
    let mut stored = StoredCheckpoint::in_file(lab.checkpoint_file(&accounts.name));

    let arguments = pipeline(lab, &accounts, CONDITIONAL_MASK, HASH_KEY);
    let old = lab.old.start(arguments);
    let checkpoint = run_and_stop(old, &mut accounts, &mut stored, Stop::Terminate);
    assert!(
        checkpoint.hides(&accounts.table, "email"),
        "the old build has stored no history"
    );

    // Once on the history as the old build stored it, and once as the new build stores it.
    expect_refusals(lab, &accounts);
    let arguments = pipeline(lab, &accounts, CONDITIONAL_MASK, HASH_KEY);
    run_to_end(lab.new.start(arguments), &mut accounts);
    expect_refusals(lab, &accounts);

    let findings = accounts.audit(&checkpoint);
    expect_one_hashed_key_for_each_row(&lab.kafka.records(&accounts.topic));
    stored.expect_migrated();
    format!("{findings}; a removed mask, an edited condition and another hash key are refused")
}

/// Writes the pipeline's file, and returns the arguments that run it.
fn pipeline(lab: &Lab, accounts: &Accounts<'_>, mask_step: &str, hash_key: &str) -> Vec<String> {
    let sections = format!(
        "{}{DEBEZIUM_FORMAT}{mask_step}\
         [[transform]]\n\
         use = 'hash'\n\
         config = {{ columns = ['id'], key = '{hash_key}' }}\n",
        accounts.sections()
    );
    lab.pipeline(&accounts.name, &sections)
}

fn expect_refusals(lab: &Lab, accounts: &Accounts<'_>) {
    let expect_refusal = |mask_step: &str, hash_key: &str, cause: &str| {
        let mut arguments = pipeline(lab, accounts, mask_step, hash_key);
        // A start that is wrongly let through then ends by itself.
        arguments.push("--until-caught-up".to_owned());
        lab.new.run(arguments).expect_code(1).expect_log(cause);
    };
    let edited_mask = CONDITIONAL_MASK.replace("at_least = 0", "at_least = 1");
    expect_refusal("", HASH_KEY, "could expose column email");
    expect_refusal(&edited_mask, HASH_KEY, "could expose column email");
    expect_refusal(CONDITIONAL_MASK, "another key", "other keys than it has");
}

/// Fails if a row's key shows its id, or has other bytes from one build than from the other.
fn expect_one_hashed_key_for_each_row(records: &[Record]) {
    let mut keys = HashMap::new();
    for record in records {
        if record.value.is_none() {
            continue;
        }
        assert!(record.key_json()["id"].is_string(), "{record:?}");
        let id = id_of(&record.value_json());
        let first_key = keys.entry(id).or_insert(&record.key);
        assert!(**first_key == record.key, "row {id} has two keys");
    }
}

/// Rewrites one of Debezium's records for the audit, with the id in place of its hash.
fn to_weirs_envelope(record: Record) -> Option<Record> {
    // A tombstone follows each DELETE, and says no more than that.
    record.value.as_ref()?;
    let envelope = record.value_json();
    let operation = match envelope["op"].as_str() {
        Some("r") => "READ",
        Some("c") => "INSERT",
        Some("u") => "UPDATE",
        Some("d") => "DELETE",
        _ => panic!("an unknown operation in {record:?}"),
    };
    let id = id_of(&envelope);
    let with_id = |image: &Value| {
        let mut image = image.clone();
        if image.is_object() {
            image["id"] = id.into();
        }
        image
    };
    let value = json!({
        "operation": operation,
        "timestamp": envelope["source"]["ts_ms"].to_string(),
        "data": with_id(&envelope["after"]),
        "oldData": with_id(&envelope["before"]),
    });
    Some(Record {
        key: Some(json!({"id": id}).to_string().into_bytes()),
        value: Some(value.to_string().into_bytes()),
        ..record
    })
}

/// Returns the id of a row, which is the low part of its stamp.
fn id_of(envelope: &Value) -> u64 {
    let after = envelope["after"]["stamp"].as_u64();
    let before = envelope["before"]["stamp"].as_u64();
    after.or(before).expect("a stamp") % STAMP_STEP
}

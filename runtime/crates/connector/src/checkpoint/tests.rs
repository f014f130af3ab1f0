//! Format 2 holds all that a checkpoint can, in one document or in pieces.

use fastrand::Rng;
use serde_json::{Value, json};
use weir_model::{KeyRange, Mark, MaskScope, PartialSnapshot, Snapshot};

use super::*;

fn random_table(random: &mut Rng) -> TableProgress {
    let range = KeyRange {
        after: Some(vec![random.char(..).into()]),
        through: None,
    };
    let partial = PartialSnapshot {
        began: random.i64(..),
        key_order: "1 integer 0".into(),
        ranges: [(random.u32(..), range)].into(),
    };
    TableProgress {
        identity: Opaque::new(&json!({"table": random.u32(..)})),
        column_identities: [("email".into(), Opaque::new(&random.u8(..)))].into(),
        snapshot: random
            .choice([Snapshot::Wanted, Snapshot::Done, Snapshot::Partly(partial)])
            .unwrap(),
        snapshot_condition: random.bool().then(|| "id > 5".into()),
        is_backfill: random.bool(),
    }
}

fn change_at_random(checkpoint: &mut Checkpoint, random: &mut Rng) {
    let name = format!("t/{}", random.u8(..4));
    let value = Opaque::new(&json!({"offset": random.u64(..), "topic_id": "AbC"}));
    let mark = match random.u8(..7) {
        0 => Mark::Position(value),
        1 => Mark::Partition {
            partition: Partition {
                name: name.into(),
                number: random.i32(0..2),
            },
            position: value,
        },
        2 => Mark::Table {
            name,
            progress: random.bool().then(|| random_table(random)),
        },
        3 => Mark::Fact {
            name,
            value: random.bool().then_some(value),
        },
        4 => Mark::AnnouncedSchema {
            table: name,
            digest: random.u64(..).to_string(),
        },
        5 => Mark::Repair {
            table: name,
            repair: random
                .bool()
                .then(|| Repair::of_stale_rows("it was swapped")),
        },
        _ => {
            let history = Arc::make_mut(&mut checkpoint.chain)
                .entry(name)
                .or_default();
            history
                .hidden
                .insert(random.u8(..).to_string(), [MaskScope::default()].into());
            return;
        }
    };
    checkpoint.source.apply(mark);
}

fn through_json<T: Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[test]
fn a_checkpoint_is_the_same_from_its_document_its_changes_and_its_latest_entries() {
    for seed in 0..50 {
        let mut random = Rng::with_seed(seed);
        let mut checkpoint = Checkpoint::default();
        let mut replayed = Checkpoint::default();
        let mut compacted = BTreeMap::new();
        for _ in 0..30 {
            let earlier = checkpoint.clone();
            for _ in 0..random.usize(..4) {
                change_at_random(&mut checkpoint, &mut random);
            }
            let entries = through_json(&checkpoint.entries_since(&earlier));
            replayed.update(through_json(&checkpoint.head()), entries.clone());
            for entry in entries {
                if entry.is_removal() {
                    compacted.remove(&entry.key());
                } else {
                    compacted.insert(entry.key(), entry);
                }
            }
            let mut rebuilt = Checkpoint::default();
            rebuilt.update(checkpoint.head(), compacted.values().cloned());
            assert_eq!(replayed, checkpoint, "seed {seed}");
            assert_eq!(rebuilt, checkpoint, "seed {seed}");
            assert_eq!(through_json(&checkpoint), checkpoint, "seed {seed}");
        }
    }
}

#[test]
fn what_format_1_packed_into_strings_is_unpacked_and_packed_again() {
    let state = json!({
        "target": "Kafka cluster with no id",
        "source": {
            "position": null,
            "tables": {"shop.t": {"identity": "a,b\nc", "snapshot": {"partly": {"2": {"after": ["7"], "through": null}}}}},
            "facts": {"announced shop.t": "d1", "server_id": "77", "snapshot of shop.t": "12 a int"},
        },
        "chain": {},
    });
    let checkpoint = Checkpoint::from(version_1::State::deserialize(&state).unwrap());
    let table = &checkpoint.source.tables["shop.t"];
    assert_eq!(
        table.identity.read::<Value>().unwrap(),
        json!({"keys": [["a", "b"], ["c"]]})
    );
    let Snapshot::Partly(partial) = &table.snapshot else {
        panic!("the snapshot starts over")
    };
    assert_eq!(partial.began, 12);
    assert_eq!(partial.key_order, "a int");
    assert_eq!(checkpoint.source.fact("server_id"), Some(77));
    assert_eq!(checkpoint.source.facts.len(), 1);
    assert_eq!(checkpoint.source.announced_schemas["shop.t"], "d1");
    assert_eq!(
        serde_json::to_value(version_1::State::from(&checkpoint)).unwrap(),
        state
    );
}

//! The first checkpoint format. Stores migrate from it, and the REST API's `/offsets` speaks it.
//!
//! It held the same facts as format 2, but packed some into strings. This is the one place that
//! knows those strings, and so the one place in this crate that knows which sources there were.
//!
//! | | Format 1 | Format 2 |
//! |---|---|---|
//! | Target | `"Kafka cluster ID"` | `{"kind": "Kafka cluster", "id": "ID"}` |
//! | PostgreSQL table | `"OID/ENTRY"` | `{"table": OID, "publication_entry": ENTRY}` |
//! | | `"OID/unpublished"` | `{"table": OID, "publication_entry": null}` |
//! | MySQL table | `"a,b\nc"` | `{"keys": [["a", "b"], ["c"]]}` |
//! | Fact `file` | `"LENGTH:DIGEST"` | `{"length": LENGTH, "sha256": "DIGEST"}` |
//! | Facts `server_id`, `publication_id`, `timeline` | text | numbers |
//! | Fact `snapshot of T` | `"BEGAN ORDER"` | in the table's snapshot |
//! | Fact `announced T` | a digest | in `announced_schemas` |
//!
//! Positions and the guard's history are the same in both. Format 1 has no place for the positions
//! of partitions, the identities of columns, a snapshot's condition or what needs repair.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_model::{
    History, KeyRange, Opaque, PartialSnapshot, Position, Progress, Snapshot, TableProgress,
};

use super::Checkpoint;
use crate::system::SystemId;

pub const VERSION: u32 = 1;

const KAFKA_CLUSTER: &str = "Kafka cluster";
const UNPUBLISHED: &str = "unpublished";
const SNAPSHOT_FACT: &str = "snapshot of ";
const ANNOUNCED_FACT: &str = "announced ";
const FILE_FACT: &str = "file";
/// Only a PostgreSQL source has this fact, and it has it before it has any table.
const POSTGRES_FACT: &str = "database";
const NUMERIC_FACTS: [&str; 3] = ["server_id", "publication_id", "timeline"];

/// The `state` of a stored checkpoint of format 1. It converts to and from a [`Checkpoint`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    target: String,
    source: SourceState,
    chain: History,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SourceState {
    position: Option<Position>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    tables: BTreeMap<String, TableState>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    facts: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct TableState {
    identity: String,
    snapshot: SnapshotState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SnapshotState {
    Wanted,
    Partly(BTreeMap<u32, KeyRange>),
    Done,
}

#[derive(Serialize, Deserialize)]
struct PostgresIdentity {
    table: u32,
    publication_entry: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct MysqlIdentity {
    keys: Vec<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
struct FileIdentity {
    length: u64,
    sha256: String,
}

impl From<State> for Checkpoint {
    fn from(
        State {
            target,
            source,
            chain,
        }: State,
    ) -> Self {
        let is_postgres = source.facts.contains_key(POSTGRES_FACT);
        let mut tables = BTreeMap::new();
        for (name, table) in source.tables {
            let beginning = source.facts.get(&format!("{SNAPSHOT_FACT}{name}"));
            let identity = if is_postgres {
                unpack_postgres_identity(&table.identity).unwrap_or(Opaque::new(&table.identity))
            } else {
                unpack_mysql_identity(&table.identity)
            };
            let progress = TableProgress {
                identity,
                snapshot: unpack_snapshot(table.snapshot, beginning),
                ..TableProgress::default()
            };
            tables.insert(name, progress);
        }

        let mut facts = BTreeMap::new();
        let mut announced_schemas = BTreeMap::new();
        for (name, text) in source.facts {
            if let Some(table) = name.strip_prefix(ANNOUNCED_FACT) {
                announced_schemas.insert(table.to_owned(), text);
            } else if !name.starts_with(SNAPSHOT_FACT) {
                let value = unpack_fact(&name, &text).unwrap_or(Opaque::new(&text));
                facts.insert(name, value);
            }
        }

        let source = Progress {
            position: source.position,
            partitions: Arc::default(),
            tables: Arc::new(tables),
            repairs: Arc::default(),
            facts: Arc::new(facts),
            announced_schemas: Arc::new(announced_schemas),
        };
        let target = unpack_target(target);
        Self {
            target,
            source,
            chain,
        }
    }
}

fn unpack_target(text: String) -> SystemId {
    match text.strip_prefix(&format!("{KAFKA_CLUSTER} ")) {
        Some(id) => SystemId {
            kind: KAFKA_CLUSTER.into(),
            id: Some(id.into()),
        },
        None => SystemId {
            kind: text,
            id: None,
        },
    }
}

fn unpack_postgres_identity(text: &str) -> Option<Opaque> {
    let (table, entry) = text.split_once('/')?;
    let publication_entry = match entry {
        UNPUBLISHED => None,
        oid => Some(oid.parse().ok()?),
    };
    let table = table.parse().ok()?;
    Some(Opaque::new(&PostgresIdentity {
        table,
        publication_entry,
    }))
}

/// A comma in a column's name splits it here, so the source compares keys with their names joined.
fn unpack_mysql_identity(text: &str) -> Opaque {
    let columns = |key: &str| key.split(',').map(str::to_owned).collect();
    let keys = text.split('\n').map(columns).collect();
    Opaque::new(&MysqlIdentity { keys })
}

/// Ranges whose beginning is unknown cannot be resumed, so that table is read again.
fn unpack_snapshot(state: SnapshotState, beginning: Option<&String>) -> Snapshot {
    let ranges = match state {
        SnapshotState::Wanted => return Snapshot::Wanted,
        SnapshotState::Done => return Snapshot::Done,
        SnapshotState::Partly(ranges) => ranges,
    };
    if let Some((began, key_order)) = beginning.and_then(|text| text.split_once(' '))
        && let Ok(began) = began.parse()
    {
        let key_order = key_order.to_owned();
        return Snapshot::Partly(PartialSnapshot {
            began,
            key_order,
            ranges,
        });
    }
    Snapshot::Wanted
}

/// Returns `None` for a fact that stays text.
fn unpack_fact(name: &str, text: &str) -> Option<Opaque> {
    if NUMERIC_FACTS.contains(&name) {
        return Some(Opaque::new(&text.parse::<u32>().ok()?));
    }
    if name == FILE_FACT {
        let (length, sha256) = text.split_once(':')?;
        let length = length.parse().ok()?;
        let sha256 = sha256.to_owned();
        return Some(Opaque::new(&FileIdentity { length, sha256 }));
    }
    None
}

impl From<&Checkpoint> for State {
    fn from(checkpoint: &Checkpoint) -> Self {
        let progress = &checkpoint.source;
        let mut facts = BTreeMap::new();
        for (name, value) in progress.facts.iter() {
            facts.insert(name.clone(), pack(value));
        }
        for (table, digest) in progress.announced_schemas.iter() {
            facts.insert(format!("{ANNOUNCED_FACT}{table}"), digest.clone());
        }

        let mut tables = BTreeMap::new();
        for (name, table) in progress.tables.iter() {
            let snapshot = match &table.snapshot {
                Snapshot::Wanted | Snapshot::Sealed(_) => SnapshotState::Wanted,
                Snapshot::Done => SnapshotState::Done,
                Snapshot::Partly(partial) => {
                    let beginning = format!("{} {}", partial.began, partial.key_order);
                    facts.insert(format!("{SNAPSHOT_FACT}{name}"), beginning);
                    SnapshotState::Partly(partial.ranges.clone())
                }
            };
            let identity = pack(&table.identity);
            tables.insert(name.clone(), TableState { identity, snapshot });
        }

        Self {
            target: checkpoint.target.to_string(),
            source: SourceState {
                position: progress.position.clone(),
                tables,
                facts,
            },
            chain: checkpoint.chain.clone(),
        }
    }
}

/// Returns an identity or a fact as the string that format 1 has for it.
fn pack(value: &Opaque) -> String {
    if let Some(text) = value.read::<String>() {
        return text;
    }
    if let Some(PostgresIdentity {
        table,
        publication_entry,
    }) = value.read()
    {
        let entry = publication_entry.map_or(UNPUBLISHED.to_owned(), |oid| oid.to_string());
        return format!("{table}/{entry}");
    }
    if let Some(MysqlIdentity { keys }) = value.read() {
        let keys: Vec<String> = keys.iter().map(|columns| columns.join(",")).collect();
        return keys.join("\n");
    }
    if let Some(FileIdentity { length, sha256 }) = value.read() {
        return format!("{length}:{sha256}");
    }
    // What is left is a number.
    serde_json::to_string(value).unwrap_or_default()
}

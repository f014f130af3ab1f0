//! Keeps the decoder's layouts in step with the stream.
//!
//! A Relation message has the names and types that a table had when the following changes were
//! made. It lacks the key's order, nullability and what the types are, so those come from the
//! catalog, which may be newer. Where the two differ, the message is right.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use weir_model::{Progress, Result, Snapshot};

use super::decoder::{Decoder, OnKeyless, StreamedTable};
use super::keys;
use super::pgoutput::Relation;
use crate::catalog::{ReplicaIdentity, TableDefinition, Types};
use crate::config::SourceConfig;
use crate::connection::QueryConnection;
use crate::layout::SentColumn;
use crate::selection::TableSelection;

/// A table with many partitions is announced again for each. While the messages are the same, its
/// definition is read again only after this long.
const DEFINITION_LIFETIME: Duration = Duration::from_secs(1);

/// The tables that the stream has named although the catalog did not list them, and for which the
/// tables have therefore been selected again. It lasts for a run, so that happens once for each.
#[derive(Default)]
pub struct UnknownTables(HashSet<u32>);

/// What a Relation message has turned out to be about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Announced {
    /// The decoder has the table's present layout.
    Captured,
    /// Its changes are passed over.
    NotCaptured,
    /// The tables must be selected again to tell whether it is to be captured.
    PossiblyNew,
}

pub struct Relations<'a> {
    config: &'a SourceConfig,
    captured: HashMap<u32, TrackedTable>,
    /// Every table that existed when the tables were selected.
    existing: &'a HashSet<u32>,
    unknown: &'a mut UnknownTables,
    types: Types,
    /// The table of the last Relation message, if it is partitioned.
    announced_parent: Option<u32>,
}

/// What is known of one captured table.
struct TrackedTable {
    definition: TableDefinition,
    last_announcement: Option<Announcement>,
    /// The names that the key's columns had when they were last found.
    key: Vec<String>,
    /// The replica identities of its partitions, as far as the stream has told them.
    partition_identities: HashMap<u32, ReplicaIdentity>,
    /// Whether a snapshot of the whole table is about to follow.
    awaits_snapshot: bool,
}

struct Announcement {
    relation: Relation,
    definition_read_at: Instant,
}

impl<'a> Relations<'a> {
    pub fn new(
        config: &'a SourceConfig,
        selection: &'a TableSelection,
        progress: &Progress,
        unknown: &'a mut UnknownTables,
    ) -> Self {
        let mut captured = HashMap::new();
        for definition in selection.definitions() {
            let enrolled = progress.tables.get(&definition.name());
            let table = TrackedTable {
                definition: definition.clone(),
                last_announcement: None,
                key: definition.key_names(),
                partition_identities: HashMap::new(),
                awaits_snapshot: enrolled.is_some_and(|table| table.snapshot == Snapshot::Wanted),
            };
            captured.insert(definition.oid, table);
        }
        Self {
            config,
            captured,
            existing: &selection.existing,
            unknown,
            types: Types::default(),
            announced_parent: None,
        }
    }

    /// Takes in a Type message for a domain over the built-in type `base`.
    pub async fn learn_domain(
        &mut self,
        catalog: &mut QueryConnection,
        oid: u32,
        base: &str,
    ) -> Result<()> {
        self.types.learn_domain(catalog, oid, base).await
    }

    /// Takes in a Relation message, and gives the decoder the layout that follows from it.
    pub async fn learn(
        &mut self,
        catalog: &mut QueryConnection,
        relation: Relation,
        decoder: &mut Decoder,
    ) -> Result<Announced> {
        // A partition's message comes right after its parent's, with no change between them.
        let mut parent = self.announced_parent.take();
        if decoder.has_seen_change {
            parent = None;
        }
        decoder.has_seen_change = false;

        let table = if let Some(table) = self.captured.get_mut(&relation.oid) {
            let type_oids = relation.columns.iter().map(|column| column.type_oid);
            self.types.learn(catalog, type_oids.collect()).await?;
            if table.definition.is_partitioned {
                self.announced_parent = Some(relation.oid);
            }
            table.announce(catalog, relation).await?;
            table
        } else if let Some(parent) = parent
            && let Some(table) = self.captured.get_mut(&parent)
            && table.has_columns_of(&relation)
        {
            // A row comes under its parent's name, but with its partition's replica identity.
            let identity = keys::replica_identity(&relation);
            table.partition_identities.insert(relation.oid, identity);
            table
        } else {
            return Ok(self.classify_uncaptured(&relation));
        };
        let streamed = table.for_decoder(self.config, &self.types)?;
        decoder.tables.insert(table.definition.oid, streamed);
        Ok(Announced::Captured)
    }

    fn classify_uncaptured(&mut self, relation: &Relation) -> Announced {
        let name = format!("{}.{}", relation.schema, relation.name);
        let is_named = self.config.capture.tables.is_empty() || self.config.tables.matches(&name);
        if !is_named || self.existing.contains(&relation.oid) {
            return Announced::NotCaptured;
        }
        let is_first_time = self.unknown.0.insert(relation.oid);
        if is_first_time {
            return Announced::PossiblyNew;
        }
        tracing::warn!("passing over changes to a table {name} that has since been dropped");
        Announced::NotCaptured
    }
}

impl TrackedTable {
    /// Notes the table's own Relation message, and reads its definition again.
    async fn announce(&mut self, catalog: &mut QueryConnection, relation: Relation) -> Result<()> {
        if let Some(last) = &self.last_announcement
            && last.relation == relation
            && last.definition_read_at.elapsed() < DEFINITION_LIFETIME
        {
            return Ok(());
        }
        // If the table or its key is gone by now, what was known of it serves better.
        if let Some(mut present) = TableDefinition::read_keyed(catalog, relation.oid).await? {
            // Its events keep the name that it was selected by.
            present.schema.clone_from(&self.definition.schema);
            present.table.clone_from(&self.definition.table);
            self.definition = present;
        }
        self.last_announcement = Some(Announcement {
            relation,
            definition_read_at: Instant::now(),
        });
        Ok(())
    }

    /// Tells whether `other` has the table's columns, in any order, as a partition of it would.
    fn has_columns_of(&self, other: &Relation) -> bool {
        let last = self.last_announcement.as_ref();
        last.is_some_and(|own| column_names(&own.relation) == column_names(other))
    }

    /// Returns how the changes that follow the last Relation message are to be read.
    fn for_decoder(&mut self, config: &SourceConfig, types: &Types) -> Result<StreamedTable> {
        let mut streamed = StreamedTable {
            name: self.definition.name(),
            layout: None,
            has_old_key: false,
            on_keyless: if self.awaits_snapshot {
                OnKeyless::WarnAndPassOver
            } else {
                OnKeyless::Stop
            },
        };
        let Some(Announcement { relation, .. }) = &self.last_announcement else {
            return Ok(streamed);
        };
        let Some(key) = keys::key_in(relation, &self.definition, &self.key) else {
            return Ok(streamed);
        };
        let identity = self.shared_identity(relation, &key);
        let mut sent = Vec::new();
        for column in &relation.columns {
            sent.push(SentColumn {
                name: &column.name,
                type_oid: column.type_oid,
                modifier: column.modifier,
            });
        }
        let layouts = &config.layouts;
        streamed.layout = layouts.build(&self.definition, &sent, &key, &identity, types)?;
        streamed.has_old_key = key.iter().all(|name| identity.has(name));
        self.key = key;
        Ok(streamed)
    }

    /// Returns the columns whose old values the log holds, whichever partition a row is in.
    fn shared_identity(&self, relation: &Relation, key: &[String]) -> ReplicaIdentity {
        let mut identities = vec![keys::replica_identity(relation)];
        identities.extend(self.partition_identities.values().cloned());
        for partition in self.definition.partitions() {
            if self.partition_identities.contains_key(&partition.oid) {
                continue;
            }
            // The stream has yet to name this one. It is taken to log what the catalog says, and
            // the key, whose columns may have other names in the catalog.
            if let ReplicaIdentity::Columns(names) = &partition.identity {
                identities.push(ReplicaIdentity::Columns([names.as_slice(), key].concat()));
            }
        }
        ReplicaIdentity::intersection(&identities)
    }
}

fn column_names(relation: &Relation) -> BTreeSet<&str> {
    let columns = relation.columns.iter();
    columns.map(|column| column.name.as_str()).collect()
}

//! Keeps the decoder's layouts in step with the stream.
//!
//! A Relation message has the names and types that a table had when the following changes were
//! made. It lacks the key's order, nullability and what the types are, so those come from the
//! catalog, which may be newer. Where the two differ, the message is right.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_model::{Progress, Result, Snapshot};

use super::PostgresSource;
use super::catalog::{Described, Identity};
use super::decoder::{Decoder, Keyless, Target};
use super::layout::Sent;
use super::message::Relation;
use super::selection::{Selection, matches};
use super::types::Types;
use super::wire::Connection;

/// A table with many partitions is announced again for each, and need not be looked up as often.
const FRESH: Duration = Duration::from_secs(1);

struct Known {
    described: Described,
    /// The last message, and when the catalog was asked about it.
    announced: Option<(Relation, Instant)>,
    key: Vec<String>,
    /// The replica identities of partitions, as the stream has told them.
    partitions: HashMap<u32, Identity>,
    awaits_snapshot: bool,
}

pub struct Relations<'a> {
    source: &'a PostgresSource,
    known: HashMap<u32, Known>,
    existing: &'a HashSet<u32>,
    /// Tables that the catalog was searched for because the stream named them.
    sought: &'a Mutex<HashSet<u32>>,
    types: Types,
    /// A partitioned table that has just been announced.
    parent: Option<u32>,
}

impl<'a> Relations<'a> {
    pub fn new(
        source: &'a PostgresSource,
        selection: &'a Selection,
        progress: &Progress,
        sought: &'a Mutex<HashSet<u32>>,
    ) -> Self {
        let known = |described: &Described| Known {
            described: described.clone(),
            announced: None,
            key: described.key_names(),
            partitions: HashMap::new(),
            awaits_snapshot: progress
                .tables
                .get(&described.name())
                .is_some_and(|t| t.snapshot == Snapshot::Wanted),
        };
        let known = selection
            .described()
            .map(|described| (described.oid, known(described)))
            .collect();
        Self {
            source,
            known,
            existing: &selection.existing,
            sought,
            types: Types::default(),
            parent: None,
        }
    }

    pub async fn learn_domain(
        &mut self,
        catalog: &mut Connection,
        oid: u32,
        base: &str,
    ) -> Result<()> {
        self.types.learn_domain(catalog, oid, base).await
    }

    /// False if this may be a new table to capture, so that the tables must be selected again.
    pub async fn learn(
        &mut self,
        catalog: &mut Connection,
        relation: Relation,
        decoder: &mut Decoder,
    ) -> Result<bool> {
        let parent = self.parent.take().filter(|_| !decoder.saw_change);
        decoder.saw_change = false;
        let oid = if let Some(known) = self.known.get_mut(&relation.oid) {
            self.types
                .learn(
                    catalog,
                    relation
                        .columns
                        .iter()
                        .map(|column| column.type_oid)
                        .collect(),
                )
                .await?;
            self.parent = known.described.partitioned.then_some(relation.oid);
            known.announce(catalog, relation).await?
        } else if let Some(known) = parent.and_then(|oid| self.known.get_mut(&oid))
            && known.has_columns_of(&relation)
        {
            // A row comes under its parent's name but with its partition's identity, which follows the parent's.
            known.partitions.insert(relation.oid, identity(&relation));
            known.described.oid
        } else {
            return Ok(self.can_ignore(&relation));
        };
        if let Some(known) = self.known.get_mut(&oid) {
            decoder
                .targets
                .insert(oid, known.target(self.source, &self.types)?);
        }
        Ok(true)
    }

    fn can_ignore(&self, relation: &Relation) -> bool {
        let (name, patterns) = (
            format!("{}.{}", relation.schema, relation.name),
            &self.source.settings.tables,
        );
        let is_named =
            patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern, &name));
        if self.existing.contains(&relation.oid) || !is_named {
            return true;
        }
        let was_sought = !self.sought.lock().insert(relation.oid);
        if was_sought {
            tracing::warn!("passing over changes to a table {name} that has since been dropped");
        }
        was_sought
    }
}

impl Known {
    async fn announce(&mut self, catalog: &mut Connection, relation: Relation) -> Result<u32> {
        let oid = relation.oid;
        if !self
            .announced
            .as_ref()
            .is_some_and(|(last, asked)| *last == relation && asked.elapsed() < FRESH)
        {
            // If the table or its key is gone by now, what was known of it serves better.
            if let Some(now) = Described::read(catalog, &[oid])
                .await?
                .pop()
                .filter(|now| !now.key.is_empty())
            {
                let Described { schema, table, .. } = self.described.clone();
                self.described = Described {
                    schema,
                    table,
                    ..now
                };
            }
            self.announced = Some((relation, Instant::now()));
        }
        Ok(oid)
    }

    fn has_columns_of(&self, other: &Relation) -> bool {
        let names = |relation: &Relation| {
            relation
                .columns
                .iter()
                .map(|c| c.name.clone())
                .collect::<BTreeSet<_>>()
        };
        self.announced
            .as_ref()
            .is_some_and(|(own, _)| names(own) == names(other))
    }

    fn target(&mut self, source: &PostgresSource, types: &Types) -> Result<Target> {
        let keyless = if self.awaits_snapshot {
            Keyless::PassOver { warned: false }
        } else {
            Keyless::Stop
        };
        let blank = Target {
            name: self.described.name(),
            layout: None,
            has_old_key: false,
            keyless,
        };
        let Some((relation, _)) = &self.announced else {
            return Ok(blank);
        };
        let Some(key) = self.key_of(relation) else {
            return Ok(blank);
        };
        // Partitions that the stream has yet to name are taken to log the key, under its names here.
        let unseen = self
            .described
            .parts
            .iter()
            .skip(1)
            .filter(|part| !self.partitions.contains_key(&part.oid));
        let assumed = Identity::shared(unseen.map(|part| &part.identity))
            .0
            .map(|names| [names, key.clone()].concat());
        let known = [identity(relation), Identity(assumed)];
        let identity = Identity::shared(known.iter().chain(self.partitions.values()));
        let sent = relation.columns.iter().map(|c| Sent {
            name: &c.name,
            type_oid: c.type_oid,
            modifier: c.modifier,
        });
        let layout =
            source
                .layouts
                .build(&self.described, sent.collect(), &key, &identity, types)?;
        let has_old_key = key.iter().all(|name| identity.has(name));
        self.key = key;
        Ok(Target {
            layout,
            has_old_key,
            ..blank
        })
    }

    /// The key's columns, in key order, under the names that they have in `relation`.
    fn key_of(&self, relation: &Relation) -> Option<Vec<String>> {
        let numbers = &self.described.key;
        if let (Some(flagged), 'd') = (
            identity(relation).0.filter(|names| !names.is_empty()),
            relation.identity,
        ) {
            // These are the key as it was, in the order of the table's columns, which no rename changes.
            let rank = |number| numbers.iter().filter(|other| *other < number).count();
            let in_key_order = || {
                numbers
                    .iter()
                    .map(|number| flagged[rank(number)].clone())
                    .collect()
            };
            return Some(if flagged.len() == numbers.len() {
                in_key_order()
            } else {
                flagged
            });
        }
        let is_sent = |name: &String| relation.columns.iter().any(|column| column.name == *name);
        [self.described.key_names(), self.key.clone()]
            .into_iter()
            .find(|key| key.iter().all(is_sent))
            .or_else(|| {
                // A key column has been renamed since. If nothing else changed, its place tells which it is.
                let stored = self
                    .described
                    .columns
                    .iter()
                    .filter(|now| !now.generated || is_sent(&now.name));
                let pairs = || stored.clone().zip(&relation.columns);
                let same_shape = stored.clone().count() >= relation.columns.len()
                    && pairs().all(|(now, then)| now.type_oid == then.type_oid);
                let name = |number: &u16| {
                    pairs()
                        .find(|(now, _)| now.number == *number)
                        .map(|(_, then)| then.name.clone())
                };
                numbers
                    .iter()
                    .map(name)
                    .collect::<Option<_>>()
                    .filter(|_| same_shape)
            })
    }
}

fn identity(relation: &Relation) -> Identity {
    let flagged = relation
        .columns
        .iter()
        .filter(|column| column.in_identity)
        .map(|column| column.name.clone());
    Identity((relation.identity != 'f').then(|| flagged.collect()))
}

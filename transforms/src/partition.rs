//! The `partition` transform: chooses the partition by a hash of column values.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Operation, Parts, Plan, Result, Transform};

use crate::place::{Place, text_bytes};
use crate::settings::{require_columns, step_applies_to};

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    /// The columns, or places inside them, whose values decide.
    columns: Vec<ColumnName>,
    /// How many partitions the topic has.
    partitions: u32,
}

/// The `partition` transform.
pub struct Partition {
    places: Vec<Place>,
    count: u32,
}

impl Transform for Partition {
    const NAME: &str = "partition";
    const DESCRIPTION: &str =
        "Chooses the partition from column values, with the hash of Kafka's Java producer";
    type Settings = Settings;

    fn bind(settings: Settings, plan: &mut Plan) -> Result<Self> {
        let Settings {
            columns,
            partitions,
        } = settings;
        require_columns(&columns)?;
        if partitions == 0 || i32::try_from(partitions).is_err() {
            return Err("setting `partitions`: expected a count from 1 to 2147483647".into());
        }
        let table = plan.table();
        if step_applies_to(table, &columns)? {
            plan.write_parts(Parts::PARTITION);
        } else {
            plan.skip_apply();
        }
        let mut places = Vec::new();
        for name in columns {
            let place = Place::new(name, plan)?;
            if place.name.applies_to(&table.name) {
                places.push(place);
            }
        }
        Ok(Self {
            places,
            count: partitions,
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        if event.operation() == Operation::Truncate {
            return Ok(());
        }
        // The hash is over the values' texts, with a NUL between them. A null is empty text.
        let mut bytes = Vec::new();
        for place in &self.places {
            bytes.extend(place.require(event, text_bytes)?.unwrap_or_default());
            bytes.push(0);
        }
        bytes.pop();
        // Java's hash is signed, and its producer clears the sign bit.
        let hash = murmur2(&bytes) & 0x7fff_ffff;
        event.set_partition(hash % self.count);
        Ok(())
    }
}

/// Returns the MurmurHash2 of `bytes`, with Kafka's seed.
fn murmur2(bytes: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let scramble = |word: u32| word.wrapping_mul(MULTIPLIER);

    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ bytes.len() as u32;
    for &word in words {
        let word = scramble(u32::from_le_bytes(word));
        hash = scramble(hash) ^ scramble(word ^ (word >> 24));
    }
    if !tail.is_empty() {
        let mut word = 0;
        for &byte in tail.iter().rev() {
            word = (word << 8) | u32::from(byte);
        }
        hash = scramble(hash ^ word);
    }
    hash = scramble(hash ^ (hash >> 13));
    hash ^ (hash >> 15)
}

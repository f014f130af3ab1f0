use schemars::JsonSchema;
use serde::Deserialize;
use weir_sdk::{ColumnName, Event, Operation, Parts, Plan, Result, Transform};

use crate::place::{Place, text_bytes};
use crate::settings::{is_meant, require_columns};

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

    fn bind(
        Settings {
            columns,
            partitions,
        }: Settings,
        plan: &mut Plan,
    ) -> Result<Self> {
        require_columns(&columns)?;
        if partitions == 0 || i32::try_from(partitions).is_err() {
            return Err("setting `partitions`: expected a count from 1 to 2147483647".into());
        }
        let table = plan.table();
        if is_meant(table, &columns)? {
            plan.write_parts(Parts::PARTITION);
        } else {
            plan.skip_apply();
        }
        let mut places = columns
            .into_iter()
            .map(|name| Place::new(name, plan))
            .collect::<Result<Vec<_>>>()?;
        places.retain(|place| place.name.applies_to(&table.name));
        Ok(Self {
            places,
            count: partitions,
        })
    }

    fn apply(&self, event: &mut Event) -> Result<()> {
        if event.operation() == Operation::Truncate {
            return Ok(());
        }
        let mut bytes = Vec::new();
        for place in &self.places {
            bytes.extend(place.require(event, text_bytes)?.unwrap_or_default());
            bytes.push(0);
        }
        bytes.pop();
        event.set_partition((murmur2(&bytes) & 0x7fff_ffff) % self.count);
        Ok(())
    }
}

/// MurmurHash2 with Kafka's seed.
fn murmur2(bytes: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    let scramble = |word: u32| word.wrapping_mul(0x5bd1_e995);
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ bytes.len() as u32, |hash, &word| {
        let word = scramble(u32::from_le_bytes(word));
        scramble(hash) ^ scramble(word ^ word >> 24)
    });
    if !tail.is_empty() {
        hash = scramble(
            hash ^ tail
                .iter()
                .rev()
                .fold(0, |word, &byte| word << 8 | u32::from(byte)),
        );
    }
    hash = scramble(hash ^ hash >> 13);
    hash ^ hash >> 15
}

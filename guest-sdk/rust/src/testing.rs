//! Runs a transform natively, in unit tests.
//!
//! As the host does, a [`Step`] hands over only what the plan reads, refuses what the plan did not
//! declare, applies the patch, and then does what the plan leaves to the host. Grants, limits and
//! the rebuilding of the key's bytes are left to the real sandbox.

mod record;
mod rules;

use std::fmt;

pub use record::Record;
use record::{Columns, columns, object};

use crate::component::{Bound, Entry};
pub use crate::wit::{Plan as Declared, Write};
use crate::{Error, Operation, Parts, Result, Table, Transform, wit};

/// What `describe` says about a transform: its name, description and settings schema, as JSON.
pub fn describe<T: Transform>() -> String {
    Entry::of::<T>().describe().to_string()
}

/// A transform bound to a table.
pub struct Step(Bound);

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan().fmt(f)
    }
}

impl Step {
    /// Binds `T` with settings given as JSON, and checks its plan against the table.
    pub fn bind<T: Transform>(settings: &str, table: Table) -> Result<Self> {
        let bound = Bound::new::<T>(settings, table)?;
        rules::check_plan(&bound.plan, &bound.table)?;
        Ok(Self(bound))
    }

    /// The plan, as the host receives it.
    pub fn plan(&self) -> &Declared {
        &self.0.plan
    }

    /// The records that one record becomes, or why it fails.
    pub fn apply(&self, record: Record) -> Result<Vec<Record>> {
        self.apply_batch(&[record]).remove(0)
    }

    /// The same for each record of one batch.
    pub fn apply_batch(&self, records: &[Record]) -> Vec<Result<Vec<Record>>> {
        let events = match records
            .iter()
            .map(|record| self.hand_over(record))
            .collect::<Result<Vec<_>>>()
        {
            Ok(events) => events,
            Err(error) => return vec![Err(error); records.len()],
        };
        let outcomes = if self.plan().per_event {
            self.0.apply(&events)
        } else {
            vec![wit::Outcome::Keep; events.len()]
        };
        records
            .iter()
            .zip(outcomes)
            .map(|(record, outcome)| self.settle(record, outcome))
            .collect()
    }

    fn hand_over(&self, record: &Record) -> Result<wit::Event> {
        let Bound { plan, table, .. } = &self.0;
        let image = |row: &Option<String>| -> Result<Option<String>> {
            let mut row = columns(row.as_deref().unwrap_or("{}"))?;
            row.retain(|(name, _)| {
                plan.reads
                    .as_ref()
                    .map_or(table.column(name).is_some(), |reads| reads.contains(name))
            });
            Ok((!row.is_empty()).then(|| object(row)))
        };
        let reads = |part| plan.reads_parts.contains(part);
        Ok(wit::Event {
            operation: record.operation,
            timestamp_micros: record.timestamp_micros,
            data: image(&record.data)?,
            old_data: image(&record.old_data)?,
            key: record.key.clone().filter(|_| reads(Parts::KEY)),
            topic: record
                .topic
                .clone()
                .or_else(|| table.topic.clone())
                .filter(|_| reads(Parts::TOPIC)),
            partition: record.partition.filter(|_| reads(Parts::PARTITION)),
            headers: Some(record.headers.clone())
                .filter(|headers| reads(Parts::HEADERS) && !headers.is_empty()),
            metadata: record.metadata.clone().filter(|_| reads(Parts::METADATA)),
            body: record.body.clone().filter(|_| reads(Parts::BODY)),
            extra: None,
        })
    }

    fn settle(&self, record: &Record, outcome: wit::Outcome) -> Result<Vec<Record>> {
        rules::check_outcome(self.plan(), record.operation, &outcome)?;
        match outcome {
            wit::Outcome::Fail(message) => Err(Error::new(message)),
            wit::Outcome::Discard => Ok(Vec::new()),
            wit::Outcome::Keep => Ok(vec![self.finish(record.clone())?]),
            wit::Outcome::Edit(patch) => Ok(vec![self.finish(patched(record, patch)?)?]),
            wit::Outcome::Split(patches) => patches
                .into_iter()
                .map(|patch| self.finish(patched(record, patch)?))
                .collect(),
        }
    }

    /// Does what the plan leaves to the host.
    fn finish(&self, mut record: Record) -> Result<Record> {
        let plan = self.plan();
        record.topic = plan.topic.clone().or(record.topic);
        edit_images(&mut record, |row| {
            row.retain(|(name, _)| {
                !plan.removes.contains(name)
                    && plan.keeps.as_ref().is_none_or(|kept| kept.contains(name))
            });
            for (name, _) in row {
                if let Some((_, to)) = plan.renames.iter().find(|(from, _)| from == name) {
                    name.clone_from(to);
                }
            }
        })?;
        Ok(record)
    }
}

fn patched(record: &Record, mut patch: wit::Patch) -> Result<Record> {
    let mut record = record.clone();
    if record.operation == Operation::Delete
        && record.data.as_deref().is_none_or(|data| data == "{}")
    {
        patch.data = None;
    }
    if patch.data.is_some() && record.operation != Operation::Truncate {
        record.data.get_or_insert_with(|| "{}".to_owned());
    }
    for (image, changed) in [
        (&mut record.data, &patch.data),
        (&mut record.old_data, &patch.old_data),
    ] {
        let (Some(image), Some(changed)) = (image, changed) else {
            continue;
        };
        let mut row = columns(image)?;
        for (name, value) in columns(changed)? {
            match row.iter_mut().find(|(known, _)| *known == name) {
                Some((_, old)) => *old = value,
                None => row.push((name, value)),
            }
        }
        *image = object(row);
    }
    let removed = patch.remove.unwrap_or_default();
    edit_images(&mut record, |row| {
        row.retain(|(name, _)| !removed.contains(name))
    })?;
    Ok(Record {
        key: patch.key.or(record.key),
        topic: patch.topic.or(record.topic),
        partition: patch.partition.or(record.partition),
        headers: patch.headers.unwrap_or(record.headers),
        body: patch.body.or(record.body),
        ..record
    })
}

fn edit_images(record: &mut Record, edit: impl Fn(&mut Columns)) -> Result<()> {
    for image in [&mut record.data, &mut record.old_data]
        .into_iter()
        .flatten()
    {
        let mut row = columns(image)?;
        edit(&mut row);
        *image = object(row);
    }
    Ok(())
}

//! Tables for input that has no schema, made up from the columns that its lines have.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use weir_model::{Column, Error, MAX_COLUMNS, Result, Table};

use super::Context;
use crate::Admission;
use crate::admission::Admitted;

/// Bounds on what is remembered. Past them a schema is made again, which only costs time.
const MAX_VERSIONS: usize = 16;
const MAX_TABLES: usize = 10_000;
/// Lines with ever new columns must not widen every row.
const MAX_MERGED_COLUMNS: usize = 256;

/// One list of columns that lines of a table fit.
pub struct Version {
    pub names: Vec<String>,
    key: Vec<String>,
    topic: Option<Arc<str>>,
    declared: Option<Arc<[Column]>>,
    pub admitted: Option<Admitted>,
}

impl Version {
    /// Columns must come in this version's order, so that a row goes out in the order it came in.
    fn fits(&self, context: &Context<'_>, key: &[&str], images: [&[&str]; 2]) -> bool {
        let in_order = |image: &[&str]| {
            let mut names = self.names.iter();
            image.iter().all(|name| names.any(|known| known == name))
        };
        let [first, second] = images;
        self.key == key
            && self.topic.as_ref() == context.topic
            && self.declared.as_ref().map(Arc::as_ptr) == context.columns.map(Arc::as_ptr)
            && in_order(first)
            && (in_order(second)
                || second
                    .iter()
                    .all(|name| self.names.iter().any(|known| known == name)))
    }
}

#[derive(Default)]
pub struct Schemas {
    /// The most recently used version comes last.
    tables: HashMap<String, Vec<Version>>,
}

impl Schemas {
    /// A version of the table that has all the columns of both images.
    pub fn find(
        &mut self,
        context: &Context<'_>,
        key: &[&str],
        images: [&[&str]; 2],
        admission: &Admission,
    ) -> Result<&Version> {
        if self.tables.len() >= MAX_TABLES {
            self.tables.clear();
        }
        let versions = self.tables.entry(context.table.to_owned()).or_default();
        let version = match versions
            .iter()
            .rposition(|version| version.fits(context, key, images))
        {
            Some(index) => versions.remove(index),
            None if context.columns.is_some() => declare(context, key, images, admission)?,
            None => {
                let earlier = versions
                    .last()
                    .map(|last| &last.names[..])
                    .filter(|names| names.len() < MAX_MERGED_COLUMNS);
                make(context, key, images, earlier.unwrap_or_default(), admission)?
            }
        };
        if versions.len() >= MAX_VERSIONS {
            versions.remove(0);
        }
        Ok(versions.push_mut(version))
    }
}

fn make(
    context: &Context<'_>,
    key: &[&str],
    images: [&[&str]; 2],
    earlier: &[String],
    admission: &Admission,
) -> Result<Version> {
    let mut seen = HashSet::new();
    let mut names: Vec<String> = images
        .concat()
        .into_iter()
        .filter(|&name| seen.insert(name))
        .map(Into::into)
        .collect();
    if names.len() > MAX_COLUMNS {
        return Err(Error::fatal(format!(
            "the row has more than {MAX_COLUMNS} columns"
        )));
    }
    // Earlier columns stay, each after its old neighbour, so that sparse rows settle on one version.
    let mut next = 0;
    for name in earlier {
        match names.iter().position(|known| known == name) {
            Some(index) => next = index + 1,
            None => {
                names.insert(next, name.clone());
                next += 1;
            }
        }
    }
    version(
        context,
        key,
        names.into_iter().map(Column::untyped).collect(),
        admission,
    )
}

fn declare(
    context: &Context<'_>,
    key: &[&str],
    images: [&[&str]; 2],
    admission: &Admission,
) -> Result<Version> {
    let mut columns = context
        .columns
        .map(|columns| columns.to_vec())
        .unwrap_or_default();
    for name in images.concat() {
        match columns.iter().position(|column| column.name == name) {
            // A row and a tombstone must give their key one schema.
            Some(index) => {
                columns[index].nullable &= context.topic.is_none() || !key.contains(&name)
            }
            None if context.topic.is_some() && columns.len() < MAX_COLUMNS => {
                columns.push(Column::untyped(name))
            }
            None => {
                return Err(Error::usage(format!(
                    "column {name} is not among the declared `columns`"
                )));
            }
        }
    }
    version(context, key, columns, admission)
}

fn version(
    context: &Context<'_>,
    key: &[&str],
    columns: Vec<Column>,
    admission: &Admission,
) -> Result<Version> {
    let (topic, declared) = (context.topic.cloned(), context.columns.cloned());
    let names: Vec<_> = columns.iter().map(|column| column.name.clone()).collect();
    let table = Table {
        name: context.table.to_owned(),
        key: key
            .iter()
            .filter_map(|key| names.iter().position(|name| name == key))
            .collect(),
        complete: declared.is_some() && context.complete,
        topic: topic.clone(),
        columns,
    };
    Ok(Version {
        admitted: admission.admit(table)?,
        key: key.iter().map(|&name| name.into()).collect(),
        names,
        topic,
        declared,
    })
}

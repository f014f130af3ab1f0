//! Tables for input that has no schema, made up from the columns that its lines have.

use std::collections::{HashMap, HashSet};

use weir_model::{Column, Error, MAX_COLUMNS, Result, Table};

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
    pub admitted: Option<Admitted>,
}

impl Version {
    /// Columns must come in this version's order, so that a row goes out in the order it came in.
    fn fits(&self, key: &[&str], images: [&[&str]; 2]) -> bool {
        let in_order = |image: &[&str]| {
            let mut names = self.names.iter();
            image.iter().all(|name| names.any(|known| known == name))
        };
        let [first, second] = images;
        self.key == key
            && in_order(first)
            && (in_order(second) || second.iter().all(|name| self.names.iter().any(|known| known == name)))
    }
}

#[derive(Default)]
pub struct Schemas {
    /// The most recently used version comes last.
    tables: HashMap<String, Vec<Version>>,
    /// If there are any, every table has just these columns.
    declared: Vec<Column>,
}

impl Schemas {
    pub fn declared(columns: Vec<Column>) -> Self {
        Self { declared: columns, ..Self::default() }
    }

    /// A version of the table that has all the columns of both images.
    pub fn find(&mut self, table: &str, key: &[&str], images: [&[&str]; 2], admission: &Admission) -> Result<&Version> {
        if self.tables.len() >= MAX_TABLES {
            self.tables.clear();
        }
        let versions = self.tables.entry(table.to_owned()).or_default();
        let version = match versions.iter().rposition(|version| version.fits(key, images)) {
            Some(index) => versions.remove(index),
            None if !self.declared.is_empty() => declare(table, key, images, &self.declared, admission)?,
            None => {
                let earlier =
                    versions.last().map(|last| &last.names[..]).filter(|names| names.len() < MAX_MERGED_COLUMNS);
                make(table, key, images, earlier.unwrap_or_default(), admission)?
            }
        };
        if versions.len() >= MAX_VERSIONS {
            versions.remove(0);
        }
        Ok(versions.push_mut(version))
    }
}

fn make(table: &str, key: &[&str], images: [&[&str]; 2], earlier: &[String], admission: &Admission) -> Result<Version> {
    let mut seen = HashSet::new();
    let mut names: Vec<String> =
        images.concat().into_iter().filter(|&name| seen.insert(name)).map(Into::into).collect();
    if names.len() > MAX_COLUMNS {
        return Err(Error::fatal(format!("the row has more than {MAX_COLUMNS} columns")));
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
    let table = Table {
        name: table.to_owned(),
        columns: names.iter().map(Column::untyped).collect(),
        key: key.iter().filter_map(|key| names.iter().position(|name| name == key)).collect(),
        complete: false,
    };
    Ok(Version { admitted: admission.admit(table)?, key: key.iter().map(|&name| name.into()).collect(), names })
}

fn declare(
    table: &str,
    key: &[&str],
    images: [&[&str]; 2],
    columns: &[Column],
    admission: &Admission,
) -> Result<Version> {
    let mut table = Table { name: table.to_owned(), columns: columns.to_vec(), key: Vec::new(), complete: true };
    if let Some(name) = images.concat().into_iter().find(|name| table.position(name).is_none()) {
        return Err(Error::usage(format!("column {name} is not among the declared `columns`")));
    }
    table.key = key.iter().filter_map(|key| table.position(key)).collect();
    let names = columns.iter().map(|column| column.name.clone()).collect();
    Ok(Version { admitted: admission.admit(table)?, key: key.iter().map(|&name| name.into()).collect(), names })
}

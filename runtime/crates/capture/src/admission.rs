//! `[source.columns]`: which columns may enter the pipeline at all.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_model::{Error, Result, Table};
use weir_names::Glob;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnUnlisted {
    #[default]
    Omit,
    Stop,
}

/// By default, everything may enter.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    lists: Option<Vec<(Glob, Vec<Glob>)>>,
    on_unlisted: OnUnlisted,
    warned: Arc<Mutex<HashSet<String>>>,
}

/// The part of a table that may enter.
#[derive(Clone, Debug)]
pub(crate) struct Admitted {
    pub table: Arc<Table>,
    /// For each of the source's columns, its slot in `table`, unless it stays out.
    pub slots: Vec<Option<usize>>,
}

impl Admission {
    /// Admits only the listed columns of the listed tables.
    pub fn listed(lists: Vec<(Glob, Vec<Glob>)>, on_unlisted: OnUnlisted) -> Self {
        Self {
            lists: Some(lists),
            on_unlisted,
            warned: Arc::default(),
        }
    }

    /// Whether some columns may be kept out.
    pub fn is_listed(&self) -> bool {
        self.lists.is_some()
    }

    /// Narrows a table to its listed columns. `None` means that the whole table stays out.
    pub(crate) fn admit(&self, table: Table) -> Result<Option<Admitted>> {
        let Some(lists) = &self.lists else {
            let slots = (0..table.columns.len()).map(Some).collect();
            return Ok(Some(Admitted {
                table: Arc::new(table),
                slots,
            }));
        };
        let own: Vec<_> = lists
            .iter()
            .filter(|(glob, _)| glob.matches(&table.name))
            .collect();
        if own.is_empty() {
            return self
                .unlisted(format!("table {}", table.name))
                .map(|()| None);
        }
        let (mut columns, mut slots) = (Vec::new(), Vec::new());
        for (index, column) in table.columns.into_iter().enumerate() {
            let listed = own
                .iter()
                .flat_map(|(_, list)| list)
                .any(|glob| glob.matches(&column.name));
            slots.push(listed.then_some(columns.len()));
            if listed {
                columns.push(column);
            } else if table.key.contains(&index) {
                let cause = format!(
                    "key column {} of {} is not in [source.columns]",
                    column.name, table.name
                );
                return Err(
                    Error::usage(cause).remedy("list it; the `hash` transform can hide its values")
                );
            } else {
                self.unlisted(format!("column {} of {}", column.name, table.name))?;
            }
        }
        let key = table.key.iter().filter_map(|&index| slots[index]).collect();
        Ok(Some(Admitted {
            table: Arc::new(Table {
                columns,
                key,
                ..table
            }),
            slots,
        }))
    }

    fn unlisted(&self, what: String) -> Result<()> {
        if self.on_unlisted == OnUnlisted::Stop {
            return Err(Error::fatal(format!("{what} is not in [source.columns]"))
                .remedy("list it, or set on_unlisted = \"omit\" to leave it out"));
        }
        // A file can name any number of columns, so the memory of warnings has a bound.
        let mut warned = self.warned.lock();
        if warned.len() < 10_000 && warned.insert(what.clone()) {
            tracing::warn!("{what} is not in [source.columns] and stays out");
        }
        Ok(())
    }
}

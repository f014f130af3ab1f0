//! What statements that move rows without row events mean for the captured tables.

use std::collections::{BTreeMap, BTreeSet};

use super::binlog::statement::{Name, Statement};
use super::binlog::transaction::Gap;
use super::catalog::dotted;
use super::patterns::{is_shadow, is_system};
use super::plans::Plans;

/// Tables go by their folded names.
#[derive(Debug, Default)]
pub struct Effects {
    /// Those that lose rows, each with the words for how.
    pub emptied: BTreeMap<String, &'static str>,
    /// Of those, the ones that keep some.
    pub partly: BTreeSet<String>,
    /// Those that are no more.
    pub gone: BTreeSet<String>,
    /// Those that have rows which the log does not show.
    pub filled: BTreeSet<String>,
    /// Tables that the patterns select and that are not captured yet.
    pub new: BTreeSet<String>,
    pub gaps: Vec<Gap>,
    /// Whether a statement wrote to other tables, from where a trigger could have reached a captured one.
    pub wrote_elsewhere: bool,
}

impl Effects {
    pub fn of(statements: &[Statement], plans: &Plans<'_>) -> Self {
        let mut reading = Reading {
            effects: Self::default(),
            plans,
        };
        statements
            .iter()
            .for_each(|statement| reading.add(statement));
        reading.effects
    }
}

struct Reading<'a> {
    effects: Effects,
    plans: &'a Plans<'a>,
}

impl Reading<'_> {
    fn add(&mut self, statement: &Statement) {
        match statement {
            Statement::Truncate(table) => _ = self.empty(table, "TRUNCATE"),
            Statement::Drop(tables) => tables
                .iter()
                .for_each(|table| self.remove(table, "DROP TABLE")),
            Statement::DropDatabase(database) => {
                let prefix = self.plans.patterns.fold(&format!("{database}."));
                for table in self
                    .plans
                    .tables
                    .keys()
                    .filter_map(|name| name.strip_prefix(&prefix))
                {
                    self.remove(&(database.clone(), table.into()), "DROP DATABASE");
                }
            }
            Statement::Create { table, replaces } => {
                if *replaces {
                    self.empty(table, "CREATE OR REPLACE");
                }
                if self.captured(table).is_none() {
                    self.fill(table);
                }
            }
            Statement::Rename(renames) => self.rename(renames),
            Statement::Shift { loses, gains } => {
                for table in loses {
                    let emptied = self.empty(table, "a change of partitions");
                    self.effects.partly.extend(emptied);
                }
                gains.iter().for_each(|table| self.fill(table));
            }
            Statement::Write(None) => self.miss(
                None,
                "a statement was logged as SQL that may have changed any table",
            ),
            Statement::Write(Some(names)) => {
                let tables: Vec<_> = names
                    .iter()
                    .filter_map(|name| self.captured(name))
                    .collect();
                self.effects.wrote_elsewhere |=
                    tables.is_empty() && !names.iter().any(|(database, _)| is_system(database));
                for table in tables {
                    let cause = format!(
                        "a change of {table} was logged as SQL, since binlog_format was not ROW"
                    );
                    self.miss(Some(table), &cause);
                }
            }
            _ => {}
        }
    }

    /// Only where each table ends up counts. A swap with a working copy keeps the rows.
    fn rename(&mut self, renames: &[(Name, Name)]) {
        let mut holds: BTreeMap<&Name, Option<&Name>> = BTreeMap::new();
        for (from, to) in renames {
            let moved = holds.insert(from, None).unwrap_or(Some(from));
            holds.insert(to, moved);
        }
        for (name, origin) in holds {
            match origin {
                None => self.remove(name, "RENAME"),
                Some(origin)
                    if origin == name || (is_shadow(origin) && self.captured(name).is_some()) => {}
                Some(_) => {
                    self.empty(name, "RENAME");
                    self.fill(name);
                }
            }
        }
    }

    fn miss(&mut self, table: Option<String>, cause: &str) {
        self.effects.gaps.push(Gap {
            table,
            cause: cause.into(),
        });
    }

    fn captured(&mut self, table: &Name) -> Option<String> {
        let name = self.plans.patterns.fold(&dotted(table));
        // The statement was in another character set, so a name outside ASCII cannot be told.
        if name.contains(char::REPLACEMENT_CHARACTER)
            && self.plans.tables.keys().any(|known| !known.is_ascii())
        {
            self.miss(
                None,
                "a statement names a table in a character set other than UTF-8",
            );
        }
        self.plans.tables.contains_key(&name).then_some(name)
    }

    fn empty(&mut self, table: &Name, how: &'static str) -> Option<String> {
        self.captured(table)
            .inspect(|name| _ = self.effects.emptied.insert(name.clone(), how))
    }

    fn remove(&mut self, table: &Name, how: &'static str) {
        let emptied = self.empty(table, how);
        self.effects.gone.extend(emptied);
    }

    fn fill(&mut self, table: &Name) {
        match self.captured(table) {
            Some(name) => _ = self.effects.filled.insert(name),
            None if self.plans.patterns.selects(table) => {
                _ = self
                    .effects
                    .new
                    .insert(self.plans.patterns.fold(&dotted(table)))
            }
            None => {}
        }
    }
}

//! What a transaction's statements mean for the captured tables.
//!
//! DDL can remove or bring rows without any row event, and a change that is logged as SQL has none
//! either.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::tables::StreamTables;
use crate::binlog::statement::{Statement, TableRename};
use crate::binlog::transaction::Gap;
use crate::table_name::TableName;

/// How a table came to lose rows. It prints as a warning names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowLoss {
    Truncate,
    DropTable,
    DropDatabase,
    CreateOrReplace,
    Rename,
    Partitions,
}

impl fmt::Display for RowLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Truncate => "TRUNCATE",
            Self::DropTable => "DROP TABLE",
            Self::DropDatabase => "DROP DATABASE",
            Self::CreateOrReplace => "CREATE OR REPLACE",
            Self::Rename => "RENAME",
            Self::Partitions => "a change of partitions",
        })
    }
}

/// Tables go by their folded names here.
#[derive(Debug, Default)]
pub struct Effects {
    /// The captured tables that lose rows.
    pub lose_rows: BTreeMap<String, RowLoss>,
    /// Of those, the ones that keep some.
    pub keep_some_rows: BTreeSet<String>,
    /// Of those, the ones that cease to exist.
    pub removed: BTreeSet<String>,
    /// The captured tables that get rows which the log does not show.
    pub gain_rows: BTreeSet<String>,
    /// The tables that come to exist, and that the patterns select.
    pub created: BTreeSet<String>,
    pub gaps: Vec<Gap>,
    /// Whether SQL wrote to other tables, from where a trigger could have reached a captured one.
    pub wrote_elsewhere: bool,
}

impl Effects {
    pub fn of(statements: &[Statement], tables: &StreamTables<'_>) -> Self {
        let mut collector = EffectCollector {
            effects: Self::default(),
            tables,
        };
        for statement in statements {
            collector.add(statement);
        }
        collector.effects
    }
}

struct EffectCollector<'a> {
    effects: Effects,
    tables: &'a StreamTables<'a>,
}

impl EffectCollector<'_> {
    fn add(&mut self, statement: &Statement) {
        match statement {
            Statement::Truncate(table) => {
                self.lose_rows(table, RowLoss::Truncate);
            }
            Statement::Drop(tables) => {
                for table in tables {
                    self.remove(table, RowLoss::DropTable);
                }
            }
            Statement::DropDatabase(database) => self.drop_database(database),
            Statement::Create(table) => self.create(table),
            Statement::CreateOrReplace(table) => {
                self.lose_rows(table, RowLoss::CreateOrReplace);
                self.create(table);
            }
            Statement::Rename(renames) => self.rename(renames),
            Statement::MovePartitions { out_of, into } => {
                for table in out_of {
                    if let Some(name) = self.lose_rows(table, RowLoss::Partitions) {
                        self.effects.keep_some_rows.insert(name);
                    }
                }
                for table in into {
                    self.gain_rows(table);
                }
            }
            Statement::Write(names) => self.write_as_sql(names),
            Statement::WriteAnywhere => self.effects.gaps.push(Gap::in_any_table(
                "a statement was logged as SQL that may have changed any table",
            )),
            _ => {}
        }
    }

    fn drop_database(&mut self, database: &str) {
        let prefix = self.tables.selector.fold(&format!("{database}."));
        for name in self.tables.enrolled.keys() {
            if let Some(table) = name.strip_prefix(&prefix) {
                self.remove(&TableName::new(database, table), RowLoss::DropDatabase);
            }
        }
    }

    /// A table starts empty, so this matters only for one that is not captured yet.
    fn create(&mut self, table: &TableName) {
        if self.captured_name(table).is_none() {
            self.appear(table);
        }
    }

    /// Of a series of renames, only where each table ends up counts.
    fn rename(&mut self, renames: &[TableRename]) {
        // For each name that is touched, this has the first name of the table that ends up under
        // it, or `None` if no table does.
        let mut tables_by_name: BTreeMap<&TableName, Option<&TableName>> = BTreeMap::new();
        for TableRename { from, to } in renames {
            let moved = match tables_by_name.insert(from, None) {
                Some(moved_here_before) => moved_here_before,
                None => Some(from),
            };
            tables_by_name.insert(to, moved);
        }
        for (name, first_name) in tables_by_name {
            let Some(first_name) = first_name else {
                self.remove(name, RowLoss::Rename);
                continue;
            };
            // The working copy of an online schema change has the same rows as the table.
            let keeps_its_rows = first_name == name
                || (first_name.is_working_copy() && self.captured_name(name).is_some());
            if !keeps_its_rows {
                self.lose_rows(name, RowLoss::Rename);
                self.gain_rows(name);
            }
        }
    }

    /// Takes a change that was logged as SQL, of which any of these names may be the table.
    fn write_as_sql(&mut self, names: &[TableName]) {
        let mut captured = Vec::new();
        for name in names {
            if let Some(table) = self.captured_name(name) {
                captured.push(table);
            }
        }
        if captured.is_empty() && !names.iter().any(TableName::is_in_system_database) {
            self.effects.wrote_elsewhere = true;
        }
        for table in captured {
            let cause =
                format!("a change of {table} was logged as SQL, since binlog_format was not ROW");
            self.effects.gaps.push(Gap::in_table(table, cause));
        }
    }

    /// Records that a table loses rows. Returns its folded name if it is captured.
    fn lose_rows(&mut self, table: &TableName, how: RowLoss) -> Option<String> {
        let name = self.captured_name(table)?;
        self.effects.lose_rows.insert(name.clone(), how);
        Some(name)
    }

    fn remove(&mut self, table: &TableName, how: RowLoss) {
        if let Some(name) = self.lose_rows(table, how) {
            self.effects.removed.insert(name);
        }
    }

    fn gain_rows(&mut self, table: &TableName) {
        match self.captured_name(table) {
            Some(name) => {
                self.effects.gain_rows.insert(name);
            }
            None => self.appear(table),
        }
    }

    /// Records a table that is not captured, if it should be.
    fn appear(&mut self, table: &TableName) {
        let selector = &self.tables.selector;
        if selector.selects(table) {
            self.effects
                .created
                .insert(selector.fold(&table.to_string()));
        }
    }

    /// Returns a table's folded name if it is captured. Where that cannot be told, records a gap.
    fn captured_name(&mut self, table: &TableName) -> Option<String> {
        let name = self.tables.selector.fold(&table.to_string());
        // The statement was in another character set, so a name outside ASCII could be any such.
        let is_garbled = name.contains(char::REPLACEMENT_CHARACTER);
        if is_garbled && self.tables.enrolled.keys().any(|known| !known.is_ascii()) {
            self.effects.gaps.push(Gap::in_any_table(
                "a statement names a table in a character set other than UTF-8",
            ));
        }
        self.tables.enrolled.contains_key(&name).then_some(name)
    }
}

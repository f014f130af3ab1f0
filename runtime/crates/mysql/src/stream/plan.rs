//! Makes the plan for the rows that follow a captured table's map.

use std::sync::Arc;

use weir_connector::{Admission, Admitted};
use weir_model::{Column, Result, Table};

use crate::binlog::rows::{PlannedColumn, RowPlan};
use crate::binlog::table_map::{LoggedColumn, TableMap};
use crate::binlog::transaction::Gap;
use crate::catalog::{Catalog, ColumnDefinition};
use crate::flavor::Flavor;
use crate::known_keys::{KeyColumns, KnownKeys};
use crate::table_name::TableName;

/// MariaDB adds a hidden column of such a name, at the end, for each long unique index.
const HIDDEN_HASH_PREFIX: &str = "DB_ROW_HASH_";

/// What to do with the rows that follow a table map.
#[derive(Clone)]
pub enum TablePlan {
    Capture(Arc<RowPlan>),
    Ignore,
    /// The rows should be captured, and cannot be.
    Unreadable(Gap),
}

pub struct Planner<'a> {
    pub catalog: &'a mut Catalog,
    pub admission: &'a Admission,
    /// The table's name in the log.
    pub logged_name: &'a TableName,
    /// The table's name in the checkpoint, which can differ in letter case.
    pub enrolled_name: &'a str,
    pub known_keys: &'a KnownKeys,
}

impl Planner<'_> {
    /// Makes the plan from the part of the table map that follows its header.
    pub async fn plan(self, map: &[u8]) -> Result<TablePlan> {
        let name = self.enrolled_name;
        let unreadable = |cause: String| Ok(TablePlan::Unreadable(Gap::in_table(name, cause)));
        let flavor = self.catalog.server.flavor;
        let Some(mut map) = TableMap::parse(map, flavor) else {
            return unreadable(format!(
                "{name} has a column of a type that Weir does not know"
            ));
        };
        if !map.has_names {
            return unreadable(format!(
                "rows of {name} were logged without their columns' names, while \
                 binlog_row_metadata was not FULL"
            ));
        }

        // MariaDB's log marks neither its own types nor its hidden columns.
        let catalog_columns = match flavor {
            Flavor::Mariadb => self.catalog.describe(self.logged_name).await?.columns,
            Flavor::Mysql => Vec::new(),
        };
        for column in &mut map.columns {
            let charset = match column.collation_id {
                Some(id) => self.catalog.charset_of_collation(id).await?,
                None => None,
            };
            let in_catalog = find_column(&catalog_columns, &column.name);
            let catalog_type = in_catalog.and_then(|known| known.column_type.as_ref());
            if column.resolve_type(charset, catalog_type).is_none() {
                return unreadable(format!(
                    "a label of column {} of {name} stands for no Unicode text",
                    column.name
                ));
            }
        }
        let visible_columns = match flavor {
            Flavor::Mariadb => without_hidden_hashes(&map.columns, &catalog_columns),
            Flavor::Mysql => &map.columns,
        };

        let table = self.schema(visible_columns, &map.key);
        let key = KeyColumns::of(&table);
        if key.is_empty() || !self.known_keys.contains(&key) {
            return unreadable(format!(
                "the primary key of {name} has changed to ({}), so its rows would get other \
                 message keys",
                key.joined()
            ));
        }
        Ok(match self.admission.admit(table)? {
            Some(admitted) => TablePlan::Capture(Arc::new(row_plan(map, admitted))),
            None => TablePlan::Ignore,
        })
    }

    /// Returns the table's schema as it was when the rows were written.
    fn schema(&self, visible_columns: &[LoggedColumn<'_>], key: &[usize]) -> Table {
        let logs_whole_rows = self.catalog.server.logs_whole_rows();
        let mut columns = Vec::new();
        for (index, column) in visible_columns.iter().enumerate() {
            columns.push(Column {
                name: column.name.clone(),
                kind: column.column_type.kind(),
                native: column
                    .column_type
                    .native()
                    .or(column.geometry)
                    .unwrap_or_default(),
                nullable: column.nullable,
                in_before_image: logs_whole_rows || key.contains(&index),
            });
        }
        let mut key = key.to_vec();
        key.retain(|&index| index < columns.len());
        Table {
            name: self.enrolled_name.to_owned(),
            columns,
            key,
            complete: true,
            topic: None,
        }
    }
}

fn find_column<'a>(columns: &'a [ColumnDefinition], name: &str) -> Option<&'a ColumnDefinition> {
    columns.iter().find(|column| column.name == name)
}

/// Leaves out the hash columns at the end, unless the catalog shows that the user made them.
fn without_hidden_hashes<'a, 'map>(
    mut columns: &'a [LoggedColumn<'map>],
    catalog_columns: &[ColumnDefinition],
) -> &'a [LoggedColumn<'map>] {
    while let [others @ .., last] = columns
        && last.name.starts_with(HIDDEN_HASH_PREFIX)
        && find_column(catalog_columns, &last.name).is_none()
    {
        columns = others;
    }
    columns
}

fn row_plan(map: TableMap<'_>, admitted: Admitted) -> RowPlan {
    let mut columns = Vec::new();
    for (index, column) in map.columns.into_iter().enumerate() {
        columns.push(PlannedColumn {
            storage: column.storage,
            column_type: column.column_type,
            is_compressed: column.is_compressed,
            // The hidden columns are past the end of this list.
            cell: admitted.cells.get(index).copied().flatten(),
        });
    }
    RowPlan {
        table: admitted.table,
        columns,
    }
}

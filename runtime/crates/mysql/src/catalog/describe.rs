//! Reads the definitions of many tables in a few round trips.

use std::collections::BTreeMap;

use weir_model::Result;

use super::Catalog;
use super::create_table::Constraints;
use super::definition::{self, ColumnDefinition, TableDefinition, UniqueIndex};
use crate::flavor::Flavor;
use crate::sql::with_literals;
use crate::table_name::TableName;
use crate::values::ColumnType;

/// The most tables that one query asks about.
const GROUP_TABLES: usize = 500;

// Each query gives the table's database and name first. `{tables}` stands for the condition.
const COLUMNS: &str = "SELECT table_schema, table_name, column_name, is_nullable, data_type, \
    column_type, character_set_name, collation_name, \
    COALESCE(numeric_precision, datetime_precision, 0), COALESCE(numeric_scale, 0), extra \
    FROM information_schema.columns WHERE {tables} ORDER BY ordinal_position";
const UNIQUE_INDEXES: &str = "SELECT table_schema, table_name, index_name, column_name, sub_part, \
    collation, index_type FROM information_schema.statistics \
    WHERE {tables} AND non_unique = 0 ORDER BY index_name, seq_in_index";
const ROW_COUNTS: &str =
    "SELECT table_schema, table_name, table_rows FROM information_schema.tables WHERE {tables}";
const CASCADES: &str = "SELECT table_schema, table_name, constraint_name \
    FROM (SELECT constraint_schema AS table_schema, table_name, constraint_name \
    FROM information_schema.referential_constraints \
    WHERE delete_rule NOT IN ('RESTRICT', 'NO ACTION') \
    OR update_rule NOT IN ('RESTRICT', 'NO ACTION')) AS cascading WHERE {tables}";

/// The rows that a query gives for each table.
type RowsByTable<const N: usize> = BTreeMap<TableName, Vec<[String; N]>>;

impl Catalog {
    /// Returns the definition of each of the tables. One that is gone has no columns.
    pub async fn describe_all(&mut self, names: &[TableName]) -> Result<Vec<TableDefinition>> {
        let mut columns: RowsByTable<11> = self.rows_about(names, COLUMNS).await?;
        let mut indexes: RowsByTable<7> = self.rows_about(names, UNIQUE_INDEXES).await?;
        // A table that is dropped or renamed between those two queries seems to have no key. In the
        // other order, it has no columns, and so is known to be gone.
        let mut keyless = names.to_vec();
        keyless.retain(|name| columns.contains_key(name) && !indexes.contains_key(name));
        if !keyless.is_empty() {
            indexes.extend(self.rows_about(&keyless, UNIQUE_INDEXES).await?);
            for name in &keyless {
                columns.remove(name);
            }
            columns.extend(self.rows_about(&keyless, COLUMNS).await?);
        }
        let constraints = self.mariadb_constraints(names).await?;
        let mut definitions = Vec::new();
        for (name, constraints) in names.iter().zip(constraints) {
            let column_rows = columns.remove(name).unwrap_or_default();
            let index_rows = indexes.remove(name).unwrap_or_default();
            let rows = column_rows.iter().map(|row| &row[..]);
            let fingerprint = fingerprint(rows.chain(index_rows.iter().map(|row| &row[..])));
            let mut columns = Vec::new();
            for row in column_rows {
                columns.push(self.column(row, &constraints).await?);
            }
            definitions.push(TableDefinition {
                name: name.clone(),
                unique_indexes: unique_indexes(&index_rows, &columns),
                columns,
                cascades: constraints.cascades,
                fingerprint,
            });
        }
        Ok(definitions)
    }

    pub async fn describe(&mut self, name: &TableName) -> Result<TableDefinition> {
        let mut definitions = self.describe_all(std::slice::from_ref(name)).await?;
        Ok(definitions.swap_remove(0))
    }

    /// Returns the server's estimate of each table's rows.
    pub async fn estimate_rows(&mut self, names: &[TableName]) -> Result<Vec<u64>> {
        let counts: RowsByTable<3> = self.rows_about(names, ROW_COUNTS).await?;
        let estimate = |name| counts.get(name)?.first()?[2].parse().ok();
        Ok(names
            .iter()
            .map(|name| estimate(name).unwrap_or(0))
            .collect())
    }

    /// Returns each foreign key through which rows of one of the tables change without a trace in
    /// the log, with that table.
    pub async fn unlogged_cascades(
        &mut self,
        tables: &[&TableDefinition],
    ) -> Result<Vec<(TableName, String)>> {
        let mut found = Vec::new();
        if self.server.flavor == Flavor::Mariadb {
            for table in tables {
                for constraint in &table.cascades {
                    found.push((table.name.clone(), constraint.clone()));
                }
            }
        } else if !self.server.logs_cascades() {
            let names: Vec<_> = tables.iter().map(|table| table.name.clone()).collect();
            let mut cascades: RowsByTable<3> = self.rows_about(&names, CASCADES).await?;
            for name in names {
                for [_, _, constraint] in cascades.remove(&name).unwrap_or_default() {
                    found.push((name.clone(), constraint));
                }
            }
        }
        Ok(found)
    }

    /// MariaDB's catalog hides a table's constraints from a user who may only read it, and
    /// `SHOW CREATE TABLE` does not. One who may read only some columns sees them in neither.
    async fn mariadb_constraints(&mut self, names: &[TableName]) -> Result<Vec<Constraints>> {
        if self.server.flavor == Flavor::Mysql {
            return Ok(vec![Constraints::default(); names.len()]);
        }
        let show = |name: &TableName| format!("SHOW CREATE TABLE {}", name.quoted());
        let statements: Vec<_> = names.iter().map(show).collect();
        let mut all = Vec::new();
        for answer in self.connection.try_each(&statements).await? {
            let rows = match answer {
                Err(failure) if failure.error.is_retryable() => return Err(failure.error),
                answer => answer.unwrap_or_default(),
            };
            let statement = rows.first().and_then(|row| row.get(1));
            all.push(Constraints::parse(statement.map_or("", String::as_str)));
        }
        Ok(all)
    }

    async fn column(
        &mut self,
        row: [String; 11],
        constraints: &Constraints,
    ) -> Result<ColumnDefinition> {
        let [
            _database,
            _table,
            name,
            nullable,
            data_type,
            declared_type,
            charset_name,
            collation,
            precision,
            scale,
            extra,
        ] = row;
        let precision = precision.parse().unwrap_or(0);
        let scale = scale.parse().unwrap_or(0);
        let has_json_check = constraints.json_columns.contains(&name);
        // Some servers give these types a character set too.
        let is_text = !matches!(data_type.as_str(), "json" | "uuid" | "inet4" | "inet6");
        let charset = self.charsets.named(&mut self.connection, &charset_name);
        let column_type = match charset.await? {
            Some(charset) if has_json_check => Some(ColumnType::JsonText(charset)),
            Some(charset) if is_text => Some(ColumnType::Text(charset)),
            _ => definition::non_text_type(&data_type, &declared_type, precision, scale),
        };
        Ok(ColumnDefinition {
            name,
            nullable: nullable == "YES",
            is_auto_increment: extra.contains("auto_increment"),
            column_type,
            declared_type,
            charset_name,
            collation,
        })
    }

    /// The catalog can compare names without regard to case where the server tells them apart, so
    /// the result may have further tables.
    async fn rows_about<const N: usize>(
        &mut self,
        names: &[TableName],
        query: &'static str,
    ) -> Result<RowsByTable<N>> {
        let mut by_table = RowsByTable::new();
        for group in names.chunks(GROUP_TABLES) {
            let (statement, parameters) = about(group, query);
            let mut of_group = RowsByTable::new();
            for row in self
                .connection
                .rows_with::<N>(&statement, &parameters)
                .await?
            {
                let name = TableName::new(&row[0], &row[1]);
                of_group.entry(name).or_default().push(row);
            }
            by_table.append(&mut of_group);
        }
        Ok(by_table)
    }
}

impl TableDefinition {
    /// Returns the statements whose rows, in this order, [`Self::is_shown_by`] takes.
    pub fn checking_statements(&self) -> [String; 2] {
        [COLUMNS, UNIQUE_INDEXES].map(|query| {
            let (statement, parameters) = about(std::slice::from_ref(&self.name), query);
            with_literals(&statement, &parameters)
        })
    }

    /// Returns whether the table is still defined as it was.
    pub fn is_shown_by(&self, rows: &[Vec<String>]) -> bool {
        let name = [self.name.database.clone(), self.name.table.clone()];
        let own_rows = rows.iter().filter(|row| row.starts_with(&name));
        fingerprint(own_rows.map(Vec::as_slice)) == self.fingerprint
    }
}

/// Returns a query with its condition for these tables, and the parameters of that.
fn about<'a>(names: &'a [TableName], query: &'static str) -> (String, Vec<&'a str>) {
    let mut conditions = Vec::new();
    let mut parameters = Vec::new();
    for group in names.chunk_by(|one, next| one.database == next.database) {
        parameters.push(group[0].database.as_str());
        parameters.extend(group.iter().map(|name| name.table.as_str()));
        // Only from an equality does MariaDB see that it need not list the database.
        conditions.push(match group.len() {
            1 => "table_schema = ? AND table_name = ?".to_owned(),
            count => {
                let placeholders = vec!["?"; count].join(", ");
                format!("table_schema = ? AND table_name IN ({placeholders})")
            }
        });
    }
    let condition = format!("({})", conditions.join(" OR "));
    (query.replace("{tables}", &condition), parameters)
}

fn fingerprint<'a>(rows: impl Iterator<Item = &'a [String]>) -> [u8; 32] {
    let mut digest = openssl::sha::Sha256::new();
    for cell in rows.flatten() {
        digest.update(cell.as_bytes());
        digest.update(b"\0");
    }
    digest.finish()
}

/// Leaves out an index on an expression, or on a column that the user may not see.
fn unique_indexes(rows: &[[String; 7]], columns: &[ColumnDefinition]) -> Vec<UniqueIndex> {
    let mut indexes = Vec::new();
    for parts in rows.chunk_by(|one, next| one[2] == next[2]) {
        let mut index = UniqueIndex {
            is_primary: parts[0][2] == "PRIMARY",
            columns: Vec::new(),
            is_ordered: true,
        };
        for [_, _, _, name, prefix_length, direction, index_type] in parts {
            let position = columns.iter().position(|column| column.name == *name);
            index.columns.extend(position);
            if !prefix_length.is_empty() || direction != "A" || index_type == "HASH" {
                index.is_ordered = false;
            }
        }
        if index.columns.len() == parts.len() {
            indexes.push(index);
        }
    }
    indexes
}

//! The queries that read a table's rows, whole or by ranges of its primary key.
//!
//! Rows must come as text, which tokio-postgres offers only for a query without parameters. So the
//! bounds of a range are written into the query, as escaped literals.

use serde::Deserialize;
use weir_model::{KeyRange, Result};

use crate::catalog::{PublicationEntry, TableDefinition, Types};
use crate::cells::texts_at;
use crate::connection::{Parameter, QueryConnection, identifier, literal};
use crate::layout::Layout;

/// About this many keys are sampled to find where to cut a table.
const SAMPLED_ROWS: f64 = 20_000.0;

/// `$1` is the table, and `$2` holds the base types of its key's columns.
const READ_KEY_ORDER: &str = "
    SELECT opcnamespace::regnamespace::text AS operator_schema,
           format_type(base, -1) AS base_type,
           indcollation[place - 1]::int8 AS collation
    FROM pg_index, unnest($2) WITH ORDINALITY key(base, place), pg_opclass
    WHERE indrelid = $1 AND indisprimary AND pg_opclass.oid = indclass[place - 1]
    ORDER BY place";

/// How a key column compares in the primary key's index.
#[derive(Deserialize)]
struct ColumnOrder {
    /// The session's search path is empty. Without this schema, a type from an extension could be
    /// compared as some built-in type, in another order than it is sorted in.
    operator_schema: String,
    /// The column's type, under any domains.
    base_type: String,
    collation: u32,
}

struct KeyColumn {
    quoted_name: String,
    order: ColumnOrder,
}

/// One end of a range of keys, as the operators that compare a key with it.
#[derive(Clone, Copy)]
struct Bound {
    /// A key is inside the range if its first column that differs from the bound's compares so.
    differing: &'static str,
    /// The operator for the last column, which decides whether the bound itself is inside.
    last: &'static str,
}

const AFTER: Bound = Bound {
    differing: ">",
    last: ">",
};
const THROUGH: Bound = Bound {
    differing: "<",
    last: "<=",
};

/// Writes the queries for one table.
pub struct TableQuery {
    /// Reads the rows that the queries return.
    pub layout: Layout,
    from: String,
    /// The publication's row filter.
    filter: String,
    /// This is empty until [`TableQuery::order_by_key`] is called.
    key: Vec<KeyColumn>,
}

impl TableQuery {
    pub fn new(table: &TableDefinition, layout: Layout) -> Self {
        // A partitioned table has no rows of its own. Any other table may be inherited from, and
        // the rows of its children are not its own.
        let only = if table.is_partitioned { "" } else { "ONLY " };
        Self {
            layout: layout.for_query(),
            from: format!("{only}{}", table.quoted_name()),
            filter: "true".to_owned(),
            key: Vec::new(),
        }
    }

    /// Leaves out the rows that the table's entry in the publication leaves out of the stream.
    pub async fn filter_like(
        &mut self,
        connection: &mut QueryConnection,
        entry: &PublicationEntry,
    ) -> Result<()> {
        if let Some(filter) = entry.row_filter(connection).await? {
            self.filter = filter;
        }
        Ok(())
    }

    /// Prepares for reading by ranges. Returns a text that changes whenever the keys' order does,
    /// which the checkpoint stores.
    pub async fn order_by_key(
        &mut self,
        connection: &mut QueryConnection,
        table: &TableDefinition,
        types: &Types,
    ) -> Result<String> {
        let base_types: Vec<_> = table
            .key_columns()
            .map(|column| types.base(column.type_oid))
            .collect();
        let parameters = [Parameter::Oid(table.oid), Parameter::Oids(&base_types)];
        let orders: Vec<ColumnOrder> = connection.records(READ_KEY_ORDER, &parameters).await?;
        let mut description = Vec::new();
        for (column, order) in table.key_columns().zip(orders) {
            let number = column.number;
            description.push(format!("{number} {} {}", order.base_type, order.collation));
            self.key.push(KeyColumn {
                quoted_name: identifier(&column.name),
                order,
            });
        }
        Ok(description.join(", "))
    }

    /// Returns the query for any `rows` rows.
    pub fn limited(&self, rows: usize) -> String {
        format!("{} LIMIT {rows}", self.select())
    }

    /// Returns the query for the rows of a range, in key order.
    pub fn ranged(&self, range: &KeyRange) -> String {
        let mut sql = self.select();
        if let Some(values) = &range.after {
            sql += &format!(" AND {}", self.key_condition(AFTER, values));
        }
        if let Some(values) = &range.through {
            sql += &format!(" AND {}", self.key_condition(THROUGH, values));
        }
        format!("{sql} ORDER BY {}", self.key_list())
    }

    /// Returns the planner's guess at how many rows a range has.
    pub async fn estimate(
        &self,
        connection: &mut QueryConnection,
        range: &KeyRange,
    ) -> Result<u64> {
        let sql = format!("EXPLAIN (FORMAT JSON) {}", self.ranged(range));
        let plan = texts(connection, &sql).await?.concat().concat();
        let plan: serde_json::Value = serde_json::from_str(&plan).unwrap_or_default();
        Ok(plan[0]["Plan"]["Plan Rows"].as_f64().unwrap_or(0.0) as u64)
    }

    /// Returns keys that cut a table of about `rows` rows into `parts` of about equal size, in
    /// ascending order.
    pub async fn cuts(
        &self,
        connection: &mut QueryConnection,
        rows: u64,
        parts: u64,
    ) -> Result<Vec<Vec<String>>> {
        if parts < 2 {
            return Ok(Vec::new());
        }
        let key = self.key_list();
        // The key's own names could clash with `place` and `total`.
        let aliases: Vec<_> = (0..self.key.len())
            .map(|index| format!("k{index}"))
            .collect();
        let aliases = aliases.join(", ");
        let percent = (100.0 * SAMPLED_ROWS / rows as f64).min(100.0);
        let sql = format!(
            "SELECT {aliases} FROM (
                 SELECT {key}, row_number() OVER (ORDER BY {key}), count(*) OVER ()
                 FROM {} TABLESAMPLE SYSTEM ({percent})
             ) sample({aliases}, place, total)
             WHERE place % (total / {parts} + 1) = 0 ORDER BY place",
            self.from
        );
        texts(connection, &sql).await
    }

    fn select(&self) -> String {
        let columns = &self.layout.table.columns;
        let names: Vec<_> = columns
            .iter()
            .map(|column| identifier(&column.name))
            .collect();
        let names = names.join(", ");
        format!("SELECT {names} FROM {} WHERE ({})", self.from, self.filter)
    }

    fn key_list(&self) -> String {
        let names: Vec<_> = self.key.iter().map(|key| &*key.quoted_name).collect();
        names.join(", ")
    }

    /// Returns the condition that a row's key lies on the inner side of the bound at `values`.
    fn key_condition(&self, bound: Bound, values: &[String]) -> String {
        let mut comparisons = Vec::new();
        for (column, value) in self.key.iter().zip(values) {
            let base_type = &column.order.base_type;
            comparisons.push(Comparison {
                column: format!("{}::{base_type}", column.quoted_name),
                schema: &column.order.operator_schema,
                value: format!("{}::{base_type}", literal(value)),
            });
        }
        let Some((last, earlier)) = comparisons.split_last() else {
            return "true".to_owned();
        };
        // A row comparison is the form that an index serves best, but it names only one schema.
        if earlier.iter().all(|other| other.schema == last.schema) {
            let columns: Vec<_> = comparisons.iter().map(|each| &*each.column).collect();
            let values: Vec<_> = comparisons.iter().map(|each| &*each.value).collect();
            let rows = Comparison {
                column: format!("({})", columns.join(", ")),
                schema: last.schema,
                value: format!("({})", values.join(", ")),
            };
            return rows.with(bound.last);
        }
        // Otherwise `(a, b) > (1, 2)` is spelled out as `a >= 1 AND (a > 1 OR b > 2)`.
        let mut condition = last.with(bound.last);
        for comparison in earlier.iter().rev() {
            let or_equal = comparison.with(&format!("{}=", bound.differing));
            let strictly = comparison.with(bound.differing);
            condition = format!("{or_equal} AND ({strictly} OR {condition})");
        }
        condition
    }
}

/// The two sides of a comparison, and the schema of the operator between them.
struct Comparison<'a> {
    column: String,
    schema: &'a str,
    value: String,
}

impl Comparison<'_> {
    fn with(&self, operator: &str) -> String {
        let schema = self.schema;
        format!(
            "{} OPERATOR({schema}.{operator}) {}",
            self.column, self.value
        )
    }
}

/// Returns all rows of a query, as the texts that PostgreSQL prints.
async fn texts(connection: &mut QueryConnection, sql: &str) -> Result<Vec<Vec<String>>> {
    let mut rows = connection.text_rows(sql).await?;
    let mut texts = Vec::new();
    while let Some(row) = rows.next().await? {
        texts.push(texts_at(&row, 0..row.len())?);
    }
    Ok(texts)
}

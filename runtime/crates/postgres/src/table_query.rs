//! The queries that read a table's rows: whole, by ranges of its key, or one by one.
//!
//! Rows must come as text, which tokio-postgres offers only for a query without parameters. So
//! keys are written into the query, as escaped literals.

use weir_database::{Key, Setback};
use weir_model::KeyRange;

use crate::catalog::{TableDefinition, Types};
use crate::connection::{PgError, QueryConnection, TextRows, identifier, literal, sqlstate};
use crate::layout::Layout;

/// About this many keys are sampled to find where to cut a table.
const SAMPLED_ROWS: f64 = 20_000.0;

/// A column of the index that the rows are ordered by.
struct OrderColumn {
    quoted_name: String,
    /// Its cell in a row of the layout.
    cell: usize,
    operator_schema: String,
    /// The column's type, under any domains.
    base_type: String,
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

/// Writes the queries for one table, as it was defined when this was made.
pub struct TableQuery {
    /// Reads the rows that the queries return.
    pub layout: Layout,
    from: String,
    /// What the rows must meet: the publication's row filter, and the operator's condition.
    filter: String,
    /// This is empty if no index gives the rows in the order of their key.
    order: Vec<OrderColumn>,
    /// A text that changes whenever the keys' order does, which the checkpoint stores.
    key_order: String,
    /// A statement that fails unless the table is still as it was defined.
    check: String,
}

impl TableQuery {
    pub fn new(table: &TableDefinition, layout: Layout, types: &Types) -> Self {
        // A partitioned table has no rows of its own. Any other table may be inherited from, and
        // the rows of its children are not its own.
        let only = if table.is_partitioned { "" } else { "ONLY " };
        let mut query = Self {
            layout: layout.for_query(),
            from: format!("{only}{}", table.quoted_name()),
            filter: "true".to_owned(),
            order: Vec::new(),
            key_order: String::new(),
            check: check_statement(table),
        };
        if query.order_by_key(table, types).is_none() {
            query.order.clear();
        }
        query
    }

    fn order_by_key(&mut self, table: &TableDefinition, types: &Types) -> Option<()> {
        let mut description = Vec::new();
        for part in &table.key_index()?.columns {
            let column = table.numbered_column(part.number)?;
            let base_type = types.base_name(column.type_oid)?;
            description.push(format!("{} {base_type} {}", part.number, part.collation));
            self.order.push(OrderColumn {
                quoted_name: identifier(&column.name),
                cell: self.layout.table.position(&column.name)?,
                operator_schema: part.operator_schema.clone(),
                base_type: base_type.to_owned(),
            });
        }
        self.key_order = description.join(", ");
        Some(())
    }

    /// Leaves out the rows that do not meet an SQL condition, which may end in a comment.
    pub fn restrict(&mut self, condition: &str) {
        self.filter += &format!(" AND ({condition}\n)");
    }

    pub fn key_order(&self) -> Option<&str> {
        (!self.order.is_empty()).then_some(&self.key_order)
    }

    /// Returns the cells whose values make up a bound of a range.
    pub fn order_cells(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|column| column.cell)
    }

    /// Starts `statements` once the table is locked against DDL and known to be unchanged, all in
    /// one round trip. They follow `opening` in the same transaction.
    pub async fn start<'a>(
        &self,
        connection: &'a mut QueryConnection,
        opening: &str,
        statements: &str,
    ) -> Result<TextRows<'a>, StartError> {
        // Unlike LOCK TABLE, a query needs no right to columns that stay out.
        let lock = format!("SELECT {} FROM {} LIMIT 0", self.column_list(), self.from);
        let sql = format!("{opening}{lock}; {}; {statements}", self.check);
        let mut rows = connection.text_rows(&sql).await.map_err(StartError)?;
        rows.next().await.map_err(StartError)?;
        Ok(rows)
    }

    /// Returns the query for the rows of a range, in key order if there is one.
    pub fn ranged(&self, range: &KeyRange, limit: Option<u64>) -> String {
        let columns = self.column_list();
        let mut sql = format!("SELECT {columns} FROM {} WHERE {}", self.from, self.filter);
        if let Some(values) = &range.after {
            sql += &format!(" AND {}", self.key_condition(AFTER, values));
        }
        if let Some(values) = &range.through {
            sql += &format!(" AND {}", self.key_condition(THROUGH, values));
        }
        if !self.order.is_empty() {
            sql += &format!(" ORDER BY {}", self.key_list());
        }
        if let Some(rows) = limit {
            sql += &format!(" LIMIT {rows}");
        }
        sql
    }

    /// Returns the query for the greatest key.
    pub fn last_key(&self) -> String {
        let descending = |column: &OrderColumn| format!("{} DESC", column.quoted_name);
        let order: Vec<_> = self.order.iter().map(descending).collect();
        let order = order.join(", ");
        let key = self.key_list();
        format!("SELECT {key} FROM {} ORDER BY {order} LIMIT 1", self.from)
    }

    /// Returns the query for ascending keys that cut a table of about `rows` rows into `parts` of
    /// about equal size.
    pub fn cuts(&self, rows: u64, parts: u64) -> String {
        let key = self.key_list();
        // The key's own names could clash with `place` and `total`.
        let aliases: Vec<_> = (0..self.order.len())
            .map(|index| format!("k{index}"))
            .collect();
        let aliases = aliases.join(", ");
        let percent = (100.0 * SAMPLED_ROWS / rows as f64).min(100.0);
        format!(
            "SELECT {aliases} FROM (
                 SELECT {key}, row_number() OVER (ORDER BY {key}), count(*) OVER ()
                 FROM {} TABLESAMPLE SYSTEM ({percent})
             ) sample({aliases}, place, total)
             WHERE place % (total / {parts} + 1) = 0 ORDER BY place",
            self.from
        )
    }

    /// Returns the query for `label` and some columns of the row whose key's columns have these
    /// names and values.
    pub fn one_row(&self, label: usize, columns: &[&str], key: &[&str], values: &Key) -> String {
        let mut conditions = Vec::new();
        for (name, value) in key.iter().zip(values) {
            let name = identifier(name);
            let indexed = self.order.iter().find(|column| column.quoted_name == name);
            conditions.push(match indexed {
                Some(column) => Comparison::of(column, value).with("="),
                None => format!("{name} = {}", literal(value)),
            });
        }
        let columns: Vec<_> = columns.iter().map(|name| identifier(name)).collect();
        format!(
            "SELECT {label}, {} FROM {} WHERE {} AND {} LIMIT 1",
            columns.join(", "),
            self.from,
            self.filter,
            conditions.join(" AND ")
        )
    }

    /// Returns a query that needs the right to these columns, and gives no row.
    pub fn no_rows(&self, columns: &[&str]) -> String {
        let columns: Vec<_> = columns.iter().map(|name| identifier(name)).collect();
        format!("SELECT {} FROM {} LIMIT 0", columns.join(", "), self.from)
    }

    fn column_list(&self) -> String {
        let columns = self.layout.table.columns.iter();
        let names: Vec<_> = columns.map(|column| identifier(&column.name)).collect();
        names.join(", ")
    }

    fn key_list(&self) -> String {
        let names: Vec<_> = self.order.iter().map(|key| &*key.quoted_name).collect();
        names.join(", ")
    }

    /// Returns the condition that a row's key lies on the inner side of the bound at `values`.
    fn key_condition(&self, bound: Bound, values: &[String]) -> String {
        let mut comparisons = Vec::new();
        for (column, value) in self.order.iter().zip(values) {
            comparisons.push(Comparison::of(column, value));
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

impl<'a> Comparison<'a> {
    fn of(column: &'a OrderColumn, value: &str) -> Self {
        let base_type = &column.base_type;
        Self {
            column: format!("{}::{base_type}", column.quoted_name),
            schema: &column.operator_schema,
            value: format!("{}::{base_type}", literal(value)),
        }
    }

    fn with(&self, operator: &str) -> String {
        let schema = self.schema;
        format!(
            "{} OPERATOR({schema}.{operator}) {}",
            self.column, self.value
        )
    }
}

/// Returns a statement that gives one row if the table is as it was defined. Otherwise it divides
/// by zero, which keeps the statements after it from running.
///
/// Under an exported snapshot, the catalog's tables show the past, while a query's names mean what
/// they do at present, and a table that was rewritten since reads as empty with no error. So the
/// names and the files are asked of functions, which see the present.
fn check_statement(table: &TableDefinition) -> String {
    let list = |items: Vec<String>| items.join(", ");
    let columns = || table.columns.iter();
    let names = list(columns().map(|column| literal(&column.name)).collect());
    let versions = list(
        columns()
            .map(|column| column.altered_by.to_string())
            .collect(),
    );
    let parts = list(
        table
            .parts
            .iter()
            .map(|part| part.oid.to_string())
            .collect(),
    );
    let name = literal(&table.quoted_name());
    let oid = table.oid;
    format!(
        "SELECT 1 / ((
             {name}::regclass::oid = {oid}
             AND array_agg((pg_identify_object_as_address('pg_class'::regclass, attrelid, attnum))
                           .object_names[3] ORDER BY attnum) = ARRAY[{names}]::text[]
             AND array_agg(xmin::text::int8 ORDER BY attnum) = ARRAY[{versions}]::int8[]
             AND NOT EXISTS (
                 SELECT FROM pg_class WHERE oid = ANY (ARRAY[{parts}]::oid[]) AND relkind = 'r'
                    AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid))
         ) IS TRUE)::int
         FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped"
    )
}

/// Why [`TableQuery::start`] has failed.
pub struct StartError(pub PgError);

impl StartError {
    pub fn is_altered(&self) -> bool {
        let codes = [
            sqlstate::DIVISION_BY_ZERO,
            sqlstate::UNDEFINED_COLUMN,
            sqlstate::UNDEFINED_TABLE,
            sqlstate::INVALID_SCHEMA_NAME,
        ];
        codes.iter().any(|code| self.0.is(code))
    }

    /// Returns the setback, with `other` for what is not a change of the table.
    pub fn setback(self, other: impl FnOnce(PgError) -> Setback) -> Setback {
        if self.is_altered() {
            Setback::Altered
        } else {
            other(self.0)
        }
    }
}

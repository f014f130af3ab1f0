//! The queries that read a table's rows.

use serde::Deserialize;
use weir_model::{KeyRange, Result};

use super::catalog::{Described, joined, list};
use super::layout::Layout;
use super::types::Types;
use super::wire::{Connection, identifier, literal, unexpected};

/// About this many keys are sampled to find where to cut a table.
const SAMPLED_ROWS: f64 = 20_000.0;

/// How a key column compares in the primary key's index.
#[derive(Deserialize)]
struct Order {
    /// Of its operators. The session's search path is empty, and without the schema a type from an
    /// extension could be compared as some built-in type, in another order than it is sorted in.
    schema: String,
    /// Under any domains.
    base_type: String,
    collation: u32,
}

pub struct Query {
    pub layout: Layout,
    /// A partitioned table has no rows of its own; other tables may have heirs, whose rows are not theirs.
    from: String,
    /// The publication's row filter.
    filter: String,
    key: Vec<(String, Order)>,
}

impl Query {
    pub fn unordered(table: &Described, layout: Layout) -> Self {
        let from = format!(
            "{}{}",
            if table.partitioned { "" } else { "ONLY " },
            table.quoted()
        );
        Self {
            layout: layout.selected(),
            from,
            filter: "true".to_owned(),
            key: Vec::new(),
        }
    }

    /// Adds the row filter of an entry in a publication.
    pub async fn filter(&mut self, connection: &mut Connection, entry: u32) -> Result<()> {
        let sql = format!(
            "SELECT pg_get_expr(prqual, prrelid) FROM pg_publication_rel WHERE oid = {entry}"
        );
        self.filter = connection
            .texts(&sql)
            .await?
            .concat()
            .pop()
            .ok_or_else(|| unexpected("no row filter"))?;
        Ok(())
    }

    /// Prepares for reading by ranges, and returns a text that changes whenever the keys' order does.
    pub async fn order(
        &mut self,
        connection: &mut Connection,
        table: &Described,
        types: &Types,
    ) -> Result<String> {
        let bases: Vec<_> = table
            .key_columns()
            .map(|column| types.base(column.type_oid))
            .collect();
        let sql = format!(
            "SELECT opcnamespace::regnamespace::text AS schema, format_type(base, -1) AS base_type,
                    indcollation[place - 1]::int8 AS collation
             FROM pg_index, unnest({}) WITH ORDINALITY key(base, place), pg_opclass
             WHERE indrelid = {} AND indisprimary AND pg_opclass.oid = indclass[place - 1] ORDER BY place",
            list(&bases),
            table.oid
        );
        let orders: Vec<Order> = connection.query(&sql).await?;
        let parts = table
            .key
            .iter()
            .zip(&orders)
            .map(|(number, o)| format!("{number} {} {}", o.base_type, o.collation));
        let description = joined(parts);
        self.key = self
            .layout
            .table
            .key_names()
            .map(identifier)
            .zip(orders)
            .collect();
        Ok(description)
    }

    pub fn limited(&self, rows: usize) -> String {
        format!("{} LIMIT {rows}", self.select())
    }

    pub fn ranged(&self, range: &KeyRange) -> String {
        let mut sql = self.select();
        for (bound, strictly, last) in [(&range.after, ">", ">"), (&range.through, "<", "<=")] {
            sql.extend(
                bound
                    .as_ref()
                    .map(|values| format!(" AND {}", self.compare(values, strictly, last))),
            );
        }
        format!("{sql} ORDER BY {}", self.key_list())
    }

    /// The planner's guess at how many rows a range has.
    pub async fn estimate(&self, connection: &mut Connection, range: &KeyRange) -> Result<u64> {
        let plan = connection
            .texts(&format!("EXPLAIN (FORMAT JSON) {}", self.ranged(range)))
            .await?
            .concat()
            .concat();
        let plan: serde_json::Value = serde_json::from_str(&plan).unwrap_or_default();
        Ok(plan[0]["Plan"]["Plan Rows"].as_f64().unwrap_or(0.0) as u64)
    }

    /// Keys that cut a table of about `rows` rows into `parts` of about equal size, in order.
    pub async fn cuts(
        &self,
        connection: &mut Connection,
        rows: u64,
        parts: u64,
    ) -> Result<Vec<Vec<String>>> {
        if parts < 2 {
            return Ok(Vec::new());
        }
        let (key, names) = (
            self.key_list(),
            joined((0..self.key.len()).map(|index| format!("k{index}"))),
        );
        let percent = (100.0 * SAMPLED_ROWS / rows as f64).min(100.0);
        let sql = format!(
            "SELECT {names} FROM (
                 SELECT {key}, row_number() OVER (ORDER BY {key}), count(*) OVER ()
                 FROM {} TABLESAMPLE SYSTEM ({percent})
             ) sample({names}, place, total)
             WHERE place % (total / {parts} + 1) = 0 ORDER BY place",
            self.from
        );
        Ok(connection.texts(&sql).await?)
    }

    fn select(&self) -> String {
        let columns = joined(
            self.layout
                .table
                .columns
                .iter()
                .map(|column| identifier(&column.name)),
        );
        format!(
            "SELECT {columns} FROM {} WHERE ({})",
            self.from, self.filter
        )
    }

    fn key_list(&self) -> String {
        joined(self.key.iter().map(|(name, _)| name.clone()))
    }

    /// Compares the key with `values`: by `strictly` until they are equal up to the last column.
    fn compare(&self, values: &[String], strictly: &str, last: &str) -> String {
        let sides = self.key.iter().zip(values).map(
            |(
                (
                    name,
                    Order {
                        schema, base_type, ..
                    },
                ),
                value,
            )| {
                (
                    format!("{name}::{base_type}"),
                    schema,
                    format!("{}::{base_type}", literal(value)),
                )
            },
        );
        let sides: Vec<_> = sides.collect();
        let Some(((_, schema, _), others)) = sides.split_first() else {
            return "true".to_owned();
        };
        if others.iter().all(|(_, other, _)| other == schema) {
            // A row comparison is the form that an index serves best, but it names only one schema.
            let (left, right) = (
                sides.iter().map(|side| side.0.clone()),
                sides.iter().map(|side| side.2.clone()),
            );
            return format!(
                "({}) OPERATOR({schema}.{last}) ({})",
                joined(left),
                joined(right)
            );
        }
        sides
            .iter()
            .rev()
            .fold(String::new(), |rest, (left, schema, right)| {
                let test = |operator: &str| format!("{left} OPERATOR({schema}.{operator}) {right}");
                match rest.as_str() {
                    "" => test(last),
                    _ => format!(
                        "{} AND ({} OR {rest})",
                        test(&format!("{strictly}=")),
                        test(strictly)
                    ),
                }
            })
    }
}

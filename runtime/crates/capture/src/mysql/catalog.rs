//! Tables as the server's catalog has them now. The log describes its own rows; this serves the
//! checks at the start, and snapshots.

use weir_model::{Column, Error, Native, Result, Table};

use super::binlog::statement::Name;
use super::values::{Charsets, Form};
use super::wire::{Connection, identifier, literal};

const GEOMETRIES: [&str; 4] = ["geom", "point", "linestring", "polygon"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: Name,
    pub columns: Vec<DescribedColumn>,
    pub key: Vec<usize>,
    /// Whether the key's index gives rows in key order, which a prefix or a descending part does not.
    pub is_ordered: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DescribedColumn {
    pub name: String,
    pub nullable: bool,
    /// `None` for a type that cannot be read.
    pub form: Option<Form>,
    /// As in `CREATE TABLE`.
    pub declared: String,
    pub charset: String,
    pub collation: String,
}

/// Every table and view outside the server's own databases, with its type.
pub async fn list(connection: &mut Connection) -> Result<Vec<(Name, String)>> {
    let sql = "SELECT table_schema, table_name, table_type FROM information_schema.tables \
               WHERE table_schema NOT IN ('mysql', 'information_schema', 'performance_schema', 'sys') ORDER BY 1, 2";
    Ok(connection
        .rows(sql)
        .await?
        .into_iter()
        .map(|[database, table, kind]| ((database, table), kind))
        .collect())
}

/// The catalog compares names without regard to case, even where the server tells them apart.
fn about((database, table): &Name, schema_column: &str) -> String {
    let (database, table) = (literal(database), literal(table));
    format!(
        "{schema_column} = {database} AND table_name = {table} AND CAST(table_name AS BINARY) = {table}"
    )
}

pub fn quoted((database, table): &Name) -> String {
    format!("{}.{}", identifier(database), identifier(table))
}

pub fn dotted((database, table): &Name) -> String {
    format!("{database}.{table}")
}

pub async fn estimate_rows(connection: &mut Connection, name: &Name) -> Result<u64> {
    // The catalog's own figure can be a day old.
    let plan = connection
        .texts(&format!(
            "EXPLAIN FORMAT=TRADITIONAL SELECT 1 FROM {}",
            quoted(name)
        ))
        .await?;
    let column = if connection.is_mariadb { 8 } else { 9 };
    Ok(plan
        .first()
        .and_then(|row| row.get(column)?.parse().ok())
        .unwrap_or(0))
}

/// The foreign keys through which rows of the table change without a trace in the log.
pub async fn cascades(connection: &mut Connection, name: &Name) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT constraint_name FROM information_schema.referential_constraints WHERE {} \
         AND (delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR update_rule NOT IN ('RESTRICT', 'NO ACTION'))",
        about(name, "constraint_schema")
    );
    Ok(connection
        .rows(&sql)
        .await?
        .into_iter()
        .map(|[name]| name)
        .collect())
}

impl Described {
    /// A table that is gone has no columns.
    pub async fn read(
        connection: &mut Connection,
        charsets: &mut Charsets,
        name: &Name,
    ) -> Result<Self> {
        let sql = format!(
            "SELECT column_name, is_nullable, data_type, column_type, character_set_name, collation_name, \
                    COALESCE(numeric_precision, datetime_precision, 0), COALESCE(numeric_scale, 0) \
             FROM information_schema.columns WHERE {} ORDER BY ordinal_position",
            about(name, "table_schema")
        );
        let listed = connection.rows(&sql).await?;
        // MariaDB's JSON is text with this check.
        let checks = format!(
            "SELECT check_clause FROM information_schema.check_constraints WHERE {}",
            about(name, "constraint_schema")
        );
        let checks = if connection.is_mariadb {
            connection.rows(&checks).await?
        } else {
            Vec::new()
        };
        let mut columns = Vec::new();
        for [
            name,
            nullable,
            kind,
            declared,
            charset,
            collation,
            precision,
            scale,
        ] in listed
        {
            let [precision, scale] = [precision, scale].map(|number| number.parse().unwrap_or(0));
            let form = match charsets.named(connection, &charset).await? {
                Some(charset)
                    if checks.contains(&[format!("json_valid({})", identifier(&name))]) =>
                {
                    Some(Form::JsonText(charset))
                }
                Some(charset) if kind != "json" && !kind.starts_with("inet") && kind != "uuid" => {
                    Some(Form::Text(charset))
                }
                _ => form(&kind, &declared, precision, scale),
            };
            columns.push(DescribedColumn {
                name,
                nullable: nullable == "YES",
                form,
                declared,
                charset,
                collation,
            });
        }
        let sql = format!(
            "SELECT column_name, sub_part, collation FROM information_schema.statistics WHERE {} AND index_name = 'PRIMARY' ORDER BY seq_in_index",
            about(name, "table_schema")
        );
        let parts = connection.rows(&sql).await?;
        let key = parts
            .iter()
            .map(|[name, _, _]| columns.iter().position(|column| column.name == *name))
            .collect::<Option<_>>();
        let is_ordered = parts
            .iter()
            .all(|[_, prefix, direction]| prefix.is_empty() && direction == "A");
        Ok(Self {
            name: name.clone(),
            key: key.unwrap_or_default(),
            columns,
            is_ordered,
        })
    }

    pub fn table(&self, logs_whole_rows: bool) -> Result<Table> {
        let name = dotted(&self.name);
        if self.key.is_empty() {
            return Err(
                Error::fatal(format!("{name} has no primary key")).remedy(format!(
                    "ALTER TABLE {} ADD PRIMARY KEY (...); or leave the table out",
                    quoted(&self.name)
                )),
            );
        }
        let column = |(index, column): (usize, &DescribedColumn)| {
            let form = column.form.as_ref().ok_or_else(|| {
                Error::fatal(format!(
                    "column {} of {name} has type {}, which Weir cannot read from the log",
                    column.name, column.declared
                ))
                .remedy(format!(
                    "if it is a time from before MariaDB 10.1: ALTER TABLE {} FORCE;",
                    quoted(&self.name)
                ))
            })?;
            let in_before_image = logs_whole_rows || self.key.contains(&index);
            let native = form.native().unwrap_or(match column.declared.as_str() {
                "point" => Native::Point,
                other
                    if GEOMETRIES.iter().any(|part| other.contains(part))
                        && !other.contains('(') =>
                {
                    Native::Geometry
                }
                _ => Native::Plain,
            });
            Ok(Column {
                name: column.name.clone(),
                kind: form.kind(),
                native,
                nullable: column.nullable,
                in_before_image,
            })
        };
        Ok(Table {
            columns: self
                .columns
                .iter()
                .enumerate()
                .map(column)
                .collect::<Result<_>>()?,
            key: self.key.clone(),
            complete: true,
            topic: None,
            name,
        })
    }
}

/// For a type that is not text.
fn form(kind: &str, declared: &str, precision: usize, scale: usize) -> Option<Form> {
    let integer = |bytes| Form::Integer {
        bytes,
        is_unsigned: declared.contains("unsigned"),
    };
    Some(match kind {
        "tinyint" => integer(1),
        "smallint" => integer(2),
        "mediumint" => integer(3),
        "int" => integer(4),
        "bigint" => integer(8),
        "year" => Form::Year,
        "bit" => Form::Bit { bits: precision },
        "float" => Form::Float,
        "double" => Form::Double,
        "decimal" => Form::Decimal { precision, scale },
        "date" => Form::Date,
        // The log does not say how long these are.
        _ if precision > 0 && declared.contains("mariadb-5.3") => return None,
        "time" => Form::Time(Some(precision)),
        "datetime" => Form::DateTime(Some(precision)),
        "timestamp" => Form::Timestamp(Some(precision)),
        "json" => Form::Json,
        "uuid" => Form::Uuid,
        "inet4" => Form::Inet4,
        "inet6" => Form::Inet6,
        "enum" | "set" => Form::Text(super::values::Charset::Utf8.into()),
        _ if ["binary", "blob", "vector"]
            .iter()
            .chain(&GEOMETRIES)
            .any(|part| kind.contains(part)) =>
        {
            Form::Bytes { least: 0 }
        }
        _ => return None,
    })
}

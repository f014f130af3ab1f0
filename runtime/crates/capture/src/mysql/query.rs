//! The statements that read a table by ranges of its key.
//!
//! A bound holds each key column's bytes in hex, so that none of it is ever read as SQL.

use weir_model::{Error, KeyRange, Result};

use super::catalog::{Described, DescribedColumn, quoted};
use super::values::Form;
use super::wire::{Connection, Row, identifier, literal, unexpected};
use crate::admission::Admitted;

pub struct Query {
    pub described: Described,
    pub admitted: Admitted,
    /// For each selected column.
    pub forms: Vec<Form>,
}

impl Query {
    pub fn new(described: Described, admitted: Admitted) -> Self {
        let forms = described
            .columns
            .iter()
            .zip(&admitted.slots)
            .filter_map(|(column, slot)| slot.and(column.form.clone()))
            .collect();
        Self {
            described,
            admitted,
            forms,
        }
    }

    fn key(&self) -> impl Iterator<Item = &DescribedColumn> + Clone {
        self.described
            .key
            .iter()
            .map(|&index| &self.described.columns[index])
            .filter(|_| self.described.is_ordered)
    }

    /// Says how keys compare. Labels are left out, since they are values.
    pub fn order(&self) -> String {
        let parts: Vec<_> = self
            .key()
            .map(|column| format!("{} {} {}", column.name, column.declared, column.collation))
            .collect();
        hex::encode(&openssl::sha::sha256(parts.join(",").as_bytes())[..8])
    }

    /// Selects the admitted columns, and then the key as a bound has it.
    pub fn rows(&self, range: &KeyRange) -> Result<String> {
        let columns = self
            .admitted
            .table
            .columns
            .iter()
            .zip(&self.forms)
            .map(|(column, form)| form.selected(&identifier(&column.name)));
        self.select(
            &columns.chain(self.key().map(as_bound)).collect::<Vec<_>>(),
            range,
        )
    }

    fn select(&self, columns: &[String], range: &KeyRange) -> Result<String> {
        let mut sql = format!(
            "SELECT {} FROM {}",
            columns.join(", "),
            quoted(&self.described.name)
        );
        if self.described.is_ordered {
            let (after, through) = (
                self.compare(range.after.as_deref(), ">", ">")?,
                self.compare(range.through.as_deref(), "<", "<=")?,
            );
            let order: Vec<_> = self.key().map(|column| identifier(&column.name)).collect();
            sql += &format!(
                " FORCE INDEX (PRIMARY) WHERE {after} AND {through} ORDER BY {}",
                order.join(", ")
            );
        }
        Ok(sql)
    }

    /// Spelled out, since the server uses no index for a comparison of rows. A bound may be a key's start.
    fn compare(&self, bound: Option<&[String]>, beyond: &str, last: &str) -> Result<String> {
        let mut condition = None;
        for (column, value) in self
            .key()
            .zip(bound.unwrap_or_default())
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            let (name, value) = (
                identifier(&column.name),
                from_bound(column, value)
                    .ok_or_else(|| Error::fatal("a snapshot's cursor is malformed"))?,
            );
            condition = Some(match condition {
                None => format!("{name} {last} {value}"),
                Some(rest) => format!("({name} {beyond} {value} OR {name} = {value} AND {rest})"),
            });
        }
        Ok(condition.unwrap_or_else(|| "TRUE".into()))
    }

    /// Reads what is left of a row after its columns.
    pub fn bound(mut row: Row<'_>) -> Result<Vec<String>> {
        let mut bound = Vec::new();
        while !row.0.is_empty() {
            bound.push(hex::encode(row.value()?.ok_or_else(unexpected)?));
        }
        Ok(bound)
    }

    /// Ascending keys that cut a table of about `rows` rows into `parts`.
    pub async fn cuts(
        &self,
        connection: &mut Connection,
        rows: u64,
        parts: u64,
    ) -> Result<Vec<Vec<String>>> {
        let Some(first) = self.key().next().filter(|_| parts > 1) else {
            return Ok(Vec::new());
        };
        if let Some(Form::Integer { .. }) = first.form {
            let sql = format!(
                "SELECT MIN({0}), MAX({0}) FROM {1}",
                identifier(&first.name),
                quoted(&self.described.name)
            );
            let ends = connection
                .rows::<2>(&sql)
                .await?
                .pop()
                .unwrap_or_default()
                .map(|end| end.parse::<i128>().unwrap_or(0));
            // Dense numbers can be cut without reading the table.
            if let [least, most] = ends
                && (rows / 2..rows.saturating_mul(4))
                    .contains(&u64::try_from(most - least).unwrap_or(u64::MAX))
            {
                return Ok((1..parts)
                    .map(|part| {
                        vec![hex::encode(
                            (least + (most - least) * i128::from(part) / i128::from(parts))
                                .to_string(),
                        )]
                    })
                    .collect());
            }
        }
        let (columns, mut cuts): (Vec<_>, Vec<Vec<String>>) =
            (self.key().map(as_bound).collect(), Vec::new());
        for part in 1..parts {
            let rest = KeyRange {
                after: cuts.last().cloned(),
                through: None,
            };
            connection
                .ask(&format!(
                    "{} LIMIT 1 OFFSET {}",
                    self.select(&columns, &rest)?,
                    rows / parts
                ))
                .await?;
            while let Some(row) = connection.row().await? {
                cuts.push(Self::bound(row)?);
            }
            if (cuts.len() as u64) < part {
                break;
            }
        }
        Ok(cuts)
    }
}

/// Enums and sets sort by their numbers, but compare with text as text.
fn is_labelled(column: &DescribedColumn) -> bool {
    column.declared.starts_with("enum") || column.declared.starts_with("set")
}

fn as_bound(column: &DescribedColumn) -> String {
    let name = identifier(&column.name);
    match &column.form {
        _ if is_labelled(column) => format!("CAST({name} AS UNSIGNED)"),
        Some(form @ (Form::Float | Form::Double | Form::Bit { .. })) => form.selected(&name),
        _ => name,
    }
}

fn from_bound(column: &DescribedColumn, value: &str) -> Option<String> {
    let bytes = hex::decode(value).ok()?;
    let number = || {
        String::from_utf8(bytes.clone())
            .ok()
            .filter(|text| text.parse::<f64>().is_ok_and(f64::is_finite))
    };
    match column.form.as_ref()? {
        _ if is_labelled(column) => number(),
        Form::Integer { .. } | Form::Year | Form::Bit { .. } | Form::Decimal { .. } => number(),
        Form::Float | Form::Double => number()?
            .parse::<f64>()
            .ok()
            .map(|number| format!("{number:e}")),
        Form::Text(_) | Form::JsonText(_)
            if column
                .charset
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric()) =>
        {
            Some(format!(
                "_{} X'{value}' COLLATE {}",
                column.charset,
                identifier(&column.collation)
            ))
        }
        Form::Bytes { .. } => Some(format!("X'{value}'")),
        _ => str::from_utf8(&bytes).ok().map(literal),
    }
}

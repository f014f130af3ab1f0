//! Which columns identify a table's rows, by its primary key and the pipeline's `[[table]]`.

use weir_connector::KeyRule;
use weir_database::{KeyOffer, no_key, unknown_key_column};
use weir_model::{Error, Result};

use crate::catalog::{TableDefinition, UniqueIndex};
use crate::server::Server;

/// The key of a table as the catalog defines it.
#[derive(Clone, Debug, Default)]
pub struct TableKey {
    /// The indexes of its columns. An append-only table has none.
    pub columns: Vec<usize>,
    /// The index that keeps it unique, if one does.
    pub index: Option<UniqueIndex>,
}

impl TableKey {
    pub fn choose(
        table: &TableDefinition,
        rule: Option<&KeyRule>,
        server: &Server,
    ) -> Result<Self> {
        let name = table.name.to_string();
        let primary = table.primary_key();
        let mut usable: Vec<_> = table.unique_indexes.iter().collect();
        usable.retain(|index| index.columns.iter().all(|&at| !table.columns[at].nullable));
        usable.sort_by_key(|index| (!index.is_ordered, !index.is_primary, index.columns.len()));
        match (rule, primary) {
            (Some(KeyRule::Columns(wanted)), _) => {
                let names: Vec<&str> = table.columns.iter().map(|column| &*column.name).collect();
                let primary_columns = primary.map_or(&[][..], |index| &index.columns);
                let columns = find_key(&name, wanted, &names, primary_columns, server)?;
                let has_columns = |index: &&UniqueIndex| is_same_set(&index.columns, &columns);
                let index = usable.into_iter().find(has_columns).cloned();
                Ok(Self { columns, index })
            }
            (_, Some(primary)) => Ok(Self {
                columns: primary.columns.clone(),
                index: Some(primary.clone()),
            }),
            (Some(KeyRule::AppendOnly), None) => Ok(Self::default()),
            (None, None) => {
                let name_of = |&at: &usize| table.columns[at].name.clone();
                let offer = usable.first().map(|index| KeyOffer {
                    columns: index.columns.iter().map(name_of).collect(),
                    statement: server.statement_for_whole_rows(),
                });
                Err(no_key(&name, &table.name.quoted(), offer))
            }
        }
    }

    /// Returns whether two rows can share it.
    pub fn is_loose(&self) -> bool {
        !self.columns.is_empty() && self.index.is_none()
    }
}

/// Returns where the columns of a `key` setting are among a table's, if the log has their old values.
pub fn find_key(
    table: &str,
    wanted: &[String],
    columns: &[&str],
    primary_key: &[usize],
    server: &Server,
) -> Result<Vec<usize>> {
    let mut key = Vec::new();
    for name in wanted {
        let is_named = |column: &&str| column.to_lowercase() == name.to_lowercase();
        let Some(index) = columns.iter().position(is_named) else {
            return Err(unknown_key_column(table, name, columns.iter().copied()));
        };
        key.push(index);
    }
    if !key.iter().all(|index| primary_key.contains(index))
        && let Some(statement) = server.statement_for_whole_rows()
    {
        return Err(Error::fatal(format!(
            "the log lacks the old values of the `key` of {table}, since binlog_row_image is not \
             FULL"
        ))
        .remedy(statement));
    }
    Ok(key)
}

fn is_same_set(one: &[usize], other: &[usize]) -> bool {
    one.iter().all(|index| other.contains(index)) && other.iter().all(|index| one.contains(index))
}

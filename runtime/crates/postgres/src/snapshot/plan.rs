//! Plans a group of tables, with a few queries for all of them.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use weir_database::{Setback, SnapshotPlan, WantedTable};
use weir_model::{Result, Table};

use super::condition::{check_condition, settings_for};
use super::reader::{Reader, setback};
use crate::catalog::{TableDefinition, Types};
use crate::checkpoint::TableIdentity;
use crate::connection::Parameter;
use crate::drift::Drift;
use crate::selection::SelectedTable;
use crate::table_query::TableQuery;

/// `$1` holds tables' oids. To measure a table locks it, so one that is locked counts as large.
const MEASURE_TABLES: &str = "
    WITH locked AS MATERIALIZED (
        SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation IS NOT NULL)
    SELECT oid::int8, greatest(reltuples, 0)::int8 AS rows,
           CASE WHEN oid NOT IN (SELECT * FROM locked) THEN pg_relation_size(oid) END AS bytes
    FROM pg_class WHERE oid = ANY ($1)";
/// A smaller table is neither cut nor worth a query to estimate its rows.
const LARGE_TABLE_BYTES: u64 = 1 << 20;

/// What a reader must know about a table.
pub struct TablePlan {
    pub query: TableQuery,
    /// The oids of the table and its partitions.
    pub parts: Vec<u32>,
    /// About how many rows it has, if it is small.
    pub few_rows: Option<u64>,
    /// The statements that must run before the operator's condition, if there is one.
    pub condition_settings: Option<String>,
}

impl SnapshotPlan for TablePlan {
    fn table(&self) -> &Arc<Table> {
        &self.query.layout.table
    }

    fn key_order(&self) -> Option<&str> {
        self.query.key_order()
    }
}

#[derive(Deserialize)]
struct PartSize {
    oid: u32,
    rows: u64,
    bytes: Option<u64>,
}

/// What the catalog says about a group of tables.
struct Group {
    definitions: HashMap<u32, TableDefinition>,
    sizes: HashMap<u32, PartSize>,
    types: Types,
}

impl Reader {
    pub(super) async fn plan_group(
        &mut self,
        tables: &[WantedTable],
    ) -> Result<Vec<Result<TablePlan, Setback>>> {
        let group = self.read_group(tables).await?;
        let selection = self.selection.clone();
        let selected = selection.by_name();
        let mut plans = Vec::new();
        for wanted in tables {
            let plan = match selected.get(wanted.name.as_str()) {
                Some(selected) => self.plan_table(wanted, selected, &group).await,
                None => Err(Setback::Altered),
            };
            plans.push(plan);
        }
        // Under an exported snapshot, the locks would last until the next table is read.
        self.end_statement().await?;
        Ok(plans)
    }

    /// Reads the definitions again, since they may have changed after the tables were selected.
    async fn read_group(&mut self, tables: &[WantedTable]) -> Result<Group> {
        let connection = &mut self.connection;
        let identities = tables
            .iter()
            .filter_map(|table| TableIdentity::of(&table.progress));
        let oids: Vec<_> = identities.map(|identity| identity.table).collect();
        let definitions = TableDefinition::read_all(connection, &oids).await?;

        let mut types = Types::default();
        let type_oids = definitions.iter().flat_map(TableDefinition::type_oids);
        types.learn(connection, type_oids.collect()).await?;

        let parts = definitions.iter().flat_map(|table| &table.parts);
        let parts: Vec<_> = parts.map(|part| part.oid).collect();
        let parameters = [Parameter::Oids(&parts)];
        let sizes: Vec<PartSize> = connection.records(MEASURE_TABLES, &parameters).await?;
        Ok(Group {
            definitions: definitions
                .into_iter()
                .map(|table| (table.oid, table))
                .collect(),
            sizes: sizes.into_iter().map(|size| (size.oid, size)).collect(),
            types,
        })
    }

    async fn plan_table(
        &mut self,
        wanted: &WantedTable,
        selected: &SelectedTable,
        group: &Group,
    ) -> Result<TablePlan, Setback> {
        let table = self.as_it_is_now(wanted, selected, group)?;
        let definition = &table.definition;
        let mut query = TableQuery::new(definition, table.layout.clone(), &group.types);
        if let Some(entry) = &table.entry {
            let filter = entry.row_filter(&mut self.connection).await?;
            query.restrict(filter.as_deref().unwrap_or("true"));
        }
        let mut condition_settings = None;
        if let Some(condition) = &wanted.progress.snapshot_condition {
            let checked = check_condition(&mut self.connection, definition, condition).await;
            checked.map_err(setback)?;
            query.restrict(condition);
            condition_settings = Some(settings_for(definition));
        }
        Ok(TablePlan {
            query,
            parts: definition.parts.iter().map(|part| part.oid).collect(),
            few_rows: few_rows(definition, group),
            condition_settings,
        })
    }

    /// Returns the table with its present definition, if it is still what the checkpoint records.
    fn as_it_is_now(
        &self,
        wanted: &WantedTable,
        selected: &SelectedTable,
        group: &Group,
    ) -> Result<SelectedTable, Setback> {
        let recorded = TableIdentity::of(&wanted.progress).ok_or(Setback::Altered)?;
        let definition = group.definitions.get(&recorded.table);
        let mut definition = definition.ok_or(Setback::Altered)?.clone();
        self.config.apply_key_rule(&mut definition);
        let is_selected = definition.oid == selected.definition.oid;
        if !is_selected || definition.name() != wanted.name || !definition.has_usable_key() {
            return Err(Setback::Altered);
        }
        let layouts = &self.config.layouts;
        let layout = layouts.of_catalog(&definition, selected.column_list(), &group.types)?;
        let table = SelectedTable {
            definition,
            layout: layout.ok_or(Setback::Altered)?,
            ..selected.clone()
        };
        // A transaction on an exported snapshot cannot give a condition one of its own.
        let has_condition = wanted.progress.snapshot_condition.is_some();
        let must_wait = Drift::between(&recorded, &table).must_be_settled();
        if must_wait || (has_condition && self.is_exported()) {
            return Err(Setback::Altered);
        }
        Ok(table)
    }
}

fn few_rows(table: &TableDefinition, group: &Group) -> Option<u64> {
    let mut bytes = 0;
    let mut rows = 0;
    for part in &table.parts {
        let size = group.sizes.get(&part.oid)?;
        bytes += size.bytes?;
        if !table.is_partitioned || part.oid != table.oid {
            rows += size.rows;
        }
    }
    (bytes < LARGE_TABLE_BYTES).then_some(rows)
}

//! The captured tables as one stream knows them, and the plans that it has made for their rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::Mutex;
use weir_connector::Admission;
use weir_model::{Progress, Result, Snapshot, Table};

use super::plan::{Planner, TablePlan};
use crate::binlog::table_map::TableMapHeader;
use crate::catalog::Catalog;
use crate::known_keys::KnownKeys;
use crate::selector::TableSelector;
use crate::survey::SelectedTable;

const MAX_CACHED_PLANS: usize = 20_000;

/// A table that the checkpoint knows.
pub struct EnrolledTable {
    pub name: String,
    pub keys: KnownKeys,
    /// Its schema as it was last seen, in the catalog or in the log.
    pub schema: Option<Arc<Table>>,
    /// Whether all its rows are about to be read, which makes up for changes that cannot be
    /// captured.
    pub awaits_snapshot: bool,
}

/// What a table map turns out to be of.
pub enum Lookup {
    Planned(TablePlan),
    /// The patterns select the table of this folded name, and the catalog has not been asked about
    /// it yet.
    NewTable(String),
}

pub struct StreamTables<'a> {
    pub selector: TableSelector,
    /// The key is the table's folded name.
    pub enrolled: HashMap<String, EnrolledTable>,
    /// The folded names that must not end the stream as new tables.
    pub looked_up: &'a mut HashSet<String>,
    admission: &'a Admission,
    /// The key is a table map's fingerprint.
    plan_cache: HashMap<Vec<u8>, TablePlan>,
}

impl<'a> StreamTables<'a> {
    /// Starts with the tables of `progress`. Those that are still in the catalog are `selected`.
    pub fn new(
        selector: TableSelector,
        admission: &'a Admission,
        progress: &Progress,
        selected: &[SelectedTable],
        looked_up: &'a mut HashSet<String>,
    ) -> Self {
        let mut schemas = HashMap::new();
        for table in selected {
            schemas.insert(table.name(), table.admitted.table.clone());
        }
        let mut enrolled = HashMap::new();
        for (name, known) in progress.tables.iter() {
            let table = EnrolledTable {
                name: name.clone(),
                keys: KnownKeys::of(known),
                schema: schemas.remove(name.as_str()),
                awaits_snapshot: known.snapshot == Snapshot::Wanted,
            };
            enrolled.insert(selector.fold(name), table);
        }
        Self {
            selector,
            enrolled,
            looked_up,
            admission,
            plan_cache: HashMap::new(),
        }
    }

    /// Returns what to do with the rows that follow a table map.
    pub async fn look_up(
        &mut self,
        map: &TableMapHeader<'_>,
        catalog: &Mutex<&mut Catalog>,
    ) -> Result<Lookup> {
        if let Some(plan) = self.plan_cache.get(map.fingerprint) {
            return Ok(Lookup::Planned(plan.clone()));
        }
        let name = map.table_name();
        let folded = self.selector.fold(&name.to_string());
        let plan = if let Some(table) = self.enrolled.get_mut(&folded) {
            let planner = Planner {
                catalog: &mut **catalog.lock().await,
                admission: self.admission,
                logged_name: &name,
                enrolled_name: &table.name,
                known_keys: &table.keys,
            };
            let plan = planner.plan(map.columns).await?;
            if let TablePlan::Capture(rows) = &plan {
                table.schema = Some(rows.table.clone());
            }
            plan
        } else if self.selector.selects(&name) && !self.looked_up.contains(&folded) {
            self.looked_up.insert(folded.clone());
            return Ok(Lookup::NewTable(folded));
        } else {
            TablePlan::Ignore
        };
        if self.plan_cache.len() >= MAX_CACHED_PLANS {
            self.forget_plans();
        }
        self.plan_cache
            .insert(map.fingerprint.to_vec(), plan.clone());
        Ok(Lookup::Planned(plan))
    }

    /// Forgets all plans. After DDL the same table map can need another, since a plan also depends
    /// on the catalog and on which tables exist.
    pub fn forget_plans(&mut self) {
        self.plan_cache.clear();
    }

    /// Returns whether a snapshot is about to make up for a gap in this table, or in any table.
    pub fn awaits_snapshot(&self, table: Option<&str>) -> bool {
        match table {
            Some(name) => {
                let table = self.enrolled.get(&self.selector.fold(name));
                table.is_some_and(|table| table.awaits_snapshot)
            }
            None => self.enrolled.values().all(|table| table.awaits_snapshot),
        }
    }
}

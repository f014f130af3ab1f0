//! Everything that must hold before a run, checked in one pass and without changing anything.

use serde::Deserialize;
use weir_model::{Error, Findings, Result};

use super::lineage::{self, Lineage, fact};
use super::selection::{Selection, Selector};
use super::slot::{START_OVER, Slot};
use super::types::Types;
use super::wire::{Connection, Purpose, identifier, literal};
use crate::snapshot;

/// The connections and what was found through them. Of use for a run only if there was no problem.
pub struct Survey {
    pub catalog: Connection,
    pub replication: Option<(Connection, Lineage)>,
    pub slot: Option<Slot>,
    pub selection: Selection,
    pub types: Types,
}

#[derive(Deserialize)]
struct Server {
    wal_level: String,
    most_senders: u32,
    most_slots: u32,
    slots: u32,
    temporary_slots: u32,
    keep_size: String,
    synchronized_standbys: Option<String>,
    may_create: bool,
}

impl Selector<'_> {
    pub async fn survey(&self, found: &mut Findings) -> Result<Survey> {
        let connector = &self.source.connector;
        let mut catalog = connector.find().await?;
        let (greeting, host) = (&catalog.greeting, &catalog.endpoint.host);
        let (user, database) = (&connector.url.user, &connector.url.database);
        let tls = if greeting.encrypted {
            "with"
        } else {
            "without"
        };
        found.passed.push(format!(
            "PostgreSQL {} at {host}, database {database}, as {user}, {tls} TLS",
            greeting.release
        ));
        let server = read_server(&mut catalog).await?;
        server.check(found);
        let mut replication = found.note(self.open_replication(&catalog).await);
        let mut is_own = true;
        if let Some((connection, lineage)) = &mut replication {
            found.passed.push(format!("user {user} may replicate"));
            let owns = lineage
                .check_owns(self.progress)
                .and_then(|()| lineage::check_names(self.progress, self.names));
            is_own = found.note(owns).is_some();
            if is_own {
                found.note(lineage.check_reaches(connection, self.progress).await);
            }
        }
        // Held against another source, a checkpoint would only add misleading problems.
        let blank = Default::default();
        let this = Selector {
            progress: if is_own { self.progress } else { &blank },
            ..*self
        };
        let (slot, mut types) = (
            Slot::read(&mut catalog, &self.names.slot).await?,
            Types::default(),
        );
        let selection = this.select(&mut catalog, &mut types, found).await?;
        let survey = Survey {
            catalog,
            replication,
            slot,
            selection,
            types,
        };
        if is_own {
            self.check_slot(&survey, &server, found);
            self.check_publication(&survey.selection, found);
            self.check_making(&survey, &server, found);
        }
        Ok(survey)
    }

    async fn open_replication(&self, catalog: &Connection) -> Result<(Connection, Lineage)> {
        let mut connection = self
            .source
            .connector
            .open(&catalog.endpoint, Purpose::Replication)
            .await?;
        let lineage = Lineage::read(&mut connection).await?;
        Ok((connection, lineage))
    }

    fn check_slot(&self, survey: &Survey, server: &Server, found: &mut Findings) {
        let (name, settings) = (&self.names.slot, &self.source.settings);
        let position = lineage::position(self.progress);
        let limit = if server.keep_size == "-1" {
            "without limit".to_owned()
        } else {
            format!("up to {}", server.keep_size)
        };
        match (&survey.slot, position) {
            (None, None) if self.names.trial => found
                .passed
                .push("a temporary slot will be used".to_owned()),
            (None, None) => found
                .passed
                .push(format!("slot {name} will be made, and keep WAL {limit}")),
            (Some(slot), None) if !slot.suitable => {
                let cause =
                    format!("replication slot {name} exists for another database or plug-in");
                found.problems.push(
                    Error::fatal(cause).remedy("give the pipeline another name, or set `slot`"),
                );
            }
            (Some(_), None)
                if !settings.adopt_slot && !self.progress.facts.contains_key(fact::SLOT) =>
            {
                let remedy = format!(
                    "run with the state folder that belongs to it; or set adopt_slot = true in [source] to go on from \
                     where the slot stands; or, if nothing uses it: SELECT pg_drop_replication_slot({});",
                    literal(name)
                );
                let cause =
                    format!("replication slot {name} exists, but this pipeline has no checkpoint");
                found.problems.push(Error::fatal(cause).remedy(remedy));
            }
            (slot, _) => {
                let Some(slot) = found.note(Slot::kept(slot.clone(), name)) else {
                    return;
                };
                match (slot.busy(), position) {
                    // Its user may be this very pipeline, with a newer checkpoint.
                    (Some(busy), _) => found.warnings.push(busy),
                    (None, Some((position, _))) => drop(found.note(slot.check_not_past(position))),
                    (None, None) => {}
                }
                found.passed.push(format!(
                    "slot {name} keeps {} bytes of WAL, and may keep it {limit}",
                    slot.retained_bytes
                ));
            }
        }
        if settings.failover && !self.names.trial {
            let cause = "failover = true has no effect before PostgreSQL 17, or on a standby";
            if !survey.catalog.greeting.has_failover_slots() {
                found.warnings.push(Error::fatal(cause));
            } else if server
                .synchronized_standbys
                .as_ref()
                .is_none_or(String::is_empty)
            {
                let cause =
                    "Weir can get ahead of the standby, and then cannot go on after a failover";
                let remedy = "name the standby's physical slot in synchronized_standby_slots";
                found.warnings.push(Error::fatal(cause).remedy(remedy));
            }
        }
    }

    pub fn check_publication(&self, selection: &Selection, found: &mut Findings) {
        let name = &self.names.publication;
        let now = selection
            .publication
            .as_ref()
            .map(|publication| publication.oid.to_string());
        if self
            .progress
            .facts
            .get(fact::PUBLICATION_ID)
            .is_some_and(|before| Some(before) != now.as_ref())
        {
            let cause = format!(
                "publication {name} was dropped, so changes since then have not been kept for the stream"
            );
            found
                .problems
                .insert(0, Error::fatal(cause).remedy(START_OVER));
        } else if let Some(publication) = &selection.publication {
            publication.check(found);
        }
    }

    /// Checks that the server can make what is missing.
    fn check_making(&self, survey: &Survey, server: &Server, found: &mut Findings) {
        let (selection, greeting, url) = (
            &survey.selection,
            &survey.catalog.greeting,
            &self.source.connector.url,
        );
        let is_due =
            |name, again| snapshot::is_due(self.progress, &self.source.settings, name, again);
        let mut needs_slot = survey.slot.is_none();
        for table in &selection.tables {
            let (name, key) = (table.name(), table.described.key_names().join(", "));
            let due = is_due(name, table.again);
            needs_slot |= due;
            found.passed.push(format!(
                "table {name}, key ({key}){}",
                if due { ", with a snapshot to take" } else { "" }
            ));
        }
        if needs_slot && server.slots >= server.most_slots {
            let cause = format!(
                "all {} replication slots are in use, and one more is needed",
                server.most_slots
            );
            let error = if server.temporary_slots > 0 {
                Error::environment(cause)
            } else {
                Error::fatal(cause)
            };
            found
                .problems
                .push(error.remedy(restart_with("max_replication_slots", server.most_slots + 5)));
        }
        if greeting.standby && (greeting.major < 16 || selection.keeps_publication) {
            // A pipeline that has run here before is probably seeing a failover under way.
            let cause = "the server is a standby";
            let error = if self.progress.position.is_some() {
                Error::environment(cause)
            } else {
                Error::fatal(cause)
            };
            let remedy = "connect to the primary; from PostgreSQL 16 on a standby will do, with `publication` set";
            found.problems.push(error.remedy(remedy));
        }
        if selection.publication.is_some()
            || !selection.keeps_publication
            || self.progress.position.is_some()
        {
            return;
        }
        if survey.slot.as_ref().is_some_and(|slot| slot.suitable) && self.source.settings.adopt_slot
        {
            let cause = format!(
                "slot {} cannot be read with a publication that is made after it",
                self.names.slot
            );
            found.problems.push(
                Error::fatal(cause)
                    .remedy("set `publication` to the one that the slot was used with"),
            );
        } else if !server.may_create && selection.described().all(|table| table.owned) {
            let (database, user) = (identifier(&url.database), identifier(&url.user));
            let otherwise = self
                .source
                .ask_for_publication(selection.described(), greeting.major);
            let remedy = format!("GRANT CREATE ON DATABASE {database} TO {user}; or {otherwise}");
            found.problems.push(
                Error::fatal(format!("user {} may not create a publication", url.user))
                    .remedy(remedy),
            );
        }
    }
}

async fn read_server(catalog: &mut Connection) -> Result<Server> {
    let sql =
        "SELECT current_setting('wal_level') AS wal_level, current_setting('max_wal_senders')::int AS most_senders,
                      current_setting('max_replication_slots')::int AS most_slots,
                      current_setting('max_slot_wal_keep_size') AS keep_size,
                      current_setting('synchronized_standby_slots', true) AS synchronized_standbys,
                      has_database_privilege(current_database(), 'CREATE') AS may_create,
                      count(*) AS slots, count(*) FILTER (WHERE temporary) AS temporary_slots
               FROM pg_replication_slots";
    catalog.query_one(sql).await
}

impl Server {
    fn check(&self, found: &mut Findings) {
        if self.wal_level == "logical" {
            found.passed.push("wal_level is logical".to_owned());
        } else {
            let cause = format!(
                "wal_level is {}, so the log does not hold rows",
                self.wal_level
            );
            found
                .problems
                .push(Error::fatal(cause).remedy(restart_with("wal_level", "logical")));
        }
        if self.most_senders == 0 {
            found.problems.push(
                Error::fatal("max_wal_senders is 0").remedy(restart_with("max_wal_senders", 10)),
            );
        }
    }
}

fn restart_with(setting: &str, value: impl std::fmt::Display) -> String {
    format!("ALTER SYSTEM SET {setting} = {value}; then restart the server")
}

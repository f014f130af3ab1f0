//! Looks the server over and selects the tables. It changes nothing.

use weir_model::{BinlogPosition, Class, Error, Findings, Position, Progress, Result, suggestion};

use super::binlog::place::Place;
use super::binlog::statement::Name;
use super::catalog::{self, Described, dotted, quoted};
use super::server::Server;
use super::values::Charsets;
use super::wire::fault::{CANNOT_DUMP, DENIED_DATABASE, NO_TABLE};
use super::wire::{Connection, Fault, identifier};
use super::{MysqlSource, START_OVER};
use crate::Start;
use crate::admission::Admitted;
use crate::snapshot::is_due;

/// A connection for queries, with what is known about its server.
pub struct Catalog {
    pub connection: Connection,
    pub server: Server,
    pub charsets: Charsets,
}

pub struct Captured {
    pub described: Described,
    pub admitted: Admitted,
    /// Whether the user asked to have it published again.
    pub again: bool,
}

pub struct Surveyor<'a> {
    pub source: &'a MysqlSource,
    pub progress: &'a Progress,
    pub start: &'a Start,
    /// Whether the start-up is over. From then on a new table that cannot be captured is passed over.
    pub running: bool,
}

pub fn position(progress: &Progress) -> Option<&BinlogPosition> {
    if let Some(Position::Mysql(position)) = &progress.position {
        Some(position)
    } else {
        None
    }
}

impl Catalog {
    pub async fn open(source: &MysqlSource) -> Result<Self> {
        let mut connection = source.connect().await?;
        Ok(Self {
            server: Server::read(&mut connection).await?,
            connection,
            charsets: Charsets::default(),
        })
    }
}

impl Surveyor<'_> {
    pub async fn survey(
        &self,
        catalog: &mut Catalog,
        findings: &mut Findings,
    ) -> Result<Vec<Captured>> {
        let Catalog {
            connection, server, ..
        } = catalog;
        server.check_settings(findings);
        findings.note(server.check_replica(connection).await);
        let status = if server.has_log() {
            findings.note(server.log_status(connection).await)
        } else {
            None
        };
        let mut is_own = true;
        if let Some((end, _)) = &status {
            is_own = findings
                .note(self.check_lineage(catalog, end).await)
                .is_some();
        }
        if !self.running && is_own && catalog.server.has_log() {
            findings.note(
                self.check_stream(&catalog.server, status.as_ref().map(|(end, _)| end))
                    .await,
            );
        }
        let tables = self.select(catalog, findings).await?;
        for (database, _) in tables.iter().map(|table| &table.described.name) {
            let lists = |list: &str| list.split(',').any(|listed| listed == database);
            if status.as_ref().is_some_and(|(_, [only, ignored])| {
                lists(ignored) || !(only.is_empty() || lists(only))
            }) {
                findings.problems.push(
                    Error::fatal(format!("the server does not log database {database}"))
                        .remedy("change binlog_do_db or binlog_ignore_db in its option file, and restart it"),
                );
            }
        }
        findings.problems.dedup();
        Ok(tables)
    }

    /// Whether the checkpoint is this server's, or that of one whose transactions it has.
    async fn check_lineage(&self, catalog: &mut Catalog, end: &Place) -> Result<()> {
        let identity = &catalog.server.identity;
        let foreign = |other: &str| {
            Error::fatal(format!("the checkpoint belongs to another source: {other}, not {identity}"))
                .remedy("correct the source URL, or give this pipeline another name or state folder; only with GTIDs can it move to a replica")
        };
        let Some(position) = position(self.progress) else {
            return if *self.progress == Progress::default() {
                Ok(())
            } else {
                Err(foreign("another kind of source"))
            };
        };
        let (done, is_same) = (
            Place::read(&position.place)?,
            position.place.server == *identity,
        );
        let Some((done, has)) = done.gtids.as_ref().zip(end.gtids.as_ref()) else {
            let start = position.rewind.as_ref().unwrap_or(&position.place);
            return match (
                is_same,
                catalog
                    .server
                    .log_after(&mut catalog.connection, start)
                    .await?,
            ) {
                (false, _) => Err(foreign(&position.place.server)),
                (true, None) => Err(Error::fatal(format!(
                    "the server no longer has the log at {start}: it was purged or reset"
                ))
                .remedy(START_OVER)),
                (true, Some(_)) => Ok(()),
            };
        };
        if !is_same && !done.is_related_to(has) {
            return Err(foreign(&position.place.server));
        }
        if !is_same && catalog.server.is_mariadb && !catalog.server.is_read_only() {
            // Strangers share the default domain, so only the servers that wrote its transactions tell them apart.
            let state = catalog
                .connection
                .texts("SELECT @@gtid_binlog_state")
                .await?
                .concat()
                .concat();
            let writers = |gtids: &str| {
                Vec::from_iter(
                    gtids
                        .split(',')
                        .filter_map(|gtid| Some(gtid.rsplit_once('-')?.0.to_owned())),
                )
            };
            if !writers(&done.to_string())
                .iter()
                .any(|writer| writers(&state).contains(writer))
            {
                return Err(foreign(&position.place.server));
            }
        }
        // The log runs a moment ahead of what the server counts as executed.
        if has.includes(done)
            || (is_same
                && done.is_empty() != done.is_related_to(has)
                && end.at.file == position.place.file
                && end.at.offset >= position.place.offset)
        {
            return Ok(());
        }
        let cause = format!("{identity} lacks transactions that have been published");
        Err(match catalog.server.is_read_only() {
            true => Error::environment(format!("{cause}: this replica is behind")),
            false => Error::fatal(format!(
                "{cause}: it was restored from a backup, reset, or promoted while it was behind"
            ))
            .remedy(START_OVER),
        })
    }

    /// Asks for the log as a run would, and reads only the answer.
    async fn check_stream(&self, server: &Server, end: Option<&Place>) -> Result<()> {
        let saved = position(self.progress)
            .map(|position| start_of(position, server))
            .transpose()?;
        let nowhere = Place {
            at: weir_model::BinlogPlace {
                file: "none".into(),
                offset: 4,
                ..Default::default()
            },
            gtids: None,
        };
        let mut connection = self.source.connect().await?;
        server
            .request_log(
                &mut connection,
                saved.as_ref().or(end).unwrap_or(&nowhere),
                0,
            )
            .await?;
        match connection.packets.receive().await? {
            packet @ [0xff, ..] => match Fault::parse(packet) {
                // Without a checkpoint only the right is in question, and a foreign one is reported as such.
                fault
                    if fault.code == CANNOT_DUMP
                        && position(self.progress)
                            .is_none_or(|saved| saved.place.gtids.is_none()) =>
                {
                    Ok(())
                }
                fault => Err(super::stream::refusal(server, fault)),
            },
            _ => Ok(()),
        }
    }

    pub async fn select(
        &self,
        catalog: &mut Catalog,
        findings: &mut Findings,
    ) -> Result<Vec<Captured>> {
        let (listed, patterns) = (
            catalog::list(&mut catalog.connection).await?,
            self.source.patterns(&catalog.server),
        );
        let names: Vec<_> = listed.iter().map(|(name, _)| dotted(name)).collect();
        for pattern in patterns
            .unmatched(names.iter().chain(self.progress.tables.keys()))
            .filter(|_| !self.running)
        {
            let near = suggestion(&pattern, names.iter().map(String::as_str))
                .map(|near| format!("did you mean {near}?"));
            let usual = || {
                "name a table as database.table; one on which the user has no right cannot be seen"
                    .into()
            };
            findings.problems.push(
                Error::fatal(format!("no table matches {pattern}"))
                    .remedy(near.unwrap_or_else(usual)),
            );
        }
        let again = patterns.like(if self.running {
            &[]
        } else {
            &self.start.resnapshot
        });
        let mut tables = Vec::new();
        for (name, kind) in listed.iter().filter(|(name, kind)| {
            patterns.selects(name)
                && (kind.contains("TABLE") || kind.contains("VERSIONED") || patterns.names(name))
        }) {
            match self
                .examine(catalog, name, kind, again.selects(name), findings)
                .await
            {
                Ok(table) => tables.extend(table),
                Err(error) if error.class == Class::Environment => return Err(error),
                Err(error) if self.running && !self.progress.tables.contains_key(&dotted(name)) => {
                    tracing::warn!(
                        "a new table is not captured, and the next start will refuse it: {error}"
                    );
                }
                Err(error) => findings.problems.push(error),
            }
        }
        for pattern in again.unmatched(
            tables
                .iter()
                .map(|table: &Captured| &table.admitted.table.name),
        ) {
            findings.problems.push(Error::usage(format!(
                "--resnapshot {pattern} matches no captured table"
            )));
        }
        Ok(tables)
    }

    async fn examine(
        &self,
        catalog: &mut Catalog,
        name: &Name,
        kind: &str,
        again: bool,
        findings: &mut Findings,
    ) -> Result<Option<Captured>> {
        let (
            Catalog {
                connection,
                server,
                charsets,
            },
            table,
        ) = (catalog, dotted(name));
        match kind {
            "BASE TABLE" => {}
            "SYSTEM VERSIONED" => {
                return Err(Error::fatal(format!(
                    "{table} is system-versioned, so its log does not show what happens to its rows"
                ))
                .remedy(format!(
                    "leave it out, or: ALTER TABLE {} DROP SYSTEM VERSIONING;",
                    quoted(name)
                )));
            }
            _ => {
                return Err(Error::fatal(format!(
                    "{table} is a {}, not a table",
                    kind.to_lowercase()
                ))
                .remedy("capture the tables behind it"));
            }
        }
        let wants_rows = is_due(self.progress, &self.source.settings, &table, again);
        if wants_rows && !server.has_gtids() {
            // A table that is not there shows whether the right is, and locks nothing.
            let probe = connection
                .execute(&format!(
                    "LOCK TABLES {}.`weir: no such table` READ",
                    identifier(&name.0)
                ))
                .await;
            if probe.is_err_and(|fault| fault.code == DENIED_DATABASE) {
                findings.problems.push(
                    Error::fatal(format!(
                        "without GTIDs, a snapshot in {} needs a brief table lock, or it could miss a commit",
                        name.0
                    ))
                    .remedy(format!(
                        "GRANT LOCK TABLES ON {}.* TO {}; or set gtid_mode = ON",
                        identifier(&name.0),
                        server.account
                    )),
                );
            }
        }
        // The catalog hides columns that the user may not read, and a snapshot would lack them.
        if wants_rows && !self.source.settings.admission.is_listed() {
            connection
                .execute(&format!("SELECT * FROM {} LIMIT 0", quoted(name)))
                .await
                .map_err(|fault| unreadable(server, name, fault))?;
        }
        let described = Described::read(connection, charsets, name).await?;
        if described.columns.is_empty() {
            return Err(Error::environment(format!(
                "{table} has just been dropped or renamed"
            )));
        }
        let Some(admitted) = self
            .source
            .settings
            .admission
            .admit(described.table(server.logs_whole_rows())?)?
        else {
            return Ok(None);
        };
        for constraint in if self.running {
            Vec::new()
        } else {
            catalog::cascades(connection, name).await?
        } {
            findings.warnings.push(
                Error::fatal(format!(
                    "foreign key {constraint} changes rows of {table} by cascade, which the log does not show"
                ))
                .remedy("make those changes by statements of their own"),
            );
        }
        Ok(Some(Captured {
            described,
            admitted,
            again,
        }))
    }
}

fn unreadable(server: &Server, name: &Name, fault: Fault) -> Error {
    match fault.code {
        NO_TABLE => Error::environment(fault.error.cause),
        0 => fault.error,
        _ => fault
            .error
            .within(format_args!("cannot read {}", dotted(name)))
            .remedy(format!(
                "GRANT SELECT ON {} TO {};",
                quoted(name),
                server.account
            )),
    }
}

/// Where to ask this server's log for, to go on from a position.
pub fn start_of(position: &BinlogPosition, server: &Server) -> Result<Place> {
    let mut start = Place::read(position.rewind.as_ref().unwrap_or(&position.place))?;
    start.gtids.take_if(|_| !server.has_gtids());
    Ok(start)
}

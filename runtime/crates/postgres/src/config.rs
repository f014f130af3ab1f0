//! The PostgreSQL source: an exact snapshot, then the changes from a logical replication slot.
//!
//! `survey` checks, `setup` makes the publication and slot, `snapshot` and `stream` read, and `run`
//! strings them together and retries. The server is told only of positions that the saved
//! checkpoint holds, so it can always send again whatever a crash has cut off.

mod catalog;
mod decoder;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod layout;
mod lineage;
mod message;
mod monitor;
mod publication;
mod query;
mod relations;
mod removal;
mod rules;
mod run;
mod selection;
mod setup;
mod slot;
mod snapshot;
mod stream;
mod survey;
mod types;
mod values;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use weir_model::{Batch, Error, Findings, Progress, Result, Table};

use self::catalog::Described;
use self::layout::Layouts;
use self::run::Run;
use self::selection::Selector;
use self::wire::{Connector, Host, Url};
use crate::{Feed, SourceSettings, SourceStatus, Start};

/// The server cuts a longer name short.
const LONGEST_NAME: usize = 63;
const MOST_READERS: usize = 64;

pub(crate) struct PostgresSource {
    settings: SourceSettings,
    connector: Connector,
    layouts: Layouts,
    /// The slot of a run that is not a trial.
    slot: String,
}

/// What one run uses on the server.
struct Names {
    slot: String,
    publication: String,
    trial: bool,
}

impl PostgresSource {
    pub fn new(settings: SourceSettings) -> Result<Self> {
        let url = Url::parse(settings.url.expose(), &settings.base, |name| {
            settings
                .access
                .check_variable(name)
                .ok()
                .and_then(|()| std::env::var(name).ok())
        })?;
        let sockets = url.hosts.iter().filter_map(|host| {
            if let Host::Unix(path) = host {
                Some(path)
            } else {
                None
            }
        });
        let files = [&url.ssl_roots, &url.ssl_certificate, &url.ssl_key]
            .into_iter()
            .flatten();
        sockets
            .chain(files)
            .try_for_each(|path| settings.access.check_file(path))?;
        let usual = || {
            format!(
                "weir_{}",
                settings.pipeline.to_ascii_lowercase().replace('-', "_")
            )
        };
        let slot = settings.slot.clone().unwrap_or_else(usual);
        check(&settings, &slot)?;
        let connector = Connector::new(
            url,
            format!("weir {}", settings.pipeline),
            settings.stall_timeout,
        )?;
        Ok(Self {
            layouts: Layouts::new(settings.admission.clone()),
            settings,
            connector,
            slot,
        })
    }

    pub fn database(&self) -> &str {
        &self.connector.url.database
    }

    pub async fn inspect(
        &self,
        progress: &Progress,
        start: &Start,
        findings: &mut Findings,
    ) -> Vec<Arc<Table>> {
        let names = &self.names(start.trial);
        let selector = Selector {
            source: self,
            names,
            progress,
            resnapshot: &start.resnapshot,
            running: false,
        };
        let survey = selector.survey(findings).await;
        let Some(survey) = findings.note(survey) else {
            return Vec::new();
        };
        let tables = survey
            .selection
            .tables
            .into_iter()
            .map(|table| table.layout.table);
        tables.filter(|table| !table.key.is_empty()).collect()
    }

    pub async fn sample(&self, rows: usize) -> Result<Vec<Batch>> {
        let (mut connection, names, progress) = (
            self.connector.find().await?,
            &self.names(false),
            &Progress::default(),
        );
        let selector = Selector {
            source: self,
            names,
            progress,
            resnapshot: &[],
            running: false,
        };
        // What would stop a run is for `inspect` to report.
        let selection = selector
            .select(
                &mut connection,
                &mut Default::default(),
                &mut Findings::default(),
            )
            .await?;
        let mut batches = Vec::new();
        for table in selection
            .tables
            .iter()
            .filter(|table| !table.layout.table.key.is_empty())
        {
            let batch = snapshot::sample(&mut connection, table, rows).await;
            batches.push(
                batch.map_err(|error| {
                    error.within(format_args!("cannot sample {}", table.name()))
                })?,
            );
        }
        Ok(batches)
    }

    pub async fn run(&self, feed: Feed, start: &Start, status: Arc<SourceStatus>) -> Result<()> {
        Run::new(self, feed, start, status).finish().await
    }

    fn names(&self, trial: bool) -> Names {
        let slot = if trial {
            format!("weir_trial_{:016x}", fastrand::u64(..))
        } else {
            self.slot.clone()
        };
        Names {
            publication: self
                .settings
                .publication
                .clone()
                .unwrap_or_else(|| slot.clone()),
            slot,
            trial,
        }
    }

    /// The remedy for a user who may not make the publication.
    fn ask_for_publication<'a>(
        &self,
        tables: impl IntoIterator<Item = &'a Described>,
        major: u32,
    ) -> String {
        let statement = publication::creation(&self.slot, tables, major);
        format!(
            "set publication = \"{}\" in [source], and have an administrator run: {statement}",
            self.slot
        )
    }
}

fn check(settings: &SourceSettings, slot: &str) -> Result<()> {
    let fits = |name: &str| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0');
    let refuse = |cause: &str, remedy: &str| Err(Error::usage(cause).remedy(remedy));
    if !fits(slot)
        || !slot
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    {
        let remedy = format!(
            "set `slot` in [source] to at most {LONGEST_NAME} lower-case letters, digits and _"
        );
        return refuse(
            &format!("`{slot}` cannot be the name of a replication slot"),
            &remedy,
        );
    }
    if settings
        .publication
        .as_deref()
        .is_some_and(|name| !fits(name))
    {
        return refuse(
            "`publication` is not a name",
            &format!("a name has from 1 to {LONGEST_NAME} bytes"),
        );
    }
    if settings.tables.is_empty() && settings.publication.is_none() {
        return refuse(
            "no table is named",
            "add --table schema.table, or `tables` or `publication` in [source]",
        );
    }
    if !settings.key.is_empty() {
        return refuse(
            "`key` is for a file of bare rows",
            "leave it out: a table's key is its primary key",
        );
    }
    if !(1..=MOST_READERS).contains(&settings.snapshot_readers) {
        return refuse(
            "snapshot_readers is out of range",
            &format!("give a number from 1 to {MOST_READERS}"),
        );
    }
    if settings.stall_timeout < Duration::from_secs(1) {
        return refuse("stall_timeout is too short", "give at least 1s");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use weir_model::Class;

    use super::*;

    fn source(change: impl FnOnce(&mut SourceSettings)) -> Result<PostgresSource> {
        let mut settings = SourceSettings::new("My-Shop", "postgres://user@host/shop");
        settings.tables.push(weir_names::Glob::new("public.orders"));
        change(&mut settings);
        PostgresSource::new(settings)
    }

    #[test]
    fn a_run_can_move_between_threads_and_a_trial_has_names_of_its_own() {
        let (source, start) = (source(|_| {}).unwrap(), Start::default());
        let _: &dyn Send = &source.run(crate::feed(Progress::default()).0, &start, Arc::default());
        let (real, trial) = (source.names(false), source.names(true));
        assert_eq!([real.slot, real.publication], ["weir_my_shop"; 2]);
        assert!(trial.slot.starts_with("weir_trial_") && trial.publication == trial.slot);
    }

    #[test]
    fn settings_that_the_server_would_refuse_or_cut_short_are_usage_errors() {
        let changes: [fn(&mut SourceSettings); 4] = [
            |settings| settings.pipeline = "x".repeat(59),
            |settings| settings.slot = Some("Upper".into()),
            |settings| settings.publication = Some("é".repeat(32)),
            |settings| settings.tables.clear(),
        ];
        for change in changes {
            assert_eq!(
                source(change).err().map(|error| error.class),
                Some(Class::Usage)
            );
        }
    }
}

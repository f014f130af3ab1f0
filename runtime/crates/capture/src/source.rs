//! The kinds of source behind one face.

use std::sync::Arc;

use weir_formats::Home;
use weir_model::{Batch, Error, Findings, Progress, Result, Table};
use weir_names::Glob;

use crate::file::FileSource;
use crate::mysql::MysqlSource;
use crate::postgres::PostgresSource;
use crate::topics::{Membership, TopicSource, TopicSurvey};
use crate::{Feed, SourceSettings, SourceStatus};

/// How one run of a source is to go.
#[derive(Clone, Default)]
pub struct Start {
    /// Nothing will be saved, so nothing may be left behind or disturbed on the server.
    pub trial: bool,
    /// End once all that existed at the start is acknowledged.
    pub until_caught_up: bool,
    /// Tables to publish again.
    pub resnapshot: Vec<Glob>,
    /// Whoever ran this pipeline before can no longer save its checkpoint, and may be put off the server.
    pub has_fenced: bool,
    /// Where a topic's offsets are committed in the target's transaction, what that needs to know.
    pub transaction: Option<Membership>,
}

pub struct Source(Kind);

enum Kind {
    Postgres(Box<PostgresSource>),
    Mysql(Box<MysqlSource>),
    Topics(Box<TopicSource>),
    File(Box<FileSource>),
}

impl Source {
    /// Picks the source by its URL. Connects to nothing.
    pub fn new(settings: SourceSettings) -> Result<Self> {
        let scheme = settings
            .url
            .expose()
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase());
        Ok(Self(match scheme.as_deref() {
            Some("postgres" | "postgresql") => {
                Kind::Postgres(Box::new(PostgresSource::new(settings)?))
            }
            Some("mysql" | "mariadb") => Kind::Mysql(Box::new(MysqlSource::new(settings)?)),
            Some("kafka") => Kind::Topics(Box::new(TopicSource::new(settings)?)),
            None => Kind::File(Box::new(FileSource::new(settings)?)),
            Some(other) => {
                return Err(Error::usage(format!("{other}:// is not a kind of source that Weir reads")).remedy(
                    "give a postgres://, mysql:// or kafka:// URL, the path of a JSON Lines file, or - for standard input",
                ));
            }
        }))
    }

    /// Finds every reason why a run from `progress` could not start, and returns the tables as they
    /// are now, where the source has a schema. Changes nothing.
    pub async fn inspect(
        &self,
        progress: &Progress,
        start: &Start,
        findings: &mut Findings,
    ) -> Vec<Arc<Table>> {
        match &self.0 {
            Kind::Postgres(source) => source.inspect(progress, start, findings).await,
            Kind::Mysql(source) => source.inspect(progress, start, findings).await,
            Kind::Topics(_) => Vec::new(),
            Kind::File(source) => source.inspect(progress, findings),
        }
    }

    /// As `inspect`, for a source of topics.
    pub async fn inspect_topics(
        &self,
        progress: &Progress,
        findings: &mut Findings,
    ) -> Option<TopicSurvey> {
        if let Kind::Topics(source) = &self.0 {
            source.survey(progress, findings).await
        } else {
            None
        }
    }

    pub fn home(&self) -> Home {
        match &self.0 {
            Kind::Postgres(source) => Home::Postgres {
                database: source.database().into(),
            },
            Kind::Mysql(_) => Home::Mysql,
            Kind::Topics(_) | Kind::File(_) => Home::Elsewhere,
        }
    }

    /// Up to `rows` rows of each table, read without touching a slot or checkpoint.
    pub async fn sample(&self, rows: usize) -> Result<Vec<Batch>> {
        match &self.0 {
            Kind::Postgres(source) => source.sample(rows).await,
            Kind::Mysql(source) => source.sample(rows).await,
            Kind::Topics(source) => source.sample(rows).await,
            Kind::File(source) => source.sample(rows),
        }
    }

    /// Feeds changes from the saved checkpoint on, until asked to stop or, if so told, caught up.
    /// Environment failures are retried in here.
    pub async fn run(&self, feed: Feed, start: &Start, status: Arc<SourceStatus>) -> Result<()> {
        match &self.0 {
            Kind::Postgres(source) => source.run(feed, start, status).await,
            Kind::Mysql(source) => source.run(feed, start, status).await,
            Kind::Topics(source) => source.run(feed, start, status).await,
            Kind::File(source) => source.run(feed, start).await,
        }
    }

    /// Drops what this pipeline made on the server, and says what became of each thing.
    pub async fn remove(&self, progress: &Progress) -> Result<Vec<String>> {
        match &self.0 {
            Kind::Postgres(source) => source.remove(progress).await,
            Kind::Mysql(_) | Kind::Topics(_) | Kind::File(_) => Ok(Vec::new()),
        }
    }

    /// Whether a later run can go on where this one ended. Standard input and pipes cannot.
    pub fn can_resume(&self) -> bool {
        match &self.0 {
            Kind::Postgres(_) | Kind::Mysql(_) | Kind::Topics(_) => true,
            Kind::File(source) => source.can_resume(),
        }
    }
}

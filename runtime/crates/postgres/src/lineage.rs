//! Whether a checkpoint belongs to this database, and to the history that its log now tells.

use weir_model::{Error, Lsn, Position, Progress, Result};

use super::Names;
use super::slot::START_OVER;
use super::wire::{Connection, unexpected};

/// The names of the checkpoint's facts. That of the slot is saved before the slot is made.
pub mod fact {
    pub const DATABASE: &str = "database";
    pub const TIMELINE: &str = "timeline";
    pub const SLOT: &str = "slot";
    pub const PUBLICATION: &str = "publication";
    pub const PUBLICATION_ID: &str = "publication_id";
}

/// Where the stream is to go on, and how many changes of a transaction that commits there are done.
pub fn position(progress: &Progress) -> Option<(Lsn, u64)> {
    match progress.position {
        Some(Position::Postgres { lsn, skip }) => Some((lsn, skip)),
        _ => None,
    }
}

pub struct Lineage {
    /// The same on a primary and its standbys, whatever their addresses and the database's name.
    pub database: String,
    pub timeline: String,
    flushed: Lsn,
}

impl Lineage {
    pub async fn read(replication: &mut Connection) -> Result<Self> {
        let system = replication.texts("IDENTIFY_SYSTEM").await?.concat();
        let oid = replication
            .texts("SELECT oid FROM pg_database WHERE datname = current_database()")
            .await?
            .concat();
        let ([system, timeline, flushed, ..], [oid]) = (system.as_slice(), oid.as_slice()) else {
            return Err(unexpected("no system identifier"));
        };
        let database = format!("database {oid} of PostgreSQL system {system}");
        Ok(Self {
            database,
            timeline: timeline.clone(),
            flushed: flushed.parse().map_err(unexpected)?,
        })
    }

    pub fn check_owns(&self, progress: &Progress) -> Result<()> {
        let known = progress.facts.get(fact::DATABASE);
        if known == Some(&self.database) || *progress == Progress::default() {
            return Ok(());
        }
        let known = known.map_or("another kind of source", String::as_str);
        Err(Error::fatal(format!(
            "the checkpoint belongs to another source: {known}, not {}",
            self.database
        ))
        .remedy("correct the source URL, or give this pipeline another name or state folder"))
    }

    /// After a restore or a failover, the log may have gone another way from before the checkpoint.
    pub async fn check_reaches(
        &self,
        replication: &mut Connection,
        progress: &Progress,
    ) -> Result<()> {
        let Some((position, _)) = position(progress) else {
            return Ok(());
        };
        let shared_until = match progress
            .facts
            .get(fact::TIMELINE)
            .filter(|known| **known != self.timeline)
        {
            Some(known) => self.fork(replication, known).await?,
            None => self.flushed,
        };
        if position <= shared_until {
            return Ok(());
        }
        if replication.greeting.standby {
            return Err(Error::environment(format!(
                "this standby has not reached the checkpoint at {position}"
            )));
        }
        let cause = format!(
            "the checkpoint is at {position}, but this server has the log that led there only up to {shared_until}: it \
             was restored from a backup, or promoted while it was behind"
        );
        Err(Error::fatal(cause).remedy(START_OVER))
    }

    /// Where this server's log left an earlier timeline; zero if it was never on it.
    async fn fork(&self, replication: &mut Connection, earlier: &str) -> Result<Lsn> {
        let timeline: u32 = self.timeline.parse().map_err(unexpected)?;
        let history = match timeline {
            1 => String::new(),
            _ => replication
                .texts(&format!("TIMELINE_HISTORY {timeline}"))
                .await?
                .concat()
                .pop()
                .unwrap_or_default(),
        };
        let fork = history.lines().find_map(|line| {
            line.strip_prefix(earlier)?
                .strip_prefix('\t')?
                .split('\t')
                .next()
        });
        fork.map_or(Ok(Lsn(0)), |lsn| lsn.parse().map_err(unexpected))
    }
}

/// A checkpoint's position means nothing with another slot or publication.
pub fn check_names(progress: &Progress, names: &Names) -> Result<()> {
    for (kind, now) in [
        (fact::SLOT, &names.slot),
        (fact::PUBLICATION, &names.publication),
    ] {
        if let Some(before) = progress.facts.get(kind).filter(|before| *before != now) {
            return Err(Error::fatal(format!(
                "the checkpoint was made with {kind} {before}, not {now}"
            ))
            .remedy(format!(
                "change `{kind}` in [source] back; or, {START_OVER}"
            )));
        }
    }
    Ok(())
}

//! `[source]`: the database, its snapshot, and what is particular to PostgreSQL and to MySQL.

use super::document::{Document, Section};
use super::settings::Settings;
use super::{tables, url};
use crate::class::Database;

const MAX_SNAPSHOT_READERS: u8 = 64;
/// The values of `snapshot.mode`, each with whether it reads the tables' rows.
const SNAPSHOT_MODES: [(&str, bool); 5] = [
    ("initial", true),
    ("when_needed", true),
    ("no_data", false),
    ("never", false),
    ("schema_only", false),
];

/// Where the imported pipeline starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// It starts as a new connector would.
    Afresh,
    /// It goes on from the connector's replication slot, with no new snapshot.
    TakeOver,
}

pub fn import(settings: &mut Settings, document: &mut Document, database: Database, start: Start) {
    document.set(Section::Source, "url", url::build(settings, database));
    tables::import(settings, document, database);
    import_snapshot(settings, document, start);
    match database {
        Database::Postgres => import_postgres(settings, document, start),
        Database::MySql => note_mysql_differences(settings),
    }
}

fn import_snapshot(settings: &mut Settings, document: &mut Document, start: Start) {
    let reads_rows = settings.choice("snapshot.mode", &SNAPSHOT_MODES);
    if reads_rows == Some(false) || start == Start::TakeOver {
        document.set(Section::Source, "snapshot_mode", "never");
    }
    if let Some(threads) = settings.take("snapshot.max.threads")
        && let Ok(threads) = threads.parse::<u8>()
    {
        let readers = threads.clamp(1, MAX_SNAPSHOT_READERS);
        document.set(Section::Source, "snapshot_readers", readers);
    }
}

fn import_postgres(settings: &mut Settings, document: &mut Document, start: Start) {
    let slot = settings.take_non_empty("slot.name");
    let slot = slot.unwrap_or_else(|| "debezium".into());
    document.set(Section::Source, "slot", slot);

    let publication = settings.take_non_empty("publication.name");
    let publication = publication.unwrap_or_else(|| "dbz_publication".into());
    let autocreate_mode = settings.take("publication.autocreate.mode");
    let is_kept_by_hand = autocreate_mode.as_deref() == Some("disabled");
    if start == Start::TakeOver || is_kept_by_hand {
        document.set(Section::Source, "publication", publication);
    } else {
        settings.note(
            "publication.name",
            "Weir keeps a publication of its own, named like the slot",
        );
    }

    if start == Start::TakeOver {
        document.set(Section::Source, "adopt_slot", true);
    }
    document.set(Section::Source, "failover", settings.flag("slot.failover"));

    if settings.take("plugin.name").as_deref() != Some("pgoutput") {
        match start {
            Start::TakeOver => {
                settings.refuse("plugin.name", "only a slot of pgoutput can be taken over");
            }
            Start::Afresh => {
                settings.note("plugin.name", "Weir uses pgoutput, so give it a new `slot`");
            }
        }
    }
    if settings.flag("include.unknown.datatypes") != Some(true) {
        settings.note(
            "include.unknown.datatypes",
            "Weir publishes every type, so `drop` columns that Debezium left out",
        );
    }
}

fn note_mysql_differences(settings: &mut Settings) {
    if settings.take("database.server.id").is_some() {
        settings.note(
            "database.server.id",
            "Weir draws an id of its own, so it can run beside the connector",
        );
    }
    if settings.flag("include.schema.changes") != Some(false) {
        settings.note(
            "include.schema.changes",
            "DDL is not published; see schema_change_topic in [output]",
        );
    }
}

//! The importer: from a Debezium connector's configuration to a pipeline.
//!
//! Each part takes the settings that it knows out of the connector's, and writes what they mean
//! into the document. A setting that no part takes must be known to leave the data alone, or the
//! import fails: a guess could publish what the connector kept back.

mod columns;
mod converters;
mod document;
mod errors;
mod kafka;
mod leftovers;
mod pattern;
mod registry;
mod settings;
mod source;
mod tables;
mod transforms;
mod url;
mod values;

use weir_model::Error;

pub use self::document::Document;
use self::document::Section;
pub use self::settings::Refusal;
use self::settings::Settings;
pub use self::source::Start;
use crate::class::Database;
use crate::name::pipeline_name;
use crate::properties::Properties;

/// Returns the pipeline that does what the connector does, or all that stands in the way.
/// `worker` has the settings of the Connect worker, if they are known.
pub fn import(
    connector: Properties,
    worker: Properties,
    start: Start,
) -> Result<Document, Vec<Refusal>> {
    let mut settings = Settings::new(connector, worker);
    let database = read_class(&mut settings).map_err(|refusal| vec![refusal])?;

    let mut document = Document::default();
    let name = settings.take("name").unwrap_or_else(|| "default".into());
    document.set(Section::Top, "name", pipeline_name(&name));

    // The order matters. Steps run as they are added, and the transforms look at the encodings
    // that the converters chose.
    source::import(&mut settings, &mut document, database, start);
    kafka::import(&mut settings, &mut document);
    values::import(&mut settings, &mut document);
    converters::import(&mut settings, &mut document);
    columns::import(&mut settings, &mut document);
    errors::import(&mut settings, &mut document);
    transforms::import(&mut settings, &mut document);
    leftovers::account_for(&mut settings);

    for note in settings.finish()? {
        document.add_note(format!("{}: {}", note.key, note.text));
    }
    Ok(document)
}

fn read_class(settings: &mut Settings) -> Result<Database, Refusal> {
    let class = settings.take("connector.class").unwrap_or_default();
    if let Some(database) = Database::of_class(&class) {
        return Ok(database);
    }
    let is_sink = class.to_lowercase().contains("sink")
        || settings.has("topics")
        || settings.has("topics.regex");
    let reason = if is_sink {
        "it is a sink connector, and Weir has none; keep it on Kafka Connect"
    } else if class.is_empty() {
        "it is missing"
    } else {
        "only Debezium's PostgreSQL, MySQL and MariaDB connectors can be imported; \
         read another's topics with a kafka:// source"
    };
    Err(Refusal {
        key: "connector.class".into(),
        reason: reason.into(),
    })
}

/// Returns the error with which `runtime import` fails.
pub fn explain_refusals(refusals: &[Refusal]) -> Error {
    let mut cause = "this connector cannot be imported as it is:".to_owned();
    for Refusal { key, reason } in refusals {
        cause += &format!("\n- {}: {reason}", key.escape_debug());
    }
    Error::usage(cause).remedy(
        "take out what you can do without, or will write by hand in the pipeline file, \
         and import again",
    )
}

//! Column lists, masks and keys, each of which becomes a step.

use serde_json::json;

use super::document::Document;
use super::pattern;
use super::settings::Settings;

const MAX_MASK_CHARS: usize = 10_000;
const KEY_COLUMNS: &str = "message.key.columns";

pub fn import(settings: &mut Settings, document: &mut Document) {
    // Debezium's lists and masks leave the key alone, so it is made first.
    import_keys(settings, document);
    import_list(settings, document, "column.include.list", "keep");
    import_list(settings, document, "column.exclude.list", "drop");
    for key in settings.keys_under("column.") {
        import_mask(settings, document, &key);
    }
}

/// The setting has the form `TABLE:COLUMN,COLUMN;TABLE:COLUMN`, with regular expressions.
fn import_keys(settings: &mut Settings, document: &mut Document) {
    let entries = settings.take(KEY_COLUMNS).unwrap_or_default();
    for entry in entries.split(';') {
        if entry.trim().is_empty() {
            continue;
        }
        if let Some((tables, columns)) = entry.rsplit_once(':')
            && let Some(tables) = pattern::globs(tables.trim())
            && let Some(columns) = key_column_names(columns)
        {
            let step = json!({
                "use": "key",
                "config": {"columns": columns},
                "when": {"table": tables},
            });
            document.add_step(KEY_COLUMNS, step);
            settings.note(
                KEY_COLUMNS,
                "the table still needs a primary key; \
                 check that the columns are in Debezium's order",
            );
        } else {
            settings.refuse(KEY_COLUMNS, pattern::TOO_GENERAL);
        }
    }
}

/// Returns the names that the regular expressions stand for, unless one has a wildcard.
fn key_column_names(regexes: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for regex in regexes.split(',') {
        names.extend(pattern::globs(regex.trim())?);
    }
    if names.iter().any(|name| name.contains('*')) {
        return None;
    }
    Some(names)
}

fn import_list(settings: &mut Settings, document: &mut Document, key: &str, transform: &str) {
    let columns = take_columns(settings, key);
    if !columns.is_empty() {
        let step = json!({"use": transform, "config": {"columns": columns}});
        document.add_step(key, step);
    }
}

/// A key that is none of Debezium's three masks is left for the account of unknown settings.
fn import_mask(settings: &mut Settings, document: &mut Document, key: &str) {
    if let Some(length) = length_in_key(key, "column.truncate.to.") {
        let config = json!({"columns": take_columns(settings, key), "length": length});
        document.add_step(key, json!({"use": "truncate", "config": config}));
    } else if let Some(length) = length_in_key(key, "column.mask.with.")
        && length <= MAX_MASK_CHARS
    {
        let config = json!({"columns": take_columns(settings, key), "text": "*".repeat(length)});
        document.add_step(key, json!({"use": "mask", "config": config}));
        settings.note(
            key,
            "null stays null, and columns that are not text are masked too",
        );
    } else if key.starts_with("column.mask.hash.") {
        settings.take(key);
        // The setting's name holds the salt, so the refusal must not quote it.
        settings.refuse(
            "column.mask.hash.*",
            "Weir's `hash` step is an HMAC, so its digests would differ",
        );
    }
}

/// Returns the number in a key such as `column.mask.with.12.chars`.
fn length_in_key(key: &str, prefix: &str) -> Option<usize> {
    let digits = key.strip_prefix(prefix)?.strip_suffix(".chars")?;
    digits.parse().ok()
}

/// Takes a list of regular expressions over `schema.table.column`, as Weir's column names.
fn take_columns(settings: &mut Settings, key: &str) -> Vec<String> {
    let mut columns = Vec::new();
    for glob in settings.globs(key) {
        let Some(column) = pattern::column(&glob) else {
            settings.refuse(
                key,
                "a column must be named with its table, as in public.users.email",
            );
            return Vec::new();
        };
        columns.push(column);
    }
    columns
}

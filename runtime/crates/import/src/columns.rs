//! Column lists, masks and keys.

use serde_json::json;

use crate::{Import, pattern};

const MAX_MASK_CHARS: usize = 10_000;

impl Import {
    pub fn columns(&mut self) {
        // Debezium's lists and masks leave the key alone, so it is made first.
        self.keys();
        for (key, transform) in [
            ("column.include.list", "keep"),
            ("column.exclude.list", "drop"),
        ] {
            let columns = self.column_names(key);
            if !columns.is_empty() {
                self.file.add_step(
                    key,
                    json!({"use": transform, "config": {"columns": columns}}),
                );
            }
        }
        for key in self.settings.keys_under("column.") {
            let count = |prefix| {
                key.strip_prefix(prefix)?
                    .strip_suffix(".chars")?
                    .parse::<usize>()
                    .ok()
            };
            if let Some(length) = count("column.truncate.to.") {
                let config = json!({"columns": self.column_names(&key), "length": length});
                self.file
                    .add_step(&key, json!({"use": "truncate", "config": config}));
            } else if let Some(length) =
                count("column.mask.with.").filter(|length| *length <= MAX_MASK_CHARS)
            {
                let config =
                    json!({"columns": self.column_names(&key), "text": "*".repeat(length)});
                self.file
                    .add_step(&key, json!({"use": "mask", "config": config}));
                self.settings.note(
                    &key,
                    "null stays null, and columns that are not text are masked too",
                );
            } else if key.starts_with("column.mask.hash.") {
                self.settings.take(&key);
                // The setting's name holds the salt.
                self.settings.refuse(
                    "column.mask.hash.*",
                    "Weir's `hash` step is an HMAC, so its digests would differ",
                );
            }
        }
    }

    fn column_names(&mut self, key: &str) -> Vec<String> {
        self.globs(key)
            .iter()
            .map(|glob| pattern::column(glob))
            .collect::<Option<_>>()
            .unwrap_or_else(|| {
                self.settings.refuse(
                    key,
                    "a column must be named with its table, as in public.users.email",
                );
                Vec::new()
            })
    }

    fn keys(&mut self) {
        const KEY: &str = "message.key.columns";
        for entry in self
            .settings
            .take(KEY)
            .unwrap_or_default()
            .split(';')
            .filter(|entry| !entry.trim().is_empty())
        {
            let (tables, columns) = entry.rsplit_once(':').unwrap_or((entry, "*"));
            let columns: Option<Vec<_>> = columns
                .split(',')
                .map(|regex| pattern::globs(regex.trim()))
                .collect();
            let columns = columns
                .map(|all| all.concat())
                .filter(|all| all.iter().all(|name| !name.contains('*')));
            match pattern::globs(tables.trim()).zip(columns) {
                Some((tables, columns)) => {
                    self.file.add_step(
                        KEY,
                        json!({"use": "key", "config": {"columns": columns}, "when": {"table": tables}}),
                    );
                    self.settings.note(
                        KEY,
                        "the table still needs a primary key; check that the columns are in Debezium's order",
                    );
                }
                None => self.settings.refuse(KEY, pattern::TOO_GENERAL),
            }
        }
    }
}

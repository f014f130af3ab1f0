//! The database, its tables, and how their values are written.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::{Import, pattern};

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// References are left as they are, since Weir encodes what they give.
fn encoded(text: &str) -> String {
    match text
        .split_once("${")
        .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        Some((before, (inside, after))) if inside.contains(':') => {
            format!(
                "{}${{{inside}}}{}",
                utf8_percent_encode(before, IN_URL),
                encoded(after)
            )
        }
        _ => utf8_percent_encode(text, IN_URL).to_string(),
    }
}

impl Import {
    pub fn source(&mut self, take_over: bool) {
        let url = self.url();
        self.file.set("source", "url", url);
        self.tables();
        let modes = [
            ("initial", true),
            ("when_needed", true),
            ("no_data", false),
            ("never", false),
            ("schema_only", false),
        ];
        let snapshots = self
            .settings
            .choice("snapshot.mode", &modes)
            .unwrap_or(true)
            && !take_over;
        self.file
            .set("source", "snapshot_mode", (!snapshots).then_some("never"));
        let readers = self
            .settings
            .take("snapshot.max.threads")
            .and_then(|threads| threads.parse::<u8>().ok());
        self.file.set(
            "source",
            "snapshot_readers",
            readers.map(|readers| readers.clamp(1, 64)),
        );
        match self.is_postgres {
            true => self.slot(take_over),
            false => {
                if self.settings.take("database.server.id").is_some() {
                    self.settings.note(
                        "database.server.id",
                        "Weir draws an id of its own, so it can run beside the connector",
                    );
                }
                if self.settings.flag("include.schema.changes") != Some(false) {
                    self.settings.note(
                        "include.schema.changes",
                        "DDL is not published; see schema_change_topic in [output]",
                    );
                }
            }
        }
    }

    fn url(&mut self) -> String {
        let settings = &mut self.settings;
        let (host, user) = (
            settings.require("database.hostname"),
            encoded(&settings.require("database.user")),
        );
        let host = if host.contains("${") {
            host
        } else if host.contains(':') {
            format!("[{}]", host.trim_matches(['[', ']']))
        } else {
            encoded(&host)
        };
        let port = settings
            .filled("database.port")
            .map(|port| format!(":{}", encoded(&port)))
            .unwrap_or_default();
        let password = settings.filled("database.password");
        if password
            .as_ref()
            .is_some_and(|password| !password.contains("${"))
        {
            settings.note(
                "database.password",
                "it stands in `url` as plain text; write ${env:NAME} there instead",
            );
        }
        let password = password
            .map(|password| format!(":{}", encoded(&password)))
            .unwrap_or_default();
        let mut query = Vec::new();
        let (scheme, database) = if self.is_postgres {
            for name in ["sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword"] {
                query.extend(
                    settings
                        .filled(&format!("database.{name}"))
                        .map(|value| format!("{name}={}", encoded(&value))),
                );
            }
            ("postgres", encoded(&settings.require("database.dbname")))
        } else {
            query.extend(
                settings
                    .filled("database.ssl.mode")
                    .map(|mode| format!("ssl-mode={}", encoded(&mode))),
            );
            for (store, parameters) in [
                ("truststore", "ssl-ca=ca.pem"),
                ("keystore", "ssl-cert=client.pem&ssl-key=client.key"),
            ] {
                let key = format!("database.ssl.{store}");
                settings.take(&format!("{key}.password"));
                if settings.filled(&key).is_some() {
                    settings.note(&key, "export it as PEM, to the files that `url` names");
                    query.push(parameters.into());
                }
            }
            ("mysql", String::new())
        };
        let query = if query.is_empty() {
            String::new()
        } else {
            format!("?{}", query.join("&"))
        };
        format!("{scheme}://{user}{password}@{host}{port}/{database}{query}")
    }

    /// The globs for a list of regular expressions.
    pub fn globs(&mut self, key: &str) -> Vec<String> {
        let all: Option<Vec<_>> = self
            .settings
            .list(key)
            .iter()
            .map(|regex| pattern::globs(regex))
            .collect();
        all.map(|all| all.concat()).unwrap_or_else(|| {
            self.settings.refuse(key, pattern::TOO_GENERAL);
            Vec::new()
        })
    }

    fn tables(&mut self) {
        let group = if self.is_postgres {
            "schema"
        } else {
            "database"
        };
        let whole = |groups: Vec<String>| {
            Vec::from_iter(groups.into_iter().map(|group| format!("{group}.*")))
        };
        let (groups, mut tables) = (
            whole(self.globs(&format!("{group}.include.list"))),
            self.globs("table.include.list"),
        );
        if tables.is_empty() {
            tables = if groups.is_empty() {
                vec!["*.*".into()]
            } else {
                groups
            };
        } else if !groups.is_empty() {
            // A table must be on both lists.
            let is_within = |table: &String| {
                groups.iter().any(|group| {
                    table.starts_with(group.trim_end_matches(['*', '.']))
                        && (group.ends_with("*.*")
                            || table.starts_with(group.trim_end_matches('*')))
                })
            };
            if !tables.iter().all(is_within) {
                self.settings.refuse(
                    "table.include.list",
                    format!(
                        "it reaches outside {group}.include.list; name each table with its {group}"
                    ),
                );
            }
        }
        // Weir reads a name with no dot as one in the default schema.
        self.file.set(
            "source",
            "tables",
            Vec::from_iter(tables.into_iter().map(|table| {
                if table.contains('.') {
                    table
                } else {
                    format!("*.{table}")
                }
            })),
        );
        let mut excluded = whole(self.globs(&format!("{group}.exclude.list")));
        excluded.extend(self.globs("table.exclude.list"));
        if !excluded.is_empty() {
            self.settings.note(
                "exclude lists",
                "those tables are still read, and need a primary key; better, list the others in `tables`",
            );
            self.file.add_step(
                "the exclude lists",
                json!({"use": "filter", "when": {"table": excluded}}),
            );
        }
    }

    fn slot(&mut self, take_over: bool) {
        let settings = &mut self.settings;
        self.file.set(
            "source",
            "slot",
            settings
                .filled("slot.name")
                .unwrap_or_else(|| "debezium".into()),
        );
        let publication = settings
            .filled("publication.name")
            .unwrap_or_else(|| "dbz_publication".into());
        let is_kept_by_hand = settings
            .take("publication.autocreate.mode")
            .is_some_and(|mode| mode == "disabled");
        match take_over || is_kept_by_hand {
            true => self.file.set("source", "publication", publication),
            false => settings.note(
                "publication.name",
                "Weir keeps a publication of its own, named like the slot",
            ),
        }
        self.file
            .set("source", "adopt_slot", take_over.then_some(true));
        self.file
            .set("source", "failover", settings.flag("slot.failover"));
        if settings.take("plugin.name").as_deref() != Some("pgoutput") {
            match take_over {
                true => settings.refuse("plugin.name", "only a slot of pgoutput can be taken over"),
                false => {
                    settings.note("plugin.name", "Weir uses pgoutput, so give it a new `slot`")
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

    pub fn values(&mut self) {
        let same = |names: &[&'static str]| Vec::from_iter(names.iter().map(|name| (*name, *name)));
        let times = [
            "adaptive",
            "adaptive_time_microseconds",
            "connect",
            "isostring",
            "microseconds",
            "nanoseconds",
        ];
        self.file.set("output", "format", "debezium");
        for (key, own, names) in [
            (
                "decimal.handling.mode",
                "decimal_mode",
                &["precise", "double", "string"][..],
            ),
            ("time.precision.mode", "time_mode", &times),
            (
                "binary.handling.mode",
                "binary_mode",
                &["bytes", "base64", "hex"],
            ),
        ] {
            self.file
                .set("output", own, self.settings.choice(key, &same(names)));
        }
        self.file.set(
            "output",
            "tombstones",
            self.settings.flag("tombstones.on.delete"),
        );
        let placeholder = self.settings.take("unavailable.value.placeholder");
        if placeholder
            .as_ref()
            .is_some_and(|text| text.starts_with("hex:"))
        {
            self.settings
                .refuse("unavailable.value.placeholder", "it can only be text");
        }
        self.file.set("output", "placeholder", placeholder);
    }

    pub fn errors(&mut self) {
        let skipped = self
            .settings
            .take("skipped.operations")
            .unwrap_or_else(|| "t".into())
            .to_lowercase();
        let skipped: Vec<_> = skipped.split(',').map(str::trim).collect();
        self.file.set(
            "errors",
            "on_truncate",
            if skipped.contains(&"t") {
                "skip"
            } else {
                "emit"
            },
        );
        let known = [("c", "insert"), ("u", "update"), ("d", "delete")];
        let operations: Vec<_> = known
            .iter()
            .filter(|(letter, _)| skipped.contains(letter))
            .map(|(_, name)| *name)
            .collect();
        if !operations.is_empty() {
            self.file.add_step(
                "skipped.operations",
                json!({"use": "filter", "when": {"operation": operations}}),
            );
        }
        if self
            .settings
            .choice("errors.tolerance", &[("none", false), ("all", true)])
            == Some(true)
        {
            self.file.set("errors", "on_failure", "skip");
            self.settings.note(
                "errors.tolerance",
                "an oversize message, or one that Kafka refuses, still stops the pipeline",
            );
        }
    }
}

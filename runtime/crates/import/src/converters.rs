//! Converters and their schema registry.

use crate::Import;

const CLASSES: [(&str, &str); 6] = [
    ("org.apache.kafka.connect.json.JsonConverter", "json"),
    ("org.apache.kafka.connect.storage.StringConverter", "string"),
    (
        "org.apache.kafka.connect.converters.ByteArrayConverter",
        "bytes",
    ),
    ("io.debezium.converters.BinaryDataConverter", "bytes"),
    ("io.debezium.converters.ByteArrayConverter", "bytes"),
    ("io.confluent.connect.avro.AvroConverter", "avro"),
];
const STRATEGIES: [(&str, &str); 3] = [
    (
        "io.confluent.kafka.serializers.subject.TopicNameStrategy",
        "topic",
    ),
    (
        "io.confluent.kafka.serializers.subject.RecordNameStrategy",
        "record",
    ),
    (
        "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
        "topic-record",
    ),
];

impl Import {
    pub fn converters(&mut self) {
        for side in ["key", "value"] {
            let key = format!("{side}.converter");
            // A connector that names no converter gets the worker's, with all of its settings.
            if !self.settings.left.contains_key(&key) {
                for idle in self.settings.keys_under(&key) {
                    self.settings.take(&idle);
                    self.settings.note(
                        &idle,
                        format!("left out: Connect ignores it unless the connector sets {key}"),
                    );
                }
                let inherited = self
                    .settings
                    .worker
                    .iter()
                    .filter(|(name, _)| name.starts_with(&key));
                self.settings
                    .left
                    .extend(inherited.map(|(name, value)| (name.clone(), value.clone())));
            }
            if !self.settings.left.contains_key(&key) {
                self.settings.note(
                    &key,
                    "not given, so taken to be JSON with schemas; --worker FILE gives the worker's",
                );
            }
            let encoding = match self.settings.choice(&key, &CLASSES).unwrap_or("json") {
                "json" => self.json(&key),
                "avro" => self.avro(&key, side),
                other => other,
            };
            self.file
                .set("output", &format!("{side}_encoding"), encoding);
            self.settings.take(&format!("{key}.schemas.enable"));
        }
    }

    fn json(&mut self, converter: &str) -> &'static str {
        self.settings
            .only(&format!("{converter}.decimal.format"), "base64");
        if self
            .settings
            .flag(&format!("{converter}.replace.null.with.default"))
            != Some(false)
            && converter.starts_with("value")
        {
            self.settings.note(
                converter,
                "a null stays null, where Connect would write the column's default",
            );
        }
        if self
            .settings
            .flag(&format!("{converter}.schemas.enable"))
            .unwrap_or(true)
        {
            "json-with-schema"
        } else {
            "json"
        }
    }

    fn avro(&mut self, converter: &str, side: &str) -> &'static str {
        let key = |name: &str| format!("{converter}.{name}");
        let settings = &mut self.settings;
        let url = settings.require(&key("schema.registry.url"));
        let login = settings
            .take(&key("basic.auth.user.info"))
            .or_else(|| settings.take(&key("schema.registry.basic.auth.user.info")));
        settings.only(&key("basic.auth.credentials.source"), "USER_INFO");
        settings.only(&key("bearer.auth.credentials.source"), "STATIC_TOKEN");
        // The colon that counts is outside any reference.
        let pair = login.as_deref().and_then(|login| {
            login
                .split_once("}:")
                .map(|(user, rest)| (format!("{user}}}"), rest))
                .or_else(|| {
                    login
                        .split_once(':')
                        .filter(|(user, _)| !user.contains("${"))
                        .map(|(user, rest)| (user.into(), rest))
                })
        });
        if login.is_some() && pair.is_none() {
            settings.refuse(
                &key("basic.auth.user.info"),
                "give the user and the password apart, as USER:PASSWORD",
            );
        }
        let schemas = match (
            settings.flag(&key("auto.register.schemas")),
            settings.flag(&key("use.latest.version")),
        ) {
            (Some(false), Some(true)) => Some("latest"),
            (Some(false), _) => Some("look-up"),
            _ => None,
        };
        let trust = settings.filled(&key("schema.registry.ssl.truststore.location"));
        for rest in settings.keys_under(&key("schema.registry.ssl.truststore.")) {
            settings.take(&rest);
        }
        if trust.is_some() {
            settings.note(
                &key("schema.registry.ssl.truststore.location"),
                "export it as PEM, to registry-ca.pem",
            );
        }
        let strategy = settings.choice(&key(&format!("{side}.subject.name.strategy")), &STRATEGIES);
        let token = settings.take(&key("bearer.auth.token"));
        for (section, name, value) in [
            ("output.registry", "url", Some(url)),
            (
                "output.registry",
                "username",
                pair.as_ref().map(|(user, _)| user.clone()),
            ),
            (
                "output.registry",
                "password",
                pair.map(|(_, password)| password.into()),
            ),
            ("output.registry", "token", token),
            (
                "output.registry",
                "ssl_ca_pem",
                trust.map(|_| "${file:registry-ca.pem}".into()),
            ),
            ("output.registry", "schemas", schemas.map(Into::into)),
            ("output", "subject_strategy", strategy.map(Into::into)),
        ] {
            let is_second = side == "value"
                && self
                    .file
                    .get("output", "key_encoding")
                    .is_some_and(|encoding| encoding == "avro");
            if is_second
                && self
                    .file
                    .get(section, name)
                    .and_then(|known| known.as_str())
                    != value.as_deref()
            {
                self.settings.refuse(
                    converter,
                    format!("keys and values must share the registry's {name}"),
                );
            }
            self.file.set(section, name, value);
        }
        if side == "key" && schemas != Some("latest") {
            self.settings.note(
                converter,
                "a key with another schema id goes to another partition; schemas = \"latest\" keeps the id",
            );
        }
        "avro"
    }
}

//! `[output.registry]`: the schema registry of an Avro converter.

use super::document::{Document, Section};
use super::settings::Settings;

const SUBJECT_STRATEGIES: [(&str, &str); 3] = [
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

/// The part of a record that a converter writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }

    /// Returns the setting that names the converter. Its own settings start with the same.
    pub fn converter(self) -> &'static str {
        match self {
            Self::Key => "key.converter",
            Self::Value => "value.converter",
        }
    }

    fn key(self, setting: &str) -> String {
        format!("{}.{setting}", self.converter())
    }
}

struct Login {
    user: String,
    password: String,
}

pub fn import(settings: &mut Settings, document: &mut Document, side: Side) {
    let url = settings.require(&side.key("schema.registry.url"));
    let login = take_login(settings, side);
    let schemas = take_schema_choice(settings, side);
    let authorities = take_trust_store(settings, side);
    let strategy_key = side.key(&format!("{}.subject.name.strategy", side.name()));
    let strategy = settings.choice(&strategy_key, &SUBJECT_STRATEGIES);
    let token = settings.take(&side.key("bearer.auth.token"));

    // Connect has a registry for each converter, and Weir has one for both.
    let must_match_keys =
        side == Side::Value && document.text(Section::Output, "key_encoding") == Some("avro");
    let mut set = |section: Section, key: &str, value: Option<&str>| {
        if must_match_keys && document.text(section, key) != value {
            settings.refuse(
                side.converter(),
                format!("keys and values must share the registry's {key}"),
            );
        }
        document.set(section, key, value);
    };
    let user = login.as_ref().map(|login| login.user.as_str());
    let password = login.as_ref().map(|login| login.password.as_str());
    set(Section::Registry, "url", Some(&url));
    set(Section::Registry, "username", user);
    set(Section::Registry, "password", password);
    set(Section::Registry, "token", token.as_deref());
    set(Section::Registry, "ssl_ca_pem", authorities);
    set(Section::Registry, "schemas", schemas);
    set(Section::Output, "subject_strategy", strategy);

    if side == Side::Key && schemas != Some("latest") {
        settings.note(
            side.converter(),
            "a key with another schema id goes to another partition; \
             schemas = \"latest\" keeps the id",
        );
    }
}

fn take_login(settings: &mut Settings, side: Side) -> Option<Login> {
    let user_info = settings
        .take(&side.key("basic.auth.user.info"))
        .or_else(|| settings.take(&side.key("schema.registry.basic.auth.user.info")));
    settings.allow_only(&side.key("basic.auth.credentials.source"), "USER_INFO");
    settings.allow_only(&side.key("bearer.auth.credentials.source"), "STATIC_TOKEN");
    let login = split_user_info(&user_info?);
    if login.is_none() {
        settings.refuse(
            &side.key("basic.auth.user.info"),
            "give the user and the password apart, as USER:PASSWORD",
        );
    }
    login
}

/// Splits `USER:PASSWORD`. The colon that counts is outside any reference.
fn split_user_info(user_info: &str) -> Option<Login> {
    if let Some((reference, password)) = user_info.split_once("}:") {
        return Some(Login {
            user: format!("{reference}}}"),
            password: password.into(),
        });
    }
    let (user, password) = user_info.split_once(':')?;
    if user.contains("${") {
        return None;
    }
    Some(Login {
        user: user.into(),
        password: password.into(),
    })
}

/// Returns the value for `schemas`, or `None` if schemas are registered, as they are by default.
fn take_schema_choice(settings: &mut Settings, side: Side) -> Option<&'static str> {
    let registers = settings.flag(&side.key("auto.register.schemas"));
    let uses_latest = settings.flag(&side.key("use.latest.version"));
    if registers.unwrap_or(true) {
        None
    } else if uses_latest.unwrap_or(false) {
        Some("latest")
    } else {
        Some("look-up")
    }
}

/// Returns the value for `ssl_ca_pem`, if the converter has a trust store.
fn take_trust_store(settings: &mut Settings, side: Side) -> Option<&'static str> {
    let location_key = side.key("schema.registry.ssl.truststore.location");
    let location = settings.take_non_empty(&location_key);
    for key in settings.keys_under(&side.key("schema.registry.ssl.truststore.")) {
        settings.take(&key);
    }
    if location.is_some() {
        settings.note(&location_key, "export it as PEM, to registry-ca.pem");
        Some("${file:registry-ca.pem}")
    } else {
        None
    }
}

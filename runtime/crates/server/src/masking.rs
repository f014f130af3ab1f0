//! A configuration as the API shows it: a secret comes back as its reference, or not at all.

use weir_import::Properties;

const MASK: &str = "********";
const TELLING: [&str; 10] = [
    "password",
    "passwd",
    "secret",
    "token",
    "salt",
    "jaas",
    "userinfo",
    "keypem",
    "keystorekey",
    "credential",
];

fn letters(text: &str) -> String {
    text.chars()
        .filter(char::is_ascii_alphanumeric)
        .collect::<String>()
        .to_ascii_lowercase()
}

fn is_reference(text: &str) -> bool {
    let inside = text
        .trim()
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    inside.is_some_and(|inside| inside.contains(':') && !inside.contains('}'))
}

fn names_secret(key: &str) -> bool {
    let name = letters(key);
    // In a transform's settings, a `key` is one for hashing or encrypting.
    TELLING.iter().any(|word| name.contains(word))
        || (name.ends_with("key") && name.contains("transform"))
}

fn mask(key: &str, value: &str) -> String {
    let holds_secret = || {
        let Ok(root) = weir_pipeline::document::from_entries([(key, value)]) else {
            return true;
        };
        has_secret("", &root.to_json())
    };
    match value {
        _ if value.is_empty() || is_reference(value) => value.into(),
        _ if names_secret(key) || (value.starts_with(['[', '{']) && holds_secret()) => MASK.into(),
        _ => mask_url(value),
    }
}

fn has_secret(path: &str, value: &serde_json::Value) -> bool {
    match value {
        serde_json::Value::Object(members) => members
            .iter()
            .any(|(name, value)| has_secret(&format!("{path}.{name}"), value)),
        serde_json::Value::Array(items) => items.iter().any(|item| has_secret(path, item)),
        serde_json::Value::String(text) => {
            !is_reference(text) && (names_secret(path) || mask_url(text) != *text)
        }
        _ => names_secret(path),
    }
}

fn mask_url(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else {
        return text.into();
    };
    let hidden = |secret: &str| {
        if is_reference(secret) {
            secret.to_owned()
        } else {
            MASK.into()
        }
    };
    let (login, place) = rest
        .rsplit_once('@')
        .map_or((String::new(), rest), |(login, place)| {
            // The colon inside a user's reference is not the one before the password.
            let start = if login.starts_with("${") {
                login.find('}').unwrap_or(0)
            } else {
                0
            };
            let masked = login[start..]
                .split_once(':')
                .map(|(user, secret)| format!("{}{user}:{}@", &login[..start], hidden(secret)));
            (masked.unwrap_or_else(|| format!("{login}@")), place)
        });
    let parameter = |part: &str| match part
        .trim_end_matches('&')
        .split_once('=')
        .filter(|(name, _)| names_secret(name))
    {
        Some((name, secret)) => format!(
            "{name}={}{}",
            hidden(secret),
            if part.ends_with('&') { "&" } else { "" }
        ),
        None => part.into(),
    };
    let (place, query) = place.split_at(place.find('?').map_or(place.len(), |at| at + 1));
    format!(
        "{scheme}://{login}{place}{}",
        query
            .split_inclusive('&')
            .map(parameter)
            .collect::<String>()
    )
}

pub fn masked(config: &Properties) -> Properties {
    config
        .iter()
        .map(|(key, value)| (key.clone(), mask(key, value)))
        .collect()
}

/// Tools read a configuration, change it and send it back. What comes back as it was shown keeps its secret.
pub fn unmask(config: &mut Properties, stored: Option<&Properties>) -> Result<(), String> {
    for (key, value) in config.iter_mut() {
        match stored.and_then(|stored| stored.get(key)) {
            Some(kept) if mask(key, kept) == *value => value.clone_from(kept),
            _ if value.contains(MASK) && (names_secret(key) || value.contains("://")) => {
                return Err(format!(
                    "{key} holds the mask that stands for its secret; give the secret, or a reference"
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_wherever_they_stand_and_references_are_not() {
        for (key, value) in [
            ("database.password", "hunter2"),
            ("kafka.saslPassword", "${env:A}hunter2"),
            ("source.url", "postgres://u:hun@ter2@h/db"),
            (
                "source.url",
                "postgres://${env:U}:hunter2@h/db?sslmode=require&password=hunter2&port=1",
            ),
            ("transform.1.config.key", "hunter2"),
            (
                "transform",
                "[{ use = 'hash', config = { key = 'hunter2' } }]",
            ),
            ("source", "{ url = 'mysql://u:hunter2@h' }"),
        ] {
            let (shown, stored) = (
                mask(key, value),
                Properties::from([(key.into(), value.into())]),
            );
            assert!(!shown.contains("ter2"), "{shown}");
            let mut returned = Properties::from([(key.into(), shown)]);
            unmask(&mut returned, Some(&stored)).unwrap();
            assert_eq!(returned, stored);
        }
        for (key, value) in [
            ("database.password", "${file:/s:k}"),
            ("source.url", "postgres://u:${env:P}@h/db?sslmode=require"),
            ("source.key", "id"),
            (
                "transform",
                "[{ use = 'hash', config = { key = '${env:K}' } }]",
            ),
        ] {
            assert_eq!(mask(key, value), value);
        }
    }
}

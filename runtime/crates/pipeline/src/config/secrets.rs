//! `${env:NAME}`, `${file:PATH}` and `${file:PATH:key}`.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::RwLock;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use weir_capture::Access;
use weir_model::{Error, Result};

use super::document::read_text;
use super::node::{Node, Place, Value, same_name};

/// Shorter text is too likely to stand in a message by chance.
const LEAST_SCRUBBED_BYTES: usize = 4;

/// The values that references gave, kept so that they can be struck from whatever is printed.
#[derive(Clone, Default)]
pub struct Secrets {
    given: Arc<RwLock<Vec<String>>>,
    pub(super) access: Access,
}

impl Secrets {
    /// Shares what there is to strike out.
    #[must_use]
    pub fn limited_to(&self, access: Access) -> Self {
        Self {
            access,
            ..self.clone()
        }
    }

    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.given.read().iter().fold(text.into(), |text, secret| {
            if text.contains(secret) {
                text.replace(secret, "***").into()
            } else {
                text
            }
        })
    }

    fn remember(&self, secret: &str) {
        if secret.len() < LEAST_SCRUBBED_BYTES {
            return;
        }
        // As it is, and as a JSON log line would have it.
        let quoted = weir_model::json::quoted(secret);
        let mut secrets = self.given.write();
        secrets.extend([secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
    }

    /// Replaces the references in all text below `node`.
    pub fn resolve(&self, node: &mut Node) -> Result<()> {
        match &mut node.value {
            Value::Text(text) => {
                let resolved = self.resolve_text(text, same_name(&node.key, "url"), &node.place);
                *text = resolved.map_err(|error| error.within(&node.place))?;
            }
            Value::List(nodes) | Value::Table(nodes) => {
                nodes.iter_mut().try_for_each(|node| self.resolve(node))?
            }
            Value::Number(_) | Value::Bool(_) => {}
        }
        Ok(())
    }

    fn resolve_text(&self, text: &str, is_url: bool, place: &Place) -> Result<String> {
        let (mut out, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            out.push_str(before);
            let reference = after
                .split_once('}')
                .and_then(|(inside, after)| Some((inside.split_once(':')?, after)));
            // `${name}` belongs to regular expressions, and `$${` stands for `${`.
            let Some(((provider, name), after)) = reference.filter(|_| !before.ends_with('$'))
            else {
                out.push_str(if before.ends_with('$') { "{" } else { "${" });
                rest = after;
                continue;
            };
            let secret = look_up(provider, name, place, &self.access)?;
            self.remember(&secret);
            // Inside a URL's user, password or query, a value must not be read as the URL's syntax.
            if is_url && out.contains("://") && (after.contains('@') || out.contains('?')) {
                out.extend(utf8_percent_encode(&secret, NON_ALPHANUMERIC));
            } else {
                out.push_str(&secret);
            }
            rest = after;
        }
        Ok(out + rest)
    }
}

fn look_up(provider: &str, name: &str, place: &Place, access: &Access) -> Result<String> {
    match provider.to_ascii_lowercase().as_str() {
        "env" => access
            .check_variable(name)
            .map(|()| std::env::var(name))?
            .map_err(|_| {
                Error::usage(format!(
                    "the environment variable {name} is not set, or not UTF-8"
                ))
            }),
        "file" => {
            let (path, key) = match name.rsplit_once(':') {
                Some((path, key)) if !place.path(name).exists() => (path, Some(key)),
                _ => (name, None),
            };
            access.check_file(&place.path(path))?;
            let text = read_text(&place.path(path), "the secret file")?;
            let Some(key) = key else {
                return Ok(text.trim_end_matches(['\r', '\n']).to_owned());
            };
            let value = text
                .lines()
                .rev()
                .filter_map(|line| line.split_once(['=', ':']))
                .find(|(name, _)| name.trim() == key);
            let missing =
                || Error::usage(format!("the secret file {path} has no line `{key}=...`"));
            value
                .map(|(_, value)| value.trim().to_owned())
                .ok_or_else(missing)
        }
        _ => Err(
            Error::usage(format!("`${{{provider}:...}}` is not a kind of reference")).remedy(
                "use ${env:NAME}, ${file:PATH} or ${file:PATH:key}; write $${ for a literal ${",
            ),
        ),
    }
}

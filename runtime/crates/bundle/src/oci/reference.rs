//! The address of a bundle in a registry: `oci://HOST[:PORT]/NAME[:TAG][@sha256:DIGEST]`.

use std::fmt;
use std::str::FromStr;

use weir_model::{Error, Result};

use crate::digest::Digest;

const SCHEME: &str = "oci://";
/// The longest tag, and the longest part of a repository's name.
const MAX_WORD_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The registry's host, with its port if it has one.
    pub(super) host: String,
    pub(super) repository: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<Digest>,
}

impl Reference {
    /// Returns whether the text is meant as a reference, and not as a path. It may be malformed.
    pub fn is_meant_by(text: &str) -> bool {
        without_scheme(text).is_some()
    }

    /// Returns this reference, pinned to a digest.
    #[must_use]
    pub fn pinned(&self, digest: Digest) -> Self {
        Self {
            digest: Some(digest),
            ..self.clone()
        }
    }
}

impl FromStr for Reference {
    type Err = Error;

    /// Parses a reference. No error quotes the text, since someone may have put a password in it.
    fn from_str(text: &str) -> Result<Self> {
        let text = without_scheme(text).unwrap_or(text);
        let Some((host, path)) = text.split_once('/') else {
            return Err(malformed("it needs a host and a name"));
        };
        let (name_and_tag, digest) = split_suffix(path, '@');
        let (repository, tag) = split_suffix(name_and_tag, ':');
        if !is_host(host) {
            return Err(malformed(
                "its host is not a host name with an optional port",
            ));
        }
        if !is_repository(repository) {
            return Err(malformed(
                "a name has lower-case letters, digits, `.`, `_`, `-` and `/`",
            ));
        }
        if !tag.is_none_or(is_word) {
            return Err(malformed(
                "a tag has up to 128 letters, digits, `.`, `_` and `-`",
            ));
        }
        Ok(Self {
            host: host.to_ascii_lowercase(),
            repository: repository.into(),
            tag: tag.map(Into::into),
            digest: digest.map(str::parse).transpose().map_err(malformed)?,
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.host, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

fn without_scheme(text: &str) -> Option<&str> {
    let (scheme, rest) = text.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(rest)
}

/// Returns the text before the separator and, if there is a separator, the text after it.
fn split_suffix(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

fn is_host(host: &str) -> bool {
    is_alphanumeric_or(host, ".-_:[]") && url::Url::parse(&format!("https://{host}")).is_ok()
}

fn is_repository(name: &str) -> bool {
    name.split('/').all(is_word) && !name.contains(|c: char| c.is_ascii_uppercase())
}

fn is_word(word: &str) -> bool {
    is_alphanumeric_or(word, "._-") && !word.starts_with(['.', '-']) && word.len() <= MAX_WORD_BYTES
}

fn is_alphanumeric_or(text: &str, punctuation: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    !text.is_empty() && text.chars().all(is_allowed)
}

fn malformed(why: &str) -> Error {
    Error::usage(format!("the registry reference is wrong: {why}")).remedy(
        "write oci://HOST/NAME:TAG, with @sha256:DIGEST to pin it; \
         credentials come from `docker login`",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_reads_back_as_it_was_written() {
        let digest = Digest::of(b"");
        for text in [
            "h/n",
            "h.example:5000/a/b-c:1.2",
            &format!("[::1]:1/n:v_1@{digest}"),
            &format!("h/n@{digest}"),
        ] {
            assert_eq!(
                format!("OCI://{text}")
                    .parse::<Reference>()
                    .unwrap()
                    .to_string(),
                format!("oci://{text}")
            );
        }
    }

    #[test]
    fn nothing_in_a_reference_can_change_the_request() {
        for text in [
            "h",
            "h/",
            "u:secret@h/n",
            "h/../n",
            "h/n?x",
            "h/N",
            "h/n:a/b",
            "h/n:",
            "h/n@sha256:1",
            "h:x/n",
        ] {
            let error = text.parse::<Reference>().unwrap_err().to_string();
            assert!(
                error.contains("reference is wrong") && !error.contains("secret"),
                "{text}: {error}"
            );
        }
    }
}

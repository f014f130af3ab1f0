//! `oci://HOST[:PORT]/NAME[:TAG][@sha256:DIGEST]`.

use std::fmt;
use std::str::FromStr;

use weir_model::{Error, Result};

use crate::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub(super) host: String,
    pub(super) repository: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<Digest>,
}

impl Reference {
    pub fn is_meant_by(text: &str) -> bool {
        text.get(..6)
            .is_some_and(|scheme| scheme.eq_ignore_ascii_case("oci://"))
    }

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

    /// The text is never quoted, since someone may have put a password in it.
    fn from_str(text: &str) -> Result<Self> {
        let wrong = |why: &str| {
            Error::usage(format!("the registry reference is wrong: {why}")).remedy(
                "write oci://HOST/NAME:TAG, with @sha256:DIGEST to pin it; credentials come from `docker login`",
            )
        };
        let rest = if Self::is_meant_by(text) {
            &text[6..]
        } else {
            text
        };
        let (host, rest) = rest
            .split_once('/')
            .ok_or_else(|| wrong("it needs a host and a name"))?;
        let (rest, digest) = rest
            .split_once('@')
            .map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let (repository, tag) = rest
            .split_once(':')
            .map_or((rest, None), |(name, tag)| (name, Some(tag)));
        let has_only = |text: &str, more: &str| {
            !text.is_empty()
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let is_word = |word: &str| {
            has_only(word, "._-") && !word.starts_with(['.', '-']) && word.len() <= 128
        };
        if !has_only(host, ".-_:[]") || url::Url::parse(&format!("https://{host}")).is_err() {
            return Err(wrong("its host is not a host name with an optional port"));
        }
        if !repository.split('/').all(is_word)
            || repository.contains(|c: char| c.is_ascii_uppercase())
        {
            return Err(wrong(
                "a name has lower-case letters, digits, `.`, `_`, `-` and `/`",
            ));
        }
        if !tag.is_none_or(is_word) {
            return Err(wrong(
                "a tag has up to 128 letters, digits, `.`, `_` and `-`",
            ));
        }
        Ok(Self {
            host: host.to_ascii_lowercase(),
            repository: repository.into(),
            tag: tag.map(Into::into),
            digest: digest.map(str::parse).transpose().map_err(wrong)?,
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.host, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest
            .iter()
            .try_for_each(|digest| write!(f, "@{digest}"))
    }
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

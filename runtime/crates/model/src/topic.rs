//! Kafka's rules for topic names, which its client does not check.

/// What is wrong with a name, if anything. The answer does not quote the name, which may be made
/// from a row's values.
pub fn fault(name: &str) -> Option<&'static str> {
    match name {
        "" => Some("is empty"),
        "." | ".." => Some("is `.` or `..`"),
        _ if !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) =>
        {
            Some("has a character other than a-z, A-Z, 0-9, `.`, `_` and `-`")
        }
        _ if name.len() > 249 => Some("is longer than 249 characters"),
        _ => None,
    }
}

/// Kafka cannot hold two topics for which this is the same.
pub fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}

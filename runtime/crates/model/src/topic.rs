//! The rules for topic names. They are Kafka's, and the transform interface has adopted them.

const MAX_NAME_BYTES: usize = 249;

/// Returns what is wrong with a name, if anything. The answer does not quote the name, which may be
/// made from a row's values.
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
        _ if name.len() > MAX_NAME_BYTES => Some("is longer than 249 characters"),
        _ => None,
    }
}

/// Returns the form in which Kafka compares names: it cannot hold two topics that have the same.
pub fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}

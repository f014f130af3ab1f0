//! From a connector's name, which may be any text, to a pipeline's.

const MAX_NAME_CHARS: usize = 48;
/// What is left of a name beside a hyphen and eight digits of its checksum.
const SHORTENED_CHARS: usize = MAX_NAME_CHARS - 9;

/// Returns the connector's own name if a pipeline may have it, and otherwise one that no other
/// connector gets.
pub fn pipeline_name(connector: &str) -> String {
    let plain = connector.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain == connector && (1..=MAX_NAME_CHARS).contains(&plain.len()) {
        return plain;
    }
    let checksum = crc32fast::hash(connector.as_bytes());
    format!("{plain:.SHORTENED_CHARS$}-{checksum:08x}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::properties::parse_properties;

    #[test]
    fn names_in_any_script_are_read_and_stay_apart() {
        let name = |text: &str| {
            let properties = parse_properties(&format!("name={text}")).unwrap();
            pipeline_name(&properties["name"])
        };
        assert_eq!(name("shop-1_a"), "shop-1_a");
        assert_eq!(name("a.b"), "a_b-1eef715d");
        assert_eq!(name("a b"), "a_b-806c5cd3");
        assert_ne!(name("注文 🛒"), name("顧客 🛒"));
        assert_eq!(name(&"x".repeat(49)).len(), MAX_NAME_CHARS);
    }
}

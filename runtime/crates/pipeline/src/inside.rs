//! Finds places inside a JSON value.

use weir_model::json;
use weir_names::Glob;

/// Each level is scanned again, so the depth has a bound.
const MAX_DEPTH: usize = 128;

/// Hands each value at `path` to `each`. A string is looked into if it holds JSON, as text columns
/// often do. False if a value on the way cannot be looked into.
pub fn visit(value: &str, path: &[Glob], each: &mut dyn FnMut(&str)) -> bool {
    let Some((step, rest)) = path.split_first() else {
        each(value);
        return true;
    };
    let mut readable = true;
    let is_container = children(&json::unquoted(value), &mut |name, child| {
        if step.matches(name) {
            readable &= visit(child, rest, each);
        }
    });
    readable && (is_container || value == "null")
}

/// Hands each string and number in `value` to `each`.
pub fn leaves(value: &str, each: &mut dyn FnMut(&str)) {
    fn descend(value: &str, depth: usize, each: &mut dyn FnMut(&str)) {
        if depth == MAX_DEPTH || !children(value, &mut |_, child| descend(child, depth + 1, each)) {
            each(value);
        }
    }
    descend(value, 0, each);
}

/// False unless `value` is an object or an array.
fn children(value: &str, each: &mut dyn FnMut(&str, &str)) -> bool {
    match value.trim_start().as_bytes().first() {
        Some(b'{') => json::members(value, |name, child| each(&name, child)).is_ok(),
        Some(b'[') => json::elements(value)
            .map(|items| items.zip(0usize..).for_each(|(child, index)| each(&index.to_string(), child)))
            .is_some(),
        _ => false,
    }
}

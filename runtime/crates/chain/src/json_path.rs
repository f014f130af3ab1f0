//! Finds places inside a column's JSON value, for names such as `profile/phones/*`.

use weir_model::json;
use weir_names::Glob;

/// Each level is scanned again, so the depth has a bound.
const MAX_DEPTH: usize = 128;

/// Hands each value at `path` to `each`. Returns false if `value` cannot be looked into.
///
/// The rules are those that the standard transforms follow:
///
/// - A string that holds JSON is looked into.
/// - A member's name looks into each item of an array.
/// - A last `*` takes a lone value as a list of one.
pub fn visit(value: &str, path: &[Glob], each: &mut dyn FnMut(&str)) -> bool {
    descend(value, path, 0, each)
}

fn descend(value: &str, path: &[Glob], depth: usize, each: &mut dyn FnMut(&str)) -> bool {
    let Some((part, rest)) = path.split_first() else {
        each(value);
        return true;
    };
    if depth == MAX_DEPTH {
        return false;
    }
    let document = json::unquoted(value);
    let looks_into_items = document.trim_start().starts_with('[') && !is_index(part);
    let mut is_readable = true;
    let is_container = visit_children(&document, &mut |name, child| {
        if looks_into_items {
            is_readable &= descend(child, path, depth + 1, each);
        } else if part.matches(name) {
            is_readable &= descend(child, rest, depth + 1, each);
        }
    });
    if is_container {
        return is_readable;
    }
    if depth == 0 {
        // The column's own value has no inside. Only null is sure to hide nothing.
        return value == "null";
    }
    let is_last_wildcard = rest.is_empty() && part.matches("");
    if is_last_wildcard {
        each(value);
    }
    is_readable
}

/// Returns whether a part of a path picks an array's items by their numbers.
fn is_index(part: &Glob) -> bool {
    let text = part.to_string();
    text.bytes()
        .all(|byte| byte == b'*' || byte.is_ascii_digit())
}

/// Hands each string, number and other single value in `value` to `each`.
pub fn visit_leaves(value: &str, each: &mut dyn FnMut(&str)) {
    descend_to_leaves(value, 0, each);
}

fn descend_to_leaves(value: &str, depth: usize, each: &mut dyn FnMut(&str)) {
    if depth == MAX_DEPTH {
        return each(value);
    }
    let is_container = visit_children(&json::unquoted(value), &mut |_, child| {
        descend_to_leaves(child, depth + 1, each);
    });
    if !is_container {
        each(value);
    }
}

/// Hands `each` an object's members with their names, or an array's items with their numbers.
/// Returns false if `value` is neither.
fn visit_children(value: &str, each: &mut dyn FnMut(&str, &str)) -> bool {
    match value.trim_start().as_bytes().first() {
        Some(b'{') => json::members(value, |name, child| each(&name, child)).is_ok(),
        Some(b'[') => {
            let Some(items) = json::elements(value) else {
                return false;
            };
            for (index, item) in items.enumerate() {
                each(&index.to_string(), item);
            }
            true
        }
        _ => false,
    }
}

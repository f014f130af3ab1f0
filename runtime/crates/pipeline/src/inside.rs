//! Finds places inside a JSON value.

use weir_model::json;
use weir_names::Glob;

/// Each level is scanned again, so the depth has a bound.
const MAX_DEPTH: usize = 128;

/// Hands each value at `path` to `each`, by the rules that the standard transforms follow: a string
/// that holds JSON is looked into, a member's name looks into each item of an array, and a last `*`
/// takes a lone value as a list of one. False if the column's value cannot be looked into.
pub fn visit(value: &str, path: &[Glob], each: &mut dyn FnMut(&str)) -> bool {
    descend(value, path, 0, each)
}

fn descend(value: &str, path: &[Glob], depth: usize, each: &mut dyn FnMut(&str)) -> bool {
    let Some((step, rest)) = path.split_first() else {
        each(value);
        return true;
    };
    if depth == MAX_DEPTH {
        return false;
    }
    let document = json::unquoted(value);
    let is_index = || {
        step.to_string()
            .bytes()
            .all(|byte| byte == b'*' || byte.is_ascii_digit())
    };
    let looks_into_items = document.trim_start().starts_with('[') && !is_index();
    let mut readable = true;
    let is_container = children(&document, &mut |name, child| {
        if looks_into_items || step.matches(name) {
            readable &= descend(
                child,
                if looks_into_items { path } else { rest },
                depth + 1,
                each,
            );
        }
    });
    if !is_container && depth > 0 && rest.is_empty() && step.matches("") {
        each(value);
    }
    readable && (is_container || depth > 0 || value == "null")
}

/// Hands each string and number in `value` to `each`.
pub fn leaves(value: &str, each: &mut dyn FnMut(&str)) {
    fn walk(value: &str, depth: usize, each: &mut dyn FnMut(&str)) {
        if depth == MAX_DEPTH
            || !children(&json::unquoted(value), &mut |_, child| {
                walk(child, depth + 1, each)
            })
        {
            each(value);
        }
    }
    walk(value, 0, each);
}

/// False unless `value` is an object or an array.
fn children(value: &str, each: &mut dyn FnMut(&str, &str)) -> bool {
    match value.trim_start().as_bytes().first() {
        Some(b'{') => json::members(value, |name, child| each(&name, child)).is_ok(),
        Some(b'[') => json::elements(value)
            .map(|items| {
                items
                    .zip(0usize..)
                    .for_each(|(child, index)| each(&index.to_string(), child))
            })
            .is_some(),
        _ => false,
    }
}

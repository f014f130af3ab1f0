//! Regular expressions over names, as globs.
//!
//! Only those that globs can say exactly are taken, except that a lone `.` is read as the dot
//! that its author meant. Alternatives are multiplied out: `(a|b)_x?` gives four globs.

use std::iter::Peekable;
use std::str::Chars;

const MAX_GLOBS: usize = 2_000;
const MAX_GROUP_DEPTH: usize = 8;
/// The characters that have a meaning in Weir's names.
const SPECIAL_IN_NAMES: [char; 5] = ['*', '\\', '/', ':', ','];

/// The reason for refusing an expression that [`globs`] cannot translate.
pub const TOO_GENERAL: &str = "a pattern in it cannot be written as names with `*`; list the names";

type Unread<'a> = Peekable<Chars<'a>>;

/// Returns the globs that together match what the expression matches, if there are such.
pub fn globs(regex: &str) -> Option<Vec<String>> {
    // Debezium matches whole names, so anchors say nothing.
    let mut regex = regex.trim_start_matches("(?i)").trim_start_matches('^');
    if let Some(unanchored) = regex.strip_suffix('$')
        && !unanchored.ends_with('\\')
    {
        regex = unanchored;
    }
    let mut unread = regex.chars().peekable();
    let globs = read_alternatives(&mut unread, 0)?;
    let has_stray_parenthesis = unread.next().is_some();
    if has_stray_parenthesis {
        return None;
    }
    Some(globs)
}

/// Reads `a|b|c`, up to a closing parenthesis or the end.
fn read_alternatives(unread: &mut Unread<'_>, depth: usize) -> Option<Vec<String>> {
    let mut finished = Vec::new();
    // The globs for as much of the present alternative as has been read.
    let mut starts = vec![String::new()];
    while let Some(first) = unread.next_if(|&next| next != ')') {
        if first == '|' {
            finished.append(&mut starts);
            starts.push(String::new());
            continue;
        }
        let mut endings = read_atom(first, unread, depth)?;
        let is_optional = unread.next_if_eq(&'?').is_some();
        if is_optional {
            endings.push(String::new());
        }
        if finished.len() + starts.len() * endings.len() > MAX_GLOBS {
            return None;
        }
        starts = combine(&starts, &endings);
    }
    finished.append(&mut starts);
    Some(finished)
}

/// Reads the character, class, group or wildcard that starts with `first`.
fn read_atom(first: char, unread: &mut Unread<'_>, depth: usize) -> Option<Vec<String>> {
    match first {
        '(' if depth < MAX_GROUP_DEPTH => read_group(unread, depth + 1),
        '[' => read_class(unread),
        '.' => match unread.next_if(|next| matches!(next, '*' | '+')) {
            Some(_) => Some(vec!["*".into()]),
            None => Some(vec![".".into()]),
        },
        '\\' => {
            // An escaped letter or digit is a class, such as `\d`, or a back reference.
            let escaped = unread.next_if(|next| !next.is_alphanumeric())?;
            Some(vec![literal(escaped)])
        }
        '(' | '*' | '+' | '?' | '{' | '^' | '$' => None,
        other => Some(vec![literal(other)]),
    }
}

/// Reads the rest of `(a|b)` or `(?:a|b)`.
fn read_group(unread: &mut Unread<'_>, depth: usize) -> Option<Vec<String>> {
    if unread.next_if_eq(&'?').is_some() {
        unread.next_if_eq(&':')?;
    }
    let globs = read_alternatives(unread, depth)?;
    unread.next_if_eq(&')')?;
    Some(globs)
}

/// Reads the rest of a class that lists its members, such as `[ab]`.
fn read_class(unread: &mut Unread<'_>) -> Option<Vec<String>> {
    let mut members = Vec::new();
    for member in unread {
        match member {
            ']' => break,
            '^' | '-' | '\\' | '[' => return None,
            _ => members.push(literal(member)),
        }
    }
    Some(members)
}

fn combine(starts: &[String], endings: &[String]) -> Vec<String> {
    let mut combined = Vec::new();
    for start in starts {
        for ending in endings {
            combined.push(format!("{start}{ending}"));
        }
    }
    combined
}

fn literal(character: char) -> String {
    if SPECIAL_IN_NAMES.contains(&character) {
        format!("\\{character}")
    } else {
        character.into()
    }
}

/// Escapes a name, so that Weir reads nothing in it as a pattern.
pub fn exact(name: &str) -> String {
    name.chars().map(literal).collect()
}

/// Turns a glob over `schema.table.column` into Weir's `schema.table:column`. Returns `None` for
/// one that can match no such name.
pub fn column(glob: &str) -> Option<String> {
    let Some((table, column)) = glob.rsplit_once('.') else {
        // A leading `*` covers the schema and the table.
        return glob.starts_with('*').then(|| glob.into());
    };
    if table == "*" {
        Some(column.into())
    } else if table.contains(['.', '*']) {
        Some(format!("{table}:{column}"))
    } else if column.starts_with('*') {
        // Only the schema is named. The `*` covers the table and the dot before the column.
        Some(format!("{table}.*:{column}"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_patterns_become_globs_and_others_do_not() {
        assert_eq!(
            globs(r"^public\.(orders|customers?)$").unwrap(),
            ["public.orders", "public.customers", "public.customer"]
        );
        assert_eq!(globs(r"shop[.]t_.*|a\*").unwrap(), ["shop.t_*", r"a\*"]);
        for general in [
            r"t\d+",
            "[a-z]",
            "(?!x).*",
            "a{2}",
            "(a",
            "a)",
            "a+",
            &"(a|b)".repeat(40),
            &"(".repeat(9_000),
        ] {
            assert_eq!(globs(general), None, "{general}");
        }
        let columns = [
            "public.users.email",
            "*.email",
            "public.*.ssn",
            "*token",
            "email",
        ]
        .map(column);
        assert_eq!(
            columns.map(Option::unwrap_or_default),
            ["public.users:email", "email", "public.*:ssn", "*token", ""]
        );
    }
}

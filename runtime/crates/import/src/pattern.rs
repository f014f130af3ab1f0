//! Regular expressions over names, as globs. Only those that globs can say exactly are taken, except that a lone `.` is
//! read as the dot that its author meant.

use std::iter::Peekable;
use std::str::Chars;

const MAX_GLOBS: usize = 2_000;
const MAX_DEPTH: usize = 8;

pub const TOO_GENERAL: &str = "a pattern in it cannot be written as names with `*`; list the names";

pub fn globs(regex: &str) -> Option<Vec<String>> {
    let regex = regex.trim_start_matches("(?i)").trim_start_matches('^');
    let mut chars = regex
        .strip_suffix('$')
        .filter(|rest| !rest.ends_with('\\'))
        .unwrap_or(regex)
        .chars()
        .peekable();
    alternatives(&mut chars, 0).filter(|_| chars.next().is_none())
}

fn alternatives(chars: &mut Peekable<Chars<'_>>, depth: usize) -> Option<Vec<String>> {
    let (mut all, mut current) = (Vec::new(), vec![String::new()]);
    while let Some(next) = chars.next_if(|&next| next != ')') {
        let mut options = match next {
            '|' => {
                all.append(&mut current);
                current.push(String::new());
                continue;
            }
            '(' if depth < MAX_DEPTH => {
                if chars.next_if_eq(&'?').is_some() {
                    chars.next_if_eq(&':')?;
                }
                alternatives(chars, depth + 1).filter(|_| chars.next() == Some(')'))?
            }
            '.' if chars.next_if(|next| "*+".contains(*next)).is_some() => vec!["*".into()],
            '[' => {
                let class: Vec<_> = chars.by_ref().take_while(|&member| member != ']').collect();
                class
                    .iter()
                    .map(|member| (!"^-\\[".contains(*member)).then(|| literal(*member)))
                    .collect::<Option<_>>()?
            }
            '\\' => vec![literal(
                chars.next().filter(|escaped| !escaped.is_alphanumeric())?,
            )],
            '(' | '*' | '+' | '?' | '{' | '^' | '$' => return None,
            other => vec![literal(other)],
        };
        options.extend(chars.next_if_eq(&'?').map(|_| String::new()));
        if all.len() + current.len() * options.len() > MAX_GLOBS {
            return None;
        }
        current = current
            .iter()
            .flat_map(|start| options.iter().map(move |option| format!("{start}{option}")))
            .collect();
    }
    Some([all, current].concat())
}

fn literal(character: char) -> String {
    if "*\\/:,".contains(character) {
        format!("\\{character}")
    } else {
        character.into()
    }
}

/// A name with nothing in it that Weir would read as a pattern.
pub fn exact(name: &str) -> String {
    name.chars().map(literal).collect()
}

/// From `schema.table.column` to `schema.table:column`.
pub fn column(glob: &str) -> Option<String> {
    match glob.rsplit_once('.') {
        Some(("*", column)) => Some(column.into()),
        // In a regular expression, the last `*` could also cover the dot before the column.
        Some((table, column)) if !table.contains('.') && !table.contains('*') => column
            .strip_prefix('*')
            .map(|_| format!("{table}.*:{column}")),
        Some((table, column)) => Some(format!("{table}:{column}")),
        None => glob.starts_with('*').then(|| glob.into()),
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

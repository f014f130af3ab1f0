//! Tells whether an `ALTER TABLE` may have changed values. In doubt it says so.

use std::collections::HashMap;

use crate::binlog::alteration::{Alteration, ColumnChange, ColumnSpec};
use crate::binlog::tokens::Tokens;
use crate::catalog::TableDefinition;

/// In each list, a type holds every value of those before it.
const INTEGERS: [&str; 5] = ["tinyint", "smallint", "mediumint", "int", "bigint"];
const TEXTS: [&str; 4] = ["varchar", "text", "mediumtext", "longtext"];
const BLOBS: [&str; 4] = ["varbinary", "blob", "mediumblob", "longblob"];
const DEFAULT_DECIMAL_PRECISION: u32 = 10;

/// A column whose values may have changed.
#[derive(Debug, PartialEq, Eq)]
pub struct ChangedValues {
    pub column: String,
    pub is_added: bool,
}

/// The definitions of those of a table's columns that are known, by their names in lower case.
#[derive(Default)]
pub struct KnownColumns(HashMap<String, ColumnSpec>);

impl KnownColumns {
    pub fn of(table: &TableDefinition) -> Self {
        let mut columns = HashMap::new();
        for column in &table.columns {
            if let Some(mut spec) = ColumnSpec::parse(&mut Tokens::new(&column.declared_type, "")) {
                spec.is_not_null = !column.nullable;
                spec.is_auto_increment = column.is_auto_increment;
                spec.charset = Some(column.charset_name.clone());
                columns.insert(column.name.to_lowercase(), spec);
            }
        }
        Self(columns)
    }

    /// Follows an alteration, and returns the columns whose values it may have changed.
    pub fn alter(&mut self, alteration: &Alteration) -> Vec<ChangedValues> {
        let mut changed = Vec::new();
        let mut redefined = Vec::new();
        // Every clause means the columns as they were before the statement.
        let vacated = alteration.vacated_names();
        for change in &alteration.columns {
            let (name, spec, keeps_values) = match change {
                ColumnChange::Drop(_) => continue,
                ColumnChange::Add(name, spec) => {
                    let is_filled = spec.has_default || spec.is_computed || spec.is_auto_increment;
                    let is_null = !(spec.is_not_null || is_filled);
                    // Older records have another column's values under a name that is used again.
                    let is_reused = vacated.contains(&name.to_lowercase());
                    let is_present = !is_reused && self.0.contains_key(&name.to_lowercase());
                    if spec.is_only_if_absent && is_present {
                        continue;
                    }
                    (name, Some(spec.clone()), is_null && !is_reused)
                }
                ColumnChange::Change { old, new, spec } => {
                    let before = self.0.get(&old.to_lowercase());
                    let is_reused =
                        !old.eq_ignore_ascii_case(new) && vacated.contains(&new.to_lowercase());
                    let keeps_values = spec.as_ref().is_none_or(|after| {
                        before.is_some_and(|before| keeps_values(before, after))
                    });
                    let spec = spec.as_ref().or(before).cloned();
                    (new, spec, keeps_values && !is_reused)
                }
            };
            redefined.extend(spec.map(|spec| (name.to_lowercase(), spec)));
            if !keeps_values {
                changed.push(ChangedValues {
                    column: name.clone(),
                    is_added: matches!(change, ColumnChange::Add(..)),
                });
            }
        }
        self.0.retain(|name, _| !vacated.contains(name));
        self.0.extend(redefined);
        changed
    }
}

fn keeps_values(before: &ColumnSpec, after: &ColumnSpec) -> bool {
    // A collation's name starts with that of its character set.
    let charset_of = |spec: &ColumnSpec| Some(spec.charset.as_ref()?.split('_').next()?.to_owned());
    let keeps_characters = match charset_of(after) {
        Some(charset) => charset == "utf8mb4" || Some(charset) == charset_of(before),
        None => true,
    };
    // Outside strict mode, the server replaces the NULLs of a column that may no longer have any.
    let keeps_nulls = before.is_not_null || !after.is_not_null;
    // The server numbers the zeros and NULLs of a column only when that starts to count.
    let is_filled = after.is_computed || (after.is_auto_increment && !before.is_auto_increment);
    keeps_characters && keeps_nulls && !is_filled && holds_all_values(before, after)
}

fn holds_all_values(before: &ColumnSpec, after: &ColumnSpec) -> bool {
    let ranks = |types: &[&str]| {
        let rank = |spec: &ColumnSpec| types.iter().position(|name| *name == spec.type_name);
        rank(before).zip(rank(after))
    };
    if let Some((old, new)) = ranks(&INTEGERS) {
        return if before.is_unsigned == after.is_unsigned {
            new >= old
        } else {
            before.is_unsigned && new > old
        };
    }
    if let Some((old, new)) = ranks(&TEXTS).or(ranks(&BLOBS)) {
        let length = |spec: &ColumnSpec| spec.arguments.parse::<u32>().ok();
        return match (old, new) {
            (0, 0) => length(after) >= length(before),
            // With a length, the server chooses the smallest type that has room for it.
            _ => new >= old && after.arguments.is_empty(),
        };
    }
    let only_adds_labels = matches!(&*after.type_name, "enum" | "set")
        && after
            .arguments
            .starts_with(&format!("{},", before.arguments));
    before.type_name == after.type_name
        && before.is_unsigned == after.is_unsigned
        && (before.arguments == after.arguments
            || only_adds_labels
            || only_adds_digits(before, after))
}

/// Returns whether a type gets room for more digits, and its values are still written as before.
fn only_adds_digits(before: &ColumnSpec, after: &ColumnSpec) -> bool {
    let argument = |spec: &ColumnSpec, index: usize| {
        let text = spec.arguments.split(',').nth(index)?;
        text.parse::<u32>().ok()
    };
    let both =
        |index, default| [before, after].map(|spec| argument(spec, index).unwrap_or(default));
    match &*after.type_name {
        "decimal" => {
            let [old_precision, new_precision] = both(0, DEFAULT_DECIMAL_PRECISION);
            // A decimal is written with all the digits of its scale.
            let [old_scale, new_scale] = both(1, 0);
            new_precision >= old_precision && new_scale == old_scale
        }
        "datetime" | "timestamp" | "time" => {
            let [old_digits, new_digits] = both(0, 0);
            new_digits >= old_digits
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(columns: &mut KnownColumns, clauses: &str) -> String {
        let alteration = Alteration::parse(&mut Tokens::new(clauses, ""), false).unwrap();
        let changed = columns.alter(&alteration).into_iter();
        changed.map(|values| values.column).collect()
    }

    #[test]
    fn only_a_clause_that_may_change_values_is_reported() {
        let table = "ADD (a int, b varchar(9), c enum('x', 'y'), d decimal(5,2))";
        for (clauses, expected) in [
            (
                "ADD e int DEFAULT NULL COMMENT 'not null', ADD KEY (a, b)",
                "",
            ),
            ("ADD e int CHECK (e IS NOT NULL), DROP INDEX i, DROP a", ""),
            ("ADD COLUMN (e int DEFAULT 0, f int, g int NOT NULL)", "eg"),
            ("ADD e int AS (a + 1), ADD f serial", "ef"),
            ("DROP a, ADD a int", "a"),
            ("RENAME COLUMN a TO b, RENAME COLUMN b TO a", "ba"),
            (
                "MODIFY a bigint DEFAULT 1 FIRST, CHANGE b e text, RENAME COLUMN c TO f",
                "",
            ),
            (
                "MODIFY b varchar(10), MODIFY c ENUM('x','y','z'), MODIFY d NUMERIC(5, 2)",
                "",
            ),
            (
                "MODIFY a int unsigned, MODIFY b varchar(8), MODIFY d decimal(5,1)",
                "abd",
            ),
            (
                "MODIFY a int NOT NULL, MODIFY b text CHARSET latin1, MODIFY c enum('x')",
                "abc",
            ),
            ("MODIFY z int", "z"),
            (
                "MODIFY d decimal(9,2), ADD IF NOT EXISTS a int DEFAULT 1",
                "",
            ),
            ("MODIFY a int AUTO_INCREMENT, MODIFY d decimal(9,3)", "ad"),
        ] {
            let mut columns = KnownColumns::default();
            assert_eq!(changed(&mut columns, table), "");
            assert_eq!(changed(&mut columns, clauses), expected, "{clauses}");
        }
    }
}

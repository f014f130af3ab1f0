//! Finds a table's constraints in what `SHOW CREATE TABLE` prints.

use crate::binlog::tokens::Tokens;

const CASCADING_RULES: [&str; 4] = [
    "ON DELETE CASCADE",
    "ON DELETE SET",
    "ON UPDATE CASCADE",
    "ON UPDATE SET",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Constraints {
    /// MariaDB's JSON is text with a check of its validity.
    pub json_columns: Vec<String>,
    /// The foreign keys that change the table's rows.
    pub cascades: Vec<String>,
}

impl Constraints {
    pub fn parse(statement: &str) -> Self {
        let mut tokens = Tokens::new(statement, "");
        let mut found = Self::default();
        let mut constraint = None;
        while !tokens.is_at_end() {
            if tokens.eat("CONSTRAINT") {
                constraint = tokens.identifier();
            } else if tokens.eat_any(&CASCADING_RULES) {
                found.cascades.extend(constraint.take());
            } else if tokens.eat("CHECK ( json_valid (") {
                let column = tokens.identifier();
                if tokens.eat(") )") {
                    found.json_columns.extend(column);
                }
            } else {
                tokens.next();
            }
        }
        found
    }
}

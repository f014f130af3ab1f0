//! What an `ALTER TABLE` may do to a table's rows, for which it logs no row events.

use super::tokens::{Token, Tokens};

/// What can be added or dropped, besides a column.
const NOT_COLUMNS: [&str; 13] = [
    "INDEX",
    "KEY",
    "FULLTEXT",
    "SPATIAL",
    "VECTOR INDEX",
    "CONSTRAINT",
    "PRIMARY",
    "UNIQUE",
    "FOREIGN",
    "CHECK",
    "PARTITION",
    "SYSTEM VERSIONING",
    "PERIOD FOR",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Alteration {
    /// The words of the statement by which rows may vanish, if any may.
    pub row_loss: Option<&'static str>,
    /// Whether it adds a key under which rows could be duplicates.
    pub adds_unique_key: bool,
    /// Whether the table may have lost its key, or become system-versioned.
    pub may_make_unusable: bool,
    /// Whether it converts all text to a character set that may lack some characters.
    pub narrows_charset: bool,
    pub columns: Vec<ColumnChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Add(String, ColumnSpec),
    Drop(String),
    /// With no `spec`, it is only renamed.
    Change {
        old: String,
        new: String,
        spec: Option<ColumnSpec>,
    },
}

/// A column's definition, as far as its values depend on that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColumnSpec {
    /// This is in lower case, and in the catalog's words where a type has several names.
    pub type_name: String,
    /// What stands in the parentheses after it.
    pub arguments: String,
    pub is_unsigned: bool,
    pub is_not_null: bool,
    /// Whether it has a default other than NULL.
    pub has_default: bool,
    /// Whether the server works its values out, by an expression.
    pub is_computed: bool,
    pub is_auto_increment: bool,
    /// Whether it is added with `IF NOT EXISTS`.
    pub is_only_if_absent: bool,
    /// The character set or the collation that it names, in lower case.
    pub charset: Option<String>,
}

impl Alteration {
    /// Reads the clauses that follow the table's name. Returns `None` if they cannot be followed.
    pub fn parse(tokens: &mut Tokens<'_>, ignores_errors: bool) -> Option<Self> {
        let has = |words: &str| tokens.clone().eat_through(words);
        let mut alteration = Self {
            adds_unique_key: has("UNIQUE") || has("ADD PRIMARY KEY"),
            may_make_unusable: has("DROP PRIMARY KEY") || has("SYSTEM VERSIONING"),
            ..Self::default()
        };
        if ignores_errors {
            alteration.row_loss = Some("ALTER IGNORE");
        } else if has("ENGINE = BLACKHOLE") || has("ENGINE BLACKHOLE") {
            alteration.row_loss = Some("ENGINE = BLACKHOLE");
        } else if has("REORGANIZE PARTITION") && has("VALUES IN") {
            // The rows whose values are in none of the new lists are dropped.
            alteration.row_loss = Some("REORGANIZE PARTITION");
        }
        if !tokens.eat("NOWAIT") && tokens.eat("WAIT") {
            tokens.next();
        }
        while !tokens.is_at_end() {
            alteration.read_clause(tokens)?;
            while !tokens.eat(",") && tokens.skip_term().is_some() {}
        }
        Some(alteration)
    }

    /// Returns, in lower case, the names of the columns that it drops, renames or redefines.
    pub fn vacated_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for change in &self.columns {
            if let ColumnChange::Drop(old) | ColumnChange::Change { old, .. } = change {
                names.push(old.to_lowercase());
            }
        }
        names
    }

    fn read_clause(&mut self, tokens: &mut Tokens<'_>) -> Option<()> {
        if tokens.eat("ADD") {
            if tokens.has_next(&NOT_COLUMNS) {
                return Some(());
            }
            let is_only_if_absent = eat_column_words(tokens);
            let is_list = tokens.eat("(");
            loop {
                let name = tokens.identifier()?;
                let mut spec = ColumnSpec::parse(tokens)?;
                spec.is_only_if_absent = is_only_if_absent;
                self.columns.push(ColumnChange::Add(name, spec));
                if !is_list || !tokens.eat(",") {
                    break;
                }
            }
        } else if tokens.eat("DROP") && !tokens.has_next(&NOT_COLUMNS) {
            eat_column_words(tokens);
            self.columns.push(ColumnChange::Drop(tokens.identifier()?));
        } else if tokens.has_next(&["MODIFY", "CHANGE"]) {
            let is_renamed = !tokens.eat("MODIFY") && tokens.eat("CHANGE");
            eat_column_words(tokens);
            let old = tokens.identifier()?;
            let new = if is_renamed {
                tokens.identifier()?
            } else {
                old.clone()
            };
            let spec = Some(ColumnSpec::parse(tokens)?);
            self.columns.push(ColumnChange::Change { old, new, spec });
        } else if tokens.eat("RENAME COLUMN") {
            eat_column_words(tokens);
            let old = tokens.identifier()?;
            tokens.eat("TO");
            let new = tokens.identifier()?;
            let spec = None;
            self.columns.push(ColumnChange::Change { old, new, spec });
        } else if tokens.eat("CONVERT TO") {
            tokens.eat_any(&["CHARACTER SET", "CHAR SET", "CHARSET"]);
            self.narrows_charset |= !tokens.eat("utf8mb4");
        }
        Some(())
    }
}

/// Returns whether the clause depends on the column's being there or not.
fn eat_column_words(tokens: &mut Tokens<'_>) -> bool {
    tokens.eat("COLUMN");
    tokens.eat_any(&["IF NOT EXISTS", "IF EXISTS"])
}

impl ColumnSpec {
    /// Reads a type and its attributes, up to the comma or parenthesis that ends them.
    pub fn parse(tokens: &mut Tokens<'_>) -> Option<Self> {
        let Token::Word(type_name) = tokens.next()? else {
            return None;
        };
        let type_name = match type_name.to_lowercase().as_str() {
            "integer" => "int".to_owned(),
            "bool" | "boolean" => "tinyint".to_owned(),
            "numeric" | "dec" => "decimal".to_owned(),
            other => other.to_owned(),
        };
        let mut spec = Self {
            is_auto_increment: type_name == "serial",
            type_name,
            ..Self::default()
        };
        if tokens.eat("(") {
            let mut arguments = Vec::new();
            while !tokens.eat(")") {
                let before = tokens.rest();
                tokens.next()?;
                arguments.push(before[..before.len() - tokens.rest().len()].trim());
            }
            spec.arguments = arguments.concat();
        }
        while !tokens.is_at_end() && !tokens.has_next(&[",", ")"]) {
            if tokens.eat_any(&["UNSIGNED", "ZEROFILL"]) {
                spec.is_unsigned = true;
            } else if tokens.eat_any(&["NOT NULL", "PRIMARY KEY"]) {
                spec.is_not_null = true;
            } else if tokens.eat_any(&["AUTO_INCREMENT", "SERIAL DEFAULT"]) {
                spec.is_auto_increment = true;
            } else if tokens.eat("AS") {
                spec.is_computed = true;
            } else if tokens.eat_any(&["CHARACTER SET", "CHAR SET", "CHARSET", "COLLATE"]) {
                spec.charset = Some(tokens.identifier().unwrap_or_default().to_lowercase());
            } else if tokens.eat("DEFAULT") {
                spec.has_default = !tokens.eat("NULL");
            } else {
                tokens.skip_term();
            }
        }
        Some(spec)
    }
}

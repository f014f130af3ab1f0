//! Which tables a list of patterns selects on one server.

use weir_config::Pattern;
use weir_database::{NameRules, TablePatterns};

use crate::table_name::TableName;

pub struct TableSelector {
    rules: NameRules,
    patterns: TablePatterns,
}

impl TableSelector {
    pub fn new(patterns: &[Pattern], rules: NameRules) -> Self {
        Self {
            patterns: rules.patterns(patterns),
            rules,
        }
    }

    /// Returns a name in the form in which the server compares it.
    pub fn fold(&self, name: &str) -> String {
        self.rules.fold(name).into_owned()
    }

    /// Returns whether a pattern without a wildcard names this very table.
    pub fn names_exactly(&self, name: &TableName) -> bool {
        self.patterns.names(&name.to_string())
    }

    /// Returns whether the table is selected. A wildcard leaves out the server's own tables and the
    /// working copies of schema changes.
    pub fn selects(&self, name: &TableName) -> bool {
        self.names_exactly(name) || (!name.is_internal() && self.matches(&name.to_string()))
    }

    /// Returns whether any pattern matches `database.table`.
    pub fn matches(&self, name: &str) -> bool {
        self.patterns.matches(name)
    }

    /// Returns the text of each pattern that matches none of these names.
    pub fn unmatched(&self, names: &[&str]) -> Vec<String> {
        let mut texts = Vec::new();
        for pattern in self.patterns.unmatched(names.iter().copied()) {
            texts.push(pattern.to_string());
        }
        texts
    }
}

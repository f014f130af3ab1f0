//! Applies `tables` and `exclude` to the names that rows bring, and reports a pattern that misses.
//!
//! With no catalog, a wrong pattern cannot be refused at the start. Nor is `tables = ["orders"]`
//! widened to `public.orders`: a mask on `orders:email` would not cover the rows that this let in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use weir_config::Pattern;
use weir_connector::Selection;

/// In `exclude`, a name with no dot also means a table of this schema, as it does for PostgreSQL.
const DEFAULT_SCHEMA: &str = "public";

/// Clones share what has been matched.
#[derive(Clone)]
pub struct TableFilter {
    tables: Arc<[Rule]>,
    exclude: Arc<[Rule]>,
    has_met_table: Arc<AtomicBool>,
}

impl TableFilter {
    pub fn new(selection: &Selection) -> Self {
        let rules = |setting, patterns: &[Pattern]| {
            let rules = patterns.iter().map(|pattern| Rule::new(setting, pattern));
            rules.collect()
        };
        Self {
            tables: rules(Setting::Tables, &selection.tables),
            exclude: rules(Setting::Exclude, &selection.exclude),
            has_met_table: Arc::default(),
        }
    }

    /// Returns whether a table is among the selected ones. If none is named, all are.
    pub fn selects(&self, table: &str) -> bool {
        self.has_met_table.store(true, Ordering::Relaxed);
        let is_named = self.tables.is_empty() || any_matches(&self.tables, table);
        let is_excluded = self.excludes(table);
        is_named && !is_excluded
    }

    pub fn excludes(&self, table: &str) -> bool {
        any_matches(&self.exclude, table)
    }

    /// Warns of each pattern that no row has matched. A run that has read no row proves nothing.
    pub fn warn_of_unmatched(&self) {
        if !self.has_met_table.load(Ordering::Relaxed) {
            return;
        }
        for rule in self.tables.iter().chain(self.exclude.iter()) {
            if !rule.has_matched.load(Ordering::Relaxed) {
                tracing::warn!(
                    "`{}` in `{}` has matched no table of the rows that this run has read",
                    rule.pattern,
                    rule.setting.key()
                );
            }
        }
    }
}

fn any_matches(rules: &[Rule], table: &str) -> bool {
    let mut is_matched = false;
    // Each rule must see the table, or one that overlaps another would seem to match nothing.
    for rule in rules {
        is_matched |= rule.note(table);
    }
    if !is_matched {
        for rule in rules {
            rule.warn_of_missing_schema(table);
        }
    }
    is_matched
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    Tables,
    Exclude,
}

impl Setting {
    fn key(self) -> &'static str {
        match self {
            Self::Tables => "tables",
            Self::Exclude => "exclude",
        }
    }
}

struct Rule {
    setting: Setting,
    pattern: Pattern,
    covers_default_schema: bool,
    has_matched: AtomicBool,
    has_warned: AtomicBool,
}

impl Rule {
    fn new(setting: Setting, pattern: &Pattern) -> Self {
        let is_bare_name =
            matches!(pattern, Pattern::Glob(_)) && !pattern.to_string().contains('.');
        Self {
            setting,
            pattern: pattern.clone(),
            covers_default_schema: is_bare_name && setting == Setting::Exclude,
            has_matched: AtomicBool::new(false),
            has_warned: AtomicBool::new(false),
        }
    }

    /// Returns whether the table matches, and remembers that one did.
    fn note(&self, table: &str) -> bool {
        let mut matches = self.pattern.matches(table);
        if self.covers_default_schema
            && let Some((DEFAULT_SCHEMA, name)) = table.split_once('.')
        {
            matches |= self.pattern.matches(name);
        }
        if matches {
            self.has_matched.store(true, Ordering::Relaxed);
        }
        matches
    }

    /// Warns at once if only the table's schema keeps it from matching, since a run may never end.
    fn warn_of_missing_schema(&self, table: &str) {
        if let Some((_, name)) = table.rsplit_once('.')
            && !self.has_warned.load(Ordering::Relaxed)
            && self.pattern.matches(name)
        {
            self.has_warned.store(true, Ordering::Relaxed);
            tracing::warn!(
                "`{}` in `{}` does not match table {table}; if that is meant, write its whole name",
                self.pattern,
                self.setting.key()
            );
        }
    }
}

//! Which tables the pipeline's patterns mean.

use weir_names::Glob;

use super::binlog::statement::Name;
use super::catalog::dotted;

/// The endings of the tables that gh-ost and pt-online-schema-change work with.
const SHADOWS: [&str; 6] = ["_gho", "_ghc", "_ghk", "_del", "_new", "_old"];

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    globs: Vec<Glob>,
    /// Of patterns that name none.
    database: Option<String>,
    ignores_case: bool,
}

impl Patterns {
    pub fn new(globs: &[Glob], database: Option<String>, ignores_case: bool) -> Self {
        Self {
            globs: Vec::new(),
            database,
            ignores_case,
        }
        .like(globs)
    }

    /// Other patterns, read by the same rules.
    pub fn like(&self, globs: &[Glob]) -> Self {
        let full = |glob: &Glob| match (glob.to_string(), &self.database) {
            (text, Some(database)) if !text.contains('.') => {
                format!(
                    "{}.{text}",
                    database.replace('\\', "\\\\").replace('*', "\\*")
                )
            }
            (text, _) => text,
        };
        Self {
            globs: globs
                .iter()
                .map(|glob| Glob::new(&self.fold(&full(glob))))
                .collect(),
            ..self.clone()
        }
    }

    /// A name as this server compares it.
    pub fn fold(&self, name: &str) -> String {
        if self.ignores_case {
            name.to_lowercase()
        } else {
            name.to_owned()
        }
    }

    /// Whether a pattern names this very table.
    pub fn names(&self, name: &Name) -> bool {
        let name = self.fold(&dotted(name));
        self.globs.iter().any(|glob| glob.literal() == Some(&name))
    }

    /// A glob passes over the server's own tables and the working copies of schema changes.
    pub fn selects(&self, name: &Name) -> bool {
        let is_internal = is_shadow(name) || name.1.starts_with("#sql") || is_system(&name.0);
        self.names(name) || (!is_internal && self.matches(&dotted(name)))
    }

    pub fn matches(&self, table: &str) -> bool {
        let table = self.fold(table);
        self.globs.iter().any(|glob| glob.matches(&table))
    }

    /// The patterns that none of the tables matches.
    pub fn unmatched<'a>(
        &self,
        tables: impl Iterator<Item = &'a String>,
    ) -> impl Iterator<Item = String> {
        let tables: Vec<_> = tables.map(|table| self.fold(table)).collect();
        self.globs
            .iter()
            .filter(move |glob| !tables.iter().any(|table| glob.matches(table)))
            .map(Glob::to_string)
    }
}

pub fn is_shadow((_, table): &Name) -> bool {
    table.starts_with('_') && SHADOWS.iter().any(|ending| table.ends_with(ending))
}

pub fn is_system(database: &str) -> bool {
    ["mysql", "sys", "performance_schema", "information_schema"].contains(&database)
}

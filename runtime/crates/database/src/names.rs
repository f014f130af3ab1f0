//! Which tables a pattern means. A table's name is `schema.table`, or in MySQL `database.table`.

use std::borrow::Cow;

use weir_names::Glob;

/// What a pattern with no dot in it means.
#[derive(Clone, Debug, Default)]
pub enum BareName {
    /// It is held against whole names, as any other pattern is.
    #[default]
    AsWritten,
    /// It means tables of this schema alone.
    In(String),
    /// It is held against whole names, and also means tables of this schema.
    AlsoIn(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LetterCase {
    #[default]
    Counts,
    Ignored,
}

/// How a server compares the names of tables.
#[derive(Clone, Debug, Default)]
pub struct NameRules {
    pub bare_name: BareName,
    pub letter_case: LetterCase,
}

impl NameRules {
    /// Returns a name in the form in which the server compares it.
    pub fn fold<'a>(&self, name: &'a str) -> Cow<'a, str> {
        match self.letter_case {
            LetterCase::Counts => Cow::Borrowed(name),
            LetterCase::Ignored => Cow::Owned(name.to_lowercase()),
        }
    }

    /// Reads the user's patterns by these rules.
    pub fn patterns(&self, globs: &[Glob]) -> TablePatterns {
        TablePatterns(globs.iter().map(|glob| self.pattern(glob)).collect())
    }

    fn pattern(&self, given: &Glob) -> TablePattern {
        let text = given.to_string();
        let qualified = |schema: &str| {
            let literal = schema.replace('\\', "\\\\").replace('*', "\\*");
            format!("{literal}.{text}")
        };
        let forms = match &self.bare_name {
            BareName::In(schema) if !text.contains('.') => vec![qualified(schema)],
            BareName::AlsoIn(schema) if !text.contains('.') => {
                vec![text.clone(), qualified(schema)]
            }
            _ => vec![text.clone()],
        };
        TablePattern {
            forms: forms
                .iter()
                .map(|form| Glob::new(&self.fold(form)))
                .collect(),
            rules: self.clone(),
        }
    }
}

/// One of the user's patterns, as a server reads it.
#[derive(Clone, Debug)]
pub struct TablePattern {
    /// The globs on whole, folded names that it stands for. There is at least one.
    forms: Vec<Glob>,
    rules: NameRules,
}

impl TablePattern {
    /// Returns the glob by which a message should name this pattern.
    pub fn glob(&self) -> &Glob {
        &self.forms[0]
    }

    pub fn matches(&self, table: &str) -> bool {
        let table = self.rules.fold(table);
        self.forms.iter().any(|glob| glob.matches(&table))
    }

    /// Returns whether it names this very table, with no `*`.
    pub fn names(&self, table: &str) -> bool {
        let table = self.rules.fold(table);
        self.forms.iter().any(|glob| glob.literal() == Some(&table))
    }
}

#[derive(Clone, Debug, Default)]
pub struct TablePatterns(Vec<TablePattern>);

impl TablePatterns {
    pub fn iter(&self) -> impl Iterator<Item = &TablePattern> {
        self.0.iter()
    }

    /// Returns whether any of the patterns matches the table.
    pub fn matches(&self, table: &str) -> bool {
        self.iter().any(|pattern| pattern.matches(table))
    }

    /// Returns whether any of the patterns names this very table, with no `*`.
    pub fn names(&self, table: &str) -> bool {
        self.iter().any(|pattern| pattern.names(table))
    }

    /// Returns the patterns that match none of the tables.
    pub fn unmatched<'a>(&self, tables: impl IntoIterator<Item = &'a str>) -> Vec<&TablePattern> {
        let mut unmatched: Vec<_> = self.iter().collect();
        for table in tables {
            unmatched.retain(|pattern| !pattern.matches(table));
        }
        unmatched
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(bare_name: BareName, letter_case: LetterCase, glob: &str) -> TablePatterns {
        NameRules {
            bare_name,
            letter_case,
        }
        .patterns(&[Glob::new(glob)])
    }

    #[test]
    fn a_bare_name_means_the_default_schema() {
        let public = || BareName::AlsoIn("public".into());
        let orders = patterns(public(), LetterCase::Counts, "orders");
        assert!(orders.matches("public.orders") && orders.names("public.orders"));
        assert!(!orders.matches("other.orders") && !orders.matches("public.Orders"));
        assert!(patterns(public(), LetterCase::Counts, "*").matches("other.orders"));
        assert!(!patterns(public(), LetterCase::Counts, "a.b").matches("public.a.b"));

        let all = patterns(BareName::In("s*op".into()), LetterCase::Ignored, "*");
        assert!(all.matches("S*OP.Orders") && !all.names("s*op.orders"));
        assert_eq!(all.unmatched(["shop.orders"]).len(), 1);
    }
}

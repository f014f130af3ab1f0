//! Tells what a logged statement does to rows. It reads no more SQL than that takes.

/// The words that end the options before an `ALTER` or `CREATE`'s kind of object are all near its start.
const MOST_OPTIONS: usize = 4;

/// A database and a table.
pub type Name = (String, String);

#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// Each with the transaction's id as the server writes it.
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Truncate(Name),
    Drop(Vec<Name>),
    DropDatabase(String),
    /// In order, each from and to.
    Rename(Vec<(Name, Name)>),
    Create {
        table: Name,
        replaces: bool,
    },
    /// Whole partitions or tablespaces move, with no row events: out of some tables, and into some.
    Shift {
        loses: Vec<Name>,
        gains: Vec<Name>,
    },
    /// A change of rows that is logged as SQL, with all that could be a table's name in it.
    /// `None` for a call of a function, which could write anywhere.
    Write(Option<Vec<Name>>),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token<'a> {
    Word(&'a str),
    /// Between backticks or double quotes, with the quotes.
    Quoted(&'a str),
    Symbol(char),
}

#[derive(Clone)]
struct Tokens<'a> {
    rest: &'a str,
    database: &'a str,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    /// Passes over comments, but reads what a versioned comment holds, since the server does.
    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let text = self.rest.trim_ascii_start();
            let after = |end: &str, from: usize| {
                text[from..].split_once(end).map_or("", |(_, after)| after)
            };
            let is_word =
                |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii();
            let (token, rest) = match text.as_bytes() {
                [] => return None,
                [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => (
                    None,
                    after("!", 0).trim_start_matches(|c: char| c.is_ascii_digit()),
                ),
                [b'/', b'*', ..] => (None, after("*/", 2)),
                [b'*', b'/', ..] => (None, &text[2..]),
                [b'#', ..] | [b'-', b'-', ..=b' ', ..] => (None, after("\n", 0)),
                [quote @ (b'`' | b'"' | b'\''), ..] => {
                    let (quoted, rest) = text.split_at(quoted_length(text.as_bytes(), *quote));
                    (
                        Some(if *quote == b'\'' {
                            Token::Symbol('\'')
                        } else {
                            Token::Quoted(quoted)
                        }),
                        rest,
                    )
                }
                [symbol, ..] if !text.starts_with(is_word) => {
                    (Some(Token::Symbol((*symbol).into())), &text[1..])
                }
                _ => {
                    let (word, rest) =
                        text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
                    (Some(Token::Word(word)), rest)
                }
            };
            self.rest = rest;
            if token.is_some() {
                return token;
            }
        }
    }
}

fn quoted_length(text: &[u8], quote: u8) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        match (byte == quote, text.get(at + 1)) {
            (true, Some(&next)) if next == quote => at += 2,
            (true, _) => return at + 1,
            (false, _) => at += if byte == b'\\' && quote != b'`' { 2 } else { 1 },
        }
    }
    text.len()
}

impl Tokens<'_> {
    /// Takes these keywords or symbols, if all of them come next.
    fn eat(&mut self, words: &str) -> bool {
        let mut ahead = self.clone();
        let matches = words.split(' ').all(|wanted| match ahead.next() {
            Some(Token::Word(word)) => word.eq_ignore_ascii_case(wanted),
            Some(Token::Symbol(symbol)) => wanted.chars().eq([symbol]),
            _ => false,
        });
        if matches {
            *self = ahead;
        }
        matches
    }

    fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat(words))
    }

    /// Takes all up to and including these keywords.
    fn eat_through(&mut self, words: &str) -> bool {
        while !self.eat(words) {
            if self.next().is_none() {
                return false;
            }
        }
        true
    }

    fn identifier(&mut self) -> Option<String> {
        match self.next()? {
            Token::Word(word) => Some(word.into()),
            Token::Quoted(quoted) => {
                let (quote, inner) = quoted.split_at(1);
                Some(inner.strip_suffix(quote)?.replace(&quote.repeat(2), quote))
            }
            Token::Symbol(_) => None,
        }
    }

    fn name(&mut self) -> Option<Name> {
        // `.t` means `t` in the default database.
        self.eat(".");
        let first = self.identifier()?;
        Some(if self.eat(".") {
            (first, self.identifier()?)
        } else {
            (self.database.into(), first)
        })
    }

    /// MariaDB's time-out for the lock.
    fn eat_wait(&mut self) {
        if !self.eat("NOWAIT") && self.eat("WAIT") {
            self.next();
        }
    }
}

pub fn classify(sql: &str, database: &str) -> Statement {
    let mut tokens = Tokens {
        rest: sql,
        database,
    };
    // A statement that cannot be followed counts as one that could have written anywhere.
    read(&mut tokens).unwrap_or(Statement::Write(None))
}

fn read(tokens: &mut Tokens<'_>) -> Option<Statement> {
    while tokens.eat("SET STATEMENT") {
        tokens.eat_through("FOR");
    }
    let Some(Token::Word(verb)) = tokens.next() else {
        return Some(Statement::Other);
    };
    let xid = |tokens: &Tokens<'_>| {
        tokens
            .rest
            .split_whitespace()
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase()
    };
    Some(match verb.to_ascii_uppercase().as_str() {
        "BEGIN" => Statement::Begin,
        "COMMIT" => Statement::Commit,
        "ROLLBACK" if tokens.eat("TO") => {
            Statement::RollbackTo(tokens.identifier()?.to_lowercase())
        }
        "ROLLBACK" => Statement::Rollback,
        "SAVEPOINT" => Statement::Savepoint(tokens.identifier()?.to_lowercase()),
        "XA" if tokens.eat("START") => Statement::Begin,
        "XA" if tokens.eat("END") => Statement::XaEnd(xid(tokens)),
        "XA" if tokens.eat("COMMIT") => Statement::XaCommit(xid(tokens)),
        "XA" if tokens.eat("ROLLBACK") => Statement::XaRollback(xid(tokens)),
        "TRUNCATE" => {
            tokens.eat("TABLE");
            Statement::Truncate(tokens.name()?)
        }
        "DROP" if tokens.eat_any(&["TABLE", "TABLES"]) => {
            tokens.eat("IF EXISTS");
            let mut tables = vec![tokens.name()?];
            while tokens.eat(",") {
                tables.push(tokens.name()?);
            }
            Statement::Drop(tables)
        }
        "DROP" | "CREATE"
            if tokens.eat_any(&["DATABASE", "SCHEMA"]) && verb.eq_ignore_ascii_case("DROP") =>
        {
            tokens.eat("IF EXISTS");
            Statement::DropDatabase(tokens.identifier()?)
        }
        "CREATE" if tokens.eat_any(&["OR REPLACE DATABASE", "OR REPLACE SCHEMA"]) => {
            Statement::DropDatabase(tokens.identifier()?)
        }
        "CREATE" => {
            let replaces = tokens.eat("OR REPLACE");
            if !tokens.eat("TABLE") {
                return Some(Statement::Other);
            }
            tokens.eat("IF NOT EXISTS");
            Statement::Create {
                table: tokens.name()?,
                replaces,
            }
        }
        "RENAME" if tokens.eat_any(&["TABLE", "TABLES"]) => {
            tokens.eat("IF EXISTS");
            let mut renames = Vec::new();
            while renames.is_empty() || tokens.eat(",") {
                let from = tokens.name()?;
                tokens.eat_wait();
                tokens.eat("TO");
                renames.push((from, tokens.name()?));
            }
            Statement::Rename(renames)
        }
        "ALTER" => alter(tokens)?,
        "INSERT" | "UPDATE" | "DELETE" | "REPLACE" | "LOAD" | "WITH" => {
            Statement::Write(Some(names_in(tokens)))
        }
        "SELECT" | "DO" | "CALL" => Statement::Write(None),
        _ => Statement::Other,
    })
}

fn alter(tokens: &mut Tokens<'_>) -> Option<Statement> {
    (0..MOST_OPTIONS).for_each(|_| _ = tokens.eat_any(&["ONLINE", "IGNORE"]));
    if !tokens.eat("TABLE") {
        return Some(Statement::Other);
    }
    tokens.eat("IF EXISTS");
    let table = tokens.name()?;
    loop {
        let (loses, gains) = if tokens.eat_any(&[
            "DROP PARTITION",
            "TRUNCATE PARTITION",
            "DISCARD PARTITION",
            "DISCARD TABLESPACE",
        ]) {
            (vec![table], Vec::new())
        } else if tokens.eat_any(&["IMPORT PARTITION", "IMPORT TABLESPACE"]) {
            (Vec::new(), vec![table])
        } else if tokens.eat("EXCHANGE PARTITION") && tokens.eat_through("WITH TABLE") {
            let both = vec![table, tokens.name()?];
            (both.clone(), both)
        } else if tokens.eat("CONVERT PARTITION") && tokens.eat_through("TO TABLE") {
            (vec![table], vec![tokens.name()?])
        } else if tokens.eat("CONVERT TABLE") {
            (vec![tokens.name()?], vec![table])
        } else if tokens.eat("RENAME") && !tokens.eat_any(&["COLUMN", "INDEX", "KEY"]) {
            tokens.eat_any(&["TO", "AS", "="]);
            return Some(Statement::Rename(vec![(table, tokens.name()?)]));
        } else if tokens.next().is_some() {
            continue;
        } else {
            return Some(Statement::Other);
        };
        return Some(Statement::Shift { loses, gains });
    }
}

/// Every word, in the default database or after the one that it is joined to by a dot.
fn names_in(tokens: &mut Tokens<'_>) -> Vec<Name> {
    let mut names = std::collections::BTreeSet::new();
    while tokens.clone().next().is_some() {
        names.extend(tokens.name().filter(|(_, table)| {
            table.len() <= 256 && !table.bytes().all(|byte| byte.is_ascii_digit())
        }));
    }
    names.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::Statement::*;
    use super::*;

    fn name(database: &str, table: &str) -> Name {
        (database.into(), table.into())
    }

    #[test]
    fn statements_are_told_apart_through_comments_case_and_quotes() {
        let (t, u) = (|| name("db", "t"), || name("x", "u`v"));
        for (sql, expected) in [
            ("/* nightly */ truncate t", Truncate(t())),
            ("/*!50000 TRUNCATE TABLE x.`u``v` */", Truncate(u())),
            (
                "-- why\n# and\nSET STATEMENT a=1 FOR TRUNCATE \"t\"",
                Truncate(t()),
            ),
            (
                "DROP TABLE IF EXISTS `t`,x . `u``v` /* generated by server */",
                Drop(vec![t(), u()]),
            ),
            ("DROP /*!40005 TEMPORARY */ TABLE IF EXISTS t", Other),
            ("drop schema if exists db", DropDatabase("db".into())),
            ("CREATE DATABASE db", Other),
            (
                "RENAME /* swap */ TABLE t NOWAIT TO x.`u``v`, x.`u``v` TO t",
                Rename(vec![(t(), u()), (u(), t())]),
            ),
            (
                "ALTER TABLE t ADD c INT COMMENT 'drop partition', RENAME COLUMN a TO b",
                Other,
            ),
            (
                "ALTER TABLE t RENAME INDEX i TO j, RENAME TO x.`u``v`",
                Rename(vec![(t(), u())]),
            ),
            (
                "ALTER ONLINE TABLE t DROP PARTITION p0",
                Shift {
                    loses: vec![t()],
                    gains: vec![],
                },
            ),
            (
                "alter table t exchange partition p with table x.`u``v`",
                Shift {
                    loses: vec![t(), u()],
                    gains: vec![t(), u()],
                },
            ),
            (
                "CREATE OR REPLACE TABLE t (a INT)",
                Create {
                    table: t(),
                    replaces: true,
                },
            ),
            ("CREATE TEMPORARY TABLE t (a INT)", Other),
            ("ROLLBACK TO `S`", RollbackTo("s".into())),
            (
                "XA COMMIT X'70',X'',1 ONE PHASE",
                XaCommit("x'70',x'',1".into()),
            ),
            ("DELETE t -- x\n", Write(Some(vec![t()]))),
            ("UPDATE 'it''s \\' t' x.`u``v`", Write(Some(vec![u()]))),
            ("SELECT `db`.`f`()", Write(None)),
            ("TRUNCATE", Write(None)),
        ] {
            assert_eq!(classify(sql, "db"), expected, "{sql}");
        }
    }
}

//! Migrations of columns and their types.

use super::application::Application;
use super::schema::{Column, Kind, Table, column_identity, labels};

const MOST_COLUMNS: usize = 7;
const FIRST_VARCHAR: Kind = Kind::Varchar { length: 20 };

impl Application<'_> {
    /// Makes up a column, and creates its type if it needs one.
    pub fn new_column(&mut self) -> Column {
        let number = self.next_number();
        let kind = match self.random.u8(..10) {
            0..4 => Kind::Int,
            4..7 => FIRST_VARCHAR,
            7 => Kind::Large,
            _ => {
                let is_array = self.engine.is_postgres() && self.random.bool();
                self.new_enum(is_array)
            }
        };
        Column {
            name: format!("c{number}"),
            kind,
        }
    }

    fn new_enum(&mut self, is_array: bool) -> Kind {
        let number = self.next_number();
        if self.engine.is_postgres() {
            let labels = labels(number);
            self.execute(&format!("CREATE TYPE hue_{number} AS ENUM ({labels})"));
        }
        Kind::Enum { number, is_array }
    }

    pub fn add_column(&mut self) -> Option<()> {
        let index = self.pick(|table| table.columns.len() < MOST_COLUMNS)?;
        let column = self.new_column();
        self.add(index, column, "");
        Some(())
    }

    pub fn add_column_with_default(&mut self) -> Option<()> {
        let index = self.pick(|table| table.columns.len() < MOST_COLUMNS)?;
        let column = Column {
            name: format!("c{}", self.next_number()),
            kind: Kind::Int,
        };
        let clause = match self.random.u8(..3) {
            // PostgreSQL rewrites the table for a default that varies.
            0 if self.engine.is_postgres() => " DEFAULT (random() * 1000)::int",
            _ => " DEFAULT 7",
        };
        self.add(index, column, clause);
        Some(())
    }

    fn add(&mut self, index: usize, column: Column, clause: &str) {
        let mut table = self.tables[index].clone();
        let definition = column.definition(self.engine);
        let mut statements = vec![alter(&table, &format!("ADD COLUMN {definition}{clause}"))];
        if self.engine.is_postgres() {
            statements.extend(table.keep_out_of_line(&column));
        }
        table.columns.push(column);
        self.migrate(index, statements, table);
    }

    pub fn drop_column(&mut self) -> Option<()> {
        let index = self.pick(|table| table.columns.len() > 1)?;
        let mut table = self.tables[index].clone();
        let at = self.random.usize(..table.columns.len());
        let column = table.columns.remove(at);
        let sql = alter(&table, &format!("DROP COLUMN {}", column.name));
        self.migrate(index, vec![sql], table);
        Some(())
    }

    pub fn rename_column(&mut self) -> Option<()> {
        let index = self.pick(|_| true)?;
        let mut table = self.tables[index].clone();
        let at = self.random.usize(..table.columns.len());
        let old = &table.columns[at].name;
        let new = format!("{}_{}", column_identity(old), self.next_number());
        let sql = alter(&table, &format!("RENAME COLUMN {old} TO {new}"));
        table.columns[at].name = new;
        self.migrate(index, vec![sql], table);
        Some(())
    }

    /// PostgreSQL cannot move a column. There, `change_by_shadow_table` does it.
    pub fn reorder_column(&mut self) -> Option<()> {
        if self.engine.is_postgres() {
            return None;
        }
        let index = self.pick(|_| true)?;
        let table = self.tables[index].clone();
        let definition = self.random.choice(&table.columns)?.definition(self.engine);
        let place = self.random.choice(["FIRST", "AFTER id", "AFTER version"])?;
        let sql = alter(&table, &format!("MODIFY {definition} {place}"));
        self.migrate(index, vec![sql], table);
        Some(())
    }

    pub fn retype_column(&mut self) -> Option<()> {
        let index = self.pick(|_| true)?;
        let mut table = self.tables[index].clone();
        let at = self.random.usize(..table.columns.len());
        let column = &mut table.columns[at];
        column.kind = match column.kind {
            Kind::Int if self.random.bool() => Kind::Bigint,
            Kind::Int | Kind::Bigint => FIRST_VARCHAR,
            Kind::Varchar { .. } if self.random.bool() => Kind::Int,
            Kind::Varchar { length } => Kind::Varchar { length: length + 9 },
            Kind::Large | Kind::Enum { .. } => return None,
        };
        let name = &column.name;
        let new_type = column.kind.sql(self.engine);
        let change = match column.kind {
            _ if !self.engine.is_postgres() => format!("MODIFY {name} {new_type}"),
            Kind::Int => format!("ALTER {name} TYPE int USING {name}::int"),
            Kind::Bigint => format!("ALTER {name} TYPE bigint USING {name} + 1"),
            _ => format!("ALTER {name} TYPE {new_type}"),
        };
        let sql = alter(&table, &change);
        self.migrate(index, vec![sql], table);
        Some(())
    }

    /// Gives a column a new enum type, with its labels in another order, and drops the old type.
    pub fn replace_enum(&mut self) -> Option<()> {
        let is_enum = |column: &Column| matches!(column.kind, Kind::Enum { .. });
        let index = self.pick(|table| table.columns.iter().any(is_enum))?;
        let mut table = self.tables[index].clone();
        let at = table.columns.iter().position(is_enum)?;
        let old = table.columns[at].kind;
        let Kind::Enum { number, is_array } = old else {
            return None;
        };
        let new = self.new_enum(is_array);
        table.columns[at].kind = new;

        let name = &table.columns[at].name;
        let new_type = new.sql(self.engine);
        let mut statements = Vec::new();
        if self.engine.is_postgres() {
            let change = format!("ALTER {name} TYPE {new_type} USING {name}::text::{new_type}");
            statements.push(alter(&table, &change));
            let columns = self.tables.iter().flat_map(|table| &table.columns);
            if columns.filter(|column| column.kind == old).count() == 1 {
                statements.push(format!("DROP TYPE hue_{number}"));
            }
        } else {
            statements.push(alter(&table, &format!("MODIFY {name} {new_type}")));
        }
        self.migrate(index, statements, table);
        Some(())
    }
}

pub fn alter(table: &Table, change: &str) -> String {
    format!("ALTER TABLE {} {change}", table.name)
}

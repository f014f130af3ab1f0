//! Tracks which source columns the value in each cell of a row comes from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use weir_model::Field;
use weir_sandbox::Rename;

/// Source columns go by their indexes in the table, which are also their cells.
pub type SourceColumns = BTreeSet<usize>;

pub struct Provenance {
    /// The cells below this number are the source's columns. Steps have added the rest.
    source_cells: usize,
    /// The source columns that each added cell is made from.
    made_from: HashMap<usize, SourceColumns>,
    /// The cells to which a conditional rename moves a source column, each with that column.
    moved_from: HashMap<usize, usize>,
    /// What the columns that steps add without declaring them may be made from.
    undeclared_from: SourceColumns,
}

impl Provenance {
    pub fn new(source_cells: usize) -> Self {
        Self {
            source_cells,
            made_from: HashMap::new(),
            moved_from: HashMap::new(),
            undeclared_from: SourceColumns::new(),
        }
    }

    /// Notes a column that a step adds, having read these source columns.
    pub fn note_added(&mut self, field: &Field, read: &SourceColumns) {
        self.made_from.insert(field.cell, read.clone());
    }

    /// Notes that a step may add any column, having read these source columns.
    pub fn note_undeclared(&mut self, read: &SourceColumns) {
        self.undeclared_from.extend(read);
    }

    /// Notes a rename that moves a value to another cell.
    pub fn note_moved(&mut self, Rename { from, to }: &Rename) {
        self.made_from.insert(to.cell, self.sources_of([from]));
        if let Some(column) = self.column_in(from) {
            self.moved_from.insert(to.cell, column);
        }
    }

    /// Returns the source column that a field is, under whatever name. An added field is none.
    pub fn column_in(&self, field: &Field) -> Option<usize> {
        if field.cell < self.source_cells {
            Some(field.cell)
        } else {
            self.moved_from.get(&field.cell).copied()
        }
    }

    /// Returns the source columns that the values of these fields may be made from.
    pub fn sources_of<'a>(
        &self,
        fields: impl IntoIterator<Item = &'a Arc<Field>>,
    ) -> SourceColumns {
        let mut sources = SourceColumns::new();
        for field in fields {
            if field.cell < self.source_cells {
                sources.insert(field.cell);
            } else {
                let declared = self.made_from.get(&field.cell);
                sources.extend(declared.unwrap_or(&self.undeclared_from));
            }
        }
        sources
    }
}

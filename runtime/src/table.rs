//! Rows in aligned columns, for a person. The first rows settle the widths, so any number can follow.

use std::io::{self, Write};

const FIRST_ROWS: usize = 200;
/// A longer cell is cut, except in the last column.
const MAX_WIDTH: usize = 48;

pub struct Table {
    held: Vec<Vec<String>>,
    widths: Vec<usize>,
}

impl Table {
    pub fn new(names: &[String]) -> Self {
        Self {
            held: vec![names.to_vec()],
            widths: Vec::new(),
        }
    }

    /// Control characters are escaped, since anyone may have written to the topic.
    pub fn add(
        &mut self,
        cells: impl Iterator<Item: AsRef<str>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let shown = |c: char| {
            if c.is_control() {
                c.escape_default().to_string()
            } else {
                c.into()
            }
        };
        self.held.push(
            cells
                .map(|cell| cell.as_ref().chars().map(shown).collect())
                .collect(),
        );
        if self.held.len() > FIRST_ROWS {
            self.flush(out)
        } else {
            Ok(())
        }
    }

    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        for row in &self.held {
            self.widths.resize(row.len(), 0);
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.chars().count().clamp(*width, MAX_WIDTH));
        }
        for mut row in self.held.drain(..) {
            let last = row.pop().unwrap_or_default();
            for (cell, &width) in row.iter().zip(&self.widths) {
                match cell.chars().count() > width {
                    true => write!(out, "{cell:.0$}…  ", width - 1)?,
                    false => write!(out, "{cell:width$}  ")?,
                }
            }
            writeln!(out, "{last}")?;
        }
        Ok(())
    }
}

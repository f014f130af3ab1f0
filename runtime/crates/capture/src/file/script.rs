//! Events that a test case spells out, in the file source's forms.

use weir_model::{Batch, Column, Origin, Result};

use crate::SourceSettings;
use crate::schemaless::Decoder;

/// For events that give no time: 2026-01-01T00:00:00Z.
const TIMESTAMP_MICROS: i64 = 1_767_225_600_000_000;

/// Batches of up to `size` events. With `columns`, every table has that schema, as a database's would.
pub fn script(
    settings: &SourceSettings,
    lines: &str,
    columns: &[Column],
    size: usize,
) -> Result<Vec<Batch>> {
    let mut decoder = Decoder::scripted(settings.clone(), columns.to_vec(), TIMESTAMP_MICROS);
    let (mut batches, mut batch) = (Vec::new(), Batch::default());
    for (line, number) in lines
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .zip(1..)
    {
        let origin = Origin::Line { number, offset: 0 };
        decoder
            .decode(line, &origin, &mut batch)
            .map_err(|error| error.within(format_args!("input {origin}")))?;
        if batch.len() >= size {
            batches.push(std::mem::take(&mut batch));
        }
    }
    batches.push(batch);
    Ok(batches)
}

//! Events that a test case spells out, in the forms that the file source reads.

use weir_connector::Selection;
use weir_model::{Batch, Column, Result};

use super::decoder::LineDecoder;
use super::position::{FilePosition, LineOrigins};

/// The time of events that give none: 2026-01-01T00:00:00Z, in microseconds.
const DEFAULT_TIMESTAMP: i64 = 1_767_225_600_000_000;

/// Returns the events of `lines`, in batches of up to `batch_size`. If `columns` are given, every
/// table has that schema, as a database's would. Empty lines do not count in line numbers.
pub fn script(
    selection: &Selection,
    lines: &str,
    columns: &[Column],
    batch_size: usize,
) -> Result<Vec<Batch>> {
    let mut decoder = LineDecoder::new(selection.clone());
    decoder.default_timestamp = Some(DEFAULT_TIMESTAMP);
    if !columns.is_empty() {
        decoder.declared_columns = Some(columns.into());
    }
    let origins = LineOrigins::new();
    let mut position = FilePosition::default();
    let mut batches = Vec::new();
    let mut batch = Batch::default();
    for line in lines.lines().map(str::trim) {
        if line.is_empty() {
            continue;
        }
        let origin = origins.at(position);
        position.lines += 1;
        decoder
            .decode(line, &origin, &mut batch)
            .map_err(|error| error.within(format_args!("input {origin}")))?;
        if batch.len() >= batch_size {
            batches.push(std::mem::take(&mut batch));
        }
    }
    batches.push(batch);
    Ok(batches)
}

//! Weir's standard transforms. They use only what the SDK offers every author.
//!
//! The host always shows their error text, so none of it may hold a value from a row.

mod drop;
mod mask;
mod route;

pub use self::drop::DropColumns;
pub use mask::Mask;
pub use route::Route;

weir_sdk::export!(DropColumns, Mask, Route);

/// A step with no columns would let everything through while it seemed to protect.
fn require_columns(columns: &[weir_sdk::ColumnName]) -> weir_sdk::Result<()> {
    if columns.is_empty() { Err("setting `columns`: name at least one column".into()) } else { Ok(()) }
}

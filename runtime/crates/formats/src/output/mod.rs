//! `[output]`: the settings as they are written, and the format that they give each table.

mod format;
mod settings;

pub use self::format::{DeleteMode, Format, PayloadEncoding, SubjectStrategy, TableFormat};
pub use self::settings::{OutputSettings, TableFormats};

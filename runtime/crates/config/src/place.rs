//! Where a setting was written.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_model::Error;

#[derive(Clone, Debug)]
pub enum Place {
    Line {
        file: Arc<Path>,
        /// Lines count from 1.
        number: usize,
    },
    /// A flag, or a key of a connector's configuration.
    Flag {
        name: Arc<str>,
        /// The folder in which it was typed; empty for the current one.
        folder: Arc<Path>,
    },
}

impl Place {
    /// Returns the place of a flag that was typed in the current folder.
    pub fn flag(name: &str) -> Self {
        Self::Flag {
            name: name.into(),
            folder: Path::new("").into(),
        }
    }

    pub fn is_in_file(&self) -> bool {
        matches!(self, Self::Line { .. })
    }

    /// Returns a path as it is meant here: relative to the file, or for a flag to its folder.
    pub fn path(&self, path: &str) -> PathBuf {
        match self {
            Self::Line { file, .. } => file.parent().unwrap_or(Path::new("")).join(path),
            Self::Flag { folder, .. } => folder.join(path),
        }
    }

    /// Returns the error with this place ahead of its cause, and for a flag as its key.
    pub fn locate(&self, error: Error) -> Error {
        let mut error = error.within(self);
        error.key = match self {
            Self::Line { .. } => None,
            Self::Flag { name, .. } => Some(Box::from(&**name)),
        };
        error
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, number } => write!(f, "{}, line {number}", file.display()),
            Self::Flag { name, .. } => f.write_str(name),
        }
    }
}

//! Why an event cannot be encoded, or a message decoded.

use weir_model::Error;

/// Why an event cannot be encoded, or a message decoded. It never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FormatError {
    /// This one value is at fault.
    Value(String),
    /// The schema or the registry is at fault, so no policy may drop the event.
    Schema(Error),
}

impl FormatError {
    /// Puts the name of the column or member ahead of the cause.
    #[must_use]
    pub fn within(self, name: &str) -> Self {
        match self {
            Self::Value(cause) => Self::Value(format!("{name}: {cause}")),
            Self::Schema(error) => Self::Schema(error.within(name)),
        }
    }
}

impl From<&str> for FormatError {
    fn from(cause: &str) -> Self {
        Self::Value(cause.into())
    }
}

impl From<Error> for FormatError {
    fn from(error: Error) -> Self {
        Self::Schema(error)
    }
}

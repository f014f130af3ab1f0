//! Errors that stop or delay a pipeline. None may hold a row's value or a secret.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What to do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The command line or the pipeline file is wrong.
    Usage,
    /// A network or server fault that may pass by itself, and is worth retrying.
    Environment,
    /// Someone has to act.
    Fatal,
}

/// What happened and where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub class: Class,
    pub cause: String,
    pub remedy: Option<String>,
}

impl Error {
    pub fn usage(cause: impl Into<String>) -> Self {
        Self {
            class: Class::Usage,
            cause: cause.into(),
            remedy: None,
        }
    }

    pub fn environment(cause: impl Into<String>) -> Self {
        Self {
            class: Class::Environment,
            cause: cause.into(),
            remedy: None,
        }
    }

    pub fn fatal(cause: impl Into<String>) -> Self {
        Self {
            class: Class::Fatal,
            cause: cause.into(),
            remedy: None,
        }
    }

    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }

    /// Says where the error happened, ahead of its cause.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self {
            cause: format!("{place}: {}", self.cause),
            ..self
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        match &self.remedy {
            Some(remedy) => write!(f, "\n  help: {remedy}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// The outcome of a set of checks that goes on past the first problem.
#[derive(Debug, Default)]
pub struct Findings {
    pub passed: Vec<String>,
    pub warnings: Vec<Error>,
    pub problems: Vec<Error>,
}

impl Findings {
    /// Notes the error, if there is one.
    pub fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }

    /// All problems as one error, which is worth retrying only if each of them is.
    pub fn verdict(&self) -> Result<()> {
        match self.problems.as_slice() {
            [] => Ok(()),
            [only] => Err(only.clone()),
            all => {
                let is_all = |class| all.iter().all(|problem| problem.class == class);
                let class = [Class::Usage, Class::Environment]
                    .into_iter()
                    .find(|&class| is_all(class));
                let list: String = all.iter().map(|problem| format!("\n- {problem}")).collect();
                let cause = format!("{} problems:{list}", all.len());
                Err(Error {
                    class: class.unwrap_or(Class::Fatal),
                    cause,
                    remedy: None,
                })
            }
        }
    }
}

/// Text that is never printed.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

/// The known name that `given` is most likely a slip for.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let scored = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

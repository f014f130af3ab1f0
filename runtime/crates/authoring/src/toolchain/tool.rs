//! Runs one build tool, and says how to install it if it is missing.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use weir_model::{Error, Result};

pub struct Tool {
    command: Command,
    /// The remedy if the tool cannot be started.
    how_to_install: &'static str,
}

impl Tool {
    /// Prepares to run a program in the project's folder. Its complaints go straight to the user.
    pub fn new(program: impl AsRef<OsStr>, folder: &Path, how_to_install: &'static str) -> Self {
        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit());
        Self {
            command,
            how_to_install,
        }
    }

    /// Adds fixed arguments, which are split at spaces. Anything else goes through [`Tool::arg`].
    pub fn words(mut self, words: &'static str) -> Self {
        self.command.args(words.split(' '));
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Hides the tool's complaints.
    pub fn quiet(mut self) -> Self {
        self.command.stderr(Stdio::null());
        self
    }

    /// Runs the tool, and returns its standard output.
    pub fn run(mut self) -> Result<String> {
        let program = Path::new(self.command.get_program());
        let name = program
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let output = self.command.output().map_err(|error| {
            let cause = match error.kind() {
                ErrorKind::NotFound => format!("{name} is not installed"),
                _ => format!("cannot run {name}: {error}"),
            };
            Error::fatal(cause).remedy(self.how_to_install)
        })?;
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(text);
        }
        // Some tools complain on standard output. Cargo's lines of JSON there are not for people.
        for line in text.lines() {
            if !line.starts_with('{') {
                eprintln!("{line}");
            }
        }
        let cause = format!("{name} failed ({})", output.status);
        Err(Error::fatal(cause).remedy("mend what it reports above"))
    }
}

//! What is made from the command line's grammar.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use weir_model::{Error, Result};

use crate::args::Cli;

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "runtime", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn write_pages(folder: &Path) -> Result<()> {
    clap_mangen::generate_to(Cli::command(), folder)
        .map_err(|error| Error::fatal(format!("cannot write to {}: {error}", folder.display())))
}

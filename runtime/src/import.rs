//! `runtime import`: prints the pipeline file that does what a Debezium connector does.

use std::path::{Path, PathBuf};

use clap::Args;
use weir_config::read_text;
use weir_connect::{Properties, Start};
use weir_model::Result;

use crate::commands::Context;

#[derive(Args)]
pub struct ImportArgs {
    /// A Debezium connector's JSON or properties; - for standard input
    #[arg(value_name = "FILE")]
    connector: PathBuf,
    /// The Connect worker's properties, for its converters, brokers and security
    #[arg(long, value_name = "FILE")]
    worker: Option<PathBuf>,
    /// Go on from the connector's PostgreSQL slot, with no new snapshot
    #[arg(long)]
    take_over: bool,
}

pub fn run(context: &Context, args: &ImportArgs) -> Result<()> {
    let worker = match &args.worker {
        Some(path) => read_properties(path)?,
        None => Properties::new(),
    };
    let connector = read_properties(&args.connector)?;
    let start = if args.take_over {
        Start::TakeOver
    } else {
        Start::Afresh
    };
    match weir_connect::import(connector, worker, start) {
        Ok(document) => context.print(&document.to_toml()),
        Err(refusals) => Err(weir_connect::explain_refusals(&refusals)),
    }
}

fn read_properties(path: &Path) -> Result<Properties> {
    let path = if path == "-" {
        Path::new("/dev/stdin")
    } else {
        path
    };
    let text = read_text(path, "the configuration")?;
    weir_connect::parse_properties(&text).map_err(|error| error.within(path.display()))
}

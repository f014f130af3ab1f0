//! `runtime import`.

use std::path::{Path, PathBuf};

use clap::Args;
use weir_import::Properties;
use weir_model::Result;
use weir_pipeline::document::read_text;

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
    let worker = args
        .worker
        .as_deref()
        .map(read)
        .transpose()?
        .unwrap_or_default();
    let imported = weir_import::import(read(&args.connector)?, worker, args.take_over);
    context.print(&imported.map_err(|refusals| weir_import::explain(&refusals))?)
}

fn read(path: &Path) -> Result<Properties> {
    let path = if path == "-" {
        Path::new("/dev/stdin")
    } else {
        path
    };
    weir_import::parse(&read_text(path, "the configuration")?)
        .map_err(|error| error.within(path.display()))
}

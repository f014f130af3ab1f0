//! Logs, on standard error, with secrets struck out.

use std::io::{self, IsTerminal, Write};

use indicatif::MultiProgress;
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use weir_model::Error;
use weir_pipeline::Secrets;

use crate::args::LogFormat;

#[derive(Clone)]
pub struct Log {
    format: LogFormat,
    secrets: Secrets,
    /// On a terminal, the progress bars that a line has to be written above.
    pub bars: Option<MultiProgress>,
}

pub fn start(format: LogFormat, level: Level, secrets: Secrets) -> Log {
    let is_terminal = io::stderr().is_terminal() && format == LogFormat::Text;
    let log = Log {
        format,
        secrets,
        bars: is_terminal.then(MultiProgress::new),
    };
    let writer = log.clone();
    let layer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(move || writer.clone());
    let layer = match format {
        LogFormat::Text => layer
            .with_ansi(is_terminal && std::env::var_os("NO_COLOR").is_none())
            .boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    // Libraries are not heard at any level, since they log queries and values.
    let ours = Targets::new()
        .with_target("weir", level)
        .with_target("runtime", level);
    // It can fail only if a logger is set already.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(layer).with(ours),
    );
    log
}

impl Log {
    /// Reports the error that ends the process.
    pub fn last_words(&self, error: &Error) {
        match self.format {
            LogFormat::Text => _ = self.clone().write(format!("error: {error}\n").as_bytes()),
            LogFormat::Json => tracing::error!(help = error.remedy, "{}", error.cause),
        }
    }
}

impl Write for Log {
    /// Gets one whole line at a time.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let write = || {
            io::stderr().write_all(
                self.secrets
                    .scrub(&String::from_utf8_lossy(line))
                    .as_bytes(),
            )
        };
        // With no standard error there is nowhere to complain, and the pipeline should go on.
        let _ = self
            .bars
            .as_ref()
            .map_or_else(write, |bars| bars.suspend(write));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

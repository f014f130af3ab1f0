//! Logs, on standard error, with secrets struck out.

use std::io::{self, IsTerminal, Write};

use indicatif::MultiProgress;
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use weir_config::Secrets;
use weir_model::Error;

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
    pub fn report_final_error(&self, error: &Error) {
        match self.format {
            LogFormat::Text => self.write_line(&format!("error: {error}\n")),
            LogFormat::Json => tracing::error!(help = error.remedy, "{}", error.cause),
        }
    }

    fn write_line(&self, line: &str) {
        let write = || io::stderr().write_all(self.secrets.scrub(line).as_bytes());
        // With no standard error there is nowhere to complain, and the pipeline should go on.
        let _ = match &self.bars {
            Some(bars) => bars.suspend(write),
            None => write(),
        };
    }
}

impl Write for Log {
    /// The subscriber hands over one whole line at a time, so no secret is split between calls.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.write_line(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

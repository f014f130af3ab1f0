//! The commands about a pipeline.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write as _};
use std::sync::Arc;

use tokio::runtime::Handle;
use weir_model::{Class, Error, Result};
use weir_pipeline::{Config, Host, Pipeline, Reloader, Secrets, request_reload};

use crate::args::{CheckArgs, PipelineArgs, ServeArgs};
use crate::logs::Log;
use crate::{progress, signals};

pub struct Context {
    pub reactor: Handle,
    pub secrets: Secrets,
}

impl Context {
    pub fn run(&self, args: PipelineArgs, log: &Log) -> Result<()> {
        let stop = signals::stop_on_signal(&self.reactor)?;
        let hangups = signals::hangups(&self.reactor)?;
        let (options, watch, host) = (
            args.options(),
            args.watch,
            Arc::new(self.host(args.guest_output)),
        );
        let reloader = Reloader::new(args.into_flags(), host.clone(), self.secrets.clone())?;
        let pipeline = &reloader.pipeline;
        if host.guest_output {
            tracing::warn!("--guest-output is on, so logs and dead letters may hold personal data");
        }
        if pipeline.config.source.url.expose() == "-" && std::io::stdin().is_terminal() {
            tracing::info!(
                "reading changes from standard input, one a line, until Ctrl-D; --source names a database or file. Try:\n{}",
                r#"{"operation":"INSERT","table":"users","key":{"id":1},"data":{"id":1,"email":"someone@example.com"}}"#
            );
        }
        self.reactor.block_on(async {
            weir_server::serve_metrics(
                &pipeline.config.metrics,
                pipeline.monitor.clone(),
                self.secrets.clone(),
            )
            .await?;
            tokio::select! {
                result = pipeline.run(options, &stop) => result,
                never = progress::show(&pipeline.monitor.source, log) => match never {},
                never = reloader.serve() => match never {},
                never = reloader.watch(), if watch => match never {},
                never = signals::reload_on(hangups, &reloader) => match never {},
            }
        })
    }

    pub fn check(&self, args: CheckArgs) -> Result<()> {
        let (options, host) = (args.pipeline.options(), self.host(true));
        let pipeline = Pipeline::new(
            Config::load(&args.pipeline.into_flags(), &self.secrets)?,
            &host,
        )?;
        let report = self
            .reactor
            .block_on(pipeline.check(&options, args.sample.map_or(0, usize::from)))?;
        let findings = &report.findings;
        if args.print_columns {
            return findings
                .verdict()
                .and_then(|()| self.print(&report.column_list));
        }
        let mut text = String::new();
        findings
            .passed
            .iter()
            .for_each(|line| _ = writeln!(text, "ok: {line}"));
        report
            .tables
            .iter()
            .chain(&report.samples)
            .for_each(|block| _ = write!(text, "\n{block}"));
        findings
            .warnings
            .iter()
            .for_each(|warning| _ = write!(text, "\nwarning: {warning}\n"));
        findings
            .problems
            .iter()
            .for_each(|problem| _ = write!(text, "\nproblem: {problem}\n"));
        if findings.problems.is_empty() {
            text += "\nNo problem found.\n";
        }
        self.print(&text)?;
        let count = findings.problems.len();
        findings.verdict().map_err(|verdict| {
            let cause = format!(
                "the check found {count} problem{}",
                if count == 1 { "" } else { "s" }
            );
            if verdict.class == Class::Usage {
                Error::usage(cause)
            } else {
                Error::fatal(cause)
            }
        })
    }

    pub fn reload(&self, args: PipelineArgs) -> Result<()> {
        let accept_change = args.options().accept_change;
        self.print(
            &(self.reactor.block_on(request_reload(
                args.into_flags(),
                accept_change,
                &self.secrets,
            ))? + "\n"),
        )
    }

    pub fn remove(&self, args: PipelineArgs) -> Result<()> {
        let config = Config::load(&args.into_flags(), &self.secrets)?;
        let done = self.reactor.block_on(config.remove())?.ok_or_else(|| {
            Error::fatal(format!(
                "pipeline {} has no checkpoint, so nothing is known to be its own",
                config.name
            ))
            .remedy("give the --name and --state-dir that it ran with")
        })?;
        self.print(&(done.join("\n") + "\n"))
    }

    pub fn serve(&self, args: ServeArgs) -> Result<()> {
        let (stop, host) = (
            signals::stop_on_signal(&self.reactor)?,
            self.host(args.guest_output),
        );
        if host.guest_output {
            tracing::warn!(
                "--guest-output is on, so logs, status and dead letters may hold personal data"
            );
        }
        weir_server::serve(
            &args.into_flags(),
            &self.secrets,
            host,
            &self.reactor,
            &stop,
        )
    }

    pub fn host(&self, guest_output: bool) -> Host {
        Host::new(self.reactor.clone(), guest_output)
    }

    /// A reader that has gone away, as `head` does, is no error.
    pub fn print(&self, text: &str) -> Result<()> {
        match std::io::stdout().write_all(self.secrets.scrub(text).as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::fatal(
                format!("cannot write to standard output: {error}"),
            )),
            _ => Ok(()),
        }
    }
}

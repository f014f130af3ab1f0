//! What each command does.

use std::fmt::Write as _;
use std::io::{IsTerminal, Write as _};

use serde_json::Value;
use tokio::runtime::Handle;
use weir_model::{Class, Error, Result, suggestion};
use weir_pipeline::{Config, Host, Pipeline, Secrets, standard_transforms};

use crate::args::{CheckArgs, PipelineArgs};
use crate::logs::Log;
use crate::{progress, server, signals};

pub struct Context {
    pub reactor: Handle,
    pub secrets: Secrets,
}

impl Context {
    pub fn run(&self, args: PipelineArgs, log: &Log) -> Result<()> {
        let stop = signals::stop_on_signal(&self.reactor)?;
        let (options, host) = (args.options(), Host::new(self.reactor.clone(), args.guest_output));
        let pipeline = Pipeline::new(Config::load(&args.into_flags(), &self.secrets)?, &host)?;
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
            server::start(&pipeline.config.metrics, pipeline.monitor.clone(), self.secrets.clone()).await?;
            tokio::select! {
                result = pipeline.run(options, &stop) => result,
                never = progress::show(&pipeline.monitor.source, log) => match never {},
            }
        })
    }

    pub fn check(&self, args: CheckArgs) -> Result<()> {
        let (options, host) = (args.pipeline.options(), Host::new(self.reactor.clone(), true));
        let pipeline = Pipeline::new(Config::load(&args.pipeline.into_flags(), &self.secrets)?, &host)?;
        let report = self.reactor.block_on(pipeline.check(&options, args.sample.map_or(0, usize::from)))?;
        let findings = &report.findings;
        if args.print_columns {
            return findings.verdict().and_then(|()| self.print(&report.column_list));
        }
        let mut text = String::new();
        findings.passed.iter().for_each(|line| _ = writeln!(text, "ok: {line}"));
        report.tables.iter().chain(&report.samples).for_each(|block| _ = write!(text, "\n{block}"));
        findings.warnings.iter().for_each(|warning| _ = write!(text, "\nwarning: {warning}\n"));
        findings.problems.iter().for_each(|problem| _ = write!(text, "\nproblem: {problem}\n"));
        if findings.problems.is_empty() {
            text += "\nNo problem found.\n";
        }
        self.print(&text)?;
        let count = findings.problems.len();
        findings.verdict().map_err(|verdict| {
            let cause = format!("the check found {count} problem{}", if count == 1 { "" } else { "s" });
            if verdict.class == Class::Usage { Error::usage(cause) } else { Error::fatal(cause) }
        })
    }

    pub fn remove(&self, args: PipelineArgs) -> Result<()> {
        let config = Config::load(&args.into_flags(), &self.secrets)?;
        self.print(&(self.reactor.block_on(Pipeline::remove(&config))?.join("\n") + "\n"))
    }

    pub fn list_transforms(&self, name: Option<&str>) -> Result<()> {
        let all = standard_transforms(&Host::new(self.reactor.clone(), true).sandbox)?;
        let mut blocks = Vec::new();
        for transform in
            all.iter().filter(|transform| name.is_none_or(|name| name.eq_ignore_ascii_case(&transform.name)))
        {
            let (schema, mut text) =
                (&transform.settings, format!("{}\n  {}\n", transform.name, transform.description));
            let settings = schema["properties"].as_object().into_iter().flatten();
            let width = settings.clone().map(|(key, _)| key.len()).max().unwrap_or(0);
            for (key, setting) in settings {
                let is_required =
                    schema["required"].as_array().is_some_and(|required| required.iter().any(|name| name == key));
                let note = match &setting["default"] {
                    _ if is_required => " Required.".into(),
                    Value::Null => String::new(),
                    default => format!(" Default: {default}."),
                };
                let about = setting["description"].as_str().unwrap_or_default().replace('\n', " ");
                let _ = writeln!(text, "    {key:width$}  {about}{note}");
            }
            blocks.push(text);
        }
        if let (Some(name), true) = (name, blocks.is_empty()) {
            let near = suggestion(name, all.iter().map(|transform| transform.name.as_str()));
            let remedy = near
                .map_or_else(|| "leave the name out to see them all".into(), |near| format!("did you mean `{near}`?"));
            return Err(Error::usage(format!("there is no standard transform named `{name}`")).remedy(remedy));
        }
        self.print(&blocks.join("\n"))
    }

    /// A reader that has gone away, as `head` does, is no error.
    pub fn print(&self, text: &str) -> Result<()> {
        match std::io::stdout().write_all(self.secrets.scrub(text).as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Error::fatal(format!("cannot write to standard output: {error}")))
            }
            _ => Ok(()),
        }
    }
}

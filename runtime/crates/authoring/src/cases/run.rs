//! Runs a case through the real chain and sandbox, in several ways that must all agree.

use weir_chain::{GivenComponent, Host, Rehearsal, RehearsalOutcome};
use weir_config::{Node, Secrets};
use weir_connector::Connectors;
use weir_engine::Config;
use weir_model::{Error, Result};

use super::case::{Case, CasePipeline};
use super::lines::{self, Line};
use crate::subject::Subject;

/// A case needs no server, whatever its pipeline file names: it reads lines, and gives lines.
const OFFLINE_CONNECTORS: Connectors = Connectors {
    sources: &[weir_files::SOURCE],
    targets: &[weir_files::TARGET],
};

/// One way of passing a case's events to the chain.
struct Batching {
    events_in_batch: usize,
    /// Whether each batch gets new instances of the guests.
    starts_over: bool,
    /// Completes "run ...".
    description: &'static str,
}

const ONE_BATCH: Batching = Batching {
    events_in_batch: usize::MAX,
    starts_over: false,
    description: "in one batch",
};

/// A pure transform gives the same in each of these, one after the other, as in one batch.
const PURITY_CHECKS: [Batching; 2] = [
    Batching {
        events_in_batch: 2,
        starts_over: false,
        description: "again, two events at a time",
    },
    Batching {
        events_in_batch: 1,
        starts_over: true,
        description: "with each event alone in a new instance",
    },
];

pub struct CaseRunner<'a> {
    host: &'a Host,
    subject: Option<&'a Subject>,
    /// Holding the last case's chain keeps its guests compiled for the next case.
    last_rehearsal: Option<Rehearsal>,
}

impl<'a> CaseRunner<'a> {
    pub fn new(host: &'a Host, subject: Option<&'a Subject>) -> Self {
        Self {
            host,
            subject,
            last_rehearsal: None,
        }
    }

    /// Returns what the case's pipeline makes of its input. A pipeline that cannot start gives a
    /// stop, which a case may expect.
    pub fn run(&mut self, case: &Case) -> Result<Vec<RehearsalOutcome>> {
        let config = self.config(case)?;
        let encoding = config.target.encoding();
        let rehearsal = match Rehearsal::new(&config.chain, self.host, encoding, config.bundles()) {
            Ok(rehearsal) => self.last_rehearsal.insert(rehearsal),
            Err(error) => return Ok(vec![RehearsalOutcome::Stop(error)]),
        };
        let outcomes = play(case, &config, rehearsal, &ONE_BATCH)?;
        let first = Line::of_outcomes(&outcomes);
        for batching in &PURITY_CHECKS {
            let again = Line::of_outcomes(&play(case, &config, rehearsal, batching)?);
            if again != first {
                return Err(not_pure(batching, &lines::diff(&first, &again)));
            }
        }
        Ok(outcomes)
    }

    fn config(&self, case: &Case) -> Result<Config> {
        // Only a pipeline file may refer to secrets, since a case may have come in a bundle.
        let mut secrets = None;
        let mut root = match &case.pipeline {
            CasePipeline::Subject(_) if self.subject.is_none() => {
                return Err(Error::usage("the case does not say what to run").remedy(
                    "give it `use` or `pipeline`, or keep it in a project that has a weir.toml",
                ));
            }
            CasePipeline::Subject(root) | CasePipeline::OtherTransform(root) => root.clone(),
            CasePipeline::File(path) => {
                secrets = Some(Secrets::default());
                let text = weir_config::read_text(path, "the pipeline file")?;
                weir_config::parse(path, &text)?
            }
        };
        override_source(&mut root, case);
        let given = self.subject.map(|subject| GivenComponent {
            name: subject.name.clone(),
            artifact: subject.bundle.clone(),
        });
        Config::for_rehearsal(root, given, secrets.as_ref(), &OFFLINE_CONNECTORS)
    }
}

/// Lays the case's `table` and `key` over the pipeline's `[source]`.
fn override_source(root: &mut Node, case: &Case) {
    if root.get("source").is_none() {
        root.insert(Node::empty_table("source", case.place.clone()));
    }
    if let Some(source) = root.get_mut("source") {
        for setting in &case.source {
            source.insert(setting.clone());
        }
    }
}

fn play(
    case: &Case,
    config: &Config,
    rehearsal: &mut Rehearsal,
    batching: &Batching,
) -> Result<Vec<RehearsalOutcome>> {
    let batches = weir_files::script(
        &config.selection,
        &case.input,
        &case.columns,
        batching.events_in_batch,
    )?;
    let mut outcomes = Vec::new();
    for batch in batches {
        if batching.starts_over {
            rehearsal.start_over();
        }
        outcomes.extend(rehearsal.process(batch));
        if let Some(RehearsalOutcome::Stop(_)) = outcomes.last() {
            break;
        }
    }
    Ok(outcomes)
}

fn not_pure(batching: &Batching, diff: &str) -> Error {
    let how = batching.description;
    let diff = diff.trim_end();
    Error::fatal(format!(
        "the transform is not pure: run {how}, it gives\n{diff}"
    ))
    .remedy("a result must depend on its event alone, and not on earlier ones, the time or chance")
}

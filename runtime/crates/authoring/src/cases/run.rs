//! Runs one case, in the real sandbox, several ways.

use weir_model::{Error, Result};
use weir_pipeline::node::{Node, Value, same_name};
use weir_pipeline::{Config, Host, Outcome, Rehearsal, Secrets, document};

use super::file::{Case, Chain};
use super::lines::{self, Line};
use crate::pack::Subject;

/// A pure transform gives the same in each of these, one after the other, as in one batch: the size
/// of a batch, whether each gets new instances, and how that is said.
const SPLITS: [(usize, bool, &str); 2] = [
    (2, false, "again, two events at a time"),
    (1, true, "with each event alone in a new instance"),
];

pub struct Ran {
    pub outcomes: Vec<Outcome>,
    /// Keeps its guests compiled for the next case.
    pub _rehearsal: Option<Rehearsal>,
}

impl Case {
    pub fn run(&self, subject: Option<&Subject>, host: &Host) -> Result<Ran> {
        let config = self.config(subject)?;
        let mut rehearsal = match Rehearsal::new(&config, host) {
            Ok(rehearsal) => rehearsal,
            Err(error) => {
                return Ok(Ran {
                    outcomes: vec![Outcome::Stop(error)],
                    _rehearsal: None,
                });
            }
        };
        let mut play = |size, starts_over| -> Result<Vec<Outcome>> {
            let mut outcomes = Vec::new();
            for batch in weir_capture::script(&config.source, &self.input, &self.columns, size)? {
                if starts_over {
                    rehearsal.start_over();
                }
                if !matches!(outcomes.last(), Some(Outcome::Stop(_))) {
                    outcomes.extend(rehearsal.process(batch));
                }
            }
            Ok(outcomes)
        };
        let outcomes = play(usize::MAX, false)?;
        let as_lines = |outcomes: &[Outcome]| outcomes.iter().map(Line::of).collect::<Vec<_>>();
        for (size, starts_over, how) in SPLITS {
            let (first, other) = (as_lines(&outcomes), as_lines(&play(size, starts_over)?));
            if first != other {
                let diff = lines::diff(&first, &other);
                return Err(Error::fatal(format!(
                    "the transform is not pure: run {how}, it gives\n{}",
                    diff.trim_end()
                ))
                .remedy("a result must depend on its event alone, and not on earlier ones, the time or chance"));
            }
        }
        Ok(Ran {
            outcomes,
            _rehearsal: Some(rehearsal),
        })
    }

    fn config(&self, subject: Option<&Subject>) -> Result<Config> {
        let (mut root, secrets) = match &self.chain {
            Chain::Step { is_own: true, .. } if subject.is_none() => {
                return Err(Error::usage("the case does not say what to run").remedy(
                    "give it `use` or `pipeline`, or keep it in a project that has a weir.toml",
                ));
            }
            Chain::Step { document, .. } => (document.clone(), None),
            Chain::Pipeline(path) => (
                document::parse(path, &document::read_text(path, "the pipeline file")?)?,
                Some(Secrets::default()),
            ),
        };
        let empty = Node {
            key: "source".into(),
            place: self.place.clone(),
            value: Value::Table(Vec::new()),
        };
        if let (None, Value::Table(entries)) = (root.entry_mut("source").map(drop), &mut root.value)
        {
            entries.push(empty);
        }
        if let Some(Node {
            value: Value::Table(entries),
            ..
        }) = root.entry_mut("source")
        {
            entries.retain(|entry| {
                !self
                    .source
                    .iter()
                    .any(|own| same_name(&own.key, &entry.key))
            });
            entries.extend(self.source.iter().cloned());
        }
        let given = subject.map(|subject| (subject.name.clone(), subject.bundle.clone()));
        Config::for_rehearsal(root, given, secrets.as_ref())
    }
}

//! A chain run on given events, with no source, target or checkpoint: what test cases are made of.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use weir_model::{Batch, Error, Result};
use weir_publish::StdoutTarget;

use crate::chain::{Blueprint, Chain, Output};
use crate::{Config, Host, Monitor};

/// One thing that a chain has made of an event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// As the standard output target writes it.
    Record(String),
    /// Why the policy dropped the event.
    Failure(String),
    Stop(Error),
}

pub struct Rehearsal {
    blueprint: Arc<Blueprint>,
    chain: Chain,
}

impl Rehearsal {
    pub fn new(config: &Config, host: &Host) -> Result<Self> {
        let mut blueprint = Blueprint::load(config, host, Monitor::new(&config.name).metrics)?;
        blueprint.is_quiet = true;
        let blueprint = Arc::new(blueprint);
        Ok(Self {
            chain: Chain::new(blueprint.clone()),
            blueprint,
        })
    }

    /// Goes on with new instances of the guests, as another worker would.
    pub fn start_over(&mut self) {
        self.chain = Chain::new(self.blueprint.clone());
    }

    /// In the order of the events.
    pub fn process(&mut self, batch: Batch) -> Vec<Outcome> {
        let mut output = Output::default();
        self.chain
            .process(batch.changes, &AtomicBool::new(false), &mut output);
        output.cut();
        let mut outcomes: Vec<_> = output
            .dropped
            .into_iter()
            .map(|(ordinal, note)| (ordinal, Outcome::Failure(note)))
            .collect();
        for record in output.records.iter() {
            let mut line = String::new();
            StdoutTarget::write_line(&mut line, &output.records, &record);
            outcomes.push((record.spans.ordinal, Outcome::Record(line)));
        }
        outcomes.extend(
            output
                .stop
                .map(|(event, error)| (event.ordinal, Outcome::Stop(error))),
        );
        outcomes.sort_by_key(|(ordinal, _)| *ordinal);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

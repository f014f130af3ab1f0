//! A chain's steps, loaded and compiled, from which each worker makes its own running copy.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use weir_model::{Result, Secret, Shape, Table};
use weir_names::ColumnName;
use weir_publish::SizeLimit;
use weir_sandbox::{Description, Limits, Sandbox, StepSettings};

use super::unmatched::Unmatched;
use crate::config::{Config, Naming, Policies, StepConfig};
use crate::guard::TopicClaims;
use crate::metrics::{Metrics, StepMetrics};

const STANDARD: &[u8] = include_bytes!("../../standard.wasm");

/// Describes the transforms that are built in.
pub fn standard_transforms(sandbox: &Sandbox) -> Result<Vec<Description>> {
    Ok(sandbox.load(STANDARD, &Limits::default())?.transforms().to_vec())
}

pub struct LoadedStep {
    pub config: StepConfig,
    pub settings: Arc<StepSettings>,
    pub metrics: StepMetrics,
}

pub struct Blueprint {
    pub pipeline: String,
    pub steps: Vec<LoadedStep>,
    pub protect: Vec<ColumnName>,
    pub policies: Policies,
    pub size_limit: SizeLimit,
    pub claims: TopicClaims,
    pub unmatched: Unmatched,
    pub metrics: Metrics,
    naming: Naming,
    /// What has been said about the chain, so that each thing is said once.
    said: Mutex<HashSet<String>>,
}

impl Blueprint {
    pub fn load(config: &Config, sandbox: &Sandbox, guest_output: bool, metrics: Metrics) -> Result<Self> {
        let (mut guests, mut steps) = (HashMap::new(), Vec::<LoadedStep>::new());
        for step in &config.steps {
            let mut load = || {
                let which = (step.file.clone(), step.limits.stack, step.limits.component);
                let guest = match (guests.get(&which), &step.file) {
                    (Some(guest), _) => Arc::clone(guest),
                    (None, Some(path)) => sandbox.load_file(path, &step.limits)?,
                    (None, None) => sandbox.load(STANDARD, &step.limits)?,
                };
                guests.insert(which, guest.clone());
                let description = guest.transform(step.transform.as_deref())?.clone();
                Ok((guest, description))
            };
            let (guest, description) = load().map_err(|error: weir_model::Error| error.within(&step.place))?;
            let wanted = step.name.clone().unwrap_or_else(|| description.name.escape_debug().take(64).collect());
            let names = std::iter::once(wanted.clone()).chain((2..).map(|number| format!("{wanted}-{number}")));
            let name = names
                .into_iter()
                .find(|name| steps.iter().all(|other| other.settings.name != *name))
                .unwrap_or_default();
            let settings = StepSettings {
                config: Secret::new(step.config_json(&description.settings)),
                transform: description.name,
                grant: step.grant.clone(),
                limits: step.limits,
                // The standard transforms never quote a value.
                show_output: guest_output || step.file.is_none(),
                name,
                guest,
            };
            steps.push(LoadedStep {
                config: step.clone(),
                metrics: metrics.step(&settings.name),
                settings: Arc::new(settings),
            });
        }
        Ok(Self {
            pipeline: config.name.clone(),
            protect: config.protect.clone(),
            policies: config.policies.clone(),
            size_limit: config.target.size_limit,
            naming: config.target.naming.clone(),
            claims: TopicClaims::default(),
            unmatched: Unmatched::default(),
            said: Mutex::default(),
            metrics,
            steps,
        })
    }

    /// A table as it enters the chain.
    pub fn shape_of(&self, table: Arc<Table>) -> Shape {
        match &self.naming {
            Naming::Prefix(prefix) => {
                let topic = format!("{prefix}{}", table.name).into();
                Shape::new(table, topic, false)
            }
            Naming::Shared(topic) => Shape::new(table, topic.as_str().into(), true),
        }
    }

    /// True the first time that it is asked about a text, for a bounded number of texts.
    pub fn is_news(&self, text: &str) -> bool {
        let mut said = self.said.lock();
        said.len() < 10_000 && said.insert(text.to_owned())
    }
}

//! A chain's steps, loaded and compiled, from which each worker makes its own running copy.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_bundle::{Pulled, Reference, Shelf};
use weir_capture::Source;
use weir_formats::{Home, Output, debezium_topic};
use weir_model::{Result, Shape, Table};
use weir_names::{ColumnName, Glob};
use weir_publish::SizeLimit;
use weir_sandbox::StepSettings;

use super::load::Loader;
use super::unmatched::Unmatched;
use crate::Host;
use crate::config::{Config, Naming, Policies, StepConfig};
use crate::guard::TopicClaims;
use crate::metrics::{Metrics, StepMetrics};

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
    /// Table names outside `[source]`, each with where it stands.
    pub table_names: Vec<(String, Glob)>,
    /// Whether `[source.columns]` may keep columns out.
    pub columns_are_listed: bool,
    /// Whether to say nothing about the chain.
    pub is_quiet: bool,
    /// Whether a worker reports on it.
    pub is_hosted: bool,
    pub home: Home,
    /// Whether records of topics pass byte for byte.
    pub is_verbatim: bool,
    naming: Naming,
    /// What registry references have resolved to, until that is recorded.
    pulled: Mutex<Vec<(Reference, Pulled)>>,
    /// What has been said about the chain, so that each thing is said once.
    said: Mutex<HashSet<String>>,
}

impl Blueprint {
    pub fn load(config: &Config, host: &Host, metrics: Metrics) -> Result<Self> {
        let (mut loader, mut steps) =
            (Loader::new(config, &host.sandbox), Vec::<LoadedStep>::new());
        for step in &config.steps {
            let mut settings = loader
                .load(step)
                .map_err(|error| error.within(&step.place))?;
            let wanted = step.name.clone().unwrap_or(settings.name);
            let mut names = std::iter::once(wanted.clone())
                .chain((2..).map(|number| format!("{wanted}-{number}")));
            settings.name = names
                .find(|name| steps.iter().all(|other| other.settings.name != *name))
                .unwrap_or_default();
            // The standard transforms never quote a value.
            settings.show_output = host.guest_output || step.code.is_standard();
            steps.push(LoadedStep {
                config: step.clone(),
                metrics: metrics.step(&settings.name),
                settings: Arc::new(settings),
            });
        }
        Ok(Self {
            pipeline: config.name.clone(),
            table_names: config.table_names.clone(),
            columns_are_listed: config.source.admission.is_listed(),
            is_quiet: false,
            is_hosted: config.is_hosted,
            home: Source::new(config.source.clone())?.home(),
            is_verbatim: config.is_verbatim(),
            pulled: Mutex::new(loader.pulled),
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

    /// Records what was pulled. This waits until the chain has bound, so that a bundle which was
    /// refused does not stay with the pipeline.
    pub fn keep_bundles(&self, shelf: Option<&Shelf>) -> Result<()> {
        let pulled = std::mem::take(&mut *self.pulled.lock());
        pulled.iter().try_for_each(|(reference, pulled)| {
            shelf.map_or(Ok(()), |shelf| shelf.keep(reference, pulled))
        })
    }

    /// A table as it enters the chain.
    pub fn shape_of(&self, table: Arc<Table>, output: &Output) -> Shape {
        match &self.naming {
            Naming::Prefix(prefix) => {
                let topic = match &table.topic {
                    Some(read) => format!("{prefix}{read}"),
                    None if !output.follows_debezium() => format!("{prefix}{}", table.name),
                    None if prefix.is_empty() => {
                        debezium_topic(&format!("{}.{}", output.server_name, table.name))
                    }
                    None => debezium_topic(&format!("{prefix}{}", table.name)),
                };
                Shape::new(table, topic.into(), false)
            }
            Naming::Shared(topic) => Shape::new(table, topic.as_str().into(), true),
        }
    }

    /// True the first time that it is asked about a text, for a bounded number of texts.
    pub fn is_news(&self, text: &str) -> bool {
        let mut said = self.said.lock();
        !self.is_quiet && said.len() < 10_000 && said.insert(text.to_owned())
    }
}

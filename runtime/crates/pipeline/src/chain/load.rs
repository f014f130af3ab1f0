//! From a step's `use` to a compiled guest, by way of `[trust]` and a bundle's manifest.
//!
//! Each file is read once. Those bytes are verified, and only then parsed and compiled.

use std::collections::HashMap;
use std::sync::Arc;

use weir_bundle::{Artifact, Digest, Pulled, Reference};
use weir_model::{Error, Result, Secret};
use weir_sandbox::{Description, Limits, Sandbox, StepSettings, check_settings};

use crate::config::{Code, Config, StepConfig};

const STANDARD: &[u8] = include_bytes!("../../standard.wasm");

/// Describes the transforms that are built in.
pub fn standard_transforms(sandbox: &Sandbox) -> Result<Vec<Description>> {
    Ok(sandbox
        .load(STANDARD, &Limits::default())?
        .transforms()
        .to_vec())
}

pub struct Loader<'a> {
    config: &'a Config,
    sandbox: &'a Sandbox,
    admitted: HashMap<String, Arc<Artifact>>,
    /// What registry references have resolved to.
    pub pulled: Vec<(Reference, Pulled)>,
}

impl<'a> Loader<'a> {
    pub fn new(config: &'a Config, sandbox: &'a Sandbox) -> Self {
        Self {
            config,
            sandbox,
            admitted: HashMap::new(),
            pulled: Vec::new(),
        }
    }

    /// The step has its transform's name, and does not show what the guest prints.
    pub fn load(&mut self, step: &StepConfig) -> Result<StepSettings> {
        let artifact = self.admit(step)?;
        let loaded = self.compile(step, artifact.as_deref());
        loaded.map_err(|error| {
            if step.code.is_standard() {
                error
            } else {
                error.within(&step.code)
            }
        })
    }

    fn compile(&self, step: &StepConfig, artifact: Option<&Artifact>) -> Result<StepSettings> {
        let (code, manifest) = artifact.map_or(Ok((STANDARD.into(), None)), Artifact::open)?;
        let offer = manifest
            .as_ref()
            .map(|manifest| manifest.offer(step.transform.as_deref()))
            .transpose()?;
        let (grant, limits) = match offer {
            Some(offer) => (offer.narrow(&step.grant)?, offer.limits.narrow(step.limits)),
            None => (step.grant.clone(), step.limits),
        };
        let guest = self.sandbox.load(&code, &limits)?;
        let description = guest.transform(
            offer
                .map(|offer| offer.name.as_str())
                .or(step.transform.as_deref()),
        )?;
        let schema = offer.map_or(&description.settings, |offer| &offer.settings);
        let settings = step.settings(schema);
        // The standard transforms say more about a wrong setting than their schemas can.
        if !step.code.is_standard() {
            check_settings(schema, &settings)?;
        }
        Ok(StepSettings {
            name: description.name.escape_debug().take(64).collect(),
            transform: description.name.clone(),
            config: Secret::new(settings.to_string()),
            show_output: false,
            grant,
            limits,
            guest,
        })
    }

    /// `None` for the standard component.
    fn admit(&mut self, step: &StepConfig) -> Result<Option<Arc<Artifact>>> {
        let (name, trust) = (step.code.to_string(), self.config.trust.as_ref());
        if let Some(artifact) = self.admitted.get(&name) {
            return Ok(Some(artifact.clone()));
        }
        let artifact = match &step.code {
            Code::Standard if trust.is_some_and(|trust| !trust.standard) => {
                return Err(Error::usage(
                    "the built-in transforms are turned off by `standard = false` in [trust]",
                )
                .remedy("use them from a signed bundle"));
            }
            Code::Standard => return Ok(None),
            Code::Given(_, artifact) => artifact.clone(),
            Code::File(path) => Arc::new(Artifact::read(path, &step.limits)?),
            Code::Registry(reference) => {
                let pulled = self
                    .config
                    .shelf()
                    .fetch(reference, &step.limits)
                    .map_err(|error| error.within(&name))?;
                Arc::new(
                    self.pulled
                        .push_mut((reference.clone(), pulled))
                        .1
                        .artifact
                        .clone(),
                )
            }
        };
        if let Some(config) = trust {
            let voucher = config.trust.admit(&artifact);
            let voucher =
                voucher.map_err(|error| error.within(format_args!("{name} is not trusted")))?;
            tracing::info!("{name} is {}, {voucher}", Digest::of(&artifact.bytes));
        }
        Ok(Some(self.admitted.entry(name).or_insert(artifact).clone()))
    }
}

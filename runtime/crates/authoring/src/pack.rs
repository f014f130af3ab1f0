//! From a project to a bundle.

use std::sync::Arc;

use weir_bundle::{Artifact, CaseFile, Manifest, Offer};
use weir_model::{Error, Result};
use weir_pipeline::Host;
use weir_sandbox::{Guest, TransformDescription, check_schema};

use crate::{Project, Suite};

/// A bundle that cases can be run against.
pub(crate) struct Subject {
    pub name: String,
    pub bundle: Arc<Artifact>,
    /// Keeps it compiled from one case to the next.
    pub _guest: Arc<Guest>,
}

impl Project {
    /// The bundle as it would be packed, but with no cases. Loading it proves that its imports are allowed.
    pub(crate) fn subject(&self, host: &Host) -> Result<(Subject, Manifest)> {
        self.freshen()?;
        let (name, limits) = (self.component.display().to_string(), &self.asks.limits);
        let file = Artifact::read(&self.component, limits)?;
        let component = file
            .open()
            .and_then(|(code, _)| weir_sandbox::componentize(&code));
        let component = component.map_err(|error| error.within(&name))?;
        let guest = host
            .sandbox
            .load(&component, limits)
            .map_err(|error| error.within(&name))?;
        for (node, _) in &self.own_asks {
            guest
                .transform(Some(&node.key))
                .map_err(|error| error.within(&node.place))?;
        }
        let manifest = Manifest {
            name: self.name.clone(),
            version: self.version.clone(),
            description: self.description.clone(),
            license: self.license.clone(),
            transforms: guest
                .transforms()
                .iter()
                .map(|transform| self.offer(transform))
                .collect::<Result<_>>()?,
            cases: Vec::new(),
        };
        Ok((
            Subject {
                name,
                bundle: Arc::new(Artifact::bundle(&component, &manifest)?),
                _guest: guest,
            },
            manifest,
        ))
    }

    fn offer(&self, transform: &TransformDescription) -> Result<Offer> {
        check_schema(&transform.settings).map_err(|error| error.within(&transform.name))?;
        let own = self
            .own_asks
            .iter()
            .find(|(node, _)| node.key.eq_ignore_ascii_case(&transform.name));
        let asks = own.map_or(&self.asks, |(_, asks)| asks);
        Ok(Offer {
            name: transform.name.clone(),
            description: transform.description.clone(),
            settings: transform.settings.clone(),
            grant: asks.grant.clone(),
            allow: asks
                .allow
                .iter()
                .map(|allow| allow.as_str().into())
                .collect(),
            limits: asks.limits.into(),
        })
    }

    /// Runs the cases, with a line to `report` for each, and packs only if they pass.
    pub fn pack(&self, host: &Host, report: &mut dyn FnMut(&str)) -> Result<(Artifact, Manifest)> {
        let (subject, mut manifest) = self.subject(host)?;
        let code = subject.bundle.clone();
        let suite = Suite::of_project(self, subject)?;
        suite
            .run(host, false, report)?
            .verdict()
            .map_err(|error| error.within("not packed"))?;
        manifest.cases = suite
            .portable_files()
            .map(|(path, text)| CaseFile {
                file: path
                    .strip_prefix(&self.folder)
                    .unwrap_or(path)
                    .to_string_lossy()
                    .into_owned(),
                // So that a checkout's line endings do not change the bundle.
                text: text.replace("\r\n", "\n"),
            })
            .collect();
        if manifest.cases.is_empty() {
            return Err(
                Error::usage("not packed: no case file is about this component alone").remedy(
                    "add one to cases/ that has no `pipeline`, and no `use` other than \"#NAME\"",
                ),
            );
        }
        let bundle = Artifact::bundle(&code.bytes, &manifest)?;
        self.asks
            .limits
            .admit_component(bundle.bytes.len() as u64)?;
        Ok((bundle, manifest))
    }
}

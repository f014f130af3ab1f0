//! The bundle under test, and how a project becomes one.

use std::sync::Arc;

use weir_bundle::{Artifact, Manifest, Offer};
use weir_model::{Error, Result};
use weir_sandbox::{Guest, Sandbox, TransformDescription, check_schema, componentize};

use crate::project::Project;

/// A bundle that cases are run against.
pub struct Subject {
    /// What messages call it.
    pub name: String,
    pub bundle: Arc<Artifact>,
    pub manifest: Manifest,
    /// Holding this keeps the guest compiled from one case to the next.
    pub _guest: Arc<Guest>,
}

impl Subject {
    /// Builds what has changed, and returns the bundle as it would be packed, but with no cases.
    /// Loading it proves that its imports are allowed.
    pub fn of_project(project: &Project, sandbox: &Sandbox) -> Result<Self> {
        project.build_if_stale()?;
        let name = project.component.display().to_string();
        let in_component = |error: Error| error.within(&name);
        let limits = &project.needs.limits;
        let file = Artifact::read(&project.component, limits)?;
        let (code, _earlier_manifest) = file.open().map_err(in_component)?;
        let component = componentize(&code).map_err(in_component)?;
        let guest = sandbox.load(&component, limits).map_err(in_component)?;
        let manifest = manifest(project, &guest)?;
        Ok(Self {
            name,
            bundle: Arc::new(Artifact::bundle(&component, &manifest)?),
            manifest,
            _guest: guest,
        })
    }
}

fn manifest(project: &Project, guest: &Guest) -> Result<Manifest> {
    // Each `[transform.NAME]` must name one of the guest's transforms.
    for own in &project.overrides {
        guest
            .transform(Some(&own.name))
            .map_err(|error| error.within(&own.place))?;
    }
    let mut transforms = Vec::new();
    for transform in guest.transforms() {
        transforms.push(offer(project, transform)?);
    }
    Ok(Manifest {
        name: project.name.clone(),
        version: project.version.clone(),
        description: project.description.clone(),
        license: project.license.clone(),
        transforms,
        cases: Vec::new(),
    })
}

fn offer(project: &Project, transform: &TransformDescription) -> Result<Offer> {
    check_schema(&transform.settings).map_err(|error| error.within(&transform.name))?;
    let needs = project.needs_of(&transform.name);
    let allow = needs.allow.iter().map(|allow| allow.as_str().to_owned());
    Ok(Offer {
        name: transform.name.clone(),
        description: transform.description.clone(),
        settings: transform.settings.clone(),
        grant: needs.grant.clone(),
        allow: allow.collect(),
        limits: needs.limits.into(),
    })
}

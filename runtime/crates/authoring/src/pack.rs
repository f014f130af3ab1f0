//! Packs a project as a bundle, once its cases have passed.

use std::sync::Arc;

use weir_bundle::{Artifact, CaseFile, Manifest};
use weir_chain::Host;
use weir_model::{Error, Result};

use crate::cases::{OnMismatch, Suite};
use crate::project::Project;
use crate::subject::Subject;

/// An unsigned bundle, and the manifest that is in it.
pub struct PackedBundle {
    pub artifact: Artifact,
    pub manifest: Manifest,
}

impl Project {
    /// Runs the cases, with a line to `report` for each, and packs only if they pass.
    pub fn pack(&self, host: &Host, report: &mut dyn FnMut(&str)) -> Result<PackedBundle> {
        let subject = Subject::of_project(self, &host.sandbox)?;
        let tested = Arc::clone(&subject.bundle);
        let mut manifest = subject.manifest.clone();
        let suite = Suite::of_project(self, subject)?;
        let tally = suite.run(host, OnMismatch::Fail, report)?;
        tally
            .verdict()
            .map_err(|error| error.within("not packed"))?;

        manifest.cases = self.cases_to_pack(&suite)?;
        let artifact = Artifact::bundle(&tested.bytes, &manifest)?;
        self.needs
            .limits
            .admit_component(artifact.bytes.len() as u64)?;
        Ok(PackedBundle { artifact, manifest })
    }

    fn cases_to_pack(&self, suite: &Suite) -> Result<Vec<CaseFile>> {
        let mut cases = Vec::new();
        for file in suite.portable_files() {
            let path = file.path.strip_prefix(&self.folder).unwrap_or(&file.path);
            cases.push(CaseFile {
                file: path.to_string_lossy().into_owned(),
                // A checkout's line endings must not change the bundle.
                text: file.text.replace("\r\n", "\n"),
            });
        }
        if cases.is_empty() {
            let cause = "not packed: no case file is about this component alone";
            return Err(Error::usage(cause).remedy(
                "add one to cases/ that has no `pipeline`, and no `use` other than \"#NAME\"",
            ));
        }
        Ok(cases)
    }
}

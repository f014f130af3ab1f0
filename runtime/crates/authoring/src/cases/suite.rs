//! Finds the cases of a project, folder or bundle, runs them, and reports on each.

use std::fmt::Display;
use std::ops::AddAssign;
use std::path::Path;
use std::sync::Arc;

use weir_bundle::Reference;
use weir_chain::{Host, RehearsalOutcome};
use weir_model::{Error, Result};
use weir_sandbox::printable;

use super::case::Case;
use super::file::{CaseFile, NewOutput};
use super::lines::{self, Line};
use super::run::CaseRunner;
use crate::artifact::{generous_limits, is_wasm_file, open_artifact};
use crate::project::{CASES_FOLDER, PROJECT_FILE, Project};
use crate::subject::Subject;
use crate::walk::list_files;

/// The width of the column that says `ok` or `FAILED`. A failure's details are indented as far.
const STATUS_WIDTH: usize = 8;

/// Case files, and the bundle that they are about, if any.
pub struct Suite {
    subject: Option<Subject>,
    files: Vec<CaseFile>,
    /// Whether the files are inside a bundle, and not on disk.
    is_packed: bool,
}

/// What to do when a case does not give its `output`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnMismatch {
    Fail,
    /// What the case gives becomes its `output`.
    Update,
}

/// How many cases have ended in each way.
#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub updated: usize,
    pub failed: usize,
}

impl Tally {
    /// Fails if any case did.
    pub fn verdict(&self) -> Result<()> {
        if self.failed == 0 {
            return Ok(());
        }
        let total = self.passed + self.updated + self.failed;
        Err(Error::fatal(format!(
            "{} of {total} cases failed",
            self.failed
        )))
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.updated += other.updated;
        self.failed += other.failed;
    }
}

impl Suite {
    /// Opens a project, a case file, a folder of case files, or a bundle.
    pub fn open(place: &str, host: &Host) -> Result<Self> {
        let path = Path::new(place);
        if Reference::is_meant_by(place) || is_wasm_file(path) {
            return Self::of_bundle(place, host)
                .map_err(|error| error.within("cannot test the bundle"));
        }
        if path.join(PROJECT_FILE).is_file() || path.ends_with(PROJECT_FILE) {
            let project = Project::open(path)?;
            let subject = Subject::of_project(&project, &host.sandbox)?;
            return Self::of_project(&project, subject);
        }
        let cases_folder = path.join(CASES_FOLDER);
        let files = if cases_folder.is_dir() {
            read_files(&cases_folder)?
        } else {
            read_files(path)?
        };
        let subject = match Project::around(path)? {
            Some(project) => Some(Subject::of_project(&project, &host.sandbox)?),
            None => None,
        };
        Ok(Self {
            subject,
            files,
            is_packed: false,
        })
    }

    pub(crate) fn of_project(project: &Project, subject: Subject) -> Result<Self> {
        Ok(Self {
            subject: Some(subject),
            files: read_files(&project.folder.join(CASES_FOLDER))?,
            is_packed: false,
        })
    }

    fn of_bundle(place: &str, host: &Host) -> Result<Self> {
        let bundle = Arc::new(open_artifact(place)?);
        let (code, manifest) = bundle.open()?;
        let Some(manifest) = manifest.filter(|manifest| !manifest.cases.is_empty()) else {
            return Err(Error::usage("it carries no cases")
                .remedy("give its project's folder, or what `runtime bundle pack` wrote"));
        };
        let mut files = Vec::new();
        for packed in &manifest.cases {
            let name = printable(&packed.file);
            files.push(CaseFile::parse(Path::new(&name), packed.text.clone())?);
        }
        // A stranger's cases must not reach this machine's files, secrets or registries.
        if let Some(file) = files.iter().find(|file| !file.is_portable()) {
            let name = file.path.display();
            return Err(Error::usage(format!(
                "its {name} refers to something outside it"
            )));
        }
        let subject = Subject {
            name: place.into(),
            bundle: Arc::clone(&bundle),
            manifest,
            _guest: host.sandbox.load(&code, &generous_limits())?,
        };
        Ok(Self {
            subject: Some(subject),
            files,
            is_packed: true,
        })
    }

    /// Returns the files that need nothing but the bundle under test.
    pub(crate) fn portable_files(&self) -> impl Iterator<Item = &CaseFile> {
        self.files.iter().filter(|file| file.is_portable())
    }

    /// Runs every case, and gives `report` a line for each, with the details of a failure.
    pub fn run(
        &self,
        host: &Host,
        on_mismatch: OnMismatch,
        report: &mut dyn FnMut(&str),
    ) -> Result<Tally> {
        if on_mismatch == OnMismatch::Update && self.is_packed {
            return Err(Error::usage("a bundle's cases cannot be updated")
                .remedy("update its project, and pack again"));
        }
        let mut runner = CaseRunner::new(host, self.subject.as_ref());
        let mut tally = Tally::default();
        for file in &self.files {
            let mut new_outputs = Vec::new();
            for (index, case) in file.cases.iter().enumerate() {
                let verdict = runner
                    .run(case)
                    .and_then(|outcomes| judge(case, &outcomes, on_mismatch));
                match verdict {
                    Ok(Verdict::Passed) => {
                        tally.passed += 1;
                        report(&status_line("ok", case));
                    }
                    Ok(Verdict::UpdateTo(text)) => {
                        tally.updated += 1;
                        new_outputs.push(NewOutput { index, text });
                        report(&status_line("updated", case));
                    }
                    Err(error) => {
                        tally.failed += 1;
                        report(&(status_line("FAILED", case) + &indented(&error.to_string())));
                    }
                }
            }
            if !new_outputs.is_empty() {
                file.update(&new_outputs)?;
            }
        }
        Ok(tally)
    }
}

/// How a case that has not failed has ended.
enum Verdict {
    Passed,
    /// This is to become its `output`.
    UpdateTo(String),
}

fn judge(case: &Case, outcomes: &[RehearsalOutcome], on_mismatch: OnMismatch) -> Result<Verdict> {
    let expected = Line::parse_all(case.output.as_deref().unwrap_or_default())?;
    let actual = lines::in_words_of(&expected, &Line::of_outcomes(outcomes));
    if case.output.is_some() && actual == expected {
        return Ok(Verdict::Passed);
    }
    // Not even an update takes a stop as meant, or a missing file would turn every case green.
    if let Some(RehearsalOutcome::Stop(error)) = outcomes.last()
        && let Some(stop_line) = actual.last()
        && !expected.contains(stop_line)
    {
        return Err(error.clone().within("the pipeline would stop"));
    }
    if on_mismatch == OnMismatch::Update {
        return Ok(Verdict::UpdateTo(lines::to_text(&actual)));
    }
    let heading = match case.output {
        Some(_) => "expected (-) and got (+)",
        None => "it has no `output`, and gives",
    };
    let diff = lines::diff(&expected, &actual);
    Err(Error::fatal(format!("{heading}:\n{}", diff.trim_end()))
        .remedy("if what it gives is right, run `runtime transform test --update`"))
}

fn status_line(status: &str, case: &Case) -> String {
    let name = printable(&case.name);
    format!("{status:<STATUS_WIDTH$}{name} ({})\n", case.place)
}

/// Indents each line. Control characters are escaped, since a guest or a bundle may have written
/// them.
fn indented(text: &str) -> String {
    let mut shown = String::new();
    for line in text.lines() {
        shown += &" ".repeat(STATUS_WIDTH);
        for character in line.chars() {
            if character.is_control() {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
        }
        shown.push('\n');
    }
    shown
}

/// Reads one case file, or all those below a folder in the order of their paths.
fn read_files(path: &Path) -> Result<Vec<CaseFile>> {
    if path.is_file() {
        return Ok(vec![CaseFile::read(path)?]);
    }
    let no_cases = |why: &dyn Display| {
        Error::usage(format!("there are no cases in {}: {why}", path.display()))
            .remedy("give a project, a bundle, or .toml files with [[case]] tables")
    };
    let mut paths =
        list_files(path, |name| name.starts_with('.')).map_err(|error| no_cases(&error))?;
    paths.retain(|file| is_toml_file(file));
    paths.sort();
    if paths.is_empty() {
        return Err(no_cases(&"it has no .toml file"));
    }
    paths.iter().map(|path| CaseFile::read(path)).collect()
}

fn is_toml_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
}

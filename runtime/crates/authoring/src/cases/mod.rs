//! `runtime transform test`.

mod file;
mod lines;
mod run;

use std::path::Path;
use std::sync::Arc;

use weir_bundle::Reference;
use weir_model::{Error, Result};
use weir_pipeline::{Host, Outcome};
use weir_sandbox::printable;

use self::file::{Case, CaseFile};
use self::lines::Line;
use crate::pack::Subject;
use crate::scaffold::list_files;
use crate::{Project, project};

/// Case files, and the component that they are about, if any.
pub struct Suite {
    subject: Option<Subject>,
    files: Vec<CaseFile>,
    is_packed: bool,
}

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub updated: usize,
    pub failed: usize,
}

impl Tally {
    pub fn verdict(&self) -> Result<()> {
        match self.failed {
            0 => Ok(()),
            failed => Err(Error::fatal(format!(
                "{failed} of {} cases failed",
                failed + self.passed + self.updated
            ))),
        }
    }
}

impl Suite {
    /// `place` is a project, a case file, a folder of case files, or a bundle.
    pub fn open(place: &str, host: &Host) -> Result<Self> {
        let path = Path::new(place);
        if Reference::is_meant_by(place)
            || path
                .extension()
                .is_some_and(|kind| kind.eq_ignore_ascii_case("wasm"))
        {
            return Self::of_bundle(place, host)
                .map_err(|error| error.within("cannot test the bundle"));
        }
        if path.join(project::FILE).is_file() || path.ends_with(project::FILE) {
            let project = Project::open(path)?;
            return Self::of_project(&project, project.subject(host)?.0);
        }
        let cases = Some(path.join("cases")).filter(|cases| cases.is_dir());
        let files = read_files(cases.as_deref().unwrap_or(path))?;
        let subject = Project::around(path)?
            .map(|project| project.subject(host))
            .transpose()?;
        Ok(Self {
            subject: subject.map(|(subject, _)| subject),
            files,
            is_packed: false,
        })
    }

    pub(crate) fn of_project(project: &Project, subject: Subject) -> Result<Self> {
        Ok(Self {
            subject: Some(subject),
            files: read_files(&project.cases())?,
            is_packed: false,
        })
    }

    fn of_bundle(place: &str, host: &Host) -> Result<Self> {
        let bundle = Arc::new(crate::open(place)?);
        let (code, manifest) = bundle.open()?;
        let cases = manifest
            .map(|manifest| manifest.cases)
            .filter(|cases| !cases.is_empty())
            .ok_or_else(|| {
                Error::usage("it carries no cases")
                    .remedy("give its project's folder, or what `runtime bundle pack` wrote")
            })?;
        let files = cases
            .into_iter()
            .map(|case| CaseFile::parse(Path::new(&printable(&case.file)), case.text));
        let files = files.collect::<Result<Vec<_>>>()?;
        // A stranger's cases must not reach this machine's files, secrets or registries.
        if let Some(file) = files.iter().find(|file| !file.is_portable()) {
            return Err(Error::usage(format!(
                "its {} refers to something outside it",
                file.path.display()
            )));
        }
        let guest = host.sandbox.load(&code, &crate::roomy())?;
        let subject = Subject {
            name: place.into(),
            bundle: bundle.clone(),
            _guest: guest,
        };
        Ok(Self {
            subject: Some(subject),
            files,
            is_packed: true,
        })
    }

    pub(crate) fn portable_files(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.files
            .iter()
            .filter(|file| file.is_portable())
            .map(|file| (file.path.as_path(), file.text.as_str()))
    }

    /// With `update`, what a case gives becomes its `output`.
    pub fn run(&self, host: &Host, update: bool, report: &mut dyn FnMut(&str)) -> Result<Tally> {
        if update && self.is_packed {
            return Err(Error::usage("a bundle's cases cannot be updated")
                .remedy("update its project, and pack again"));
        }
        let (mut tally, mut _last) = (Tally::default(), None);
        for file in &self.files {
            let mut outputs = Vec::new();
            for (index, case) in file.cases.iter().enumerate() {
                let ran = case.run(self.subject.as_ref(), host);
                let verdict = ran.and_then(|ran| judge(case, &_last.insert(ran).outcomes, update));
                let (count, word, detail) = match verdict {
                    Ok(None) => (&mut tally.passed, "ok", String::new()),
                    Ok(Some(lines)) => {
                        outputs.push((index, lines));
                        (&mut tally.updated, "updated", String::new())
                    }
                    Err(error) => (&mut tally.failed, "FAILED", indented(&error.to_string())),
                };
                *count += 1;
                report(&format!(
                    "{word:<8}{} ({})\n{detail}",
                    printable(&case.name),
                    case.place
                ));
            }
            if !outputs.is_empty() {
                file.update(&outputs)?;
            }
        }
        Ok(tally)
    }
}

/// Gives the lines to write, if the case is to be updated.
fn judge(case: &Case, outcomes: &[Outcome], update: bool) -> Result<Option<Vec<String>>> {
    let expected = case.output.as_deref().map(Line::parse_all).transpose()?;
    let wanted = expected.as_deref().unwrap_or_default();
    let actual = lines::in_words_of(wanted, &outcomes.iter().map(Line::of).collect::<Vec<_>>());
    if expected.as_ref() == Some(&actual) {
        return Ok(None);
    }
    // Not even `update` takes a stop as meant, or a missing file would turn every case green.
    if let (Some(Outcome::Stop(error)), Some(line)) = (outcomes.last(), actual.last())
        && !wanted.contains(line)
    {
        return Err(error.clone().within("the pipeline would stop"));
    }
    if update {
        return Ok(Some(actual.iter().map(Line::text).collect()));
    }
    let what = if expected.is_some() {
        "expected (-) and got (+)"
    } else {
        "it has no `output`, and gives"
    };
    Err(Error::fatal(format!(
        "{what}:\n{}",
        lines::diff(wanted, &actual).trim_end()
    ))
    .remedy("if what it gives is right, run `runtime transform test --update`"))
}

/// Control characters are escaped, since a guest or a bundle may have written them.
fn indented(text: &str) -> String {
    let shown = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.into()
        }
    };
    text.lines()
        .map(|line| format!("        {}\n", line.chars().map(shown).collect::<String>()))
        .collect()
}

fn read_files(path: &Path) -> Result<Vec<CaseFile>> {
    if path.is_file() {
        return CaseFile::read(path).map(|file| vec![file]);
    }
    let missing = |why: &dyn std::fmt::Display| {
        Error::usage(format!("there are no cases in {}: {why}", path.display()))
            .remedy("give a project, a bundle, or .toml files with [[case]] tables")
    };
    let mut paths = Vec::new();
    list_files(path, &|name| name.starts_with('.'), &mut paths).map_err(|error| missing(&error))?;
    paths.retain(|file| {
        file.extension()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("toml"))
    });
    paths.sort();
    if paths.is_empty() {
        return Err(missing(&"it has no .toml file"));
    }
    paths.iter().map(|path| CaseFile::read(path)).collect()
}

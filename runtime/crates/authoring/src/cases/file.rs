//! Reads a file of test cases, and rewrites their expected output.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};
use weir_config::{Keys, Node, same_name};
use weir_model::{Error, Result};

use super::case::{Case, CasePipeline, shared_keys};

pub struct CaseFile {
    pub path: PathBuf,
    pub text: String,
    pub cases: Vec<Case>,
}

/// What one case has given, to be written as its `output`.
pub struct NewOutput {
    /// The case's position in its file.
    pub index: usize,
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
struct FileSettings {
    #[serde(default)]
    #[schemars(!default)]
    case: Vec<Node>,
}

impl CaseFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path, weir_config::read_text(path, "the case file")?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let top = weir_config::parse(path, &text)?;
        top.check_keys(&Keys::of::<FileSettings>().merge(shared_keys()))?;
        let settings: FileSettings = top.read_part()?;
        let mut cases = Vec::new();
        for case in &settings.case {
            cases.push(Case::read(case, &top)?);
        }
        if cases.is_empty() {
            return Err(Error::usage(format!("{} has no [[case]]", path.display())));
        }
        Ok(Self {
            path: path.into(),
            text,
            cases,
        })
    }

    /// Returns whether the cases need nothing but the bundle under test.
    pub fn is_portable(&self) -> bool {
        let runs_subject = |case: &Case| matches!(case.pipeline, CasePipeline::Subject(_));
        self.cases.iter().all(runs_subject)
    }

    /// Rewrites the `output` of some cases, and keeps all else as it was written.
    pub fn update(&self, outputs: &[NewOutput]) -> Result<()> {
        let cannot_update = || {
            Error::usage(format!("cannot update {}", self.path.display()))
                .remedy("write each case as a [[case]] table")
        };
        let mut document: DocumentMut = self.text.parse().map_err(|_| cannot_update())?;
        let cases = case_tables(&mut document).ok_or_else(cannot_update)?;
        for output in outputs {
            let case = cases.get_mut(output.index).ok_or_else(cannot_update)?;
            let key = key_as_written(case, "output");
            case[&key] = Item::Value(multiline_string(&output.text));
        }
        let mut text = document.to_string();
        if self.text.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        weir_bundle::write_whole(&self.path, text.as_bytes())
    }
}

fn case_tables(top: &mut Table) -> Option<&mut ArrayOfTables> {
    let key = key_as_written(top, "case");
    top.get_mut(&key)?.as_array_of_tables_mut()
}

/// Returns the table's own spelling of a key, or the key itself if the table lacks it.
fn key_as_written(table: &Table, key: &str) -> String {
    let mut written_keys = table.iter().map(|(written, _)| written);
    let written = written_keys.find(|written| same_name(written, key));
    written.unwrap_or(key).to_owned()
}

/// Returns the text between `'''`, where nothing is escaped, unless TOML cannot hold it so.
fn multiline_string(text: &str) -> toml_edit::Value {
    match format!("'''\n{text}'''").parse::<toml_edit::Value>() {
        Ok(literal) if literal.as_str() == Some(text) => literal,
        _ => text.into(),
    }
}

//! `runtime transform`: the commands that make, build, test and describe transforms.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use weir_authoring::{Language, OnMismatch, Project, Suite, Tally, is_wasm_file, open_artifact};
use weir_bundle::PublicKey;
use weir_chain::standard_transforms;
use weir_model::{Error, Result, suggestion};

use crate::commands::Context;

#[derive(Subcommand)]
pub enum TransformCommand {
    /// Make a project with a working transform and its test cases
    New {
        /// The transform's name, and the new folder's
        name: PathBuf,
        /// rust, python, js, ts, go or c
        #[arg(long, value_name = "LANGUAGE", default_value = "rust")]
        lang: Language,
    },
    /// Build a project with its language's tools, or wrap a core module, as one component
    Build {
        #[arg(value_name = "PROJECT|MODULE.wasm", default_value = ".")]
        path: PathBuf,
        /// Where to write it; NAME.wasm in the project by default
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Run test cases in the sandbox, after building what has changed
    Test {
        /// Projects, case files, folders of them, or bundles
        #[arg(value_name = "PATH", default_value = ".")]
        paths: Vec<String>,
        /// Write what each case gives as its expected output
        #[arg(long)]
        update: bool,
    },
    /// Show a component's interface, imports, manifest, digest and signer
    Inspect {
        #[arg(value_name = "FILE|oci://...")]
        place: String,
        /// A public key that may have signed it
        #[arg(long = "key", value_name = "FILE")]
        keys: Vec<PathBuf>,
    },
    /// Describe the standard transforms and their settings
    List {
        /// Only this one
        name: Option<String>,
    },
}

impl TransformCommand {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::New { name, lang } => create(context, &name, lang),
            Self::Build { path, output } => {
                let built = build(&path, output)?;
                context.print(&format!("built {}\n", built.display()))
            }
            Self::Test { paths, update } => {
                let on_mismatch = if update {
                    OnMismatch::Update
                } else {
                    OnMismatch::Fail
                };
                test(context, &paths, on_mismatch)
            }
            Self::Inspect { place, keys } => inspect(context, &place, &keys),
            Self::List { name } => list(context, name.as_deref()),
        }
    }
}

pub fn read_keys(files: &[PathBuf]) -> Result<Vec<PublicKey>> {
    files.iter().map(|file| PublicKey::read(file)).collect()
}

/// Returns a function that prints the report on a case. The cases go on if it cannot be printed.
pub fn case_reporter(context: &Context) -> impl FnMut(&str) {
    |report| {
        context.print(report).ok();
    }
}

fn create(context: &Context, folder: &Path, language: Language) -> Result<()> {
    weir_authoring::create(folder, language)?;
    let source = folder.join(language.source());
    let folder = folder.display();
    context.print(&format!(
        "Made {folder}. Edit {}, then:\n  runtime transform test {folder}\n",
        source.display()
    ))
}

/// Builds a project or wraps a module, and returns the component's path.
fn build(path: &Path, output: Option<PathBuf>) -> Result<PathBuf> {
    if !is_wasm_file(path) {
        return Project::open(path)?.build(output.as_deref());
    }
    let output = output.unwrap_or_else(|| path.with_extension("component.wasm"));
    weir_authoring::wrap_module(path, &output)?;
    Ok(output)
}

fn test(context: &Context, paths: &[String], on_mismatch: OnMismatch) -> Result<()> {
    let host = context.host(true);
    let mut tally = Tally::default();
    for path in paths {
        let suite = Suite::open(path, &host)?;
        tally += suite.run(&host, on_mismatch, &mut case_reporter(context))?;
    }
    let mut summary = format!("\n{} passed", tally.passed);
    if on_mismatch == OnMismatch::Update {
        summary += &format!(", {} updated", tally.updated);
    }
    summary += &format!(", {} failed\n", tally.failed);
    context.print(&summary)?;
    tally.verdict()
}

fn inspect(context: &Context, place: &str, key_files: &[PathBuf]) -> Result<()> {
    let artifact = open_artifact(place)?;
    let sandbox = context.host(false).sandbox;
    let keys = read_keys(key_files)?;
    context.print(&weir_authoring::inspect(&artifact, keys, &sandbox)?)
}

fn list(context: &Context, name: Option<&str>) -> Result<()> {
    let transforms = standard_transforms(&context.host(true).sandbox)?;
    let Some(name) = name else {
        let descriptions: Vec<_> = transforms.iter().map(weir_authoring::describe).collect();
        return context.print(&descriptions.join("\n"));
    };
    for transform in &transforms {
        if transform.name.eq_ignore_ascii_case(name) {
            return context.print(&weir_authoring::describe(transform));
        }
    }
    let known = transforms.iter().map(|transform| transform.name.as_str());
    let remedy = match suggestion(name, known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "leave the name out to see them all".into(),
    };
    Err(Error::usage(format!("there is no standard transform named `{name}`")).remedy(remedy))
}

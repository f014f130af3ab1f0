//! `runtime transform`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use weir_authoring::{Language, Project, Suite, Tally};
use weir_bundle::PublicKey;
use weir_model::{Error, Result, suggestion};
use weir_pipeline::standard_transforms;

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
            Self::New { name, lang } => {
                weir_authoring::create(&name, lang)?;
                let (folder, source) = (name.display(), name.join(lang.source()));
                context.print(&format!(
                    "Made {folder}. Edit {}, then:\n  runtime transform test {folder}\n",
                    source.display()
                ))
            }
            Self::Build { path, output } => {
                context.print(&format!("built {}\n", build(&path, output)?.display()))
            }
            Self::Test { paths, update } => test(context, &paths, update),
            Self::Inspect { place, keys } => {
                let (artifact, sandbox) =
                    (weir_authoring::open(&place)?, context.host(false).sandbox);
                context.print(&weir_authoring::inspect(
                    &artifact,
                    read_keys(&keys)?,
                    &sandbox,
                )?)
            }
            Self::List { name } => list(context, name.as_deref()),
        }
    }
}

pub fn read_keys(files: &[PathBuf]) -> Result<Vec<PublicKey>> {
    files.iter().map(|file| PublicKey::read(file)).collect()
}

fn build(path: &Path, output: Option<PathBuf>) -> Result<PathBuf> {
    if !path
        .extension()
        .is_some_and(|kind| kind.eq_ignore_ascii_case("wasm"))
    {
        return Project::open(path)?.build(output.as_deref());
    }
    let output = output.unwrap_or_else(|| path.with_extension("component.wasm"));
    weir_authoring::wrap_module(path, &output).map(|()| output)
}

fn test(context: &Context, paths: &[String], update: bool) -> Result<()> {
    let (host, mut all) = (context.host(true), Tally::default());
    for path in paths {
        let Tally {
            passed,
            updated,
            failed,
        } = Suite::open(path, &host)?.run(&host, update, &mut |text| _ = context.print(text))?;
        all = Tally {
            passed: all.passed + passed,
            updated: all.updated + updated,
            failed: all.failed + failed,
        };
    }
    let updated = if update {
        format!(", {} updated", all.updated)
    } else {
        String::new()
    };
    context.print(&format!(
        "\n{} passed{updated}, {} failed\n",
        all.passed, all.failed
    ))?;
    all.verdict()
}

fn list(context: &Context, name: Option<&str>) -> Result<()> {
    let all = standard_transforms(&context.host(true).sandbox)?;
    let wanted = all
        .iter()
        .filter(|transform| name.is_none_or(|name| name.eq_ignore_ascii_case(&transform.name)));
    let blocks: Vec<_> = wanted.map(weir_authoring::describe).collect();
    if let (Some(name), true) = (name, blocks.is_empty()) {
        let near = suggestion(name, all.iter().map(|transform| transform.name.as_str()));
        let remedy = near.map_or_else(
            || "leave the name out to see them all".into(),
            |near| format!("did you mean `{near}`?"),
        );
        return Err(
            Error::usage(format!("there is no standard transform named `{name}`")).remedy(remedy),
        );
    }
    context.print(&blocks.join("\n"))
}

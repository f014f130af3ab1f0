//! Drives a language's own tools, and makes one component of what they write.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use weir_bundle::{Artifact, write_whole};
use weir_model::{Error, Result};
use weir_sandbox::componentize;

use crate::scaffold::{list_files, write_sdk};
use crate::{Language, Project};

/// What the tools write, relative to the project.
const BUILT: &str = ".weir/built.wasm";
const RUST_TARGET: &str = "wasm32-unknown-unknown";

const INSTALL_RUST: &str =
    "install Rust from https://rustup.rs, and run `rustup target add wasm32-unknown-unknown`";
const INSTALL_PYTHON: &str =
    "run `pip install componentize-py==0.25.1`, in the project's .venv or on the PATH";
const INSTALL_JS: &str = "install Node.js 18 or later, and run `npm install` in the project";
const INSTALL_GO: &str = "install Go 1.24 or later from https://go.dev/dl";
const INSTALL_C: &str = "run `apt install clang lld wasi-libc libclang-rt-dev-wasm32`, or install wasi-sdk and set WASI_SDK_PATH";

impl Project {
    /// Returns the component's path.
    pub fn build(&self, output: Option<&Path>) -> Result<PathBuf> {
        let language = self.language.ok_or_else(|| {
            Error::usage(format!("the project {} names no `language`", self.name)).remedy(
                "set it in weir.toml; or build a module yourself, and give that file to `runtime transform build`",
            )
        })?;
        let folder = self
            .folder
            .canonicalize()
            .map_err(|error| Error::fatal(format!("cannot find the project: {error}")))?;
        write_sdk(&folder, language)?;
        let _ = std::fs::remove_file(folder.join(BUILT));
        let built = match language {
            Language::Rust => rust(&folder)?,
            Language::Python => python(&folder)?,
            Language::JavaScript | Language::TypeScript => javascript(&folder)?,
            Language::Go => go(&folder)?,
            Language::C => c(&folder)?,
        };
        let output = output.unwrap_or(&self.component);
        wrap_module(&built, output).map(|()| output.to_owned())
    }

    /// Builds unless the component is newer than all else in the project.
    pub(crate) fn freshen(&self) -> Result<()> {
        if self.language.is_none() {
            return Ok(());
        }
        let is_no_source = |name: &str| {
            name.starts_with('.')
                || [
                    "target",
                    "node_modules",
                    "__pycache__",
                    "cases",
                    "weir.toml",
                ]
                .contains(&name)
                || [".wasm", ".sig", ".key", ".pub", ".md"]
                    .iter()
                    .any(|ending| name.ends_with(ending))
        };
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let mut sources = Vec::new();
        let is_fresh = list_files(&self.folder, &is_no_source, &mut sources).is_ok()
            && modified(&self.component)
                .is_some_and(|built| sources.iter().all(|file| modified(file) < Some(built)));
        if is_fresh {
            Ok(())
        } else {
            self.build(None).map(drop)
        }
    }
}

/// Writes a core module, or a component, as a component.
pub fn wrap_module(module: &Path, output: &Path) -> Result<()> {
    let component = componentize(&Artifact::read(module, &crate::roomy())?.bytes)
        .map_err(|error| error.within(module.display()))?;
    write_whole(output, &component)
}

fn rust(folder: &Path) -> Result<PathBuf> {
    let rustc = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let mut ask = Tool::new(rustc, folder, INSTALL_RUST);
    ask.args("--print target-libdir --target").arg(RUST_TARGET);
    if !Path::new(ask.run()?.trim()).is_dir() {
        return Err(
            Error::fatal(format!("Rust's {RUST_TARGET} target is not installed"))
                .remedy(INSTALL_RUST),
        );
    }
    let mut cargo = Tool::new("cargo", folder, INSTALL_RUST);
    cargo
        .args("build --lib --release --message-format=json-render-diagnostics --target")
        .arg(RUST_TARGET);
    let messages = cargo.run()?;
    let artifacts = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let mut files = artifacts.flat_map(|artifact| {
        artifact["filenames"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    });
    let module = files.rfind(|file| file.as_str().is_some_and(|file| file.ends_with(".wasm")));
    module
        .and_then(|file| file.as_str().map(PathBuf::from))
        .ok_or_else(|| {
            Error::usage("cargo built no WebAssembly module")
                .remedy("set crate-type = [\"cdylib\"] under [lib] in Cargo.toml")
        })
}

fn python(folder: &Path) -> Result<PathBuf> {
    let mut tool = Tool::new(
        local(folder, ".venv/bin", "componentize-py"),
        folder,
        INSTALL_PYTHON,
    );
    tool.args("--quiet -d .weir/wit -w transformer --export-interface-name");
    tool.args(&format!(
        "{}=weir_step componentize -p .weir/sdk -p . weir_step -o {BUILT}",
        weir_sandbox::INTERFACE
    ));
    tool.command.env("RUST_BACKTRACE", "0");
    if folder.join(".venv").is_dir() && std::env::var_os("VIRTUAL_ENV").is_none() {
        tool.command.env("VIRTUAL_ENV", folder.join(".venv"));
    }
    tool.run().map(|_| folder.join(BUILT))
}

fn javascript(folder: &Path) -> Result<PathBuf> {
    if [Language::JavaScript, Language::TypeScript]
        .iter()
        .all(|language| folder.join(language.source()).exists())
    {
        return Err(
            Error::usage("the project has both transform.js and transform.ts")
                .remedy("keep one of them"),
        );
    }
    let tool = |name| Tool::new(local(folder, "node_modules/.bin", name), folder, INSTALL_JS);
    let mut bundler = tool("esbuild");
    bundler
        .args(".weir/sdk/entry.js --bundle --format=esm --platform=neutral --main-fields=module,main --target=es2023");
    bundler.args("--alias:weir=./.weir/sdk/index.ts --external:wasi:* --log-level=warning --outfile=.weir/bundle.js");
    bundler.run()?;
    let mut engine = tool("componentize-qjs");
    engine
        .args("--sync --wit .weir/sdk/wit --world guest --js .weir/bundle.js --output")
        .arg(BUILT);
    engine.run().map(|_| folder.join(BUILT))
}

fn go(folder: &Path) -> Result<PathBuf> {
    let mut go = Tool::new("go", folder, INSTALL_GO);
    go.args("build -buildmode=c-shared -trimpath -buildvcs=false")
        .arg("-ldflags=-s -buildid= -checklinkname=0");
    go.args("-o").args([BUILT, "."]);
    go.command.envs([
        ("GOOS", "wasip1"),
        ("GOARCH", "wasm"),
        ("CGO_ENABLED", "0"),
        ("GOWORK", "off"),
    ]);
    go.command.env("GOTOOLCHAIN", "local");
    go.run().map(|_| folder.join(BUILT))
}

fn c(folder: &Path) -> Result<PathBuf> {
    let clang = || match std::env::var_os("WASI_SDK_PATH") {
        Some(sdk) => Tool::new(Path::new(&sdk).join("bin/clang"), folder, INSTALL_C),
        None => {
            let mut clang = Tool::new("clang", folder, INSTALL_C);
            clang.args("--target=wasm32-wasi");
            clang
        }
    };
    let mut build = clang();
    build.args("-std=c11 -O2 -Wall -Wextra -Werror=implicit-function-declaration -mbulk-memory -mexec-model=reactor");
    build
        .args("-I.weir/sdk -Wl,--stack-first -Wl,-z,stack-size=1048576 -Wl,--strip-all -o")
        .arg(BUILT);
    for inside in [".", ".weir/sdk"] {
        let entries = std::fs::read_dir(folder.join(inside))
            .into_iter()
            .flatten()
            .flatten();
        let mut sources: Vec<_> = entries
            .map(|entry| Path::new(inside).join(entry.file_name()))
            .collect();
        sources.sort();
        build.command.args(
            sources
                .iter()
                .filter(|file| file.extension().is_some_and(|kind| kind == "c")),
        );
    }
    build.run().map(|_| folder.join(BUILT)).map_err(|error| {
        // clang alone is not enough, and the errors about the rest look like the author's own.
        let mut empty = clang();
        empty
            .args("-mexec-model=reactor -include stdlib.h -x c /dev/null -o")
            .arg(BUILT)
            .stderr(Stdio::null());
        if empty.run().is_ok() {
            error
        } else {
            error.remedy(INSTALL_C)
        }
    })
}

/// The project's own copy of a tool, or else the one on the PATH.
fn local(folder: &Path, bin: &str, name: &str) -> PathBuf {
    Some(folder.join(bin).join(name))
        .filter(|path| path.exists())
        .unwrap_or_else(|| name.into())
}

struct Tool {
    command: Command,
    install: &'static str,
}

impl Tool {
    fn new(program: impl AsRef<std::ffi::OsStr>, folder: &Path, install: &'static str) -> Self {
        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit());
        Self { command, install }
    }

    /// For fixed words only.
    fn args(&mut self, words: &str) -> &mut Command {
        self.command.args(words.split(' '))
    }

    /// Returns its standard output. Its complaints go straight to the user.
    fn run(&mut self) -> Result<String> {
        let name = Path::new(self.command.get_program())
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let output = self.command.output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                Error::fatal(format!("{name} is not installed")).remedy(self.install)
            }
            _ => Error::fatal(format!("cannot run {name}: {error}")).remedy(self.install),
        })?;
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(text);
        }
        text.lines()
            .filter(|line| !line.starts_with('{'))
            .for_each(|line| eprintln!("{line}"));
        Err(Error::fatal(format!("{name} failed ({})", output.status))
            .remedy("mend what it reports above"))
    }
}

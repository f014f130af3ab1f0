//! The commands that compile each language to WebAssembly.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;
use weir_model::{Error, Result};

use super::tool::Tool;
use crate::language::Language;

/// Where all tools but cargo write, relative to the project.
const BUILT: &str = ".weir/built.wasm";
const RUST_TARGET: &str = "wasm32-unknown-unknown";

const INSTALL_RUST: &str =
    "install Rust from https://rustup.rs, and run `rustup target add wasm32-unknown-unknown`";
const INSTALL_PYTHON: &str =
    "run `pip install componentize-py==0.25.1`, in the project's .venv or on the PATH";
const INSTALL_JS: &str = "install Node.js 18 or later, and run `npm install` in the project";
const INSTALL_GO: &str = "install Go 1.24 or later from https://go.dev/dl";
const INSTALL_C: &str = "run `apt install clang lld wasi-libc libclang-rt-dev-wasm32`, \
                         or install wasi-sdk and set WASI_SDK_PATH";

/// Compiles the project in a folder, and returns the path of the core module or component.
pub fn compile(language: Language, folder: &Path) -> Result<PathBuf> {
    let built = folder.join(BUILT);
    // An earlier build's file must not pass for this one's. There may be none.
    fs::remove_file(&built).ok();
    match language {
        Language::Rust => return compile_rust(folder),
        Language::Python => compile_python(folder)?,
        Language::JavaScript | Language::TypeScript => compile_javascript(folder)?,
        Language::Go => compile_go(folder)?,
        Language::C => compile_c(folder)?,
    }
    Ok(built)
}

fn compile_rust(folder: &Path) -> Result<PathBuf> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let target_libraries = Tool::new(rustc, folder, INSTALL_RUST)
        .words("--print target-libdir --target")
        .arg(RUST_TARGET)
        .run()?;
    if !Path::new(target_libraries.trim()).is_dir() {
        let cause = format!("Rust's {RUST_TARGET} target is not installed");
        return Err(Error::fatal(cause).remedy(INSTALL_RUST));
    }
    let messages = Tool::new("cargo", folder, INSTALL_RUST)
        .words("build --lib --release --message-format=json-render-diagnostics --target")
        .arg(RUST_TARGET)
        .run()?;
    last_wasm_file(&messages).ok_or_else(|| {
        Error::usage("cargo built no WebAssembly module")
            .remedy("set crate-type = [\"cdylib\"] under [lib] in Cargo.toml")
    })
}

/// Returns the last `.wasm` file in cargo's messages, since a project is built after all it needs.
fn last_wasm_file(messages: &str) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct CargoArtifact {
        filenames: Vec<String>,
    }

    for line in messages.lines().rev() {
        if let Ok(artifact) = serde_json::from_str::<CargoArtifact>(line)
            && let Some(file) = artifact
                .filenames
                .iter()
                .rfind(|file| file.ends_with(".wasm"))
        {
            return Some(file.into());
        }
    }
    None
}

fn compile_python(folder: &Path) -> Result<()> {
    let program = own_or_on_path(folder, ".venv/bin", "componentize-py");
    let mut tool = Tool::new(program, folder, INSTALL_PYTHON)
        .words("--quiet -d .weir/wit -w transformer --export-interface-name")
        .arg(format!("{}=weir_step", weir_sandbox::INTERFACE))
        .words("componentize -p .weir/sdk -p . weir_step -o")
        .arg(BUILT)
        .env("RUST_BACKTRACE", "0");
    let own_environment = folder.join(".venv");
    if own_environment.is_dir() && env::var_os("VIRTUAL_ENV").is_none() {
        tool = tool.env("VIRTUAL_ENV", own_environment);
    }
    tool.run()?;
    Ok(())
}

fn compile_javascript(folder: &Path) -> Result<()> {
    let has_source = |language: Language| folder.join(language.source()).exists();
    if has_source(Language::JavaScript) && has_source(Language::TypeScript) {
        return Err(
            Error::usage("the project has both transform.js and transform.ts")
                .remedy("keep one of them"),
        );
    }
    let npm_tool = |name| {
        let program = own_or_on_path(folder, "node_modules/.bin", name);
        Tool::new(program, folder, INSTALL_JS)
    };
    npm_tool("esbuild")
        .words(".weir/sdk/entry.js --bundle --format=esm --platform=neutral")
        .words("--main-fields=module,main --target=es2023 --alias:weir=./.weir/sdk/index.ts")
        .words("--external:wasi:* --log-level=warning --outfile=.weir/bundle.js")
        .run()?;
    npm_tool("componentize-qjs")
        .words("--sync --wit .weir/sdk/wit --world guest --js .weir/bundle.js --output")
        .arg(BUILT)
        .run()?;
    Ok(())
}

fn compile_go(folder: &Path) -> Result<()> {
    Tool::new("go", folder, INSTALL_GO)
        .words("build -buildmode=c-shared -trimpath -buildvcs=false")
        .arg("-ldflags=-s -buildid= -checklinkname=0")
        .arg("-o")
        .arg(BUILT)
        .arg(".")
        .env("GOOS", "wasip1")
        .env("GOARCH", "wasm")
        .env("CGO_ENABLED", "0")
        .env("GOWORK", "off")
        .env("GOTOOLCHAIN", "local")
        .run()?;
    Ok(())
}

fn compile_c(folder: &Path) -> Result<()> {
    let mut build = clang(folder)
        .words("-std=c11 -O2 -Wall -Wextra -Werror=implicit-function-declaration")
        .words("-mbulk-memory -mexec-model=reactor -I.weir/sdk")
        .words("-Wl,--stack-first -Wl,-z,stack-size=1048576 -Wl,--strip-all -o")
        .arg(BUILT);
    for subfolder in [".", ".weir/sdk"] {
        for source in c_sources(folder, subfolder) {
            build = build.arg(source);
        }
    }
    match build.run() {
        Ok(_) => Ok(()),
        Err(error) if links_an_empty_c_file(folder) => Err(error),
        // clang alone is not enough, and the errors about the rest look like the author's own.
        Err(error) => Err(error.remedy(INSTALL_C)),
    }
}

fn clang(folder: &Path) -> Tool {
    match env::var_os("WASI_SDK_PATH") {
        Some(sdk) => Tool::new(Path::new(&sdk).join("bin/clang"), folder, INSTALL_C),
        None => Tool::new("clang", folder, INSTALL_C).arg("--target=wasm32-wasi"),
    }
}

/// Returns the `.c` files in a subfolder, sorted so that the same project gives the same module.
fn c_sources(folder: &Path, subfolder: &str) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder.join(subfolder)) else {
        return Vec::new();
    };
    let mut sources = Vec::new();
    for entry in entries.flatten() {
        let file = Path::new(subfolder).join(entry.file_name());
        if file.extension().is_some_and(|ending| ending == "c") {
            sources.push(file);
        }
    }
    sources.sort();
    sources
}

fn links_an_empty_c_file(folder: &Path) -> bool {
    clang(folder)
        .words("-mexec-model=reactor -include stdlib.h -x c /dev/null -o")
        .arg(BUILT)
        .quiet()
        .run()
        .is_ok()
}

/// Returns the project's own copy of a tool, or else the name by which the PATH finds it.
fn own_or_on_path(folder: &Path, bin: &str, name: &str) -> PathBuf {
    let own = folder.join(bin).join(name);
    if own.exists() { own } else { name.into() }
}

//! Wraps a core WebAssembly module that carries its WIT as a component.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use wit_component::ComponentEncoder;

fn main() -> ExitCode {
    let paths: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [module, component] = paths.as_slice() else {
        eprintln!("usage: weir-componentize MODULE.wasm COMPONENT.wasm");
        return ExitCode::from(2);
    };
    match wrap(module, component) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn wrap(module: &Path, component: &Path) -> Result<(), String> {
    let bytes = fs::read(module).map_err(|error| format!("cannot read {}: {error}", module.display()))?;
    let wrapped = ComponentEncoder::default()
        .validate(true)
        .module(&bytes)
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| format!("cannot make a component of {}: {error:#}", module.display()))?;
    fs::write(component, wrapped).map_err(|error| format!("cannot write {}: {error}", component.display()))
}

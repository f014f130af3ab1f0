//! Lists the SDKs' files for `include_str!`, so that an installed binary can write them out.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const FOLDERS: [&str; 13] = [
    "c/sdk",
    "c/template",
    "go/sdk",
    "go/template",
    "js/sdk",
    "js/template",
    "python/sdk",
    "python/template",
    "rust/names/src",
    "rust/sdk",
    "rust/src",
    "rust/template",
    "template",
];

fn main() -> io::Result<()> {
    let folder = |name| PathBuf::from(env::var_os(name).unwrap_or_default());
    let (root, mut files) = (folder("CARGO_MANIFEST_DIR").join("guest-sdk"), Vec::new());
    for name in FOLDERS {
        println!("cargo::rerun-if-changed=guest-sdk/{name}");
        collect(&root.join(name), name, &mut files)?;
    }
    files.sort();
    let mut list = String::from("&[\n");
    files.iter().for_each(|(name, path)| _ = writeln!(list, "({name:?}, include_str!({path:?})),"));
    fs::write(folder("OUT_DIR").join("files.rs"), list + "]")
}

fn collect(path: &Path, name: &str, files: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    if path.is_file() {
        files.push((name.into(), path.into()));
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let child = entry?.file_name().to_string_lossy().into_owned();
        let is_skipped = ["__pycache__", "node_modules", "Cargo.toml"].contains(&child.as_str());
        if !is_skipped && !child.starts_with('.') && !child.ends_with("_test.go") {
            collect(&path.join(&child), &format!("{name}/{child}"), files)?;
        }
    }
    Ok(())
}

//! Lists the SDKs' files for `include_str!`, so that an installed binary can write them out.
//!
//! `guest-sdk` here holds a link to each part, since `cargo package` leaves out any folder that has a `Cargo.toml`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = |name| PathBuf::from(env::var_os(name).unwrap_or_default());
    let (root, mut files) = (folder("CARGO_MANIFEST_DIR").join("guest-sdk"), Vec::new());
    println!("cargo::rerun-if-changed=guest-sdk");
    collect(&root, "", &mut files)?;
    files.sort();
    let mut list = String::from("&[\n");
    files
        .iter()
        .for_each(|(name, path)| _ = writeln!(list, "({name:?}, include_str!({path:?})),"));
    fs::write(folder("OUT_DIR").join("files.rs"), list + "]")
}

fn collect(path: &Path, name: &str, files: &mut Vec<(String, PathBuf)>) -> io::Result<()> {
    if path.is_file() {
        files.push((name.trim_start_matches('/').into(), path.into()));
        return Ok(());
    }
    for entry in fs::read_dir(path)? {
        let child = entry?.file_name().to_string_lossy().into_owned();
        let is_skipped = ["__pycache__", "node_modules"].contains(&child.as_str());
        if !is_skipped && !child.starts_with('.') && !child.ends_with("_test.go") {
            collect(&path.join(&child), &format!("{name}/{child}"), files)?;
        }
    }
    Ok(())
}

//! The custom section that holds a bundle's manifest. With it, a component is still a component.

use std::borrow::Cow;
use std::ops::Range;

use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{BinaryReader, CustomSectionReader};
use weir_model::{Error, Result};

const SECTION_NAME: &str = "weir-bundle";
const CUSTOM_SECTION_ID: u8 = 0;
/// The magic number and the version, which come before the first section.
const PREAMBLE_BYTES: usize = 8;

/// Returns the component with the manifest as its last section.
pub fn attach(component: &[u8], manifest: &[u8]) -> Vec<u8> {
    let section = CustomSection {
        name: SECTION_NAME.into(),
        data: manifest.into(),
    };
    let mut bytes = component.to_vec();
    section.append_to_component(&mut bytes);
    bytes
}

/// A file, taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct Detached<'a> {
    /// The file without its manifest, so that new cases need no new compilation.
    pub code: Cow<'a, [u8]>,
    pub manifest: Option<&'a [u8]>,
}

/// Takes the manifest out of a file, if it has one.
pub fn detach(file: &[u8]) -> Result<Detached<'_>> {
    let Some(section) = find_manifest(file)? else {
        return Ok(Detached {
            code: Cow::Borrowed(file),
            manifest: None,
        });
    };
    let before = &file[..section.range.start];
    let after = &file[section.range.end..];
    let code = if after.is_empty() {
        Cow::Borrowed(before)
    } else {
        Cow::Owned([before, after].concat())
    };
    Ok(Detached {
        code,
        manifest: Some(section.manifest),
    })
}

struct ManifestSection<'a> {
    /// Where the whole section lies in the file, its id and size included.
    range: Range<usize>,
    manifest: &'a [u8],
}

/// Looks at the outermost sections only, and stops at one that is malformed. What is not
/// WebAssembly is left to the compiler to refuse.
fn find_manifest(file: &[u8]) -> Result<Option<ManifestSection<'_>>> {
    let mut reader = BinaryReader::new(file, 0);
    if reader.read_bytes(PREAMBLE_BYTES).is_err() {
        return Ok(None);
    }
    let mut found = None;
    loop {
        let start = reader.current_position();
        let Ok(id) = reader.read_u8() else { break };
        let Ok(contents) = reader.read_reader() else {
            break;
        };
        if id == CUSTOM_SECTION_ID
            && let Ok(section) = CustomSectionReader::new(contents)
            && section.name() == SECTION_NAME
        {
            if found.is_some() {
                return Err(Error::usage("this bundle has two manifests").remedy("pack it again"));
            }
            found = Some(ManifestSection {
                range: start..reader.current_position(),
                manifest: section.data(),
            });
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn a_manifest_of_any_size_comes_back_wherever_it_stands_and_damage_does_not_panic() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..300 {
            let manifest = vec![b'm'; random.usize(..20_000)];
            let other: &[u8] = if random.bool() { b"\0\x03\x01nx" } else { b"" };
            let mut file = [&attach(EMPTY, &manifest), other].concat();
            assert_eq!(
                detach(&file).unwrap(),
                Detached {
                    code: [EMPTY, other].concat().into(),
                    manifest: Some(&manifest[..])
                }
            );
            file[random.usize(8..20)] = random.u8(..);
            file.truncate(random.usize(..file.len()));
            assert!(detach(&file).unwrap().code.len() <= file.len());
        }
    }

    #[test]
    fn two_manifests_are_refused() {
        assert!(
            detach(&attach(&attach(EMPTY, b"a"), b"b"))
                .unwrap_err()
                .cause
                .contains("two manifests")
        );
    }
}

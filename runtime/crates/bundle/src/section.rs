//! The custom section that holds a bundle's manifest. With it, a component is still a component.

use std::borrow::Cow;

use wasm_encoder::{ComponentSection, CustomSection};
use weir_model::{Error, Result};

const NAME: &str = "weir-bundle";
const PREAMBLE_BYTES: usize = 8;

pub fn attach(component: &[u8], manifest: &[u8]) -> Vec<u8> {
    let mut bytes = component.to_vec();
    CustomSection {
        name: NAME.into(),
        data: manifest.into(),
    }
    .append_to_component(&mut bytes);
    bytes
}

/// The file without its manifest, so that new cases need no new compilation, and the manifest.
type Detached<'a> = (Cow<'a, [u8]>, Option<&'a [u8]>);

/// Only the outermost sections are looked at. What is not WebAssembly is left to the compiler to refuse.
pub fn detach(file: &[u8]) -> Result<Detached<'_>> {
    let (mut rest, mut found) = (file.get(PREAMBLE_BYTES..).unwrap_or_default(), None);
    while let Some((&id, (contents, after))) = rest
        .split_first()
        .and_then(|(id, rest)| Some((id, sized(rest)?)))
    {
        if let Some((_, manifest)) =
            sized(contents).filter(|(name, _)| id == 0 && *name == NAME.as_bytes())
            && found
                .replace((&file[..file.len() - rest.len()], manifest, after))
                .is_some()
        {
            return Err(Error::usage("this bundle has two manifests").remedy("pack it again"));
        }
        rest = after;
    }
    Ok(match found {
        None => (file.into(), None),
        Some((before, manifest, [])) => (before.into(), Some(manifest)),
        Some((before, manifest, after)) => ([before, after].concat().into(), Some(manifest)),
    })
}

/// Splits off as many bytes as the LEB128 number before them says.
fn sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (digits, rest) =
        bytes.split_at(1 + bytes.iter().take(5).position(|byte| byte & 0x80 == 0)?);
    let length = digits
        .iter()
        .rfold(0u64, |length, digit| length << 7 | u64::from(digit & 0x7f));
    rest.split_at_checked(usize::try_from(length).ok()?)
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
                ([EMPTY, other].concat().into(), Some(&manifest[..]))
            );
            file[random.usize(8..20)] = random.u8(..);
            file.truncate(random.usize(..file.len()));
            assert!(detach(&file).unwrap().0.len() <= file.len());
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

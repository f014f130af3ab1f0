//! Makes a component of a core module, which is all that most compilers write.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use weir_model::{Error, Result};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use crate::abi::{BUILD_AGAIN, WIT};
use crate::printable;

/// A component comes back as it is. The same module always gives the same bytes.
pub fn componentize(wasm: &[u8]) -> Result<Vec<u8>> {
    if !is_core_module(wasm)? {
        return Ok(wasm.to_vec());
    }
    wrap(wasm).map_err(|error| {
        Error::usage(format!(
            "this core module is not a Weir transform: {}",
            printable(&error.root_cause().to_string())
        ))
        .remedy(BUILD_AGAIN)
    })
}

pub(crate) fn is_core_module(wasm: &[u8]) -> Result<bool> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(false),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Ok(true),
        _ => {
            Err(Error::usage("this is not a WebAssembly file")
                .remedy("give the built .wasm component"))
        }
    }
}

fn wrap(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let (mut carries_wit, mut uses_preview1) = (false, false);
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::CustomSection(section) => {
                carries_wit |= section.name().starts_with("component-type")
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    uses_preview1 |= import?.module == WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME;
                }
            }
            _ => {}
        }
    }
    let mut module = module.to_vec();
    if !carries_wit {
        let mut resolve = Resolve::default();
        let package = resolve.push_str("transform.wit", WIT)?;
        let world = resolve.select_world(&[package], Some("transformer"))?;
        wit_component::embed_component_metadata(
            &mut module,
            &resolve,
            world,
            StringEncoding::UTF8,
        )?;
    }
    let mut encoder = ComponentEncoder::default().validate(true).module(&module)?;
    if uses_preview1 {
        encoder = encoder.adapter(
            WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
            WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
        )?;
    }
    encoder.encode()
}

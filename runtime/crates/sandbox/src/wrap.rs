//! Makes a component of a core module, which is all that most compilers write.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use weir_model::{Error, Result};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use crate::abi::{BUILD_AGAIN, WIT};
use crate::printable::printable;

/// The two kinds of WebAssembly file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WasmKind {
    Component,
    CoreModule,
}

impl WasmKind {
    /// Reads the preamble: the magic number, two bytes of version, and two of layer.
    pub fn of(wasm: &[u8]) -> Result<Self> {
        match wasm.strip_prefix(b"\0asm") {
            // A component of any version is taken, so that the compiler can say what is wrong.
            Some([_, _, 1, 0, ..]) => Ok(Self::Component),
            Some([1, 0, 0, 0, ..]) => Ok(Self::CoreModule),
            _ => Err(Error::usage("this is not a WebAssembly file")
                .remedy("give the built .wasm component")),
        }
    }
}

/// Returns a core module as a component, and a component as it is. The same module always gives
/// the same bytes.
pub fn componentize(wasm: &[u8]) -> Result<Vec<u8>> {
    if WasmKind::of(wasm)? == WasmKind::Component {
        return Ok(wasm.to_vec());
    }
    wrap(wasm).map_err(|error| {
        let why = printable(&error.root_cause().to_string());
        Error::usage(format!("this core module is not a Weir transform: {why}")).remedy(BUILD_AGAIN)
    })
}

/// Embeds Weir's WIT unless the module carries its own, and adapts WASI preview 1 if it uses that.
fn wrap(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut carries_wit = false;
    let mut uses_preview1 = false;
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::CustomSection(section) => {
                carries_wit |= section.name().starts_with("component-type");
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

//! Guests written in WebAssembly text, which need no toolchain.

use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::checkout;

/// Returns the component made from `tests/guests/NAME.wat` inside `tests/guests/frame.wat`.
pub fn wat_guest(name: &str) -> Vec<u8> {
    let folder = checkout().join("tests/guests");
    let read = |name: &str| {
        std::fs::read_to_string(folder.join(format!("{name}.wat"))).expect("read a guest's text")
    };
    let text = read("frame").replace("BEHAVIOUR", &read(name));
    let mut module = wat::parse_str(text).expect("assemble a guest");
    let mut resolve = Resolve::default();
    resolve
        .push_path(checkout().join("wit"))
        .expect("read Weir's WIT");
    let package = resolve
        .push_file(folder.join("world.wit"))
        .expect("read the guests' WIT");
    let world = resolve
        .select_world(&[package], None)
        .expect("find the guests' world");
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
        .expect("embed the WIT");
    ComponentEncoder::default()
        .module(&module)
        .and_then(|mut encoder| encoder.encode())
        .expect("make a component")
}

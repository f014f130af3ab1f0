//! Transforms in each language, and bundles in a real registry.

mod languages;
mod registry;

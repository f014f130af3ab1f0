//! Stores bundles in OCI registries, and fetches them.
//!
//! From the top down: `cache` remembers what a pipeline has pulled, `registry` pushes and pulls,
//! `session` logs in when the registry asks, `login` gets the token, and `http` sends requests.
//!
//! The `oci-client` crate cannot stand in for this. As of 0.18 it takes no redirect policy, and
//! gives the password to a host that the registry redirects to. It also reads a manifest of any
//! size. The tests here hold any client to both rules.

mod cache;
mod http;
mod image;
mod login;
#[cfg(test)]
mod mock;
mod reference;
mod registry;
mod session;
#[cfg(test)]
mod tests;

pub use self::cache::BundleCache;
pub use self::reference::Reference;
pub use self::registry::{PulledBundle, Registry};

//! What the chains of one process share.

use std::path::PathBuf;

use etcetera::BaseStrategy;
use tokio::runtime::Handle;
use weir_sandbox::Sandbox;

/// The environment variable that names the folder in which compiled guests are kept.
const CODE_CACHE_VARIABLE: &str = "WEIR_CODE_CACHE";

/// The WebAssembly host of a process.
pub struct Host {
    pub sandbox: Sandbox,
    /// Whether to show what guests print and why they fail events, which may hold row values.
    pub guest_output: bool,
}

impl Host {
    pub fn new(reactor: Handle, guest_output: bool) -> Self {
        Self {
            sandbox: Sandbox::new(reactor, code_cache_folder().as_deref()),
            guest_output,
        }
    }
}

fn code_cache_folder() -> Option<PathBuf> {
    if let Some(chosen) = std::env::var_os(CODE_CACHE_VARIABLE)
        && !chosen.is_empty()
    {
        return Some(chosen.into());
    }
    let user_folders = etcetera::choose_base_strategy().ok()?;
    Some(user_folders.cache_dir().join("weir/code"))
}

//! Transforms' projects: with each language's tools, and a small one that needs none.

use std::time::Duration;

use crate::{Finished, Runtime, installed, wait_within, wat_guest};

/// A first build compiles the SDK's dependencies.
const BUILD_TIME: Duration = Duration::from_secs(900);

const CASES: &str = r#"[[case]]
name = "sets the address"
table = "users"
key = "id"
input = '{"id":1,"email":"a!"}'
output = '{"topic":"users","key":{"id":1},"value":{"operation":"INSERT","data":{"id":1,"email":"x"}}}'
"#;

impl Runtime {
    /// Returns a working folder whose runs have every language's tools on the path.
    pub fn for_author() -> Self {
        let tools = installed("bin", "python js go c");
        let rust = installed("rust-wasm", "wasm").join("bin");
        let inherited = std::env::var("PATH").unwrap_or_default();
        let path = format!("{}:{}:{inherited}", tools.display(), rust.display());
        let target_folder = tools.with_file_name("authors-target");
        Self::new()
            .env("PATH", &path)
            .env("RUSTC", &rust.join("rustc").to_string_lossy())
            .env("CARGO_TARGET_DIR", &target_folder.to_string_lossy())
    }

    /// Runs a command that may take long, and must succeed.
    #[track_caller]
    pub fn build(&self, command: &str) -> Finished {
        let mut process = self.start(command.split(' '));
        wait_within(BUILD_TIME, command, || {
            (!process.is_running()).then_some(())
        });
        let finished = process.wait();
        assert!(
            finished.status.success(),
            "{command}:\n{}{}",
            finished.stdout,
            finished.stderr
        );
        finished
    }

    /// Writes the project `geo`, with more lines for its `weir.toml`. It sets `email` to "x" in
    /// rows that have a `!`.
    pub fn write_project(&self, more: &str) {
        self.write("geo/geo.wasm", wat_guest("write-email"));
        self.write(
            "geo/weir.toml",
            format!("name = 'geo'\nversion = '1.2'\nlicense = 'MIT'\n{more}"),
        );
        self.write("geo/cases/a.toml", CASES);
    }

    /// Makes `weir.key` and `weir.pub`, and with them `geo.wasm` and `geo.wasm.sig` from that
    /// project.
    pub fn pack_project(&self, more: &str) {
        self.write_project(more);
        if !self.path().join("weir.key").exists() {
            self.run(["bundle", "keygen"]).expect_success();
        }
        self.run([
            "bundle", "pack", "geo", "--output", "geo.wasm", "--key", "weir.key",
        ])
        .expect_success();
    }

    /// Reads a file in the working folder.
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path().join(name)).unwrap_or_else(|error| panic!("read {name}: {error}"))
    }
}

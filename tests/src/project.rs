//! A small transform's project, which needs no toolchain.

use crate::{Runtime, wat_guest};

const CASES: &str = r#"[[case]]
name = "sets the address"
table = "users"
key = "id"
input = '{"id":1,"email":"a!"}'
output = '{"topic":"users","key":{"id":1},"value":{"operation":"INSERT","data":{"id":1,"email":"x"}}}'
"#;

impl Runtime {
    /// Writes the project `geo`, with more lines for its `weir.toml`. It sets `email` to "x" in rows that have a `!`.
    pub fn write_project(&self, more: &str) {
        self.write("geo/geo.wasm", wat_guest("write-email"));
        self.write("geo/weir.toml", format!("name = 'geo'\nversion = '1.2'\nlicense = 'MIT'\n{more}"));
        self.write("geo/cases/a.toml", CASES);
    }

    /// Makes `weir.key` and `weir.pub`, and with them `geo.wasm` and `geo.wasm.sig` from that project.
    pub fn pack_project(&self, more: &str) {
        self.write_project(more);
        if !self.path().join("weir.key").exists() {
            self.run(["bundle", "keygen"]).expect_success();
        }
        self.run(["bundle", "pack", "geo", "--output", "geo.wasm", "--key", "weir.key"]).expect_success();
    }

    /// Reads a file in the working folder.
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path().join(name)).unwrap_or_else(|error| panic!("read {name}: {error}"))
    }
}

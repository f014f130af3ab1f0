//! The languages that have an SDK.

use std::str::FromStr;

use weir_config::{FromNode, Node, setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Go,
    C,
}

impl Language {
    /// Returns its name in `weir.toml` and after `--lang`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::JavaScript => "js",
            Self::TypeScript => "ts",
            Self::Go => "go",
            Self::C => "c",
        }
    }

    /// Returns its folder among the SDKs.
    pub(crate) fn sdk_folder(self) -> &'static str {
        if self == Self::TypeScript {
            "js"
        } else {
            self.name()
        }
    }

    /// Returns the file that an author starts from.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "transform.py",
            Self::JavaScript => "transform.js",
            Self::TypeScript => "transform.ts",
            Self::Go => "transform.go",
            Self::C => "transform.c",
        }
    }
}

impl FromStr for Language {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "rust" | "rs" => Ok(Self::Rust),
            "python" | "py" => Ok(Self::Python),
            "js" | "javascript" => Ok(Self::JavaScript),
            "ts" | "typescript" => Ok(Self::TypeScript),
            "go" | "golang" => Ok(Self::Go),
            "c" => Ok(Self::C),
            _ => Err("must be one of: rust, python, js, ts, go, c"),
        }
    }
}

impl FromNode for Language {
    fn from_node(node: &Node) -> weir_model::Result<Self> {
        node.text()?.parse().map_err(|why| node.error(why))
    }
}

setting!(Language);

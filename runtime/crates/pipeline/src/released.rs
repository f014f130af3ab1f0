//! Files that a release wrote or accepted. They never change, and every later release must read them whole.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use weir_tests::Certificate;

use crate::checkpoint::{CheckpointFile, Store};
use crate::{Config, Flags, Secrets};

fn released() -> PathBuf {
    weir_tests::checkout().join("tests/released/v1")
}

/// A later release may add to what it has read.
fn is_kept(old: &Value, new: &Value) -> bool {
    old.as_object().map_or_else(
        || old == new,
        |members| {
            members
                .iter()
                .all(|(name, value)| is_kept(value, &new[name]))
        },
    )
}

#[test]
fn a_checkpoint_of_each_source_opens_whole() {
    for name in ["file", "postgres", "mysql", "mariadb", "topics"] {
        let file = CheckpointFile::peek(&released().join("state"), name);
        let stored: Value = fs::read_to_string(file.path()).unwrap().parse().unwrap();
        assert!(
            is_kept(
                &stored["state"],
                &serde_json::to_value(file.load().unwrap()).unwrap()
            ),
            "{name}"
        );
    }
}

#[test]
fn pipeline_files_with_every_key_load() {
    let (folder, certificate) = (
        weir_tests::Workdir::new("released"),
        Certificate::authority("an authority"),
    );
    let copy = |name: &str| folder.write(name, fs::read(released().join(name)).unwrap());
    copy("weir.pub");
    folder.write("pipelines/secrets", "password=a-password");
    folder.write("pipelines/certificate.pem", certificate.pem());
    folder.write(
        "pipelines/key.pem",
        certificate.encrypted_key_pem("a-password"),
    );
    let load = |file: &Path| {
        Config::load(
            &Flags {
                file: Some(file.into()),
                ..Flags::default()
            },
            &Secrets::default(),
        )
    };
    let [postgres, mysql, topics] = ["postgres", "mysql", "topics"]
        .map(|name| load(&copy(&format!("pipelines/{name}.toml"))).unwrap());
    assert_eq!(
        (
            postgres.workers,
            postgres.steps.len(),
            postgres.target.positions.unwrap().exactly_once
        ),
        (2, 1, true)
    );
    assert_eq!(mysql.source.server_id, Some(77));
    assert_eq!(topics.source.topics.unwrap().group, "readers");
}

//! Apicurio's registry behind its Confluent API, and the Python that has Confluent's clients.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::{Port, Process, Workdir, checkout, http_client, http_get, installed};

pub struct SchemaRegistry {
    pub url: String,
    _process: Process,
    _port: Port,
    _folder: Workdir,
}

impl SchemaRegistry {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<SchemaRegistry> = LazyLock::new(SchemaRegistry::start);
        &SHARED
    }

    fn start() -> Self {
        let folder = Workdir::new("schema-registry");
        let port = Port::reserve();
        let jar = installed(
            "apicurio/app/apicurio-registry-app-2.3.1.Final-runner.jar",
            "clients",
        );
        let mut command = Command::new(installed("bin/java", "kafka"));
        command.args([
            "-Xmx512m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-XX:-UsePerfData",
            "-Djava.io.tmpdir=.",
        ]);
        command.args([
            "-Dquarkus.http.host=127.0.0.1",
            "-Dregistry.rules.global.compatibility=BACKWARD",
        ]);
        command
            .arg(format!("-Dquarkus.http.port={}", port.number()))
            .arg("-jar")
            .arg(jar);
        let mut process = folder.spawn("the schema registry", &mut command);
        let url = format!("http://{port}/apis/ccompat/v6");
        process.wait_until("the registry to answer", || {
            http_get(&format!("{url}/subjects")).is_ok()
        });
        Self {
            url,
            _process: process,
            _port: port,
            _folder: folder,
        }
    }

    /// Sends a POST if there is a body, and else a GET. Fails unless the registry agrees.
    pub fn call(&self, path: &str, body: Option<Value>) -> Value {
        let url = format!("{}/{path}", self.url);
        let request = match body {
            Some(body) => http_client()
                .post(url)
                .header("content-type", "application/json")
                .body(body.to_string()),
            None => http_client().get(url),
        };
        let response = request.send().expect("ask the registry");
        let response = response.error_for_status().expect("the registry agrees");
        let text = response.text().expect("read the registry's answer");
        text.parse().expect("JSON")
    }
}

/// Returns a command that runs a script of `tests/e2e`.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(installed("clients/bin", "clients").join("python"));
    command
        .arg(checkout().join("tests/e2e").join(script))
        .env("NO_PROXY", "127.0.0.1");
    command
}

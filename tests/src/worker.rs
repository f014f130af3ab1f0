//! `runtime serve`, and its API.

use reqwest::Method;
use serde_json::Value;

use crate::{Kafka, Process, Reply, Runtime, http_client, wait_until};

/// A running `runtime serve`.
pub struct Worker {
    pub process: Process,
    pub url: String,
}

impl Worker {
    /// Starts one on a free port, with the shared broker and `more` arguments.
    pub fn start(runtime: &Runtime, more: &str) -> Self {
        Self::start_on(runtime, &Kafka::shared().bootstrap(), more)
    }

    /// Starts one on a free port, with these brokers and `more` arguments.
    pub fn start_on(runtime: &Runtime, bootstrap: &str, more: &str) -> Self {
        let command = format!("serve --listen 127.0.0.1:0 --kafka {bootstrap} {more}");
        let mut process = runtime.start(command.split_whitespace());
        let line = process.wait_for_log("serving at");
        let url = line
            .split([' ', ','])
            .find(|word| word.starts_with("http"))
            .expect("an address")
            .to_owned();
        Self { process, url }
    }

    /// Returns its `worker_id`.
    pub fn id(&self) -> &str {
        self.url.rsplit('/').next().expect("an address")
    }

    /// Sends a request with just these headers. `line` is a method and a path.
    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (method, path) = line.split_once(' ').expect("a method and a path");
        let method: Method = method.parse().expect("an HTTP method");
        let mut request = http_client().request(method, format!("{}{path}", self.url));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        Reply::to(request.body(body.to_owned()))
    }

    /// Sends JSON, and fails unless the answer has this status. A null stands for no body.
    #[track_caller]
    pub fn call(&self, line: &str, body: &Value, status: u16) -> Value {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let reply = self.send(line, &[("content-type", "application/json")], &body);
        assert_eq!(reply.status, status, "{line}: {}", reply.body);
        reply.body.parse().unwrap_or_default()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), &Value::Null, 200)
    }

    #[track_caller]
    pub fn create(&self, name: &str, config: &Value) -> Value {
        self.call(&format!("PUT /connectors/{name}/config"), config, 201)
    }

    /// Returns the status of a connector's first task.
    pub fn task(&self, name: &str) -> Value {
        self.get(&format!("/connectors/{name}/status"))["tasks"][0].take()
    }

    #[track_caller]
    pub fn wait_for_state(&self, name: &str, state: &str) -> Value {
        wait_until(&format!("{name} to be {state}"), || {
            let task = self.task(name);
            assert!(task["state"] != "FAILED" || state == "FAILED", "{task}");
            task["state"] == state
        });
        self.task(name)
    }
}

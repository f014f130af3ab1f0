//! Kafka Connect's routes, with its shapes and status codes.

mod editing;
mod offsets;
mod page;
mod plugins;
mod views;

use std::sync::Arc;

use serde_json::{Value, json};

use crate::Server;
use crate::connector::{Connector, Target};
use crate::http::{Answer, Request};

/// The release of Kafka whose API this is. Tools choose their features by it.
const KAFKA_VERSION: &str = "4.3.0";
const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

type Outcome = Result<Answer, Answer>;

fn ok(body: Value) -> Outcome {
    Ok(Answer::json(200, &body))
}

pub fn route(server: &Server, request: &Request) -> Outcome {
    let path: Vec<_> = request.path.iter().map(String::as_str).collect();
    if path.first() == Some(&"connectors") {
        server.store.sync()?;
    }
    match (request.method.as_str(), &path[..]) {
        ("GET", []) => ok(
            json!({"version": KAFKA_VERSION, "commit": "weir", "kafka_cluster_id": server.cluster_id, "weir_version": OWN_VERSION}),
        ),
        ("GET", ["health"]) => {
            server.store.sync().map_err(|error| {
                Answer::json(503, &json!({"status": "unhealthy", "message": error.cause}))
            })?;
            ok(json!({"status": "healthy", "message": "The worker is ready to handle requests."}))
        }
        ("GET", ["metrics"]) => Ok(page::metrics(server)),
        ("GET", ["ui", rest @ ..]) => page::get(server, rest),
        ("GET", ["connectors"]) => ok(views::list(server, request)),
        ("POST", ["connectors"]) => editing::create(server, &request.json()?),
        ("PUT", ["connectors", name, "config"]) => editing::replace(server, name, &request.json()?),
        (method, ["connectors", name, rest @ ..]) => {
            about(server, request, method, &*find(server, name)?, rest)
        }
        ("GET", ["connector-plugins"]) => ok(plugins::list()),
        ("GET", ["connector-plugins", class, "config"]) => ok(plugins::definitions(class)?),
        ("PUT", ["connector-plugins", class, "config", "validate"]) => {
            ok(plugins::validate(server, class, &request.json()?)?)
        }
        (_, [] | ["connectors" | "connector-plugins" | "health" | "metrics"]) => Err(not_allowed()),
        _ => Err(not_found()),
    }
}

fn about(
    server: &Server,
    request: &Request,
    method: &str,
    connector: &Connector,
    rest: &[&str],
) -> Outcome {
    let name = &connector.name;
    let aim = |target, status| {
        editing::change(server, name, |connector| connector.target = target)
            .map(|_| Answer::empty(status))
    };
    let task = |number: &str| {
        let found = number
            .parse()
            .ok()
            .filter(|number| views::task_numbers(connector).contains(number));
        found.ok_or_else(|| Answer::error(404, format!("Unknown task: {name}-{number}")))
    };
    match (method, rest) {
        ("GET", []) => ok(views::info(connector)),
        ("DELETE", []) => editing::delete(server, connector),
        ("GET", ["config"]) => ok(views::info(connector)["config"].take()),
        ("PATCH", ["config"]) => editing::patch(server, connector, &request.json()?),
        ("GET", ["status"]) => ok(views::status(server, connector)),
        ("GET", ["tasks"]) => ok(views::tasks(connector)),
        ("GET", ["tasks", number, "status"]) => {
            ok(views::task_status(server, connector, task(number)?))
        }
        ("POST", ["tasks", number, "restart"]) => {
            editing::restart(server, name, &[task(number)?]).map(|_| Answer::empty(204))
        }
        ("POST", ["restart"]) => {
            let (with_tasks, only_failed) = (
                request.asks("includeTasks", "true"),
                request.asks("onlyFailed", "true"),
            );
            // A connector is nothing but its tasks here, so restarting it restarts them.
            let numbers = views::task_numbers(connector)
                .filter(|number| !only_failed || views::has_failed(server, connector, *number));
            let restarted = editing::restart(server, name, &numbers.collect::<Vec<_>>())?;
            Ok(if with_tasks || only_failed {
                Answer::json(202, &views::status(server, &restarted))
            } else {
                Answer::empty(204)
            })
        }
        ("PUT", ["pause"]) => aim(Target::Paused, 202),
        ("PUT", ["resume"]) => aim(Target::Running, 202),
        ("PUT", ["stop"]) => aim(Target::Stopped, 204),
        ("GET", ["topics"]) => ok(views::topics(server, connector)),
        ("PUT", ["topics", "reset"]) => editing::change(server, name, |connector| {
            connector.topics_epoch = fastrand::u32(..)
        })
        .map(|_| Answer::empty(202)),
        ("GET", ["offsets"]) => ok(offsets::get(server, connector)?),
        ("PATCH", ["offsets"]) => ok(offsets::alter(server, connector, &request.json()?)?),
        ("DELETE", ["offsets"]) => ok(offsets::reset(server, connector)?),
        (
            _,
            []
            | [
                "config" | "status" | "tasks" | "restart" | "pause" | "resume" | "stop" | "topics"
                | "offsets",
            ],
        ) => Err(not_allowed()),
        _ => Err(not_found()),
    }
}

fn find(server: &Server, name: &str) -> Result<Arc<Connector>, Answer> {
    let found = server.shared.connectors.lock().get(name).cloned();
    found.ok_or_else(|| Answer::error(404, format!("Connector {name} not found")))
}

fn not_found() -> Answer {
    Answer::error(404, "HTTP 404 Not Found")
}

fn not_allowed() -> Answer {
    Answer::error(405, "HTTP 405 Method Not Allowed")
}

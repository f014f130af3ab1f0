//! What is not Connect's: the page at `/ui`, and `/metrics`.

use serde_json::{Value, json};

use super::{Outcome, not_found, ok, views};
use crate::Server;
use crate::connector::Connector;
use crate::http::Answer;

pub fn get(server: &Server, path: &[&str]) -> Outcome {
    match path {
        [] => Ok(Answer::text(
            "text/html; charset=utf-8",
            include_str!("../../ui/index.html"),
        )),
        ["page.css"] => Ok(Answer::text("text/css", include_str!("../../ui/page.css"))),
        ["page.js"] => Ok(Answer::text(
            "text/javascript",
            include_str!("../../ui/page.js"),
        )),
        ["tasks"] => {
            let connectors = server.shared.connectors.lock().clone();
            ok(connectors
                .values()
                .flat_map(|connector| tasks(server, connector))
                .collect())
        }
        _ => Err(not_found()),
    }
}

fn tasks(server: &Server, connector: &Connector) -> Vec<Value> {
    let task = |(number, report)| {
        let samples = server
            .shared
            .board
            .lock()
            .samples(&(connector.name.clone(), number));
        json!({"connector": connector.name, "task": number, "target": connector.target, "report": report, "samples": samples})
    };
    (0..)
        .zip(views::reports(server, connector))
        .map(task)
        .collect()
}

/// Of the tasks that run on this worker. A metric's samples must stand together, under one description.
pub fn metrics(server: &Server) -> Answer {
    let (monitors, mut families) = (
        server.shared.monitors.lock().clone(),
        Vec::<(String, String)>::new(),
    );
    for text in monitors.values().map(|monitor| monitor.render()) {
        for family in text.trim_end_matches("# EOF\n").split("# HELP ").skip(1) {
            let (about, samples): (Vec<_>, Vec<_>) = family
                .split_inclusive('\n')
                .enumerate()
                .partition(|(index, line)| *index == 0 || line.starts_with('#'));
            let [about, samples] = [about, samples]
                .map(|lines| lines.into_iter().map(|(_, line)| line).collect::<String>());
            match families.iter_mut().find(|(known, _)| *known == about) {
                Some((_, all)) => *all += &samples,
                None => families.push((about, samples)),
            }
        }
    }
    let text: String = families
        .iter()
        .map(|(about, samples)| format!("# HELP {about}{samples}"))
        .collect();
    Answer::text(weir_pipeline::OPEN_METRICS, text + "# EOF\n")
}

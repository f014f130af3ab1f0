//! Runs one chain on both sides, and brings the results to one form: a list of messages, with
//! "fails" in place of the rest after an error.

use serde_json::{Value, json};
use weir_tests::{Jvm, Runtime, Workdir, checkout, java};

/// Where Connect is given a tombstone, Weir is given a DELETE, of which this step makes one.
const TOMBSTONES: &str =
    "{ use = 'extract', config = { column = 'id', to = 'value' }, when.operation = 'DELETE' },";

#[derive(Clone)]
pub struct Input {
    pub table: &'static str,
    pub seconds: i64,
    /// Its key is `id`.
    pub row: Value,
    pub tombstone: bool,
}

pub struct Trial {
    /// The settings of each step, with its class in `type` and perhaps one in `predicate`.
    pub connect: Value,
    /// The steps, as inline tables of TOML.
    pub weir: &'static str,
    pub inputs: Vec<Input>,
    /// Whether to overlook the key column in Weir's rows, which never leaves them.
    pub overlook_id: bool,
}

pub fn through_connect(trials: &[Trial]) -> Vec<Value> {
    let record = |input: &Input| {
        let key = json!({"id": input.row["id"]});
        let value = (!input.tombstone).then_some(&input.row);
        json!({"topic": input.table, "millis": input.seconds * 1000, "key": key, "value": value})
    };
    let trial = |trial: &Trial| json!({"steps": trial.connect, "records": Value::from_iter(trial.inputs.iter().map(record))});
    let folder = Workdir::new("connect");
    let file = folder.write(
        "trials.json",
        Value::from_iter(trials.iter().map(trial)).to_string(),
    );
    let source = checkout()
        .join("tests/e2e/connect/Oracle.java")
        .display()
        .to_string();
    let oracle = folder.spawn(
        "oracle",
        java(&folder, Jvm::Light, &source).arg(&source).arg(file),
    );
    let results = oracle.wait().expect_success().json_lines();
    assert_eq!(results.len(), trials.len());
    results.into_iter().map(without_point_zero).collect()
}

impl Trial {
    /// Returns the messages, and the log.
    pub fn through_weir(&self) -> (Value, String) {
        let runtime = Runtime::new();
        let first = if self.inputs.iter().any(|input| input.tombstone) {
            TOMBSTONES
        } else {
            ""
        };
        runtime.write(
            "pipeline.toml",
            format!(
                "source.url = 'in.jsonl'\ntransform = [{first}{}]",
                self.weir
            ),
        );
        runtime.write("in.jsonl", self.inputs.iter().map(line).collect::<String>());
        let finished = runtime.run(["run", "--key", "id"]);
        let mut messages: Vec<_> = finished
            .json_lines()
            .into_iter()
            .map(|record| self.message(record))
            .collect();
        if !finished.status.success() {
            messages.push(json!("fails"));
        }
        (without_point_zero(messages.into()), finished.stderr)
    }

    /// Connect's transforms work on a bare row, so the envelope and Weir's own headers are left
    /// out.
    fn message(&self, mut record: Value) -> Value {
        let headers = record["headers"].as_object_mut().unwrap();
        headers.retain(|name, _| !name.starts_with("cdc-") && name != "content-type");
        if record["value"].get("operation").is_some() {
            record["value"] = record["value"]["data"].take();
        }
        if self.overlook_id {
            assert_eq!(
                record["value"]
                    .as_object_mut()
                    .unwrap()
                    .remove("id")
                    .as_ref(),
                Some(&record["key"]["id"])
            );
        }
        if record.get("partition").is_none() {
            record["partition"] = Value::Null;
        }
        record
    }
}

fn line(input: &Input) -> String {
    let (operation, image) = if input.tombstone {
        ("d", "before")
    } else {
        ("c", "after")
    };
    let source = json!({"table": input.table, "ts_ms": input.seconds * 1000});
    let mut line = json!({"op": operation, "before": null, "after": null, "source": source});
    line[image] = input.row.clone();
    format!("{line}\n")
}

/// Java writes a whole float as `3.0`, and Weir as `3`.
fn without_point_zero(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_point_zero).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(name, value)| (name, without_point_zero(value)))
            .collect(),
        _ => match value.as_f64() {
            Some(number) if value.is_f64() && number.fract() == 0.0 => json!(number as i64),
            _ => value,
        },
    }
}

//! The pipeline file that is being written.

use std::fmt::Write;

use serde_json::{Map, Value};

const SECTIONS: [&str; 7] = [
    "",
    "source",
    "kafka",
    "kafka.client",
    "output",
    "output.registry",
    "errors",
];

#[derive(Default)]
pub struct File {
    sections: Map<String, Value>,
    /// Each with the setting that it comes from.
    steps: Vec<(String, Value)>,
}

impl File {
    pub fn set(&mut self, section: &str, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => {}
            value => self.sections.entry(section).or_insert(Value::Null)[key] = value,
        }
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&Value> {
        self.sections.get(section)?.get(key)
    }

    pub fn add_step(&mut self, origin: &str, step: Value) {
        self.steps.push((origin.into(), step));
    }

    pub fn text(&self, notes: &[(String, String)]) -> String {
        let mut out =
            "# Imported from a Debezium connector. Run `runtime check` on it first.\n".to_owned();
        out += if notes.is_empty() { "" } else { "#\n" };
        notes
            .iter()
            .for_each(|(key, note)| out += &comment(&format!("{key}: {note}")));
        for (name, table) in SECTIONS
            .into_iter()
            .filter_map(|name| Some((name, self.sections.get(name)?)))
        {
            out += &if name.is_empty() {
                "\n".into()
            } else {
                format!("\n[{name}]\n")
            };
            entries(table).for_each(|entry| _ = writeln!(out, "{entry}"));
        }
        for (origin, step) in &self.steps {
            let _ = writeln!(out, "\n{}[[transform]]", comment(origin));
            entries(step).for_each(|entry| _ = writeln!(out, "{entry}"));
        }
        out
    }
}

/// A line break in a setting's name must not end it.
fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(char::is_control, " "))
}

fn entries(table: &Value) -> impl Iterator<Item = String> {
    let members = table
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    members.map(|(key, value)| format!("{} = {}", toml_edit::Key::new(key), inline(value)))
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => toml_edit::Value::from(text).to_string(),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(inline).collect::<Vec<_>>().join(", ")
        ),
        Value::Object(_) => format!("{{ {} }}", entries(value).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

//! The pipeline that the importer builds, as a tree of sections and steps.
//!
//! It can be printed as a pipeline file, or turned into the nodes that reading that file would
//! give. Both follow one layout, so an error in a node names the line of the printed file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value as Json};
use weir_config::{Node, Place, Value};

const HEADLINE: &str = "Imported from a Debezium connector. Run `runtime check` on it first.";
/// The list that holds the steps.
const STEPS_KEY: &str = "transform";

/// The tables of a pipeline file, in the order in which they are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Top,
    Source,
    Kafka,
    KafkaClient,
    Output,
    Registry,
    Errors,
}

impl Section {
    fn path(self) -> &'static [&'static str] {
        match self {
            Self::Top => &[],
            Self::Source => &["source"],
            Self::Kafka => &["kafka"],
            Self::KafkaClient => &["kafka", "client"],
            Self::Output => &["output"],
            Self::Registry => &["output", "registry"],
            Self::Errors => &["errors"],
        }
    }
}

/// An imported pipeline. Wherever it holds a null, the key is left out.
#[derive(Default)]
pub struct Document {
    notes: Vec<String>,
    sections: BTreeMap<Section, Map<String, Json>>,
    steps: Vec<Step>,
}

struct Step {
    /// The connector's setting that the step comes from.
    origin: String,
    table: Json,
}

/// A line of the printed file.
enum Line<'a> {
    Blank,
    Comment(&'a str),
    SectionHeader(Section),
    StepHeader,
    /// It runs over several lines if it holds text that does.
    Assignment(&'a str, &'a Json),
}

impl Document {
    /// Sets a key. `None` leaves it as it is.
    pub(super) fn set(&mut self, section: Section, key: &str, value: impl Into<Json>) {
        let value = value.into();
        if !value.is_null() {
            let table = self.sections.entry(section).or_default();
            table.insert(key.into(), value);
        }
    }

    fn get(&self, section: Section, key: &str) -> Option<&Json> {
        self.sections.get(&section)?.get(key)
    }

    pub(super) fn text(&self, section: Section, key: &str) -> Option<&str> {
        self.get(section, key)?.as_str()
    }

    pub(super) fn flag(&self, section: Section, key: &str) -> Option<bool> {
        self.get(section, key)?.as_bool()
    }

    /// Adds a step at the end of the chain. `origin` names the setting that it comes from.
    pub(super) fn add_step(&mut self, origin: &str, table: Json) {
        self.steps.push(Step {
            origin: origin.into(),
            table,
        });
    }

    /// Adds a comment at the top of the file.
    pub(super) fn add_note(&mut self, note: String) {
        self.notes.push(note);
    }

    fn layout(&self) -> Vec<Line<'_>> {
        let mut lines = vec![Line::Comment(HEADLINE)];
        if !self.notes.is_empty() {
            lines.push(Line::Comment(""));
        }
        for note in &self.notes {
            lines.push(Line::Comment(note));
        }
        for (section, table) in &self.sections {
            lines.push(Line::Blank);
            if *section != Section::Top {
                lines.push(Line::SectionHeader(*section));
            }
            for (key, value) in table {
                lines.push(Line::Assignment(key, value));
            }
        }
        for step in &self.steps {
            lines.push(Line::Blank);
            lines.push(Line::Comment(&step.origin));
            lines.push(Line::StepHeader);
            for (key, value) in members(&step.table) {
                lines.push(Line::Assignment(key, value));
            }
        }
        lines
    }

    /// Returns the pipeline file.
    pub fn to_toml(&self) -> String {
        let mut toml = String::new();
        for line in self.layout() {
            toml += &match line {
                Line::Blank => String::new(),
                Line::Comment("") => "#".into(),
                // A line break in a setting's name must not end the comment.
                Line::Comment(text) => format!("# {}", text.replace(char::is_control, " ")),
                Line::SectionHeader(section) => format!("[{}]", section.path().join(".")),
                Line::StepHeader => format!("[[{STEPS_KEY}]]"),
                Line::Assignment(key, value) => print_assignment(key, value),
            };
            toml.push('\n');
        }
        toml
    }

    /// Returns the root of the pipeline's configuration. Errors in it will name `file`.
    pub fn to_node(&self, file: &Path) -> Node {
        let mut cursor = Cursor {
            file: file.into(),
            line: 1,
        };
        let mut root = cursor.empty_table("");
        let mut table = &mut root;
        for line in self.layout() {
            match line {
                Line::Blank | Line::Comment(_) => {}
                Line::SectionHeader(section) => {
                    table = &mut root;
                    for key in section.path() {
                        table = child(table, cursor.empty_table(key));
                    }
                }
                Line::StepHeader => {
                    let steps = child(&mut root, cursor.empty_list(STEPS_KEY));
                    let step = cursor.empty_table(STEPS_KEY);
                    table = children(steps).push_mut(step);
                }
                Line::Assignment(key, value) => children(table).push(cursor.convert(key, value)),
            }
            cursor.line += 1;
        }
        root
    }
}

/// Returns the members of an object that are not null.
fn members(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    let all = object.as_object().into_iter().flatten();
    all.filter(|(_, value)| !value.is_null())
}

fn print_assignment(key: &str, value: &Json) -> String {
    format!("{} = {}", toml_edit::Key::new(key), print_value(value))
}

fn print_value(value: &Json) -> String {
    match value {
        Json::String(text) => toml_edit::Value::from(text).to_string(),
        Json::Array(items) => {
            let items: Vec<_> = items.iter().map(print_value).collect();
            format!("[{}]", items.join(", "))
        }
        Json::Object(_) => {
            let assignments: Vec<_> = members(value)
                .map(|(key, value)| print_assignment(key, value))
                .collect();
            format!("{{ {} }}", assignments.join(", "))
        }
        Json::Null | Json::Bool(_) | Json::Number(_) => value.to_string(),
    }
}

/// Makes nodes, and knows on which line of the printed file the next one stands.
struct Cursor {
    file: Arc<Path>,
    line: usize,
}

impl Cursor {
    fn place(&self) -> Place {
        Place::Line {
            file: self.file.clone(),
            number: self.line,
        }
    }

    fn empty_table(&self, key: &str) -> Node {
        Node::empty_table(key, self.place())
    }

    fn empty_list(&self, key: &str) -> Node {
        Node::new(key, self.place(), Value::List(Vec::new()))
    }

    fn convert(&mut self, key: &str, json: &Json) -> Node {
        let place = self.place();
        let value = match json {
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.to_string()),
            Json::String(text) => {
                if text.contains('\n') {
                    // TOML starts such text on the line after its opening quotes.
                    self.line += 1 + text.matches('\n').count();
                }
                Value::Text(text.clone())
            }
            Json::Array(items) => {
                Value::List(items.iter().map(|item| self.convert(key, item)).collect())
            }
            Json::Object(_) | Json::Null => {
                let entries = members(json).map(|(key, value)| self.convert(key, value));
                Value::Table(entries.collect())
            }
        };
        Node::new(key, place, value)
    }
}

fn children(parent: &mut Node) -> &mut Vec<Node> {
    match &mut parent.value {
        Value::Table(children) | Value::List(children) => children,
        _ => unreachable!("no key of a section has the name of another section"),
    }
}

/// Returns the child that has the key of `empty`, which is added if there is none.
fn child(parent: &mut Node, empty: Node) -> &mut Node {
    let children = children(parent);
    match children.iter().position(|child| child.key == empty.key) {
        Some(index) => &mut children[index],
        None => children.push_mut(empty),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_nodes_are_those_that_reading_the_printed_file_gives() {
        let mut document = Document::default();
        document.add_note("a\n[trust]: left out".into());
        document.set(Section::Top, "name", "shop");
        document.set(Section::Registry, "url", "http://registry");
        document.set(Section::Source, "tables", vec!["a.b", "it's \"c\""]);
        document.set(Section::Source, "snapshot_readers", 4);
        document.set(Section::KafkaClient, "linger.ms", "5");
        document.set(Section::Kafka, "ssl_ca_pem", "one\ntwo\r\n\\three\n");
        document.set(Section::Kafka, "compression", None::<String>);
        document.set(Section::Output, "tombstones", false);
        let config = json!({"text": "a\nb", "with": null, "columns": ["x\ny", "z"], "more": {}});
        document.add_step("one", json!({"use": "mask", "config": config}));
        document.add_step("two", json!({"use": "filter", "when": {"not": {"a": 1}}}));

        let file = Path::new("imported");
        let read = weir_config::parse(file, &document.to_toml()).unwrap();
        assert_eq!(
            format!("{:#?}", document.to_node(file)),
            format!("{read:#?}")
        );
    }
}

//! Reads `[output]` and the `output` of each `[[table]]`, and lays one over the other.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use weir_config::{FromNode, Keys, Located, Node, Pattern, TopicName, deserialize_from_node};
use weir_connector::TableOutput;
use weir_model::Result;

use super::format::{
    DeleteMode, Format, PayloadEncoding, SubjectStrategy, TableFormat, ValueStyle,
};
use crate::registry::{RegistrySetting, SchemaMode};
use crate::typed::{BinaryMode, DecimalMode, TimeMode};

/// The keys that could call for a registry, which a test case must not reach.
const ONLINE_KEYS: [&str; 3] = ["registry", "key_encoding", "value_encoding"];

/// `[output]`: how events are written.
#[derive(Clone, Debug, JsonSchema)]
pub struct OutputSettings {
    /// The schema registry, for Avro and Protobuf: its URL, or a table.
    registry: Option<RegistrySetting>,
    #[schemars(flatten)]
    format: Located<FormatSettings>,
}

impl FromNode for OutputSettings {
    fn from_node(node: &Node) -> Result<Self> {
        node.check_keys(&Keys::of::<Self>())?;
        Ok(Self {
            registry: node.get("registry").map(Node::read).transpose()?,
            format: node.read_part()?,
        })
    }
}

impl<'de> Deserialize<'de> for OutputSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_from_node(deserializer)
    }
}

/// The keys of `[output]` that a `[[table]]` may set as well.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
struct FormatSettings {
    /// How keys become bytes: json, json-with-schema, string, bytes, avro or protobuf.
    key_encoding: Option<PayloadEncoding>,
    /// How values become bytes, with the same choices as `key_encoding`.
    value_encoding: Option<PayloadEncoding>,
    /// The envelope: weir, debezium, or row for none.
    format: Option<Format>,
    /// Whether a tombstone follows each DELETE's message. By default, only in Debezium's format.
    tombstones: Option<bool>,
    /// What the `row` format makes of a DELETE: tombstone, flag or drop.
    deletes: Option<DeleteMode>,
    /// Whose conventions the `row` format's values follow: weir or debezium.
    values: Option<ValueStyle>,
    /// The form of decimals: precise, double or string.
    decimal_mode: Option<DecimalMode>,
    /// The form of dates and times: text, logical, or one of Debezium's modes.
    time_mode: Option<TimeMode>,
    /// The form of bytes: bytes, base64 or hex.
    binary_mode: Option<BinaryMode>,
    /// What stands in Debezium's format for a value that the source did not capture.
    placeholder: Option<String>,
    /// Debezium's `topic.prefix`. By default it is `topic_prefix`, or else the pipeline's name.
    server_name: Option<String>,
    /// Facts of Debezium's envelope that the `row` format adds, as FACT or FACT:NAME.
    add_fields: Option<Vec<String>>,
    /// Facts of Debezium's envelope that are added as headers, as FACT or FACT:NAME.
    add_headers: Option<Vec<String>>,
    /// How subjects in the registry are named: topic, record or topic-record.
    subject_strategy: Option<SubjectStrategy>,
    /// The topic that is told a table's columns whenever they change.
    schema_change_topic: Option<TopicName>,
}

impl FormatSettings {
    /// Returns `base` with those settings replaced that are given here.
    fn laid_over(self, base: TableFormat) -> TableFormat {
        let schema_change_topic = self.schema_change_topic.map(|topic| topic.0);
        TableFormat {
            key_encoding: self.key_encoding.unwrap_or(base.key_encoding),
            value_encoding: self.value_encoding.unwrap_or(base.value_encoding),
            format: self.format.unwrap_or(base.format),
            tombstones: self.tombstones.or(base.tombstones),
            deletes: self.deletes.unwrap_or(base.deletes),
            values: self.values.or(base.values),
            decimal_mode: self.decimal_mode.or(base.decimal_mode),
            time_mode: self.time_mode.or(base.time_mode),
            binary_mode: self.binary_mode.unwrap_or(base.binary_mode),
            placeholder: self.placeholder.or(base.placeholder),
            server_name: self.server_name.unwrap_or(base.server_name),
            add_fields: self.add_fields.unwrap_or(base.add_fields),
            add_headers: self.add_headers.unwrap_or(base.add_headers),
            subject_strategy: self.subject_strategy.unwrap_or(base.subject_strategy),
            schema_change_topic: schema_change_topic.or(base.schema_change_topic),
            registry: base.registry,
            is_rehearsal: base.is_rehearsal,
        }
    }
}

/// The pipeline's format, and what `[[table]]` entries lay over it.
pub struct TableFormats {
    pipeline_format: Arc<TableFormat>,
    overrides: Vec<TableOverride>,
}

struct TableOverride {
    tables: Vec<Pattern>,
    settings: Located<FormatSettings>,
}

impl TableFormats {
    /// Reads `[output]` and the tables' own settings over `defaults`.
    pub fn read(
        defaults: TableFormat,
        output: Option<&Node>,
        table_outputs: &[TableOutput],
    ) -> Result<Self> {
        let mut pipeline_format = defaults;
        if let Some(output) = output {
            let settings: OutputSettings = readable_part(output, &pipeline_format).read()?;
            pipeline_format.registry = settings.registry.map(|registry| registry.0);
            pipeline_format = apply(&settings.format, pipeline_format)?;
        }
        let mut overrides = Vec::new();
        for table in table_outputs {
            let settings = readable_part(&table.output, &pipeline_format).read()?;
            // A mistake is reported at once, even if no table of this name ever turns up.
            apply(&settings, pipeline_format.clone())?;
            overrides.push(TableOverride {
                tables: table.tables.clone(),
                settings,
            });
        }
        Ok(Self {
            pipeline_format: Arc::new(pipeline_format),
            overrides,
        })
    }

    /// Returns a table's format. Every entry that matches it applies, in the file's order.
    pub fn of(&self, table: &str) -> Result<Arc<TableFormat>> {
        let mut format = self.pipeline_format.clone();
        for entry in &self.overrides {
            if entry.tables.iter().any(|pattern| pattern.matches(table)) {
                format = Arc::new(apply(&entry.settings, Arc::unwrap_or_clone(format))?);
            }
        }
        Ok(format)
    }
}

/// Returns the keys of an `output` that are to be read. A test case reads only those that it knows
/// to need no server.
fn readable_part(output: &Node, format: &TableFormat) -> Node {
    let mut output = output.clone();
    if format.is_rehearsal {
        output.retain(&Keys::of::<OutputSettings>().names());
        for key in ONLINE_KEYS {
            output.remove(key);
        }
    }
    output
}

/// Lays `settings` over `base`, and fails if the result makes no sense.
fn apply(settings: &Located<FormatSettings>, base: TableFormat) -> Result<TableFormat> {
    let mut format = settings.value.clone().laid_over(base);
    check_effects(&settings.node, &format)?;
    if format.format != Format::Row {
        // These may have come from a base whose format is `row`.
        format.values = None;
        format.add_fields.clear();
    }
    check_registry(&settings.node, &format)?;
    Ok(format)
}

/// Fails if `output` has a key that makes no difference in this format.
fn check_effects(output: &Node, format: &TableFormat) -> Result<()> {
    if format.format != Format::Row {
        let keys = ["deletes", "values", "add_fields"];
        refuse_keys(output, &keys, "format = \"row\"")?;
    }
    if format.follows_debezium() {
        return Ok(());
    }
    refuse_keys(output, &["placeholder"], "Debezium's format or values")?;
    if !format.key_encoding.has_schema() && !format.value_encoding.has_schema() {
        let keys = ["decimal_mode", "time_mode", "binary_mode"];
        let needed = "Debezium's values, or an encoding with a schema";
        refuse_keys(output, &keys, needed)?;
    }
    Ok(())
}

fn refuse_keys(output: &Node, keys: &[&str], needed: &str) -> Result<()> {
    match keys.iter().find_map(|key| output.get(key)) {
        Some(entry) => Err(entry.error(format_args!("has no effect without {needed}"))),
        None => Ok(()),
    }
}

/// Fails unless the registry, or the lack of one, suits the encodings.
fn check_registry(output: &Node, format: &TableFormat) -> Result<()> {
    let encodings = [format.key_encoding, format.value_encoding];
    let Some(registry) = &format.registry else {
        if encodings.iter().any(|encoding| encoding.needs_registry()) {
            let error = output.error("has an encoding that needs a schema registry");
            return Err(error.remedy("set `url` in [output.registry]"));
        }
        return Ok(());
    };
    if registry.mode() == SchemaMode::Latest && encodings.contains(&PayloadEncoding::Protobuf) {
        let error = output.error("cannot have Protobuf with schemas = \"latest\"");
        return Err(error.remedy("use \"look-up\", or Avro"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const REGISTRY: &str = "registry = 'http://registry.invalid'";

    fn node(text: &str) -> Node {
        weir_config::parse(Path::new("p.toml"), text).unwrap()
    }

    fn read(defaults: TableFormat, output: &str, table_output: &str) -> Result<TableFormats> {
        let table = TableOutput {
            tables: vec![Pattern::glob("own")],
            output: node(table_output),
        };
        TableFormats::read(defaults, Some(&node(output)), &[table])
    }

    #[test]
    fn key_signatures_are_those_that_checkpoints_hold() {
        let avro = "key_encoding = 'avro'";
        let debezium = "format = 'debezium'";
        for (settings, signature) in [
            (&[][..], ""),
            (&["value_encoding = 'avro'", "time_mode = 'text'"], ""),
            (&["key_encoding = 'json-with-schema'"], "100090900"),
            (&["key_encoding = 'string'"], "200000000"),
            (&["key_encoding = 'bytes'"], "300000000"),
            (&[avro, "decimal_mode = 'precise'"], "400000900"),
            (&[avro, "decimal_mode = 'double'"], "400010900"),
            (&[avro, "decimal_mode = 'string'"], "400020900"),
            (&["key_encoding = 'protobuf'"], "500090900"),
            (&[debezium, "binary_mode = 'base64'"], "001090901"),
            (&[debezium, "binary_mode = 'hex'"], "001090902"),
            (&[avro, "time_mode = 'text'"], "400090000"),
            (&[avro, "time_mode = 'logical'"], "400090100"),
            (&[avro, "time_mode = 'adaptive'"], "400090200"),
            (
                &[avro, "time_mode = 'adaptive_time_microseconds'"],
                "400090300",
            ),
            (&[avro, "time_mode = 'connect'"], "400090400"),
            (&[avro, "time_mode = 'isostring'"], "400090500"),
            (&[avro, "time_mode = 'microseconds'"], "400090600"),
            (&[avro, "time_mode = 'nanoseconds'"], "400090700"),
        ] {
            let formats = read(TableFormat::default(), REGISTRY, &settings.join("\n")).unwrap();
            let format = formats.of("own").unwrap();
            assert_eq!(format.key_signature(), signature, "{settings:?}");
        }
    }

    #[test]
    fn only_the_pipelines_own_output_may_name_the_registry() {
        let error = read(TableFormat::default(), "", REGISTRY).err().unwrap();
        assert!(error.cause.ends_with("unknown key `registry`"), "{error}");
        let keys = Keys::of::<OutputSettings>();
        assert_eq!(keys.names()[..3], ONLINE_KEYS);
    }

    #[test]
    fn a_test_case_leaves_out_all_that_could_reach_a_registry() {
        let defaults = TableFormat {
            is_rehearsal: true,
            ..TableFormat::default()
        };
        let output = "registry = 'no URL'\nvalue_encoding = 'avro'\nformat = 'row'";
        let formats = read(defaults, output, "key_encoding = 'avro'").unwrap();
        let format = formats.of("own").unwrap();
        assert_eq!(format.format, Format::Row);
        assert!(format.is_plain_json() && format.registry.is_none());
    }
}

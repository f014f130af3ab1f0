//! Checks a step's settings against the JSON Schema of its transform.
//!
//! A guest wrote the schema, so it can fetch nothing and has little time. A setting may be a
//! secret, so no message quotes a value.

use std::sync::mpsc;
use std::time::Duration;

use boon::{
    CompileError, Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError,
};
use serde_json::Value;
use weir_model::{Error, Result, suggestion};

use crate::printable::printable;

const MAX_SCHEMA_BYTES: usize = 256 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const STACK_BYTES: usize = 64 << 20;
/// The address by which the validator knows the schema.
const SCHEMA_URL: &str = "urn:weir:settings";

/// Checks settings against a schema. A transform with no schema takes any settings.
pub fn check_settings(schema: &Value, settings: &Value) -> Result<()> {
    if schema.is_null() {
        return Ok(());
    }
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        let limit = MAX_SCHEMA_BYTES >> 10;
        return Err(unusable(&format!("it is larger than {limit} KiB")));
    }
    // A thread of its own gives the validator a deep stack, and can be left behind if it is slow.
    let (sender, verdict) = mpsc::sync_channel(1);
    let schema = schema.clone();
    let settings = settings.clone();
    std::thread::Builder::new()
        .name("settings".into())
        .stack_size(STACK_BYTES)
        .spawn(move || sender.send(validate(&schema, &settings)))
        .map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))?;
    match verdict.recv_timeout(TIME_LIMIT) {
        Ok(verdict) => verdict,
        Err(_) => Err(unusable(&format!(
            "it gave no verdict within {TIME_LIMIT:?}"
        ))),
    }
}

/// Checks that a schema is one that settings can be checked against.
pub fn check_schema(schema: &Value) -> Result<()> {
    if !schema.is_null() {
        compile(schema, &mut Schemas::new())?;
    }
    Ok(())
}

fn compile(schema: &Value, schemas: &mut Schemas) -> Result<SchemaIndex> {
    let explain = |error: CompileError| {
        let one_line = format!("{error:#}").replace('\n', " ");
        unusable(&printable(&one_line))
    };
    let mut compiler = Compiler::new();
    // This loader knows no scheme, whereas the default one reads files.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler
        .add_resource(SCHEMA_URL, schema.clone())
        .map_err(explain)?;
    compiler.compile(SCHEMA_URL, schemas).map_err(explain)
}

fn validate(schema: &Value, settings: &Value) -> Result<()> {
    let mut schemas = Schemas::new();
    let index = compile(schema, &mut schemas)?;
    let Err(error) = schemas.validate(settings, index) else {
        return Ok(());
    };
    let fault = most_useful(&error);
    let cause = printable(&describe_fault(fault));
    Err(Error::usage(cause).remedy(printable(&remedy_for(fault, schema))))
}

/// Picks the one fault to report.
fn most_useful<'e, 's, 'v>(error: &'e ValidationError<'s, 'v>) -> &'e ValidationError<'s, 'v> {
    let mut faults = Vec::new();
    collect_faults(error, &mut faults);
    // A mistyped name also shows as a missing one, and is the more useful to hear of.
    let unknown_name = faults
        .iter()
        .find(|fault| matches!(fault.kind, ErrorKind::AdditionalProperties { .. }));
    unknown_name.or(faults.first()).copied().unwrap_or(error)
}

/// Collects the errors that say something, from within those that only group others.
fn collect_faults<'e, 's, 'v>(
    error: &'e ValidationError<'s, 'v>,
    faults: &mut Vec<&'e ValidationError<'s, 'v>>,
) {
    match error.kind {
        ErrorKind::Group
        | ErrorKind::Schema { .. }
        | ErrorKind::Reference { .. }
        | ErrorKind::AllOf => {
            for cause in &error.causes {
                collect_faults(cause, faults);
            }
        }
        _ => faults.push(error),
    }
}

fn describe_fault(fault: &ValidationError<'_, '_>) -> String {
    // The location is a JSON pointer, which is empty for the settings as a whole.
    let pointer = fault.instance_location.to_string();
    let path = pointer.strip_prefix('/');
    let path_of = |name: &str| match path {
        Some(path) => format!("{path}/{name}"),
        None => name.to_owned(),
    };
    match &fault.kind {
        ErrorKind::AdditionalProperties { got } if !got.is_empty() => {
            format!("unknown setting `{}`", path_of(&got[0]))
        }
        ErrorKind::Required { want } if !want.is_empty() => {
            format!("the setting `{}` is missing", path_of(want[0]))
        }
        kind => match path {
            Some(path) => format!("the setting `{path}` {}", requirement(kind)),
            None => format!("the settings {}", requirement(kind)),
        },
    }
}

fn remedy_for(fault: &ValidationError<'_, '_>, schema: &Value) -> String {
    let known: Vec<&str> = match schema["properties"].as_object() {
        Some(properties) => properties.keys().map(String::as_str).collect(),
        None => Vec::new(),
    };
    let is_at_top = fault.instance_location.tokens.is_empty();
    if is_at_top
        && let ErrorKind::AdditionalProperties { got } = &fault.kind
        && let Some(unknown) = got.first()
        && let Some(near) = suggestion(unknown, known.iter().copied())
    {
        return format!("did you mean `{near}`?");
    }
    if known.is_empty() {
        "`runtime transform inspect` shows what it takes".into()
    } else {
        format!("its settings are: {}", known.join(", "))
    }
}

/// Completes a sentence about a setting, from the schema alone.
fn requirement(kind: &ErrorKind<'_, '_>) -> String {
    match kind {
        ErrorKind::Type { want, .. } => {
            let types: Vec<_> = want.iter().map(|name| name.to_string()).collect();
            format!("must be of type {}", types.join(" or "))
        }
        ErrorKind::Enum { want } => {
            let values: Vec<_> = want.iter().map(Value::to_string).collect();
            format!("must be one of: {}", values.join(", "))
        }
        ErrorKind::Const { want } => format!("must be {want}"),
        ErrorKind::Pattern { want, .. } => format!("must match {want}"),
        ErrorKind::Minimum { want, .. } => format!("must be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("must be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("must be more than {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("must be less than {want}"),
        ErrorKind::MinLength { want, .. } => format!("must have at least {want} characters"),
        ErrorKind::MaxLength { want, .. } => format!("must have at most {want} characters"),
        ErrorKind::MinItems { want, .. } => format!("must have at least {want} items"),
        ErrorKind::MaxItems { want, .. } => format!("must have at most {want} items"),
        ErrorKind::UniqueItems { .. } => "must not have an item twice".into(),
        _ => "must have a form that the transform's schema allows".into(),
    }
}

fn unusable(why: &str) -> Error {
    Error::usage(format!(
        "the transform's schema for its settings is unusable: {why}"
    ))
    .remedy("its author must mend it; a schema may refer only to its own parts")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_fault_is_named_without_its_value() {
        let schema = json!({
            "type": "object", "required": ["columns"], "additionalProperties": false,
            "properties": {
                "columns": {"type": "array", "items": {"type": "string"}},
                "salt": {"$ref": "#/$defs/salt"},
                "keep": {"type": "integer", "maximum": 9},
            },
            "$defs": {"salt": {"type": "string", "pattern": "^[0-9]+$"}},
        });
        assert!(check_settings(&schema, &json!({"columns": ["a"], "keep": 9})).is_ok());
        for (settings, cause) in [
            (json!({}), "the setting `columns` is missing"),
            (json!({"colums": []}), "unknown setting `colums`"),
            (
                json!({"columns": [1]}),
                "the setting `columns/0` must be of type string",
            ),
            (
                json!({"columns": [], "salt": "hunter2"}),
                "the setting `salt` must match ^[0-9]+$",
            ),
            (
                json!({"columns": [], "keep": 4711}),
                "the setting `keep` must be at most 9",
            ),
        ] {
            assert_eq!(check_settings(&schema, &settings).unwrap_err().cause, cause);
        }
    }

    #[test]
    fn a_schema_cannot_read_a_file_or_loop() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "true").unwrap();
        let reads = json!({"$ref": format!("file://{}", file.path().display())});
        assert!(
            check_settings(&reads, &json!({}))
                .unwrap_err()
                .cause
                .contains("unusable")
        );
        assert!(check_settings(&json!({"$ref": "#"}), &json!({})).is_err());
    }
}

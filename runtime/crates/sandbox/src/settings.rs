//! Holds a step's settings against the JSON Schema of its transform.
//!
//! A guest wrote the schema, so it can fetch nothing and has little time. A setting may be a secret,
//! so no message quotes a value.

use std::sync::mpsc;
use std::time::Duration;

use boon::{Compiler, ErrorKind, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;
use weir_model::{Error, Result, suggestion};

use crate::printable;

const MAX_SCHEMA_BYTES: usize = 256 << 10;
const TIME: Duration = Duration::from_secs(10);
const STACK_BYTES: usize = 64 << 20;
const LOCATION: &str = "urn:weir:settings";

/// A transform with no schema takes any settings.
pub fn check_settings(schema: &Value, settings: &Value) -> Result<()> {
    if schema.is_null() {
        return Ok(());
    }
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        return Err(unusable(format_args!(
            "it is larger than {} KiB",
            MAX_SCHEMA_BYTES >> 10
        )));
    }
    let (sender, verdict) = mpsc::sync_channel(1);
    let (schema, settings) = (schema.clone(), settings.clone());
    let thread = std::thread::Builder::new()
        .name("settings".into())
        .stack_size(STACK_BYTES);
    thread
        .spawn(move || sender.send(validate(&schema, &settings)))
        .map_err(|error| Error::fatal(format!("cannot start a thread: {error}")))?;
    verdict
        .recv_timeout(TIME)
        .unwrap_or_else(|_| Err(unusable(format_args!("it gave no verdict within {TIME:?}"))))
}

/// Whether a schema could check any settings.
pub fn check_schema(schema: &Value) -> Result<()> {
    if schema.is_null() {
        Ok(())
    } else {
        compile(schema).map(drop)
    }
}

fn compile(schema: &Value) -> Result<(Schemas, boon::SchemaIndex)> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let explain =
        |error: boon::CompileError| unusable(printable(&format!("{error:#}").replace('\n', " ")));
    compiler
        .add_resource(LOCATION, schema.clone())
        .map_err(explain)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(explain)?;
    Ok((schemas, index))
}

fn validate(schema: &Value, settings: &Value) -> Result<()> {
    let (schemas, index) = compile(schema)?;
    let Err(error) = schemas.validate(settings, index) else {
        return Ok(());
    };
    let mut faults = Vec::new();
    leaves(&error, &mut faults);
    // A mistyped name also shows as a missing one, and is the more useful to hear of.
    let fault = faults
        .into_iter()
        .min_by_key(|fault| !matches!(fault.kind, ErrorKind::AdditionalProperties { .. }));
    let fault = fault.unwrap_or(&error);
    let known = || {
        schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
    };
    let path = fault.instance_location.to_string();
    let inside = |name: &str| format!("{path}/{name}")[1..].to_owned();
    let (cause, near) = match &fault.kind {
        ErrorKind::AdditionalProperties { got } if !got.is_empty() => (
            format!("unknown setting `{}`", inside(&got[0])),
            suggestion(&got[0], known()).filter(|_| path.is_empty()),
        ),
        ErrorKind::Required { want } if !want.is_empty() => (
            format!("the setting `{}` is missing", inside(want[0])),
            None,
        ),
        kind if path.is_empty() => (format!("the settings {}", demand(kind)), None),
        kind => (
            format!("the setting `{}` {}", &path[1..], demand(kind)),
            None,
        ),
    };
    let remedy = match (near, known().next()) {
        (Some(near), _) => format!("did you mean `{near}`?"),
        (None, Some(_)) => format!(
            "its settings are: {}",
            known().collect::<Vec<_>>().join(", ")
        ),
        (None, None) => "`runtime transform inspect` shows what it takes".into(),
    };
    Err(Error::usage(printable(&cause)).remedy(printable(&remedy)))
}

fn leaves<'e, 's, 'v>(
    error: &'e ValidationError<'s, 'v>,
    found: &mut Vec<&'e ValidationError<'s, 'v>>,
) {
    match error.kind {
        ErrorKind::Group
        | ErrorKind::Schema { .. }
        | ErrorKind::Reference { .. }
        | ErrorKind::AllOf => {
            error.causes.iter().for_each(|cause| leaves(cause, found));
        }
        _ => found.push(error),
    }
}

fn demand(kind: &ErrorKind<'_, '_>) -> String {
    match kind {
        ErrorKind::Type { want, .. } => {
            format!(
                "must be of type {}",
                want.iter()
                    .map(|kind| kind.to_string())
                    .collect::<Vec<_>>()
                    .join(" or ")
            )
        }
        ErrorKind::Enum { want } => {
            format!(
                "must be one of: {}",
                want.iter()
                    .map(Value::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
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

fn unusable(why: impl std::fmt::Display) -> Error {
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

//! Says what a component or bundle is, for `runtime transform inspect` and `list`.
//!
//! A stranger may have written any of the text, so all of it goes through [`printable`].

use std::time::Duration;

use bytesize::ByteSize;
use serde_json::Value;
use weir_bundle::{Artifact, Ceilings, Digest, Manifest, Offer, PublicKey, Trust};
use weir_model::Result;
use weir_sandbox::{Guest, INTERFACE, Sandbox, TransformDescription, printable};

use crate::artifact::generous_limits;

const LABEL_WIDTH: usize = 13;
/// A setting with a longer name than this does not push the other descriptions to the right.
const MAX_SETTING_WIDTH: usize = 40;

/// Describes an artifact. With `keys`, one that none of them signed is refused before anything in
/// it is parsed.
pub fn inspect(artifact: &Artifact, keys: Vec<PublicKey>, sandbox: &Sandbox) -> Result<String> {
    let signer = describe_signer(artifact, keys)?;
    let (code, manifest) = artifact.open()?;
    let guest = sandbox.load(&code, &generous_limits())?;

    let mut text = match &manifest {
        Some(manifest) => describe_manifest(manifest),
        None => line("bundle", "no; it has no manifest"),
    };
    text += &line("size", &ByteSize(artifact.bytes.len() as u64).to_string());
    text += &line("digest", &Digest::of(&artifact.bytes).to_string());
    text += &line("signature", &signer);
    text += &line("interface", INTERFACE);
    text += &describe_imports(&guest);
    if let Some(manifest) = manifest {
        for offer in manifest.transforms {
            text += "\n";
            text += &describe_offer(offer);
        }
    } else {
        for transform in guest.transforms() {
            text += "\n";
            text += &describe(transform);
        }
    }
    Ok(text)
}

fn line(label: &str, value: &str) -> String {
    format!("{label:<LABEL_WIDTH$}{}\n", printable(value))
}

fn describe_signer(artifact: &Artifact, keys: Vec<PublicKey>) -> Result<String> {
    if !keys.is_empty() {
        let trust = Trust {
            keys,
            digests: Vec::new(),
        };
        return Ok(trust.admit(artifact)?.to_string());
    }
    match artifact.signature {
        Some(_) => Ok("not checked; give --key to learn who signed it".into()),
        None => Ok("none".into()),
    }
}

fn describe_manifest(manifest: &Manifest) -> String {
    let case_files: Vec<_> = manifest.cases.iter().map(|case| &*case.file).collect();
    let mut text = line("bundle", &format!("{} {}", manifest.name, manifest.version));
    text += &line("description", &manifest.description);
    text += &line("license", &manifest.license);
    text += &line("cases", &case_files.join(", "));
    text
}

/// Lists the imports, less Weir's own types, which every transform has.
fn describe_imports(guest: &Guest) -> String {
    let mut imports = guest
        .imports()
        .iter()
        .filter(|name| !name.starts_with("weir:"));
    let mut text = line("imports", imports.next().map_or("none", String::as_str));
    for import in imports {
        text += &line("", import);
    }
    text
}

fn describe_offer(offer: Offer) -> String {
    let mut text = describe(&TransformDescription {
        name: offer.name,
        description: offer.description,
        settings: offer.settings,
    });
    let grant = printable(&Value::from(offer.grant).to_string());
    let allow = printable(&Value::from(offer.allow).to_string());
    text += &format!("  asks for at most: grant = {grant}, allow = {allow}\n");
    text += &format!("  limits: {}\n", describe_limits(&offer.limits));
    text
}

fn describe_limits(ceilings: &Ceilings) -> String {
    format!(
        "memory {}, time {}, stack {}, handles {}, log {}, events {}, output {}",
        ByteSize(ceilings.memory),
        humantime::format_duration(Duration::from_millis(ceilings.time_ms)),
        ByteSize(ceilings.stack),
        ceilings.handles,
        ByteSize(ceilings.log),
        ceilings.events,
        ByteSize(ceilings.output),
    )
}

/// Returns a transform's name, what it does, and a line for each setting.
pub fn describe(transform: &TransformDescription) -> String {
    let name = printable(&transform.name);
    let mut text = format!("{name}\n  {}\n", printable(&transform.description));
    let schema = &transform.settings;
    let Some(settings) = schema["properties"].as_object() else {
        return text;
    };
    let longest_key = settings.keys().map(String::len).max().unwrap_or(0);
    let width = longest_key.min(MAX_SETTING_WIDTH);
    for (key, setting) in settings {
        let description = setting["description"].as_str().unwrap_or_default();
        let mut about = description.replace('\n', " ");
        if is_required(schema, key) {
            about += " Required.";
        } else if !setting["default"].is_null() {
            about += &format!(" Default: {}.", setting["default"]);
        }
        text += &format!("    {:width$}  {}\n", printable(key), printable(&about));
    }
    text
}

fn is_required(schema: &Value, key: &str) -> bool {
    let required = schema["required"].as_array();
    required.is_some_and(|names| names.iter().any(|name| name == key))
}

//! Says what a component or bundle is.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use bytesize::ByteSize;
use serde_json::Value;
use weir_bundle::{Artifact, Ceilings, Digest, Manifest, PublicKey, Reference, Registry, Trust};
use weir_model::Result;
use weir_sandbox::{INTERFACE, Limits, Sandbox, TransformDescription, printable};

/// Reads a file, or pulls an `oci://` reference. No step limits its size here.
pub fn open(place: &str) -> Result<Artifact> {
    let limits = roomy();
    if !Reference::is_meant_by(place) {
        return Artifact::read(Path::new(place), &limits);
    }
    let reference = place.parse()?;
    Ok(Registry::connect(&reference)?.pull(&limits)?.artifact)
}

/// With `keys`, an artifact that none of them signed is refused before anything in it is parsed.
pub fn inspect(artifact: &Artifact, keys: Vec<PublicKey>, sandbox: &Sandbox) -> Result<String> {
    let trust = Trust {
        keys,
        digests: Vec::new(),
    };
    let signer = match (&artifact.signature, trust.keys.is_empty()) {
        (_, false) => trust.admit(artifact)?.to_string(),
        (Some(_), true) => "not checked; give --key to learn who signed it".into(),
        (None, true) => "none".into(),
    };
    let (code, manifest) = artifact.open()?;
    let guest = sandbox.load(&code, &roomy())?;
    let imports: Vec<_> = guest
        .imports()
        .iter()
        .filter(|name| !name.starts_with("weir:"))
        .collect();

    let mut text = String::new();
    let mut line = |label: &str, value: &str| _ = writeln!(text, "{label:<13}{}", printable(value));
    match &manifest {
        Some(Manifest {
            name,
            version,
            description,
            license,
            cases,
            ..
        }) => {
            line("bundle", &format!("{name} {version}"));
            line("description", description);
            line("license", license);
            line(
                "cases",
                &cases
                    .iter()
                    .map(|case| case.file.as_str())
                    .collect::<Vec<_>>()
                    .join(", "),
            );
        }
        None => line("bundle", "no; it has no manifest"),
    }
    line("size", &ByteSize(artifact.bytes.len() as u64).to_string());
    line("digest", &Digest::of(&artifact.bytes).to_string());
    line("signature", &signer);
    line("interface", INTERFACE);
    line("imports", imports.first().map_or("none", |first| first));
    imports.iter().skip(1).for_each(|import| line("", import));

    let Some(manifest) = manifest else {
        guest
            .transforms()
            .iter()
            .for_each(|transform| text += &format!("\n{}", describe(transform)));
        return Ok(text);
    };
    for offer in manifest.transforms {
        let list = |names: &[String]| printable(&Value::from(names).to_string());
        let asks = format!(
            "  asks for at most: grant = {}, allow = {}",
            list(&offer.grant),
            list(&offer.allow)
        );
        let transform = TransformDescription {
            name: offer.name,
            description: offer.description,
            settings: offer.settings,
        };
        let _ = writeln!(
            text,
            "\n{}{asks}\n  limits: {}",
            describe(&transform),
            limits(&offer.limits)
        );
    }
    Ok(text)
}

/// For a guest that no step has limits for yet.
pub fn roomy() -> Limits {
    Limits {
        component: ByteSize::gib(1),
        memory: ByteSize::gib(1),
        ..Limits::default()
    }
}

/// A transform's name and what it does, and a line for each setting.
pub fn describe(transform: &TransformDescription) -> String {
    let schema = &transform.settings;
    let mut text = format!(
        "{}\n  {}\n",
        printable(&transform.name),
        printable(&transform.description)
    );
    let settings = schema["properties"].as_object().into_iter().flatten();
    let width = settings
        .clone()
        .map(|(key, _)| key.len())
        .max()
        .unwrap_or(0)
        .min(40);
    for (key, setting) in settings {
        let is_required = schema["required"]
            .as_array()
            .is_some_and(|required| required.iter().any(|name| name == key));
        let note = match &setting["default"] {
            _ if is_required => " Required.".into(),
            Value::Null => String::new(),
            default => format!(" Default: {default}."),
        };
        let about = setting["description"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " ");
        let _ = writeln!(
            text,
            "    {:width$}  {}",
            printable(key),
            printable(&(about + &note))
        );
    }
    text
}

fn limits(most: &Ceilings) -> String {
    let Ceilings {
        handles, events, ..
    } = most;
    let [memory, stack, log, output] =
        [most.memory, most.stack, most.log, most.output].map(ByteSize);
    let time = humantime::format_duration(Duration::from_millis(most.time_ms));
    format!(
        "memory {memory}, time {time}, stack {stack}, handles {handles}, log {log}, events {events}, output {output}"
    )
}

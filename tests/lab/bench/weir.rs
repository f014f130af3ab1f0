//! Weir, with its default settings but for one thing.

use weir_tests::{Runtime, SchemaRegistry};

use super::orders::Envelope;
use super::trial::{Launch, Trial};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    Usual,
    /// With further masks of `email`, to make this many steps.
    Steps(usize),
    Protect,
    DebeziumFormat,
    Avro,
    ExactlyOnce,
}

pub fn prepare(trial: &Trial<'_>, variant: Variant) -> Launch {
    let runtime = Runtime::new();
    let Trial {
        name,
        source,
        kafka,
        load,
        ..
    } = trial;
    let schema = source.schema();
    let topic = match load.tables {
        1 => format!("--transform route --set pattern=.*\\.(.*) --set replacement={name}.$1"),
        _ => format!("--opt topic={name}.orders"),
    };
    let (more, envelope) = match variant {
        Variant::Usual => (String::new(), Envelope::Weir),
        Variant::Steps(count) => (
            (3..count)
                .map(|step| format!("--transform mask --set columns=email --set text={step} "))
                .collect(),
            Envelope::Weir,
        ),
        Variant::Protect => (r#"--opt protect=["email","card"]"#.into(), Envelope::Weir),
        Variant::DebeziumFormat => (
            "--opt output.format=debezium --opt output.decimal_mode=double".into(),
            Envelope::Debezium,
        ),
        Variant::Avro => (
            format!(
                "--opt output.value_encoding=avro --opt output.registry.url={}",
                SchemaRegistry::shared().url
            ),
            Envelope::Avro,
        ),
        Variant::ExactlyOnce => ("--opt delivery=exactly-once".into(), Envelope::Weir),
    };
    let mut command = format!(
        "run --name {name} --source {} --table {schema}.orders* --kafka {} --state-dir state \
         --transform mask --set columns=email --transform drop --set columns=card {topic} {more}",
        source.url(),
        kafka.bootstrap(),
    );
    if trial.is_stream() {
        command += " --opt snapshotMode=never";
        // A first run, before the rows are written, takes its place in the log.
        runtime
            .run(command.split_whitespace().chain(["--until-caught-up"]))
            .expect_success();
    }
    Launch {
        start: Box::new(move || runtime.start(command.split_whitespace())),
        envelope,
    }
}

//! Weir, with its default settings.

use weir_tests::Runtime;

use super::orders::Envelope;
use super::{Prepared, Trial};

pub fn prepare(trial: Trial<'_>) -> Prepared<'_> {
    let runtime = Runtime::new();
    let Trial { name, source, kafka, .. } = &trial;
    let schema = source.schema();
    let mut command = format!(
        "run --name {name} --source {} --table {schema}.orders \
         --transform mask --set columns=email \
         --transform drop --set columns=card \
         --transform route --set pattern={schema}\\.(.*) --set replacement={name}.$1 \
         --kafka {} --state-dir state",
        source.url(),
        kafka.bootstrap(),
    );
    if trial.load.is_stream() {
        command += " --opt snapshotMode=never";
        // A first run, on the empty table, takes its place in the log.
        runtime.run(command.split(' ').chain(["--until-caught-up"])).expect_success();
    }
    let operation = if trial.load.is_stream() { "INSERT" } else { "READ" };
    let envelope = Envelope { row_field: "data", operation_field: "operation", operation };
    Box::new(move || trial.publish(&envelope, || runtime.start(command.split(' '))))
}

//! PostgreSQL's own client, which drains a slot and does nothing with the rows.

use std::process::Command;

use weir_tests::{Postgres, Workdir, wait_until};

use super::measure;
use super::source::{Source, end_of_writes};
use super::trial::{Prepared, Trial};

pub fn prepare(trial: Trial<'_>) -> Prepared<'_> {
    let Source::Postgres { database, .. } = trial.source else {
        panic!("pg_recvlogical reads only PostgreSQL")
    };
    trial.create_slot(database);
    Box::new(move || {
        let Trial { name, load, .. } = &trial;
        let mut command = Command::new(Postgres::program("pg_recvlogical"));
        command
            .args([
                "--dbname",
                &database.url(),
                "--slot",
                name,
                "--start",
                "--no-loop",
                "--file=/dev/null",
            ])
            .args([
                "--option=proto_version=1",
                &format!("--option=publication_names={name}"),
            ])
            .args(["--endpos", &end_of_writes(database)]);
        let folder = Workdir::new("recvlogical");
        let measurement =
            measure::until_exit(load.rows, || folder.spawn("pg_recvlogical", &mut command));

        // Its output is thrown away, so the server's count stands in for the broker's.
        let transactions = load.rows.div_ceil(load.transaction_rows);
        let sent = format!(
            "SELECT total_txns >= {transactions} FROM pg_stat_replication_slots \
             WHERE slot_name = '{name}'"
        );
        wait_until("the server to count every transaction as sent", || {
            database.value(&sent) == "t"
        });
        measurement
    })
}

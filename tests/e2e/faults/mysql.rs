//! MySQL and MariaDB under faults. What happens on the brokers' side is the same for any source,
//! and is left to `suite`.

use std::time::Duration;

use weir_tests::faults::Fault::*;
use weir_tests::faults::{self, Episode, MysqlSource, Plan};
use weir_tests::{Flavor, Mysql, Runtime};

use super::endpoint::Endpoint;
use super::memory::{assert_flat, peak};

fn survive(source: MysqlSource) {
    let snapshot = Episode::Snapshot(vec![Kill, DatabaseCut]);
    let streaming =
        [LogRotation, DatabaseCrash, DdlWhileDown, KillUnacknowledged].map(Episode::Streaming);
    let mut episodes = vec![snapshot];
    episodes.extend(streaming);
    let plan = Plan {
        seed: faults::seed(),
        episodes,
        outage: Duration::ZERO,
    };
    println!("{}", faults::run(source, &plan));
}

#[test]
fn faults_lose_no_change_from_mysql_with_gtids() {
    survive(MysqlSource::with_gtids());
}

#[test]
fn faults_lose_no_change_from_mysql_without_gtids() {
    survive(MysqlSource::without_gtids());
}

#[test]
fn faults_lose_no_change_from_mariadb() {
    survive(MysqlSource::mariadb());
}

#[test]
fn memory_stays_flat_in_one_transaction_of_a_million_rows_plain_or_compressed() {
    // On a shared server, every other test would have to read past these rows.
    let server = Mysql::builder(Flavor::Mysql).start();
    let database = server.database();
    let runtime = Runtime::new();
    database.execute(
        "CREATE TABLE users (id int PRIMARY KEY, note varchar(100));
         CREATE TABLE numbers (n int PRIMARY KEY);
         INSERT INTO numbers WITH RECURSIVE up AS (SELECT 0 AS n UNION ALL SELECT n + 1 FROM up \
             WHERE n < 999) TABLE up",
    );
    let command = format!(
        "run --source {} --table {}.users --state-dir state --opt metrics.listen=127.0.0.1:0",
        database.url(),
        database.name()
    );
    let mut weir = runtime.start(command.split(' '));
    let endpoint = Endpoint::of(&mut weir);
    weir.wait_for_log("following the binary log");

    let mut written = 0;
    let mut peak_after = |rows: u32, compression: &str| {
        database.execute(&format!(
            "SET binlog_transaction_compression = {compression};
             INSERT INTO users SELECT {written} + high.n * 1000 + low.n AS id, REPEAT('x', 100)
             FROM numbers high, numbers low WHERE high.n * 1000 < {rows} ORDER BY id"
        ));
        written += rows;
        endpoint.wait_for("weir_events_total", |events| events == f64::from(written));
        peak(&weir)
    };
    let small = peak_after(100_000, "OFF");
    assert_flat(
        "in a transaction of 100,000 rows and of 1,000,000",
        small,
        peak_after(1_000_000, "OFF"),
    );
    assert_flat(
        "in one of 100,000 rows and a compressed one of 1,000,000",
        small,
        peak_after(1_000_000, "ON"),
    );
}

//! The short form of `make migrations`.

use weir_tests::faults;
use weir_tests::migrations::{self, Engine, Plan};

const OPERATIONS: usize = 120;

fn survives_migrations(engine: Engine) {
    let report = migrations::run(&Plan::new(engine, faults::seed(), OPERATIONS));
    println!("{report}");
    assert!(
        report.exact > report.reported() / 2,
        "so many tables were reported that the checks show little"
    );
}

#[test]
fn every_postgres_table_is_exact_or_reported_through_any_migration() {
    survives_migrations(Engine::Postgres);
}

#[test]
fn every_mysql_table_is_exact_or_reported_through_any_migration() {
    survives_migrations(Engine::Mysql);
}

#[test]
fn every_mariadb_table_is_exact_or_reported_through_any_migration() {
    survives_migrations(Engine::Mariadb);
}

//! The same records through Apache Kafka's own transforms and through Weir's.

mod agreements;
mod differences;
mod trial;

use std::sync::LazyLock;

use serde_json::Value;
use weir_tests::checkout;

/// What Connect makes of each trial.
struct ConnectResults {
    agreements: Vec<Value>,
    differences: Vec<Value>,
}

/// One start of Java serves both tests.
static CONNECT: LazyLock<ConnectResults> = LazyLock::new(|| {
    let mut trials = agreements::all();
    let count = trials.len();
    trials.extend(
        differences::all()
            .into_iter()
            .map(|difference| difference.trial),
    );
    let mut agreements = trial::through_connect(&trials);
    let differences = agreements.split_off(count);
    ConnectResults {
        agreements,
        differences,
    }
});

#[test]
fn generated_records_come_out_as_they_do_from_connect() {
    for (trial, connect) in agreements::all().iter().zip(&CONNECT.agreements) {
        let (weir, log) = trial.through_weir();
        let weir = weir.as_array().unwrap();
        let connect = connect.as_array().unwrap();
        assert!(
            !connect.is_empty() && connect.iter().all(Value::is_object),
            "Connect failed on {}",
            trial.connect
        );
        for (weir, connect) in weir.iter().zip(connect) {
            assert_eq!(weir, connect, "{}\n{log}", trial.weir);
        }
        assert_eq!(weir.len(), connect.len(), "{}", trial.weir);
    }
}

#[test]
fn each_deliberate_difference_is_as_stated() {
    for (difference, connect) in differences::all().iter().zip(&CONNECT.differences) {
        let (weir, log) = difference.trial.through_weir();
        let context = format!(
            "{}\nConnect: {connect}\nWeir: {weir}\n{log}",
            difference.name
        );
        assert_ne!(&weir, connect, "{context}");
        difference.assert_holds(connect, &weir, &log, &context);
    }
}

#[test]
fn the_documented_table_has_exactly_the_tested_differences() {
    let page = std::fs::read_to_string(checkout().join("docs/connect-differences.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Case |"))
        .skip(2);
    let documented: Vec<_> = rows
        .map_while(|row| row.split('|').nth(1))
        .map(str::trim)
        .collect();
    assert_eq!(
        documented,
        Vec::from_iter(differences::all().iter().map(|difference| difference.name))
    );
}

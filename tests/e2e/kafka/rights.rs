//! ACLs that are missing or withdrawn.

use std::collections::BTreeSet;

use weir_tests::{SecureKafka, wait_until};

use super::rig::{Rig, insert};

fn as_user(user: &str) -> Rig {
    Rig::secure("SASL_SSL", "sasl_ssl").login("PLAIN", user)
}

#[test]
fn a_forbidden_topic_is_named() {
    let mut outside = as_user("app").set("topic_prefix", "private-");
    outside.prefix = "private-".into();
    for rig in [outside, as_user("newcomer")] {
        rig.create_topic("orders", 1);
        rig.append([insert("orders", 1, "")]);
        rig.stops(
            1,
            &[
                &format!("topic {} is forbidden", rig.topic("orders")),
                "Write and Describe",
            ],
        );
    }
}

#[test]
fn describe_without_write_stops_and_holds_the_checkpoint() {
    let rig = as_user("onlooker");
    SecureKafka::shared().grant(&["onlooker"], &rig.prefix, &["Describe"]);
    rig.create_topic("orders", 1);
    rig.append([insert("orders", 1, "")]);
    rig.stops(
        1,
        &[
            &format!("topic {} ", rig.topic("orders")),
            "grant this user Write",
        ],
    );

    let rig = rig.login("PLAIN", "app");
    rig.run().expect_success();
    assert_eq!(rig.ids("orders"), [1]);
}

#[test]
fn a_right_withdrawn_mid_run_stops_the_pipeline_which_resumes_with_nothing_lost() {
    let secure = SecureKafka::shared();
    let mut rig = as_user("leaver");
    let rights = ["Write", "Describe"];
    let topic = rig.topic("public.orders");
    let database = rig
        .capture("CREATE TABLE orders(id serial PRIMARY KEY); INSERT INTO orders DEFAULT VALUES");
    rig.create_topic("public.orders", 4);
    secure.grant(&["leaver"], &rig.prefix, &rights);
    let mut running = rig.start("run", &[]);
    rig.kafka
        .wait_for_records(&topic, "the first row", |records| !records.is_empty());

    std::thread::scope(|scope| {
        scope.spawn(|| secure.withdraw(&["leaver"], &rig.prefix, &rights));
        wait_until("the pipeline to stop", || {
            database.execute("INSERT INTO orders SELECT FROM generate_series(1, 5)");
            !running.is_running()
        });
    });
    running
        .wait()
        .expect_code(1)
        .expect_log(&format!("topic {topic} is forbidden"));
    let all: BTreeSet<u64> = (1..=database
        .value("SELECT max(id) FROM orders")
        .parse()
        .unwrap())
        .collect();
    assert!(rig.ids("public.orders").len() < all.len());

    secure.grant(&["leaver"], &rig.prefix, &rights);
    rig.run().expect_success();
    assert_eq!(BTreeSet::from_iter(rig.ids("public.orders")), all);
}

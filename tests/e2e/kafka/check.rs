//! `runtime check`.

use weir_tests::Port;

use super::rig::Rig;

const ORDERS: &str = "CREATE TABLE orders(id int PRIMARY KEY); INSERT INTO orders VALUES (1)";

#[test]
fn passes_before_any_topic_or_right_exists() {
    let mut rig = Rig::secure("SASL_SSL", "sasl_ssl").login("PLAIN", "newcomer");
    rig.capture(ORDERS);
    let report = rig.check().expect_success().stdout;
    assert!(
        report.contains("ok: Kafka cluster") && report.contains(&rig.topic("public.orders")),
        "{report}"
    );
}

#[test]
fn produces_nothing_and_creates_no_topic_on_a_broker_that_would() {
    let mut rig = Rig::new();
    rig.capture(&format!(
        "{ORDERS}; CREATE TABLE lines(id int PRIMARY KEY); INSERT INTO lines VALUES (1)"
    ));
    rig.create_topic("public.lines", 1);
    rig.start("check", &["--sample=5"]).wait().expect_success();
    // Topics are created in order, so one that the check had asked for would be there by now.
    rig.create_topic("later", 1);
    assert!(!rig.kafka.topics().contains(&rig.topic("public.orders")));
    assert_eq!(rig.records("public.lines"), []);
    assert!(!rig.runtime.path().join("state").exists());
}

#[test]
fn fails_on_a_wrong_password_an_untrusted_broker_or_a_dead_address() {
    let good = || Rig::secure("SASL_SSL", "sasl_ssl").login("SCRAM-SHA-512", "app");
    let dead = Port::reserve();
    for (rig, cause) in [
        (
            good().set("sasl_password", "not-the-password"),
            "refused the user name or password".into(),
        ),
        (good().unset("ssl_ca_pem"), "no trusted CA".into()),
        (
            good().set("bootstrap", &dead.to_string()),
            format!("cannot reach Kafka at {dead}"),
        ),
    ] {
        let report = rig.check().expect_code(1).stdout;
        assert!(report.contains(&cause), "{report}");
    }
}

#[test]
fn one_live_broker_in_the_list_is_enough() {
    let rig = Rig::new();
    let dead = [Port::reserve(), Port::reserve(), Port::reserve()];
    let list = format!(
        "{},{},{},{}",
        dead[0],
        dead[1],
        rig.kafka.bootstrap(),
        dead[2]
    );
    let rig = rig.set("bootstrap", &list);
    rig.check().expect_success();
    rig.delivers();
}

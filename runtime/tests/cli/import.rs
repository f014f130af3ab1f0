//! `runtime import`. tests/e2e holds its result against the real connectors.

use serde_json::{Value, json};
use weir_tests::{Finished, Runtime};

use crate::run;

const SMT: &str = "org.apache.kafka.connect.transforms";

fn import(more: Value) -> (Runtime, Finished) {
    let mut config = json!({
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput",
        "database.hostname": "db", "database.user": "cdc", "database.dbname": "shop", "topic.prefix": "shop",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": false,
    });
    config
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    let runtime = Runtime::new();
    runtime.write(
        "connector.json",
        format!(
            "\u{feff}{}",
            json!({"name": "shop connector", "config": config})
        ),
    );
    let finished = run(&runtime, "import connector.json");
    (runtime, finished)
}

/// Returns what the imported chain makes of one line of the table `public.t`.
fn through(more: Value, line: Value) -> Value {
    let (runtime, imported) = import(more);
    runtime.write("pipeline.toml", imported.expect_success().stdout);
    runtime.write(
        "case.toml",
        format!(
            "[[case]]\nname = 'n'\npipeline = 'pipeline.toml'\ntable = 'public.t'\nkey = 'id'\n\
            input = '{line}'"
        ),
    );
    let updated = run(&runtime, "transform test case.toml --update");
    assert!(updated.status.success(), "{}", updated.stdout);
    let case = String::from_utf8(runtime.read("case.toml")).unwrap();
    let output = case.split("'''").nth(1).unwrap();
    output.parse().unwrap()
}

#[test]
fn security_and_references_are_carried_over_and_the_rest_is_reported() {
    let login = r#"org.apache.kafka.common.security.scram.ScramLoginModule required username="u" password="${file:/s.properties:k}";"#;
    let (_, imported) = import(json!({
        "database.password": "p@ss ${directory:/run/secrets:db}", "database.sslmode": "verify-full", "tasks.max": 1,
        "table.include.list": "public\\.(orders|users)", "snapshot.mode": "no_data", "errors.tolerance": "all",
        "producer.override.bootstrap.servers": "SSL://a:9093, b:9093", "producer.override.security.protocol": "SASL_SSL",
        "producer.override.sasl.mechanism": "SCRAM-SHA-512", "producer.override.sasl.jaas.config": login,
        "producer.override.ssl.truststore.location": "/t.jks", "producer.override.ssl.truststore.password": "hunter2",
        "database.user": "${vault:secret/db:user}", "heartbeat.interval.ms\n[trust]": 1,
    }));
    let file = imported.expect_success().stdout;
    for line in [
        "name = \"shop_connector-0a7915f0\"",
        "url = \"postgres://${env:SECRET_DB_USER}:p%40ss%20${file:/run/secrets/db}@db/shop?sslmode=verify-full\"",
        "tables = [\"public.orders\", \"public.users\"]",
        "snapshot_mode = \"never\"",
        "bootstrap = \"a:9093,b:9093\"",
        "sasl_password = \"${file:/s.properties:k}\"",
        "ssl_ca_pem = \"${file:kafka-ca.pem}\"",
        "on_failure = \"skip\"",
        "# tasks.max: left out: a database is one task",
    ] {
        assert!(
            file.lines().any(|found| found == line),
            "{line} is not in\n{file}"
        );
    }
    assert!(!file.contains("hunter2") && !file.contains("\n[trust]"));
}

#[test]
fn what_would_change_the_data_fails_the_import_by_name() {
    for (more, why) in [
        (
            json!({"connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector"}),
            "sink connector",
        ),
        (
            json!({"connector.class": "io.debezium.connector.oracle.OracleConnector"}),
            "kafka:// source",
        ),
        (
            json!({"column.mask.hash.v2.SHA-256.with.salt.hunter2": "public.t.a"}),
            "HMAC",
        ),
        (
            json!({"column.exclude.list": "public.t.secret_\\d+"}),
            "column.exclude.list: a pattern",
        ),
        (
            json!({"snapshot.select.statement.overrides": "public.t"}),
            "may change what goes out",
        ),
        (
            json!({"provide.transaction.metadata": true}),
            "can match only false",
        ),
        (
            json!({"transforms": "a", "transforms.a.type": "com.example.Own"}),
            "transforms.a: Weir has no such transform",
        ),
        (
            json!({"transforms": "a", "transforms.a.type": format!("{SMT}.MaskField$Value")}),
            "sees the envelope",
        ),
        (
            json!({"transforms": "a", "transforms.a.type": format!("{SMT}.Filter"), "transforms.a.predicate": "p"}),
            "not in `predicates`",
        ),
        (
            json!({"value.converter": "io.confluent.connect.protobuf.ProtobufConverter"}),
            "value.converter",
        ),
    ] {
        let (_runtime, finished) = import(more);
        let refused = finished.expect_code(2).expect_log(why);
        assert!(refused.stdout.is_empty() && !refused.stderr.contains("hunter2"));
    }
}

#[test]
fn a_chain_of_connects_transforms_does_the_same_once_imported() {
    let chain = json!({
        "transforms": "unwrap,mask,cast,time,insert,header,route",
        "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.mask.type": format!("{SMT}.MaskField$Value"), "transforms.mask.fields": "email",
        "transforms.cast.type": format!("{SMT}.Cast$Value"), "transforms.cast.spec": "n:string",
        "transforms.time.type": format!("{SMT}.TimestampConverter$Value"), "transforms.time.field": "at",
        "transforms.time.target.type": "string", "transforms.time.format": "dd.MM.yyyy'T'HH",
        "transforms.insert.type": format!("{SMT}.InsertField$Value"), "transforms.insert.static.field": "region",
        "transforms.insert.static.value": "eu",
        "transforms.header.type": format!("{SMT}.HeaderFrom$Value"), "transforms.header.fields": "trace",
        "transforms.header.headers": "traceparent", "transforms.header.operation": "move",
        "transforms.route.type": format!("{SMT}.RegexRouter"), "transforms.route.regex": "shop\\.public\\.(.*)",
        "transforms.route.replacement": "$1_changes",
    });
    let record = through(
        chain,
        json!({"id": 1, "email": "a", "n": 2, "at": "2031-02-03T04:05:06", "trace": "x"}),
    );
    assert_eq!(
        [&record["topic"], &record["headers"]["traceparent"]],
        ["t_changes", "x"]
    );
    assert_eq!(
        record["value"],
        json!({"id": 1, "email": "", "n": "2", "at": "03.02.2031T04", "region": "eu"})
    );
}

#[test]
fn the_outbox_and_table_routers_are_carried_over() {
    let outbox = json!({
        "transforms": "o", "transforms.o.type": "io.debezium.transforms.outbox.EventRouter",
        "transforms.o.table.expand.json.payload": true, "transforms.o.route.topic.replacement": "${routedByValue}.events",
        "transforms.o.table.fields.additional.placement": "type:header:eventType",
    });
    let row = json!({"id": 1, "aggregatetype": "order", "aggregateid": "7", "type": "Paid", "payload": {"total": 5}});
    let expected = json!({"topic": "order.events", "key": "7", "headers": {"id": "1", "eventType": "Paid"}, "value": {"total": 5}});
    assert_eq!(through(outbox, row), expected);

    let router = json!({
        "transforms": "r", "transforms.r.type": "io.debezium.transforms.ByLogicalTableRouter",
        "transforms.r.topic.regex": "shop\\.public\\.(.*)", "transforms.r.topic.replacement": "all",
    });
    let record = through(router, json!({"id": 1}));
    assert_eq!(
        (&record["topic"], &record["key"]),
        (
            &json!("all"),
            &json!({"id": 1, "__dbz__physicalTableIdentifier": "shop.public.t"})
        )
    );
}

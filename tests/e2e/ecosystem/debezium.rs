//! The same changes through real Debezium on Connect, and through Weir with the imported
//! configuration.

use std::path::Path;

use serde_json::Value;
use weir_tests::{
    Database, Flavor, Jvm, Kafka, Mysql, Port, Postgres, Process, Record, Runtime, Workdir,
    connect_worker, unique_name, wait_until,
};

/// In the order of their last changes.
const TABLES: [&str; 3] = ["sample", "odd_name", "whole"];
/// Where `source` differs, as docs/debezium.md lists it.
const OWN_FACTS: [&str; 6] = ["version", "sequence", "server_id", "pos", "thread", "query"];
const SNAPSHOT_FACTS: [&str; 7] = ["ts_ms", "ts_us", "ts_ns", "txId", "lsn", "file", "gtid"];

/// What each connector has besides its connection.
const SETTINGS: [&str; 5] = [
    "",
    "key.converter=org.apache.kafka.connect.json.JsonConverter\nkey.converter.schemas.enable=true\n\
     value.converter=org.apache.kafka.connect.json.JsonConverter\n\
     value.converter.schemas.enable=true",
    "decimal.handling.mode=string\ntime.precision.mode=connect\nbinary.handling.mode=hex\n\
     tombstones.on.delete=false\n\
     unavailable.value.placeholder=?\n\
     column.exclude.list=SCHEMA.whole.card,SCHEMA\\\\.sample\\\\.(small|wide)\n\
     column.mask.with.5.chars=SCHEMA.whole.email\ncolumn.truncate.to.3.chars=SCHEMA.whole.note",
    "decimal.handling.mode=double\nbinary.handling.mode=base64\ntime.precision.mode=microseconds\n\
     transforms=unwrap,rename,stamp\n\
     transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState\n\
     transforms.unwrap.delete.tombstone.handling.mode=rewrite-with-tombstone\n\
     transforms.unwrap.add.fields=op,table,source.db:origin\n\
     transforms.rename.type=org.apache.kafka.connect.transforms.ReplaceField$Value\n\
     transforms.rename.renames=note:remark\ntransforms.rename.exclude=card\n\
     transforms.stamp.type=org.apache.kafka.connect.transforms.InsertHeader\n\
     transforms.stamp.header=origin\ntransforms.stamp.value.literal=shop\n\
     transforms.stamp.predicate=sample\ntransforms.stamp.negate=true\npredicates=sample\n\
     predicates.sample.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches\n\
     predicates.sample.pattern=.*sample",
    "time.precision.mode=isostring\ntransforms=unwrap\n\
     transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState",
];

struct Source<'a> {
    schema: &'a str,
    script: &'a str,
    execute: &'a dyn Fn(&str),
    /// A connector's own settings, given its name and number.
    connection: &'a dyn Fn(&str, usize) -> String,
}

/// Debezium writes no `cdc-table` header, so both can share a topic.
fn split(records: Vec<Record>) -> (Vec<Record>, Vec<Record>) {
    records
        .into_iter()
        .partition(|record| record.header("cdc-table").is_none())
}

/// Sorts the records by key, since a snapshot's rows come in no certain order.
fn all_comparable(mut records: Vec<Record>) -> Value {
    records.sort_by(|a, b| a.key.cmp(&b.key));
    records.iter().map(comparable).collect()
}

/// Leaves out what may differ.
fn comparable(record: &Record) -> Value {
    let mut value = record
        .value
        .as_ref()
        .map_or(Value::Null, |_| record.value_json());
    if let Some(schema) = value.get_mut("schema") {
        forget_labels(schema);
    }
    let payload = if value.get("payload").is_some() {
        &mut value["payload"]
    } else {
        &mut value
    };
    if payload.get("source").is_some() {
        let is_read = payload["op"] == "r";
        for time in ["ts_ms", "ts_us", "ts_ns"] {
            assert!(payload[time].take().is_i64());
        }
        let source = &mut payload["source"];
        forget_facts(source, &OWN_FACTS);
        if is_read {
            forget_facts(source, &SNAPSHOT_FACTS);
        }
        source["snapshot"] = (source["snapshot"] != "false").into();
    }
    let own_headers = |name: &str| {
        name.starts_with("cdc-") || name == "content-type" || name.contains(".context.")
    };
    let headers = record
        .headers
        .iter()
        .map(|(name, _)| name)
        .filter(|name| !own_headers(name));
    let headers: serde_json::Map<_, _> = headers
        .map(|name| (name.clone(), record.header(name).into()))
        .collect();
    serde_json::json!({"partition": record.partition, "key": record.key_text(), "headers": headers, "value": value})
}

/// Makes null those of the facts that `source` has.
fn forget_facts(source: &mut Value, facts: &[&str]) {
    for fact in facts {
        if let Some(value) = source.get_mut(fact) {
            *value = Value::Null;
        }
    }
}

/// Weir does not list an enum's labels.
fn forget_labels(schema: &mut Value) {
    if schema["name"]
        .as_str()
        .is_some_and(|name| name.starts_with("io.debezium.data.Enum"))
    {
        schema
            .as_object_mut()
            .unwrap()
            .retain(|name, _| !["name", "version", "parameters"].contains(&name.as_str()));
    }
    if let Some(Value::Array(fields)) = schema.get_mut("fields") {
        for field in fields {
            forget_labels(field);
        }
    }
}

fn differences(path: String, debezium: &Value, weir: &Value, found: &mut Vec<String>) {
    match (debezium, weir) {
        (Value::Object(theirs), Value::Object(ours)) if theirs.keys().eq(ours.keys()) => {
            for (name, value) in theirs {
                differences(format!("{path}.{name}"), value, &ours[name], found);
            }
        }
        (Value::Array(theirs), Value::Array(ours)) if theirs.len() == ours.len() => {
            for (index, value) in theirs.iter().enumerate() {
                differences(format!("{path}[{index}]"), value, &ours[index], found);
            }
        }
        _ if debezium == weir => {}
        _ => found.push(format!("{path}: Debezium has {debezium}, Weir has {weir}")),
    }
}

fn compare(source: &Source<'_>) {
    let kafka = Kafka::shared();
    let folder = Workdir::new("connect");
    let rest = Port::reserve();
    let (set_up, changes) = source.script.split_once("-- changes").unwrap();
    (source.execute)(set_up);
    let mut command = connect_worker(&folder, Jvm::Light, kafka, &rest, "");
    let names = SETTINGS.map(|_| unique_name("dbz").replace('-', "_"));
    let topics = |name: &str| TABLES.map(|table| format!("{name}.{}.{table}", source.schema));
    let runtime = Runtime::new();
    for (number, (name, settings)) in names.iter().zip(SETTINGS).enumerate() {
        let text = format!(
            "name={name}\ntopic.prefix={name}\n{}\n{settings}",
            (source.connection)(name, number)
        );
        let file = folder.write(
            &format!("{name}.properties"),
            text.replace("SCHEMA", source.schema),
        );
        command.arg(&file);
        for topic in topics(name) {
            kafka.create_topic(&topic, 3, &[]);
        }
        runtime.write(
            &format!("{name}.toml"),
            import(&runtime, &folder, &file, &[]),
        );
    }
    let mut worker = folder.spawn("Kafka Connect", &mut command);
    let mut catch_up = |key: &str| {
        for name in &names {
            wait_for_debezium(&mut worker, &topics(name)[2], key);
            let own = if source.schema == "public" {
                format!("source.slot=weir_{name}")
            } else {
                "workers=1".into()
            };
            runtime
                .run([
                    "run",
                    &format!("{name}.toml"),
                    "--until-caught-up",
                    "--opt",
                    &own,
                ])
                .expect_success();
        }
    };
    catch_up(r#""id":1"#);
    (source.execute)(changes);
    catch_up(r#""id":99"#);

    let mut found = Vec::new();
    for topic in names.iter().flat_map(|name| topics(name)) {
        // Another partition may still be on its way.
        wait_until("as many records from both", || {
            let (theirs, ours) = split(kafka.records(&topic));
            theirs.len() >= ours.len()
        });
        let (theirs, ours) = split(kafka.records(&topic));
        assert!(theirs.len() >= 3);
        differences(
            topic,
            &all_comparable(theirs),
            &all_comparable(ours),
            &mut found,
        );
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

fn import(runtime: &Runtime, worker: &Workdir, connector: &Path, more: &[&str]) -> String {
    let connector = connector.display().to_string();
    let worker = worker
        .path()
        .join("worker.properties")
        .display()
        .to_string();
    runtime
        .run([&["import", &connector, "--worker", &worker], more].concat())
        .expect_success()
        .stdout
}

fn wait_for_debezium(worker: &mut Process, topic: &str, key: &str) {
    let mut reader = Kafka::shared().reader(topic);
    let is_it =
        |record: &Record| record.header("cdc-table").is_none() && record.key_text().contains(key);
    worker.wait_until(&format!("{key} in {topic}"), || {
        reader.poll().iter().any(is_it)
    });
}

fn postgres_connector(database: &Database, name: &str) -> String {
    format!(
        "connector.class=io.debezium.connector.postgresql.PostgresConnector\nplugin.name=pgoutput\n\
         database.hostname=127.0.0.1\ndatabase.port={}\ndatabase.user=postgres\n\
         database.dbname={}\n\
         slot.name={name}\npublication.name={name}\nschema.include.list=public",
        database.port(),
        database.name()
    )
}

#[test]
fn postgres_records_equal_debeziums() {
    let database = Postgres::shared().database();
    let connection = |name: &str, _| postgres_connector(&database, name);
    let execute = |sql: &str| database.execute(sql);
    compare(&Source {
        schema: "public",
        script: include_str!("postgres.sql"),
        execute: &execute,
        connection: &connection,
    });
}

#[test]
fn mysql_records_equal_debeziums() {
    let server = Mysql::builder(Flavor::Mysql).start();
    let database = server.database_named("shop");
    let connection = |name: &str, number: usize| {
        format!(
            "connector.class=io.debezium.connector.mysql.MySqlConnector\n\
             database.hostname=127.0.0.1\n\
             database.port={}\ndatabase.user=root\ndatabase.password=\ndatabase.ssl.mode=disabled\n\
             database.server.id={}\ndatabase.include.list=shop\ninclude.schema.changes=false\n\
             schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory\n\
             schema.history.internal.file.filename={name}.history",
            database.port(),
            number + 100
        )
    };
    let execute = |sql: &str| database.execute(sql);
    compare(&Source {
        schema: "shop",
        script: include_str!("mysql.sql"),
        execute: &execute,
        connection: &connection,
    });
}

#[test]
fn a_connectors_slot_is_taken_over_with_no_gap_and_no_snapshot() {
    let kafka = Kafka::shared();
    let database = Postgres::shared().database();
    let name = unique_name("dbz");
    let folder = Workdir::new("connect");
    let rest = Port::reserve();
    let topic = format!("{name}.public.t");
    database.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    kafka.create_topic(&topic, 1, &[]);
    let text = format!(
        "name={name}\ntopic.prefix={name}\n{}",
        postgres_connector(&database, &name)
    );
    let file = folder.write("connector.properties", text);
    let mut worker = folder.spawn(
        "Kafka Connect",
        connect_worker(&folder, Jvm::Light, kafka, &rest, "").arg(&file),
    );
    wait_for_debezium(&mut worker, &topic, "1");
    database.execute("INSERT INTO t VALUES (2)");
    wait_for_debezium(&mut worker, &topic, "2");
    worker.terminate();
    database.execute("INSERT INTO t VALUES (3)");

    let runtime = Runtime::new();
    runtime.write("pipeline.toml", import(&runtime, &folder, &file, &[]));
    runtime
        .run(["run", "--until-caught-up"])
        .expect_code(1)
        .expect_log("adopt_slot");
    runtime.write(
        "pipeline.toml",
        import(&runtime, &folder, &file, &["--take-over"]),
    );
    runtime.run(["run", "--until-caught-up"]).expect_success();
    let (_theirs, ours) = split(kafka.records(&topic));
    assert!(
        ours.iter().all(|record| record.value_json()["op"] == "c"),
        "{ours:?}"
    );
    assert_eq!(ours.last().unwrap().key_text(), r#"{"id":3}"#);
}

//! `[output]`, as far as it needs no database.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::X509;
use serde_json::{Value, json};
use weir_tests::Certificate;

use crate::{change, insert, pipeline, run, values_at};

fn insert_and_delete() -> String {
    insert(json!({"id": 1, "name": "a"})) + &change("DELETE", json!({}), json!({"id": 1}))
}

#[test]
fn a_row_goes_out_alone_and_its_delete_as_asked() {
    let row = json!({"id": 1, "name": "a"});
    let flagged = [
        json!({"id": 1, "name": "a", "__deleted": false}),
        json!({"id": 1, "__deleted": true}),
    ];
    for (more, values) in [
        ("", json!([row, null])),
        ("deletes = 'drop'", json!([row])),
        ("deletes = 'flag'", json!(flagged)),
        (
            "deletes = 'flag'\ntombstones = true",
            json!([flagged[0], flagged[1], null]),
        ),
        (
            "deletes = 'drop'\nadd_fields = ['op']",
            json!([{"id": 1, "name": "a", "__op": "c"}]),
        ),
    ] {
        let runtime = pipeline(
            &format!("[output]\nformat = 'row'\n{more}"),
            insert_and_delete(),
        );
        assert_eq!(
            values_at(&run(&runtime, "run").expect_success(), "/value"),
            values,
            "{more}"
        );
    }
}

#[test]
fn a_table_has_its_own_format_and_encodings() {
    let toml = "output.tombstones = true\n\
        table = [{ match = 'other', output = { format = 'debezium', key_encoding = 'string' } }]";
    let input = insert_and_delete() + &insert_and_delete().replace("users", "other");
    let finished = run(&pipeline(toml, input), "run").expect_success();
    assert_eq!(
        values_at(&finished, "/value/operation"),
        json!(["INSERT", "DELETE", null, null, null, null])
    );
    assert_eq!(
        values_at(&finished, "/value/op"),
        json!([null, null, null, "c", "d", null])
    );
    let last = &finished.json_lines()[5];
    assert_eq!(
        [&last["topic"], &last["key"]],
        ["default.other", "Struct{id=1}"]
    );

    let plain = run(
        &pipeline("output.key_encoding = 'string'", insert_and_delete()),
        "run",
    )
    .expect_success();
    assert_eq!(values_at(&plain, "/key"), json!(["1", "1"]));
}

#[test]
fn the_size_limit_and_the_tripwire_hold_in_another_format() {
    let runtime = pipeline(
        "",
        insert(json!({"id": 1, "email": "😀@example.com", "note": "😀@example.com"})),
    );
    run(&runtime, "run --opt max_message_bytes=300").expect_success();
    run(
        &runtime,
        "run --opt max_message_bytes=300 --opt output.format=debezium",
    )
    .expect_code(1)
    .expect_log("over the limit");
    let protected =
        "run --opt output.format=debezium --opt protect=email --transform mask --set columns=email";
    run(&runtime, protected)
        .expect_code(1)
        .expect_log("still in column note");
}

#[test]
fn another_key_encoding_needs_accepting() {
    let runtime = pipeline("state_dir = 'state'", insert(json!({"id": 1})));
    run(&runtime, "run").expect_success();
    runtime.write("in.jsonl", insert(json!({"id": 1})).repeat(2));
    run(&runtime, "run --opt output.key_encoding=string")
        .expect_code(1)
        .expect_log("other keys");
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    for (output, why) in [
        ("value_encoding = 'avro'", "needs a schema registry"),
        ("deletes = 'flag'", "has no effect without format = \"row\""),
        ("time_mode = 'connect'", "has no effect without"),
        (
            "value_encoding = 'json-with-schema'",
            "the source gives no types for users",
        ),
        ("format = 'row'\nadd_fields = ['lsn']", "`lsn` is no fact"),
        (
            "registry = 'http://user:hunter2@host'",
            "`username` and `password` apart",
        ),
        (
            "format = 'row'\n[errors]\non_truncate = 'emit'",
            "cannot show a TRUNCATE",
        ),
    ] {
        let refused = run(
            &pipeline(&format!("[output]\n{output}"), insert_and_delete()),
            "run",
        )
        .expect_code(2)
        .expect_log(why);
        assert!(refused.stdout.is_empty() && !refused.stderr.contains("hunter2"));
    }
}

/// Starts a registry over TLS that is busy at first, and wants the user `a` with the password
/// `secret`. Returns its port.
fn start_registry(certificate: &Certificate) -> u16 {
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_certificate(&X509::from_pem(certificate.pem().as_bytes()).unwrap())
        .unwrap();
    tls.set_private_key(&PKey::private_key_from_pem(certificate.key_pem().as_bytes()).unwrap())
        .unwrap();
    let tls = tls.build();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for (count, mut stream) in listener
            .incoming()
            .filter_map(|stream| tls.accept(stream.ok()?).ok())
            .enumerate()
        {
            let lines = BufReader::new(Read::by_ref(&mut stream))
                .lines()
                .map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let status = if count == 0 {
                503
            } else if head.contains("Basic YTpzZWNyZXQ=") {
                200
            } else {
                401
            };
            let schema =
                json!({"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]});
            let body = json!({"id": 258, "schema": schema.to_string()}).to_string();
            let _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    port
}

#[test]
fn the_registry_is_verified_logged_in_to_and_retried() {
    let authority = Certificate::authority("registries");
    let url = format!(
        "https://localhost:{}",
        start_registry(&authority.issue("localhost"))
    );
    let registry = format!(
        "registry = {{ url = '{url}', schemas = 'latest', username = 'a', password = 'secret' }}"
    );
    let runtime = pipeline(
        &format!("[output]\nkey_encoding = 'avro'\n{registry}"),
        insert(json!({"id": -2})),
    );
    runtime.write("ca.pem", authority.pem());
    run(&runtime, "run").expect_code(1).expect_log("ssl_ca_pem");
    let trusting = "run --opt output.registry.ssl_ca_pem=${file:ca.pem}";
    assert_eq!(
        values_at(&run(&runtime, trusting).expect_success(), "/key"),
        Value::from(["\0\0\0\u{1}\u{2}\u{3}"])
    );
    run(
        &runtime,
        &format!("{trusting} --opt output.registry.password=wrong"),
    )
    .expect_code(1)
    .expect_log("answered 401");
}

//! `runtime snapshot` on a pipeline of this machine.

use std::fs;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};

use serde_json::{Value, json};

use super::shop::{MANY, SLOW, Shop, each};

#[test]
fn a_running_pipeline_publishes_a_table_again_whole_or_in_part() {
    let shop = Shop::with_rows(20);
    let weir = shop.start();
    assert_eq!(
        shop.snapshot(&["orders", "--wait"]),
        "the snapshot of public.orders is requested\n\
         the snapshot of public.orders is done: 20 rows\n"
    );
    assert_eq!(shop.reads(), each(1..=20, 1));

    let condition = "total > 15 AND id <> 'ada@example.com'";
    let by_name = ["--name", &shop.name, "--state-dir", ".weir"];
    shop.snapshot(&[&["public.*", "--wait", "--where", condition], &by_name[..]].concat());
    let mut expected = each(1..=15, 1);
    expected.extend(each(16..=20, 2));
    assert_eq!(shop.reads(), expected);

    shop.refused(&["ordres"], 2, "did you mean `public.orders`?");
    let wrong = shop.start_snapshot(&["orders", "--where", "total = 'ada@example.com'"]);
    let wrong = wrong.wait();
    assert!(!wrong.status.success());
    // This one passes the check, and fails at a row.
    let failing = ["orders", "--wait", "--where", "(id || 'ada@')::int > 0"];
    let failed = shop.refused(&failing, 1, "the snapshot of public.orders has failed");

    let log = weir.terminate().expect_success().stderr;
    assert!(!log.contains("needs repair"), "{log}");
    for text in [log, wrong.stderr, failed.stderr, shop.state()] {
        assert!(!text.contains("ada@"), "{text}");
    }
}

#[test]
fn an_unfinished_snapshot_is_not_started_over_and_whoever_waits_hears_of_a_cancel() {
    let shop = Shop::with_rows(MANY);
    shop.configure(SLOW, "");
    let mut weir = shop.start();
    shop.snapshot(&["orders"]);
    weir.wait_for_log("taking a snapshot of public.orders");

    let mut waiter = shop.start_snapshot(&["orders", "--wait"]);
    waiter.wait_for_output("is under way already");
    let other = ["orders", "--where", "total > 1"];
    shop.refused(&other, 1, "has an unfinished snapshot of all its rows")
        .expect_log("--cancel");
    assert_eq!(weir.stderr().matches("taking a snapshot").count(), 1);

    assert_eq!(
        shop.snapshot(&["orders", "--cancel"]),
        "the snapshot of public.orders is cancelled\n"
    );
    waiter.wait().expect_code(1).expect_log("was cancelled");
    let again = shop.snapshot(&["orders", "--cancel"]);
    assert!(again.contains("no unfinished snapshot"), "{again}");

    let mut waiter = shop.start_snapshot(&["orders", "--wait"]);
    waiter.wait_for_output("is requested");
    weir.terminate().expect_success();
    let stopped = waiter.wait().expect_code(1);
    stopped.expect_log("the snapshot goes on at its next start");
}

#[test]
fn a_request_waits_for_the_next_start_if_the_pipeline_stops_before_it_answers() {
    let shop = Shop::with_rows(20);
    shop.catch_up();
    let socket = shop
        .runtime
        .path()
        .join(format!(".weir/{}.sock", shop.name));
    let ending_pipeline = UnixListener::bind(socket).unwrap();
    let command = shop.start_snapshot(&["orders"]);
    drop(ending_pipeline.accept().unwrap());
    drop(ending_pipeline);

    let answer = command.wait().expect_success().stdout;
    assert!(answer.contains("waits for its next start"), "{answer}");
    shop.catch_up();
    assert_eq!(shop.reads(), each(1..=20, 1));
}

#[test]
fn a_request_waits_for_the_next_start_and_is_carried_out_once() {
    let shop = Shop::with_rows(20);
    shop.refused(&["orders"], 1, "has no checkpoint");
    shop.catch_up();
    shop.refused(&["ordres"], 2, "did you mean `public.orders`?");

    let mut waiter = shop.start_snapshot(&["orders", "--where", "total <= 5", "--wait"]);
    waiter.wait_for_output("the request waits for its next start");
    let path = shop.runtime.path();
    let path = path.join(format!(".weir/{}.requests", shop.name));
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let requests = fs::read(&path).unwrap();
    shop.catch_up();
    assert!(waiter.wait().expect_success().stdout.contains("is done"));
    assert!(!path.exists());

    // A crash can leave the file behind after the checkpoint has taken its request.
    fs::write(&path, requests).unwrap();
    shop.catch_up();
    assert_eq!(shop.reads(), each(1..=5, 1));

    shop.snapshot(&["orders"]);
    shop.snapshot(&["orders", "--cancel"]);
    shop.catch_up();
    assert_eq!(shop.reads(), each(1..=5, 1));

    shop.snapshot(&["orders"]);
    shop.runtime.run(["remove"]).expect_success();
    assert!(!path.exists());
}

#[test]
fn a_silent_caller_holds_up_no_one_and_the_first_release_can_still_reload() {
    let shop = Shop::with_rows(1);
    let weir = shop.start();
    let folder = shop.runtime.path();
    let socket = folder.join(format!(".weir/{}.sock", shop.name));
    let mut silent = UnixStream::connect(socket).unwrap();
    shop.snapshot(&["orders", "--cancel"]);

    // Had the other caller been made to wait for this one, this one would have been hung up on.
    let flags = json!({
        "folder": folder, "file": "pipeline.toml", "name": null, "source": null, "tables": [],
        "key": [], "transforms": [], "kafka": null, "opts": [], "state_dir": null,
    });
    let reload = json!({"version": 1, "flags": flags, "accept_change": false});
    silent.write_all(reload.to_string().as_bytes()).unwrap();
    silent.shutdown(Shutdown::Write).unwrap();
    let mut answer = String::new();
    silent.read_to_string(&mut answer).unwrap();
    let answer: Value = answer.parse().unwrap();
    assert!(answer["swapped"].is_string(), "{answer}");
    weir.terminate().expect_success();
}

//! What a snapshot leaves behind if it is given up.

use super::shop::{MANY, SLOW, Shop};

const REPORT: &str = "table public.orders needs repair: its snapshot was cancelled";

#[track_caller]
fn expect_answer(shop: &Shop, arguments: &[&str], text: &str) {
    let answer = shop.snapshot(arguments);
    assert!(answer.contains(text), "{answer}");
}

#[test]
fn a_cancelled_first_snapshot_leaves_a_report_and_so_does_the_one_that_was_mending_it() {
    let shop = Shop::with_rows(MANY);
    shop.configure(
        &format!("{SLOW}\nfirst_snapshot = 'beside-stream'"),
        "[[table]]\nmatch = 'public.orders'\nsnapshot_mode = 'initial'",
    );
    let cancel = ["orders", "--cancel"];
    let mut weir = shop.start();
    weir.wait_for_log("taking a snapshot of public.orders");
    expect_answer(&shop, &cancel, "leaves rows missing");
    weir.wait_for_log(REPORT);

    expect_answer(&shop, &["orders", "--where", "total > 1"], "repair stays");
    expect_answer(&shop, &cancel, "repair stays");

    shop.snapshot(&["orders"]);
    weir.wait_until("the snapshot to clear the report", || {
        !shop.state().contains("its snapshot was cancelled")
    });
    expect_answer(&shop, &cancel, "leaves rows missing");
    assert!(shop.runtime.run(["check"]).stdout.contains(REPORT));
    expect_answer(&shop, &cancel, "is dismissed");
}

#[test]
fn the_cancelled_snapshot_of_an_attached_partition_leaves_a_report() {
    let shop = Shop::with_rows(1);
    shop.database.execute(&format!(
        "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE SCHEMA staging;
         CREATE TABLE staging.part (id int PRIMARY KEY);
         INSERT INTO staging.part SELECT generate_series(1, {MANY})"
    ));
    shop.configure(SLOW, "");
    shop.catch_up();
    shop.database
        .execute("ALTER TABLE parts ATTACH PARTITION staging.part FOR VALUES FROM (0) TO (9999)");
    let mut weir = shop.start();
    weir.wait_for_log("snapshot of public.parts");
    expect_answer(&shop, &["parts", "--cancel"], "leaves rows missing");
    weir.wait_for_log("table public.parts needs repair");
}

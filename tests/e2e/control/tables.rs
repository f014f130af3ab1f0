//! Tables that need repair, are skipped or have been dropped.

use std::env;
use std::process::Command;

use weir_tests::{Runtime, http_get};

use super::shop::{Shop, each};

#[test]
fn the_snapshot_that_mends_a_table_takes_the_place_of_one_with_a_condition() {
    let shop = Shop::with_rows(3);
    shop.catch_up();
    shop.database
        .execute("ALTER TABLE orders ADD COLUMN paid bool DEFAULT true");
    shop.catch_up().expect_log("needs repair");
    shop.snapshot(&["orders", "--where", "total = 1"]);
    shop.snapshot(&["orders"]);
    shop.catch_up();
    assert!(!shop.runtime.run(["check"]).stdout.contains("needs repair"));
}

#[test]
fn the_help_line_of_a_repair_mends_it_and_the_gauges_follow() {
    let shop = Shop::with_rows(3);
    shop.database.execute("CREATE TABLE keyless (n int)");
    shop.configure("on_unusable = 'skip'", "[metrics]\nlisten = '127.0.0.1:0'");
    shop.catch_up();
    shop.database.execute(
        "ALTER TABLE orders ADD COLUMN paid bool DEFAULT true;
         UPDATE orders SET total = total WHERE total = 1",
    );
    let warning = "table public.orders needs repair";
    shop.catch_up().expect_log(warning);
    assert!(shop.runtime.run(["check"]).stdout.contains(warning));

    let mut weir = shop.start();
    weir.wait_for_log(warning);
    let line = weir.wait_for_log("metrics are at ");
    let (_, url) = line.split_once("metrics are at ").unwrap();
    let has_gauge = |name: &str, table: &str| {
        let sample = format!(
            r#"weir_{name}{{pipeline="{}",table="{table}"}} 1"#,
            shop.name
        );
        http_get(url).unwrap().contains(&sample)
    };
    weir.wait_until("the gauges", || {
        has_gauge("table_needs_repair", "public.orders")
            && has_gauge("table_skipped", "public.keyless")
    });

    let help = weir.wait_for_log("help: run `runtime snapshot");
    let command = help.split('`').nth(1).unwrap();
    let binary = Runtime::binary();
    let path = format!(
        "{}:{}",
        binary.parent().unwrap().display(),
        env::var("PATH").unwrap()
    );
    let mut shell = Command::new("sh");
    shell
        .env("PATH", path)
        .args(["-c", &format!("cd / && {command} --wait")]);
    shop.runtime
        .folder()
        .spawn("sh", &mut shell)
        .wait()
        .expect_success();
    assert_eq!(shop.reads(), each(1..=3, 1));
    assert!(!has_gauge("table_needs_repair", "public.orders"));
    assert_eq!(weir.terminate().stderr.matches(warning).count(), 1);
}

#[test]
fn a_request_for_a_table_that_is_skipped_or_excluded_is_told_why() {
    let shop = Shop::with_rows(1);
    shop.database
        .execute("CREATE TABLE keyless (n int); CREATE TABLE audit_log (id int PRIMARY KEY)");
    shop.configure("on_unusable = 'skip'\nexclude = ['public.audit_*']", "");
    let _weir = shop.start();
    shop.refused(&["keyless"], 2, "table public.keyless is not captured")
        .expect_log("no primary key");
    for name in ["audit_log", "public.audit_log"] {
        shop.refused(&[name], 2, "`exclude` in [source] has `public.audit_*`");
    }
}

#[test]
fn settings_for_a_table_that_is_dropped_skipped_or_yet_to_come_refuse_no_start() {
    let shop = Shop::with_rows(1);
    shop.database
        .execute("CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE keyless (n int)");
    let entries = "[[table]]\nmatch = ['public.old', 'public.keyless']\n\
        errors = { on_truncate = 'skip' }\n\
        [[table]]\nmatch = 'public.log_*'\nappend_only = true\n";
    shop.configure("on_unusable = 'skip'", entries);
    shop.catch_up()
        .expect_log("`public.log_*` matches no table that is captured at present");
    shop.database.execute("DROP TABLE old");
    // The second start comes after the checkpoint has let go of the table.
    for _ in 0..2 {
        shop.catch_up().expect_log("`public.old` matches no table");
    }

    shop.configure(
        "on_unusable = 'skip'",
        &entries.replace("public.old", "public.odl"),
    );
    let refused = shop
        .runtime
        .run(["run", "--until-caught-up"])
        .expect_code(2);
    refused.expect_log("`public.odl` matches none of the source's tables");
}

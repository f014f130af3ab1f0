//! The pipeline's place in the log, and logs that are purged, damaged or another server's.

use std::fs;
use std::path::{Path, PathBuf};

use weir_tests::{Flavor, Mysql, Proxy, wait_until};

use super::rig::{FLAVORS, NOTHING, NUMBERS, Rig, briefs, own_servers};

const NOTE: &str =
    "CREATE TABLE note(id int PRIMARY KEY, body varchar(20)); CREATE TABLE other LIKE note;";

fn last_file(rig: &Rig) -> String {
    rig.db
        .rows("SHOW BINARY LOGS")
        .pop()
        .unwrap()
        .remove(0)
        .unwrap()
}

/// A server keeps a file for as long as a reader or its own recovery may need it.
fn purge(rig: &Rig) {
    wait_until("the old files to go", || {
        rig.db
            .execute(&format!("PURGE BINARY LOGS TO '{}'", last_file(rig)));
        rig.db.rows("SHOW BINARY LOGS").len() == 1
    });
}

#[test]
fn an_idle_table_keeps_up_with_the_log_and_a_log_that_is_gone_stops_the_run() {
    for server in own_servers() {
        let rig = Rig::at(&server, NOTE, &["note"]);
        let mut running = rig.follow();
        rig.db.execute(
            "FLUSH BINARY LOGS; INSERT INTO other VALUES (1, ''); FLUSH BINARY LOGS; \
            DELETE FROM other",
        );
        let file = last_file(&rig);
        running.wait_until("the checkpoint to move on", || {
            rig.checkpoint().contains(&file)
        });
        running.kill();
        purge(&rig);
        assert_eq!(rig.after("INSERT INTO note VALUES (1, '')").len(), 1);

        rig.db.execute(
            "INSERT INTO note VALUES (2, ''); FLUSH BINARY LOGS; INSERT INTO note VALUES (3, '')",
        );
        purge(&rig);
        rig.command("check", &[]).expect_code(1);
        assert_eq!(rig.refuses(&["a new snapshot is needed"]).stdout, "");
        rig.command("remove", &[]).expect_success();
        assert_eq!(rig.catch_up().len(), 3);

        // A log that starts anew, and grows past the checkpoint in a file of the same name.
        let reset = if rig.is_mariadb() || server.version() < (8, 2, 0) {
            "RESET MASTER"
        } else {
            "RESET BINARY LOGS AND GTIDS"
        };
        rig.db.execute(reset);
        assert_eq!(rig.refuses(&["a new snapshot is needed"]).stdout, "");
        rig.command("remove", &[]).expect_success();
        rig.catch_up();
        assert_eq!(rig.after("DELETE FROM note").len(), 3);
        let made = rig.db.value("SELECT UNIX_TIMESTAMP()");
        wait_until("the next second", || {
            rig.db.value("SELECT UNIX_TIMESTAMP()") != made
        });
        rig.db.execute(&format!(
            "{reset}; INSERT INTO note VALUES (1, ''), (2, ''), (3, ''); \
            DELETE FROM note; INSERT INTO note VALUES (4, '')"
        ));
        assert_eq!(rig.refuses(&["a new snapshot is needed"]).stdout, "");
    }
}

#[test]
fn a_checkpoint_of_another_server_is_refused() {
    for flavor in FLAVORS {
        let mut rig = Rig::shared(flavor, NOTE, &["note"]);
        rig.catch_up();
        let stranger = Mysql::builder(flavor).start();
        let other_flavor = match flavor {
            Flavor::Mysql => Flavor::Mariadb,
            Flavor::Mariadb => Flavor::Mysql,
        };
        for server in [&stranger, Mysql::shared(other_flavor)] {
            let twin = server.database_named(rig.db.name());
            twin.execute(NOTE);
            rig.url = twin.url();
            rig.refuses(&["belongs to another source"]);
        }
    }
}

#[test]
fn a_reader_that_is_displaced_by_one_with_its_id_stops_but_a_check_or_trial_displaces_none() {
    for mut rig in Rig::each(NOTE, &["note"]) {
        let mut first = rig.opt("source.server_id=5").follow();
        rig.command("check", &[]).expect_success();
        rig.state = None;
        let mut trial = rig.follow();
        rig.db.execute("INSERT INTO note VALUES (1, 'both')");
        trial.wait_for_output("both");
        first.wait_for_output("both");
        rig.state = Some("second");
        let mut second = rig.follow();
        first
            .wait()
            .expect_code(1)
            .expect_log("server id")
            .expect_log("displaced");
        assert!(second.is_running());
    }
}

#[test]
fn a_pipeline_keeps_its_server_id_and_another_has_its_own() {
    let mut rig = Rig::shared(Flavor::Mysql, NOTE, &["note"]);
    let id = |rig: &Rig| {
        let line = rig.follow().wait_for_log("as server");
        let (_, id) = line.rsplit_once("as server").unwrap();
        id.to_owned()
    };
    let first = id(&rig);
    assert_eq!(id(&rig), first);
    rig.state = Some("second");
    assert_ne!(id(&rig), first);
}

#[test]
fn a_silent_connection_is_replaced_and_nothing_is_repeated() {
    for mut rig in Rig::each(NOTE, &["note"]) {
        let proxy = Proxy::start(rig.db.port());
        rig.url = format!("mysql://root@{proxy}/{}", rig.db.name());
        let mut running = rig.opt("source.stall_timeout=2s").follow();
        for (id, fault) in (1..).zip([|_: &Proxy| (), Proxy::strand, Proxy::cut]) {
            fault(&proxy);
            rig.db
                .execute(&format!("INSERT INTO note VALUES ({id}, 'row {id}')"));
            running.wait_for_output(&format!("row {id}"));
        }
        assert_eq!(
            briefs(
                &running
                    .terminate()
                    .expect_success()
                    .expect_log("trying again")
                    .stdout
            )
            .len(),
            3
        );
    }
}

#[test]
fn gtids_may_have_tags_or_domains_and_be_switched_on_and_off() {
    let insert = |id: u32| format!("INSERT INTO note VALUES ({id}, '');");
    let rig = Rig::shared(Flavor::Mariadb, NOTE, &["note"]);
    rig.catch_up();
    assert_eq!(
        rig.after(&format!(
            "SET gtid_domain_id = 9; {} SET gtid_domain_id = 0; {}",
            insert(1),
            insert(2)
        ))
        .len(),
        2
    );
    assert_eq!(rig.after(&insert(3)).len(), 1);

    let server = Mysql::builder(Flavor::Mysql).start();
    let rig = Rig::at(&server, NOTE, &["note"]);
    rig.catch_up();
    let tags = [
        "AUTOMATIC:batch",
        "AUTOMATIC:the_longest_tag_has_32_letters__",
    ]
    .map(|next| format!("SET gtid_next = '{next}';"));
    let modes = [
        "ON_PERMISSIVE",
        "OFF_PERMISSIVE",
        "OFF",
        "OFF_PERMISSIVE",
        "ON_PERMISSIVE",
        "ON",
        "ON",
    ];
    let mut settings = Vec::new();
    if server.version() >= (8, 3, 0) {
        settings.extend(tags);
    }
    settings.extend(modes.map(|mode| format!("SET GLOBAL gtid_mode = {mode};")));
    for (id, setting) in (1..).zip(settings) {
        assert_eq!(
            rig.after(&format!("{setting} {}", insert(id))),
            [format!(r#"INSERT {{"id":{id},"body":""}}"#)],
            "{setting}"
        );
    }
    assert_eq!(rig.catch_up(), NOTHING);
}

#[test]
fn rows_that_were_logged_without_names_stop_the_run_until_they_are_read_again() {
    for (flavor, metadata) in [(Flavor::Mysql, "MINIMAL"), (Flavor::Mariadb, "NO_LOG")] {
        let server = Mysql::builder(flavor).start();
        let rig = Rig::at(&server, NOTE, &["note"]);
        rig.catch_up();
        let unnamed = |sql| {
            format!(
                "SET GLOBAL binlog_row_metadata = {metadata}; {sql}; \
                 SET GLOBAL binlog_row_metadata = FULL"
            )
        };
        assert_eq!(
            rig.after(&unnamed("INSERT INTO other VALUES (1, '')")),
            NOTHING
        );
        rig.db.execute(&unnamed("INSERT INTO note VALUES (1, '')"));
        rig.refuses(&[&rig.full_name("note"), "binlog_row_metadata"]);
        assert_eq!(rig.read_again("note"), [r#"READ {"id":1,"body":""}"#]);
    }
}

/// Where a row is in a finished file of the log.
struct LoggedRow {
    file: PathBuf,
    event_offset: usize,
    text_offset: usize,
}

impl LoggedRow {
    fn overwrite_first_letter(&self, letter: u8) {
        overwrite(&self.file, self.text_offset, letter);
    }

    fn overwrite_text_length(&self, length: u8) {
        overwrite(&self.file, self.text_offset - 1, length);
    }

    /// An event's type follows its timestamp of four bytes.
    fn overwrite_event_type(&self, event_type: u8) {
        overwrite(&self.file, self.event_offset + 4, event_type);
    }
}

/// Logs one row whose text is `precious`, in a file of its own.
fn log_row(server: &Mysql, rig: &Rig, id: u32) -> LoggedRow {
    rig.db.execute(&format!(
        "FLUSH BINARY LOGS; INSERT INTO note VALUES ({id}, 'precious')"
    ));
    let name = last_file(rig);
    rig.db.execute("FLUSH BINARY LOGS");
    let listed = rig.db.rows(&format!("SHOW BINLOG EVENTS IN '{name}'"));
    let event = listed.iter().find(|row| {
        row[2]
            .as_ref()
            .is_some_and(|kind| kind.starts_with("Write_rows"))
    });
    let file = server.data().join(name);
    let text_offset = fs::read(&file)
        .unwrap()
        .windows(8)
        .rposition(|bytes| bytes == b"precious")
        .unwrap();
    let event_offset = event.unwrap()[1].as_ref().unwrap().parse().unwrap();
    LoggedRow {
        file,
        event_offset,
        text_offset,
    }
}

fn overwrite(file: &Path, offset: usize, byte: u8) {
    let file = fs::OpenOptions::new().write(true).open(file).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, &[byte], offset as u64).unwrap();
}

#[test]
fn a_damaged_or_unknown_event_is_never_published_or_skipped() {
    for flavor in FLAVORS {
        let server = Mysql::builder(flavor).start();
        let rig = Rig::at(&server, NOTE, &["note"]);
        rig.catch_up();
        let row = log_row(&server, &rig, 1);
        row.overwrite_first_letter(b'P');
        let mut running = rig.start();
        running.wait_for_log("does not match its checksum");
        row.overwrite_first_letter(b'p');
        running.wait_for_output("precious");
        assert_eq!(
            briefs(&running.terminate().expect_success().stdout).len(),
            1
        );

        rig.db.execute("SET GLOBAL binlog_checksum = NONE");
        let row = log_row(&server, &rig, 2);
        row.overwrite_text_length(200);
        assert_eq!(
            rig.refuses(&[&rig.full_name("note"), "does not fit its table map"])
                .stdout,
            ""
        );
        row.overwrite_text_length(8);
        assert_eq!(rig.catch_up().len(), 1);

        // No server of today writes rows as type 20.
        let row = log_row(&server, &rig, 3);
        row.overwrite_event_type(20);
        assert_eq!(rig.pass_over(&rig.refuses(&["event of type 20"])), NOTHING);
    }
}

#[test]
fn a_transaction_that_crosses_4_gib_of_a_file_is_resumed_at_its_row() {
    let server = Mysql::builder(Flavor::Mysql)
        .setting("gtid_mode", "OFF")
        .setting("binlog_checksum", "NONE")
        .start();
    let schema = format!("{NOTE} {NUMBERS} CREATE TABLE slab(b longblob) ENGINE = BLACKHOLE");
    let mut rig = Rig::at(&server, &schema, &["note"]);
    rig.catch_up();
    rig.db.execute(
        "BEGIN; INSERT INTO note VALUES (1, ''); \
         INSERT INTO slab SELECT REPEAT('x', 4400000) FROM numbers;
         INSERT INTO note VALUES (2, ''); UPDATE note SET id = 3 WHERE id = 2; COMMIT; \
             INSERT INTO note VALUES (4, '')",
    );
    let sizes = rig.db.rows("SHOW BINARY LOGS");
    assert!(
        sizes
            .iter()
            .any(|file| file[1].as_ref().unwrap().parse::<u64>().unwrap() > 1 << 32),
        "{sizes:?}"
    );
    assert_eq!(briefs(&rig.refuses(&["on_key_change"]).stdout).len(), 2);
    assert_eq!(rig.opt("errors.on_key_change=split").catch_up().len(), 3);
    assert_eq!(rig.catch_up(), NOTHING);
}

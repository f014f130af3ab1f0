//! A schema as Rails makes it, captured whole, through a series of its migrations.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use weir_tests::{Database, Postgres, Process, Runtime, unique_name};

use crate::source::{events, while_repeating};

const SCHEMA: &str = "
    CREATE TABLE schema_migrations (version varchar PRIMARY KEY);
    CREATE TABLE ar_internal_metadata (key varchar PRIMARY KEY, value varchar);
    CREATE TABLE users (id bigserial PRIMARY KEY, name varchar NOT NULL, logins int, fax varchar);
    CREATE TABLE roles (id bigserial PRIMARY KEY, title varchar);
    CREATE TABLE roles_users (role_id bigint NOT NULL, user_id bigint NOT NULL);
    CREATE UNIQUE INDEX index_roles_users ON roles_users (role_id, user_id);
    CREATE TABLE pages_users (page_id bigint NOT NULL, user_id bigint NOT NULL);
    CREATE TABLE audits (id bigserial, year int, action varchar, PRIMARY KEY (id, year))
        PARTITION BY LIST (year);
    CREATE TABLE audits_2030 PARTITION OF audits FOR VALUES IN (2030);
    CREATE TABLE drafts (id bigserial PRIMARY KEY, body text);

    INSERT INTO schema_migrations VALUES ('0');
    INSERT INTO ar_internal_metadata VALUES ('environment', 'production');
    INSERT INTO users (name, logins, fax) VALUES ('ann', 0, '1'), ('bob', 0, '2');
    INSERT INTO roles (title) VALUES ('admin'), ('guest');
    INSERT INTO drafts (body) VALUES ('one');

    -- All that the operator does to the database, as the refusal of the table advises.
    ALTER TABLE roles_users REPLICA IDENTITY USING INDEX index_roles_users;";

const TABLE_SETTINGS: &str = r#"
[errors]
on_key_change = "split"

[[table]]
match = "public.roles_users"
key = ["role_id", "user_id"]

[[table]]
match = "public.pages_users"
append_only = true
"#;

/// Each is named as Rails names it.
const MIGRATIONS: [(&str, &str); 13] = [
    ("add_column", "ALTER TABLE users ADD email varchar"),
    ("add_index", "CREATE UNIQUE INDEX ON users (email)"),
    (
        "create_table",
        "CREATE TABLE posts (id bigserial PRIMARY KEY, user_id bigint REFERENCES users, body text);
         INSERT INTO posts (user_id, body) VALUES (1, 'hello')",
    ),
    (
        "create_join_table",
        "CREATE TABLE posts_tags (post_id bigint NOT NULL, tag_id bigint NOT NULL);
         INSERT INTO posts_tags VALUES (1, 1), (1, 2), (1, 3)",
    ),
    (
        "update_all, on the join table",
        "UPDATE posts_tags SET tag_id = 4 WHERE tag_id = 1; DELETE FROM posts_tags WHERE tag_id = 2",
    ),
    (
        "add_column with a default",
        "ALTER TABLE roles ADD active boolean NOT NULL DEFAULT true",
    ),
    (
        "rename_column",
        "ALTER TABLE users RENAME name TO full_name; UPDATE users SET full_name = upper(full_name)",
    ),
    ("remove_column", "ALTER TABLE users DROP fax"),
    ("change_column", "ALTER TABLE posts ALTER body TYPE varchar"),
    (
        "create_list_partition_of",
        "CREATE TABLE audits_2031 PARTITION OF audits FOR VALUES IN (2031);
         INSERT INTO audits (year, action) VALUES (2031, 'new year')",
    ),
    (
        "add_column :primary_key",
        "ALTER TABLE posts_tags ADD id bigserial PRIMARY KEY",
    ),
    (
        "rename_table",
        "ALTER TABLE posts RENAME TO articles; ALTER INDEX posts_pkey RENAME TO articles_pkey;
         ALTER SEQUENCE posts_id_seq RENAME TO articles_id_seq;
         INSERT INTO articles (user_id, body) VALUES (2, 'again')",
    ),
    ("drop_table", "DROP TABLE drafts"),
];

const TABLES_AT_THE_END: [&str; 9] = [
    "schema_migrations",
    "ar_internal_metadata",
    "users",
    "roles",
    "roles_users",
    "pages_users",
    "audits",
    "articles",
    "posts_tags",
];

#[test]
fn a_rails_schema_survives_its_migrations_with_no_restart() {
    let db = Postgres::shared().database();
    db.execute(SCHEMA);
    let runtime = Runtime::new();
    let head = format!(
        "name = '{}'\nstate_dir = 'state'\n[source]\nurl = '{}'\ntables = ['public.*']\n",
        unique_name("rails"),
        db.url()
    );
    runtime.write("pipeline.toml", head + TABLE_SETTINGS);
    let mut process = runtime.start(["run"]);
    process.wait_for_output("production");

    let mut session = db.connect();
    let serve_request = |turn: usize| {
        for sql in requests(turn) {
            let outcome = session.batch_execute(&sql);
            outcome.unwrap_or_else(|error| panic!("the application failed: {sql}: {error:?}"));
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    };
    while_repeating(serve_request, || {
        for (number, (name, sql)) in MIGRATIONS.into_iter().enumerate() {
            let version = format!("2031{number:02} {name}");
            db.execute(&format!(
                "BEGIN; {sql}; INSERT INTO schema_migrations VALUES ('{version}'); COMMIT"
            ));
            process.wait_for_output(&version);
            if name == "create_join_table" {
                process.wait_for_log("table public.posts_tags is not captured");
            }
        }
        process.wait_for_log("table public.roles needs repair");
        process.wait_for_log("runtime snapshot public.roles");
        runtime
            .run(["snapshot", "public.roles", "--wait"])
            .expect_success();
    });

    for table in TABLES_AT_THE_END {
        wait_until_mirrored(&db, &mut process, table);
    }
    // Even a statement that breaks the promise of `append_only` must not fail.
    db.execute("UPDATE pages_users SET page_id = 0; DELETE FROM pages_users");
    process.wait_for_log("table public.pages_users needs repair");

    let finished = process.terminate().expect_success();
    assert_eq!(finished.stderr.matches("needs repair").count(), 2);
}

/// Returns what the application runs to serve one request.
fn requests(turn: usize) -> [String; 7] {
    [
        format!("UPDATE users SET logins = {turn} WHERE id = 1"),
        format!("INSERT INTO roles_users VALUES (1, {turn})"),
        format!("UPDATE roles_users SET role_id = 2 WHERE user_id = {turn} - 1"),
        format!("DELETE FROM roles_users WHERE user_id = {turn} - 3"),
        format!("INSERT INTO pages_users VALUES ({turn}, 1)"),
        format!("INSERT INTO audits (year, action) VALUES (2030, 'request {turn}')"),
        format!(
            "DELETE FROM audits WHERE year = 2030 AND action = 'request {}'",
            turn / 2
        ),
    ]
}

fn wait_until_mirrored(db: &Database, process: &mut Process, table: &str) {
    let sql = format!("SELECT to_json(t) FROM {table} t");
    let stored: Vec<_> = db.rows(&sql).into_iter().flatten().flatten().collect();
    let stored: Vec<_> = stored.iter().map(|row| object(row)).collect();
    weir_tests::wait_until(&format!("{table} to equal its records"), || {
        assert!(process.is_running(), "the pipeline has stopped");
        let merged = merge(&process.stdout(), &format!("public.{table}"));
        let is_published = |row: &Map<String, Value>| {
            // A record can lack a column that was added later, or have one that was dropped.
            merged.iter().any(|merged| {
                let mut columns = row.iter();
                columns.all(|(name, value)| merged.get(name).unwrap_or(&Value::Null) == value)
            })
        };
        merged.len() == stored.len() && stored.iter().all(is_published)
    });
}

/// Merges each key's records in order. A record with no key stands for itself.
fn merge(output: &str, table: &str) -> Vec<Map<String, Value>> {
    let mut rows: BTreeMap<String, Map<String, Value>> = BTreeMap::new();
    for event in events(output) {
        if event.table != table {
            continue;
        }
        let key = match event.key.as_str() {
            "null" => event.data.clone(),
            _ => event.key,
        };
        if event.operation == "DELETE" {
            rows.remove(&key);
        } else {
            rows.entry(key).or_default().extend(object(&event.data));
        }
    }
    rows.into_values().collect()
}

fn object(json: &str) -> Map<String, Value> {
    serde_json::from_str(json).expect("a row is an object")
}

//! Throwaway PostgreSQL servers. `WEIR_TEST_POSTGRES` chooses the major version.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use postgres::{Client, NoTls, SimpleQueryMessage};
use rustix::process::{Signal, geteuid};

use crate::shared::Shared;
use crate::{Port, Process, Workdir, installed, unique_name};

const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
max_connections = 200
max_replication_slots = 200
max_wal_senders = 50
fsync = off
";

#[derive(Default)]
pub struct PostgresBuilder {
    settings: String,
    hba: String,
    files: Vec<(String, Vec<u8>)>,
}

impl PostgresBuilder {
    /// Adds a line to `postgresql.conf`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings += &format!(
            "{name} = '{}'\n",
            value.replace('\\', "\\\\").replace('\'', "''")
        );
        self
    }

    /// Adds a line to `pg_hba.conf`. It applies to any role but `postgres`, ahead of a last line that trusts everyone.
    pub fn hba(mut self, line: &str) -> Self {
        self.hba += &format!("{line}\n");
        self
    }

    /// Puts a file, such as `server.key`, in the data folder, readable by the server alone.
    pub fn file(mut self, name: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.to_owned(), contents.into()));
        self
    }

    pub fn start(self) -> Postgres {
        let server = Postgres {
            folder: Workdir::new("postgres"),
            port: Port::reserve(),
            process: Mutex::new(None),
        };
        hand_over(server.folder.path(), 0o700);
        let mut initdb = unprivileged("initdb");
        initdb.args([
            "--pgdata=data",
            "--username=postgres",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        ]);
        server
            .folder
            .spawn("initdb", &mut initdb)
            .wait()
            .expect_success();

        let settings = format!("{SETTINGS}port = {}\n{}", server.port(), self.settings);
        let hba = format!(
            "host all postgres 127.0.0.1/32 trust\n{}host all,replication all 127.0.0.1/32 trust\n",
            self.hba
        );
        let configuration = [
            ("postgresql.conf".into(), settings.into()),
            ("pg_hba.conf".into(), hba.into()),
        ];
        for (name, contents) in self.files.into_iter().chain(configuration) {
            hand_over(
                &server.folder.write(&format!("data/{name}"), contents),
                0o600,
            );
        }
        server.start();
        server
    }
}

/// A server whose superuser `postgres` needs no password.
pub struct Postgres {
    // First, so that the janitor stops the server in good order before the process is dropped.
    folder: Workdir,
    process: Mutex<Option<Process>>,
    port: Port,
}

impl Postgres {
    /// The server that all tests of this process share. Slots and roles are server-wide, so name pipelines and roles
    /// with [`unique_name`]. A test that stops or reconfigures a server needs its own, from [`Postgres::builder`].
    pub fn shared() -> &'static Self {
        static SHARED: Shared<Postgres> = Shared::new();
        SHARED.get(|| Self::builder().start())
    }

    pub fn builder() -> PostgresBuilder {
        PostgresBuilder::default()
    }

    pub fn major_version() -> u32 {
        let chosen = env::var("WEIR_TEST_POSTGRES")
            .ok()
            .filter(|version| !version.is_empty());
        chosen.map_or(17, |version| {
            version
                .parse()
                .expect("WEIR_TEST_POSTGRES is a major version, such as 17")
        })
    }

    /// The path of one of PostgreSQL's programs, such as `psql`.
    pub fn program(name: &str) -> PathBuf {
        let part = format!("postgres-{}", Self::major_version());
        installed(&part, &part).join("bin").join(name)
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// A new, empty database.
    pub fn database(&self) -> Database {
        self.database_named(&unique_name("test"))
    }

    pub fn database_named(&self, name: &str) -> Database {
        self.maintenance().execute(&format!(
            "CREATE DATABASE \"{}\"",
            name.replace('"', "\"\"")
        ));
        Database {
            name: name.to_owned(),
            port: self.port(),
        }
    }

    /// Starts a stopped server, on the same port and data, and waits until it takes connections.
    pub fn start(&self) {
        let mut slot = self.process();
        assert!(slot.is_none(), "PostgreSQL is already running");
        let mut process = self
            .folder
            .spawn("PostgreSQL", unprivileged("postgres").args(["-D", "data"]));
        process.wait_until("PostgreSQL to start", || {
            self.maintenance().try_connect().is_ok()
        });
        *slot = Some(process);
    }

    /// A fast shutdown, as by `pg_ctl stop`. The server waits for replication clients to confirm what it has sent.
    pub fn stop(&self) {
        self.end(Signal::INT);
    }

    /// An immediate shutdown: the next start recovers from the log.
    pub fn crash(&self) {
        self.end(Signal::QUIT);
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        self.process()
            .as_ref()
            .expect("PostgreSQL is running")
            .stderr()
    }

    fn end(&self, signal: Signal) {
        let mut process = self.process().take().expect("PostgreSQL is running");
        process.signal(signal);
        process.wait();
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn maintenance(&self) -> Database {
        Database {
            name: "postgres".into(),
            port: self.port(),
        }
    }
}

/// One database of a server. It lasts as long as the server does.
#[derive(Clone, Debug)]
pub struct Database {
    name: String,
    port: u16,
}

impl Database {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The superuser's URL.
    pub fn url(&self) -> String {
        self.url_as("postgres")
    }

    /// The URL for `user` or `user:password`.
    pub fn url_as(&self, credentials: &str) -> String {
        format!(
            "postgres://{credentials}@127.0.0.1:{}/{}",
            self.port, self.name
        )
    }

    /// A new connection as the superuser.
    pub fn connect(&self) -> Client {
        self.try_connect()
            .unwrap_or_else(|error| panic!("connect to {}: {error:?}", self.url()))
    }

    pub fn try_connect(&self) -> Result<Client, postgres::Error> {
        Client::configure()
            .host("127.0.0.1")
            .port(self.port)
            .user("postgres")
            .dbname(&self.name)
            .connect(NoTls)
    }

    /// Runs statements on a new connection. Several in one call make one transaction.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.rows(sql);
    }

    /// The rows of a query, in the server's text form.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<Vec<Option<String>>> {
        let messages = match self.connect().simple_query(sql) {
            Ok(messages) => messages,
            Err(error) => panic!("{sql}: {error:?}"),
        };
        let texts = |message| match message {
            SimpleQueryMessage::Row(row) => Some(
                (0..row.len())
                    .map(|at| row.get(at).map(str::to_owned))
                    .collect(),
            ),
            _ => None,
        };
        messages.into_iter().filter_map(texts).collect()
    }

    /// The one value that a query returns, in the server's text form.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        match self.rows(sql).concat().as_slice() {
            [Some(value)] => value.clone(),
            other => panic!("{sql}: expected one value, got {other:?}"),
        }
    }
}

/// The user and group that the server runs as when we are root, which PostgreSQL refuses to be.
static STAND_IN: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |flag| {
        let output = Command::new("id")
            .args([flag, "nobody"])
            .output()
            .expect("run id");
        String::from_utf8_lossy(&output.stdout)
            .trim()
            .parse()
            .expect("the user nobody exists")
    };
    geteuid().is_root().then(|| (id("-u"), id("-g")))
});

fn unprivileged(program: &str) -> Command {
    let mut command = Command::new(Postgres::program(program));
    // PGPORT, PGTZ and their like would change the server.
    command
        .env_clear()
        .envs(env::var_os("PATH").map(|path| ("PATH", path)));
    if let Some((user, group)) = *STAND_IN {
        command.uid(user).gid(group);
    }
    command
}

fn hand_over(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .and_then(|()| {
            STAND_IN.map_or(Ok(()), |(user, group)| chown(path, Some(user), Some(group)))
        })
        .unwrap_or_else(|error| panic!("give {} to the server's user: {error}", path.display()));
}

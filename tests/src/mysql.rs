//! Throwaway MySQL and MariaDB servers. `WEIR_TEST_MYSQL` chooses MySQL's version.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use rustix::process::{Signal, geteuid};

use crate::installed::cache;
use crate::shared::Shared;
use crate::{MysqlDatabase, Port, Process, Workdir, installed, unique_name};

/// A line that starts with `loose` is passed over by a server that does not know it.
const SETTINGS: &str = "[mysqld]
bind_address = 127.0.0.1
socket = mysql.sock
character_set_server = utf8mb4
max_connections = 500
innodb_buffer_pool_size = 64M
innodb_buffer_pool_load_at_startup = OFF
innodb_buffer_pool_dump_at_shutdown = OFF
innodb_flush_log_at_trx_commit = 2
innodb_use_native_aio = OFF
innodb_doublewrite = OFF
loose_innodb_redo_log_capacity = 32M
loose_innodb_log_writer_threads = OFF
loose_mysqlx = OFF
";
const LOG_SETTINGS: &str =
    "log_bin = binlog\nbinlog_format = ROW\nbinlog_row_metadata = FULL\nsync_binlog = 0\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Mysql,
    Mariadb,
}

impl Flavor {
    /// The path of the command-line client.
    pub fn client(self) -> PathBuf {
        self.program(if self == Self::Mysql {
            "mysql"
        } else {
            "mariadb"
        })
    }

    fn server(self) -> PathBuf {
        self.program(if self == Self::Mysql {
            "mysqld"
        } else {
            "mariadbd"
        })
    }

    /// Its name for `scripts/setup.sh`.
    fn part(self) -> String {
        let chosen = env::var("WEIR_TEST_MYSQL")
            .ok()
            .filter(|version| !version.is_empty());
        match self {
            Self::Mysql => format!("mysql-{}", chosen.as_deref().unwrap_or("8.4")),
            Self::Mariadb => "mariadb".into(),
        }
    }

    fn program(self, name: &str) -> PathBuf {
        let prefix = installed(&self.part(), &self.part());
        let path = prefix.join("sbin").join(name);
        if path.exists() {
            path
        } else {
            prefix.join("bin").join(name)
        }
    }

    fn own_settings(self) -> &'static str {
        match self {
            Self::Mysql => {
                "gtid_mode = ON\nenforce_gtid_consistency = ON\ninnodb_flush_method = nosync\n"
            }
            Self::Mariadb => "innodb_log_file_size = 16M\n",
        }
    }

    /// Makes the system tables, which takes many seconds.
    fn initialise(self, data: &Path, more_settings: &str) {
        let folder = Workdir::new("initialise");
        let settings = folder.write(
            "my.cnf",
            format!("{SETTINGS}{}{more_settings}", self.own_settings()),
        );
        let (program, options) = match self {
            Self::Mysql => (self.server(), &["--initialize-insecure"][..]),
            Self::Mariadb => (
                self.program("mariadb-install-db"),
                &["--auth-root-authentication-method=normal", "--skip-test-db"][..],
            ),
        };
        folder
            .spawn(
                "initialisation",
                command(&program, &settings, data).args(options),
            )
            .wait()
            .expect_success();
        // Without this file, MySQL gives each copy a UUID of its own.
        let _ = fs::remove_file(data.join("auto.cnf"));
    }

    /// A data folder to copy, made once for each build of the server.
    fn template(self) -> PathBuf {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let built = fs::metadata(self.server())
            .and_then(|file| file.modified())
            .expect("find the server");
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((
            built,
            SETTINGS,
            self.own_settings(),
        ));
        let template = cache().join(format!("{}-data-{hash:016x}", self.part()));
        if !template.exists() {
            let staging = tempfile::tempdir_in(cache()).expect("create a folder in the cache");
            let data = staging.path().join("data");
            self.initialise(&data, "");
            // Another process may have been first.
            let moved = fs::rename(data, &template);
            assert!(
                template.exists(),
                "create {}: {moved:?}",
                template.display()
            );
        }
        template
    }
}

pub struct MysqlBuilder {
    flavor: Flavor,
    settings: String,
    files: Vec<(String, Vec<u8>)>,
}

impl MysqlBuilder {
    /// Adds a line to `my.cnf`, which overrides the harness's own. `log_bin` takes `OFF` as other settings do.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings += &match (name, value) {
            ("log_bin", "OFF") => "skip_log_bin\n".into(),
            (_, "") if name.starts_with("skip") => format!("{name}\n"),
            _ => format!(
                "{name} = \"{}\"\n",
                value.replace('\\', "\\\\").replace('"', "\\\"")
            ),
        };
        self
    }

    /// Puts a file in the data folder, where a setting such as `ssl_key` finds it by its bare name.
    pub fn file(mut self, name: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.to_owned(), contents.into()));
        self
    }

    pub fn start(self) -> Mysql {
        let Self {
            flavor,
            settings,
            files,
        } = self;
        let server = Mysql {
            folder: Workdir::new("mysql"),
            process: Mutex::new(None),
            port: Port::reserve(),
            flavor,
        };
        // These two are fixed when the system tables are made.
        if settings.contains("lower_case_table_names") || settings.contains("innodb_page_size") {
            flavor.initialise(&server.data(), &settings);
        } else {
            let mut copy = Command::new("cp");
            server
                .folder
                .spawn("cp", copy.arg("-R").arg(flavor.template()).arg("data"))
                .wait()
                .expect_success();
        }
        for (name, contents) in files {
            server.folder.write(&format!("data/{name}"), contents);
        }
        let (own, port) = (flavor.own_settings(), server.port());
        server.folder.write(
            "my.cnf",
            format!("{SETTINGS}{LOG_SETTINGS}{own}port = {port}\nserver_id = {port}\n{settings}"),
        );
        server.start();
        server
    }
}

/// A server whose user `root` needs no password. It logs rows with full metadata, and MySQL has GTIDs on.
pub struct Mysql {
    folder: Workdir,
    process: Mutex<Option<Process>>,
    port: Port,
    flavor: Flavor,
}

impl Mysql {
    /// The server that all tests of this process share. The log and users are server-wide, so name users with
    /// [`unique_name`]. A test that stops or reconfigures a server needs its own, from [`Mysql::builder`].
    pub fn shared(flavor: Flavor) -> &'static Self {
        static SHARED: [Shared<Mysql>; 2] = [Shared::new(), Shared::new()];
        SHARED[flavor as usize].get(|| Self::builder(flavor).start())
    }

    pub fn builder(flavor: Flavor) -> MysqlBuilder {
        MysqlBuilder {
            flavor,
            settings: String::new(),
            files: Vec::new(),
        }
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// Major, minor and patch, as the running server gives them.
    pub fn version(&self) -> (u32, u32, u32) {
        let text = self.maintenance().value("SELECT VERSION()");
        let mut numbers = text
            .split(['.', '-'])
            .map_while(|number| number.parse().ok());
        let mut next = || {
            numbers
                .next()
                .unwrap_or_else(|| panic!("{text} is not a version"))
        };
        (next(), next(), next())
    }

    /// The data folder, which holds the binary log too.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// A new, empty database.
    pub fn database(&self) -> MysqlDatabase {
        self.database_named(&unique_name("test"))
    }

    pub fn database_named(&self, name: &str) -> MysqlDatabase {
        self.maintenance()
            .execute(&format!("CREATE DATABASE `{}`", name.replace('`', "``")));
        self.existing_database(name)
    }

    /// A database that is there already, as on a replica.
    pub fn existing_database(&self, name: &str) -> MysqlDatabase {
        MysqlDatabase::new(self.flavor, self.port(), name)
    }

    /// Starts a stopped server, on the same port and data, and waits until it takes connections.
    pub fn start(&self) {
        let mut slot = self.process();
        assert!(slot.is_none(), "the server is already running");
        let mut command = command(
            &self.flavor.server(),
            &self.folder.path().join("my.cnf"),
            &self.data(),
        );
        let mut process = self.folder.spawn(&self.flavor.part(), &mut command);
        process.wait_for_log("ready for connections");
        *slot = Some(process);
    }

    /// An orderly shutdown.
    pub fn stop(&self) {
        self.end(Signal::TERM);
    }

    /// SIGKILL: the next start recovers from the log.
    pub fn crash(&self) {
        self.end(Signal::KILL);
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// What the server has logged since it last started.
    pub fn log(&self) -> String {
        self.process()
            .as_ref()
            .expect("the server is running")
            .stderr()
    }

    fn end(&self, signal: Signal) {
        let mut process = self.process().take().expect("the server is running");
        process.signal(signal);
        process.wait();
    }

    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn maintenance(&self) -> MysqlDatabase {
        self.existing_database("mysql")
    }
}

fn command(program: &Path, settings: &Path, data: &Path) -> Command {
    let mut command = Command::new(program);
    // TZ, MYSQL_HOME and their like would change the server.
    command
        .env_clear()
        .envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command
        .arg(format!("--defaults-file={}", settings.display()))
        .arg(format!("--datadir={}", data.display()));
    command.args(geteuid().is_root().then_some("--user=root"));
    command
}

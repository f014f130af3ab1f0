//! Throwaway MySQL and MariaDB servers. `WEIR_TEST_MYSQL` chooses MySQL's version.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use rustix::process::{Signal, geteuid};

use crate::installed::{cache, variable};
use crate::shared::Shared;
use crate::{MysqlDatabase, Port, Process, Workdir, installed, unique_name};

const DEFAULT_VERSION: &str = "8.4";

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
    /// Returns the path of the command-line client.
    pub fn client(self) -> PathBuf {
        match self {
            Self::Mysql => self.program("mysql"),
            Self::Mariadb => self.program("mariadb"),
        }
    }

    fn server(self) -> PathBuf {
        match self {
            Self::Mysql => self.program("mysqld"),
            Self::Mariadb => self.program("mariadbd"),
        }
    }

    /// Returns its name for `scripts/setup.sh`.
    fn part(self) -> String {
        let chosen = variable("WEIR_TEST_MYSQL");
        match self {
            Self::Mysql => format!("mysql-{}", chosen.as_deref().unwrap_or(DEFAULT_VERSION)),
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
        let program = match self {
            Self::Mysql => self.server(),
            Self::Mariadb => self.program("mariadb-install-db"),
        };
        let mut command = server_command(&program, &settings, data);
        match self {
            Self::Mysql => command.arg("--initialize-insecure"),
            Self::Mariadb => {
                command.args(["--auth-root-authentication-method=normal", "--skip-test-db"])
            }
        };
        folder
            .spawn("initialisation", &mut command)
            .wait()
            .expect_success();
        // Without this file, MySQL gives each copy a UUID of its own.
        let _ = fs::remove_file(data.join("auto.cnf"));
    }

    /// Returns a data folder to copy, made once for each build of the server.
    fn template(self) -> PathBuf {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let built = fs::metadata(self.server())
            .and_then(|file| file.modified())
            .expect("find the server");
        let inputs = (built, SETTINGS, self.own_settings());
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(inputs);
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
    /// Adds a line to `my.cnf`, which overrides the harness's own. `log_bin` takes `OFF` as other
    /// settings do.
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
            copy.arg("-R").arg(flavor.template()).arg("data");
            server.folder.spawn("cp", &mut copy).wait().expect_success();
        }
        for (name, contents) in files {
            server.folder.write(&format!("data/{name}"), contents);
        }
        let own = flavor.own_settings();
        let port = server.port();
        server.folder.write(
            "my.cnf",
            format!("{SETTINGS}{LOG_SETTINGS}{own}port = {port}\nserver_id = {port}\n{settings}"),
        );
        server.start();
        server
    }
}

/// A server whose user `root` needs no password. It logs rows with full metadata, and MySQL has
/// GTIDs on.
pub struct Mysql {
    folder: Workdir,
    process: Mutex<Option<Process>>,
    port: Port,
    flavor: Flavor,
}

impl Mysql {
    /// Returns the server that all tests of this process share. The log and users are server-wide,
    /// so name users with [`unique_name`]. A test that stops or reconfigures a server needs its
    /// own, from [`Mysql::builder`].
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

    /// Returns the major, minor and patch numbers, as the running server gives them.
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

    /// Returns the data folder, which holds the binary log too.
    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Creates an empty database.
    pub fn database(&self) -> MysqlDatabase {
        self.database_named(&unique_name("test"))
    }

    pub fn database_named(&self, name: &str) -> MysqlDatabase {
        self.maintenance()
            .execute(&format!("CREATE DATABASE `{}`", name.replace('`', "``")));
        self.existing_database(name)
    }

    /// Returns a database that is there already, as on a replica.
    pub fn existing_database(&self, name: &str) -> MysqlDatabase {
        MysqlDatabase::new(self.flavor, self.port(), name)
    }

    /// Starts a stopped server, on the same port and data, and waits until it takes connections.
    pub fn start(&self) {
        let mut running = self.process();
        assert!(running.is_none(), "the server is already running");
        let settings = self.folder.path().join("my.cnf");
        let mut command = server_command(&self.flavor.server(), &settings, &self.data());
        let mut process = self.folder.spawn(&self.flavor.part(), &mut command);
        process.wait_for_log("ready for connections");
        *running = Some(process);
    }

    /// Shuts the server down in good order.
    pub fn stop(&self) {
        self.end(Signal::TERM);
    }

    /// Sends SIGKILL: the next start recovers from the log.
    pub fn crash(&self) {
        self.end(Signal::KILL);
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Returns what the server has logged since it last started.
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

fn server_command(program: &Path, settings: &Path, data: &Path) -> Command {
    let mut command = Command::new(program);
    // TZ, MYSQL_HOME and their like would change the server.
    command.env_clear();
    if let Some(path) = env::var_os("PATH") {
        command.env("PATH", path);
    }
    command
        .arg(format!("--defaults-file={}", settings.display()))
        .arg(format!("--datadir={}", data.display()));
    if geteuid().is_root() {
        command.arg("--user=root");
    }
    command
}

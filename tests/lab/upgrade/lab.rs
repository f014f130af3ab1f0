//! The two builds and the servers, which all cases share.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use weir_tests::faults::{MysqlSource, PostgresSource, Source};
use weir_tests::{Kafka, Runtime, Workdir};

use super::case::Database;

pub struct Lab {
    pub old: Runtime,
    pub new: Runtime,
    /// Weir reaches the broker through a proxy, and the audit does not.
    pub kafka: Kafka,
    /// Holds the pipeline files, and the state folder beside them.
    folder: Workdir,
    // Each server starts when a case first needs it.
    postgres: OnceCell<PostgresSource>,
    mysql: OnceCell<MysqlSource>,
    mariadb: OnceCell<MysqlSource>,
}

impl Lab {
    pub fn start(old_binary: &Path) -> Self {
        Self {
            old: Runtime::new().with_binary(old_binary),
            new: Runtime::new().with_binary(&Runtime::binary()),
            kafka: Kafka::builder().proxied().start(),
            folder: Workdir::new("upgrade"),
            postgres: OnceCell::new(),
            mysql: OnceCell::new(),
            mariadb: OnceCell::new(),
        }
    }

    /// Creates an empty database.
    pub fn source(&self, database: Database) -> Arc<dyn Source> {
        match database {
            Database::Postgres => {
                let server = self.postgres.get_or_init(PostgresSource::start);
                Arc::new(server.another_database())
            }
            Database::Mysql => {
                let server = self.mysql.get_or_init(MysqlSource::with_gtids);
                Arc::new(server.another_database())
            }
            Database::Mariadb => {
                let server = self.mariadb.get_or_init(MysqlSource::mariadb);
                Arc::new(server.another_database())
            }
        }
    }

    /// Writes the file of the pipeline with this name, and returns the arguments that run it.
    pub fn pipeline(&self, name: &str, sections: &str) -> Vec<String> {
        let text = format!("name = '{name}'\nstate_dir = 'state'\n{sections}");
        let path = self.folder.write(&format!("{name}.toml"), text);
        vec!["run".to_owned(), path.display().to_string()]
    }

    pub fn checkpoint_file(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("state/{name}.checkpoint"))
    }

    /// Delays all that passes between Weir and the broker. With a small window, that makes a
    /// snapshot last long enough to be stopped in the middle.
    pub fn slow_network(&self, one_way: Duration) {
        for proxy in self.kafka.proxies() {
            proxy.set_delay(one_way);
        }
    }

    pub fn restore_network(&self) {
        self.slow_network(Duration::ZERO);
    }
}

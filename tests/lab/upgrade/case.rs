//! The list of cases, and the ways in which they differ.

use std::fmt;

use weir_tests::{Process, Signal};

#[derive(Clone, Copy)]
pub enum Case {
    /// One `runtime run` that reads a database.
    Database(Database, Delivery, Phase, Stop),
    /// One `runtime run` that reads a topic, with exactly-once delivery.
    TopicSource(Stop),
    /// A hashed key and a conditional mask, in Debezium's format.
    Guard(Database),
    /// All workers of a cluster stop, and then new ones start.
    WholeCluster(Phase, Stop),
    /// A cluster's workers are replaced one at a time.
    RollingCluster(Phase),
}

#[derive(Clone, Copy)]
pub enum Database {
    Postgres,
    Mysql,
    Mariadb,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    AtLeastOnce,
    ExactlyOnce,
}

/// What a pipeline is doing when the old build stops.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Snapshot,
    Stream,
}

/// How the old build is stopped.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Terminate,
    Kill,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let pipelines = [
            (Database::Postgres, Delivery::AtLeastOnce),
            (Database::Mysql, Delivery::AtLeastOnce),
            (Database::Mariadb, Delivery::AtLeastOnce),
            (Database::Postgres, Delivery::ExactlyOnce),
            (Database::Mysql, Delivery::ExactlyOnce),
        ];
        let phases = [Phase::Snapshot, Phase::Stream];
        let stops = [Stop::Terminate, Stop::Kill];
        let mut cases = Vec::new();
        for (database, delivery) in pipelines {
            for phase in phases {
                for stop in stops {
                    cases.push(Self::Database(database, delivery, phase, stop));
                }
            }
        }
        cases.extend(stops.map(Self::TopicSource));
        cases.push(Self::Guard(Database::Postgres));
        cases.push(Self::Guard(Database::Mysql));
        for phase in phases {
            for stop in stops {
                cases.push(Self::WholeCluster(phase, stop));
            }
        }
        cases.extend(phases.map(Self::RollingCluster));
        cases
    }
}

impl Stop {
    /// Signals all the processes before it waits for any, so that none takes over another's work.
    pub fn end(self, mut processes: Vec<Process>) {
        let signal = match self {
            Self::Terminate => Signal::TERM,
            Self::Kill => Signal::KILL,
        };
        for process in &mut processes {
            process.signal(signal);
        }
        for process in processes {
            let finished = process.wait();
            if self == Self::Terminate {
                finished.expect_success();
            }
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Database(database, Delivery::AtLeastOnce, phase, stop) => {
                write!(f, "{database} file {phase} {stop}")
            }
            Self::Database(database, Delivery::ExactlyOnce, phase, stop) => {
                write!(f, "{database} exactly-once {phase} {stop}")
            }
            Self::TopicSource(stop) => write!(f, "topic exactly-once mid-stream {stop}"),
            Self::Guard(database) => write!(f, "{database} guard mid-stream SIGTERM"),
            Self::WholeCluster(phase, stop) => write!(f, "cluster whole {phase} {stop}"),
            Self::RollingCluster(phase) => write!(f, "cluster rolling {phase} SIGTERM"),
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Mariadb => "mariadb",
        })
    }
}

/// Writes the value of the key `delivery`.
impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AtLeastOnce => "at-least-once",
            Self::ExactlyOnce => "exactly-once",
        })
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Snapshot => "mid-snapshot",
            Self::Stream => "mid-stream",
        })
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terminate => "SIGTERM",
            Self::Kill => "SIGKILL",
        })
    }
}

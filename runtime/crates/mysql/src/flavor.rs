//! The two kinds of server. They share a protocol, and differ in their logs and catalogs.

/// Which kind of server a connection leads to, as its greeting says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Mysql,
    Mariadb,
}

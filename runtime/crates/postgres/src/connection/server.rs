//! Where a server is, and what it says about itself at login.

use std::net::SocketAddr;

use crate::url::Host;

/// The first release whose slots can be copied to standbys.
const FAILOVER_SLOTS_SINCE: u32 = 17;

/// One address of one host. Connections that work together must all reach the same one.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub host: Host,
    /// A Unix socket has none.
    pub(super) address: Option<SocketAddr>,
}

/// What a connection has learned about its server by logging in.
#[derive(Clone, Debug)]
pub struct ServerInfo {
    pub endpoint: Endpoint,
    /// The version, as in `17.2`.
    pub release: String,
    /// The major version, as in `17`.
    pub major: u32,
    pub is_standby: bool,
    /// Whether the connection uses TLS.
    pub is_encrypted: bool,
}

impl ServerInfo {
    /// The settings that the server reports at login, and that [`ServerInfo::note`] reads.
    pub(super) const SETTINGS: [&str; 2] = ["in_hot_standby", "server_version"];

    pub(super) fn new(endpoint: Endpoint, is_encrypted: bool) -> Self {
        Self {
            endpoint,
            release: String::new(),
            major: 0,
            is_standby: false,
            is_encrypted,
        }
    }

    /// Takes in a setting that the server has reported.
    pub(super) fn note(&mut self, setting: &str, value: &str) {
        match setting {
            "in_hot_standby" => self.is_standby = value == "on",
            // As in `17.2 (Debian 17.2-1)` or `18beta1`.
            "server_version" => {
                self.release = value.split(' ').next().unwrap_or_default().to_owned();
                let digits = value.split(|c: char| !c.is_ascii_digit()).next();
                self.major = digits.unwrap_or_default().parse().unwrap_or(0);
            }
            _ => {}
        }
    }

    pub fn has_failover_slots(&self) -> bool {
        self.major >= FAILOVER_SLOTS_SINCE && !self.is_standby
    }
}

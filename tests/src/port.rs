//! Free loopback ports.

use std::fmt;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::net::TcpSocket;

const FIRST: u16 = 12_000;
const COUNT: u32 = 20_000;

/// A TCP port that stays free for its owner, also while the owner's server is down.
///
/// It lies below the range that the kernel gives to outgoing connections. The UDP port of the same number is held as a
/// lock, which other test processes see too.
pub struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let attempt = |number| {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            // Bound without listening: a process forked meanwhile holds a copy for a moment, which must accept nothing.
            let probe = TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).ok()?;
            probe.bind((Ipv4Addr::LOCALHOST, number).into()).ok()?;
            Some(Self {
                number,
                _lock: lock,
            })
        };
        // Numbers only go up, since a client left from one test must not reach the next one's server.
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let next = |_| {
            (std::process::id()
                .wrapping_mul(101)
                .wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed)))
                % COUNT
        };
        (0..COUNT)
            .map(next)
            .find_map(|step| attempt(FIRST + step as u16))
            .expect("no free port on 127.0.0.1")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn is_listening(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.number)).is_ok()
    }
}

/// `127.0.0.1:PORT`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}

//! Free loopback ports.

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

use tokio::net::TcpSocket;

const FIRST: u16 = 12_000;
const COUNT: u32 = 20_000;

/// A TCP port that stays free for its owner, also while the owner's server is down.
///
/// It lies below the range that the kernel gives to outgoing connections. The UDP port of the same
/// number is held as a lock, which other test processes see too.
pub struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        // Numbers only go up, since a client left from one test must not reach the next one's
        // server.
        static TRIED: AtomicU32 = AtomicU32::new(0);
        // Test processes start at different numbers, so that they seldom contend for one.
        let start = std::process::id().wrapping_mul(101);
        for _ in 0..COUNT {
            let tried = TRIED.fetch_add(1, Ordering::Relaxed);
            let offset = start.wrapping_add(tried) % COUNT;
            if let Ok(port) = Self::try_reserve(FIRST + offset as u16) {
                return port;
            }
        }
        panic!("no free port on 127.0.0.1")
    }

    fn try_reserve(number: u16) -> io::Result<Self> {
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
        // The probe does not listen: a process forked meanwhile holds a copy for a moment, which
        // must accept nothing.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind((Ipv4Addr::LOCALHOST, number).into())?;
        Ok(Self {
            number,
            _lock: lock,
        })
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

//! Sockets, TLS and buffers for any database's protocol.

mod buffers;
mod socket;
mod tls;

pub use buffers::{Incoming, Outbox, Transport, lost, silent, split};
pub use socket::{Glance, Socket};
pub use tls::{Tls, TlsSettings, end_point};

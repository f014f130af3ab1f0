//! A socket that the reactor watches only while someone waits for it.
//!
//! A server sends each change by itself. An ordinary tokio socket wakes the reactor for each, even
//! while its reader sleeps, and that costs several times as much as decoding the change.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::TcpKeepalive;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::{TcpStream, UnixStream};

/// Lets a reader look for data, through any layers above the socket, without asking to be woken.
#[derive(Clone, Default)]
pub struct Glance(Arc<AtomicBool>);

impl Glance {
    pub fn during<T>(&self, read: impl FnOnce() -> T) -> T {
        self.0.store(true, Ordering::Relaxed);
        let result = read();
        self.0.store(false, Ordering::Relaxed);
        result
    }
}

pub struct Socket {
    reading: Direction,
    writing: Direction,
    glance: Glance,
}

/// Each direction has its own descriptor, because the reactor takes a descriptor only once.
struct Direction {
    watched: Option<AsyncFd<Arc<socket2::Socket>>>,
    socket: Arc<socket2::Socket>,
    interest: Interest,
}

impl Socket {
    pub async fn tcp(
        address: SocketAddr,
        keepalive: Option<(Duration, Duration)>,
    ) -> io::Result<Self> {
        let socket = socket2::Socket::from(TcpStream::connect(address).await?.into_std()?);
        socket.set_tcp_nodelay(true)?;
        if let Some((idle, interval)) = keepalive {
            socket
                .set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval))?;
        }
        Self::new(socket)
    }

    pub async fn unix(path: &Path) -> io::Result<Self> {
        Self::new(UnixStream::connect(path).await?.into_std()?.into())
    }

    fn new(socket: socket2::Socket) -> io::Result<Self> {
        let direction = |socket, interest| Direction {
            watched: None,
            socket: Arc::new(socket),
            interest,
        };
        Ok(Self {
            writing: direction(socket.try_clone()?, Interest::WRITABLE),
            reading: direction(socket, Interest::READABLE),
            glance: Glance::default(),
        })
    }

    pub fn glance(&self) -> Glance {
        self.glance.clone()
    }
}

impl Direction {
    /// Tries `act` until it does not block. With no context, it gives up at the first block.
    fn poll(
        &mut self,
        mut context: Option<&mut Context<'_>>,
        mut act: impl FnMut(&socket2::Socket) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            match act(&self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => {
                    self.watched = None;
                    return Poll::Ready(result);
                }
            }
            let Some(context) = context.as_deref_mut() else {
                return Poll::Pending;
            };
            let watched = match &mut self.watched {
                Some(watched) => watched,
                // SAFETY: the `AsyncFd` holds a share in the socket, whose descriptor therefore stays open and the same.
                none => none.insert(unsafe {
                    AsyncFd::register_with_interest(self.socket.clone(), self.interest)
                }?),
            };
            let readable = self.interest.is_readable();
            let ready = if readable {
                watched.poll_read_ready(context)
            } else {
                watched.poll_write_ready(context)
            };
            ready!(ready)?.clear_ready();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let context = (!self.glance.0.load(Ordering::Relaxed)).then_some(context);
        let count = ready!(self.reading.poll(context, |mut socket| {
            socket.read(into.initialize_unfilled())
        }))?;
        into.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.writing
            .poll(Some(context), |mut socket| socket.write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.writing.socket.shutdown(Shutdown::Write))
    }
}

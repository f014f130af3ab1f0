//! A loopback TCP proxy that behaves as a slow or broken network does.

use std::fmt;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::Port;

const CHUNK_BYTES: usize = 64 << 10;
/// How many chunks may be on their way in one direction.
const CHUNKS_IN_FLIGHT: usize = 256;

/// How the network behaves at present. Connections are numbered from 0 as they are accepted.
#[derive(Clone, Copy, Default)]
struct Network {
    delay: Duration,
    requests_held: bool,
    replies_held: bool,
    /// The connections with lower numbers are closed.
    cut_below: u64,
    /// The connections with lower numbers are silent for good.
    stranded_below: u64,
}

/// Passes connections on to a port of 127.0.0.1, where nothing need listen yet. Dropping it closes
/// them all.
pub struct Proxy {
    _executor: Runtime,
    port: Port,
    network: watch::Sender<Network>,
    accepted: Arc<AtomicU64>,
}

impl Proxy {
    pub fn start(upstream: u16) -> Self {
        let executor = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .expect("create an executor");
        let port = Port::reserve();
        let listener = executor.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port.number())));
        let listener = listener.expect("listen on a reserved port");
        let (network, watched) = watch::channel(Network::default());
        let accepted = Arc::new(AtomicU64::new(0));
        let count = Arc::clone(&accepted);
        executor.spawn(async move {
            loop {
                if let Ok((client, _)) = listener.accept().await {
                    let id = count.fetch_add(1, Ordering::SeqCst);
                    tokio::spawn(serve(client, upstream, id, watched.clone()));
                }
            }
        });
        Self {
            _executor: executor,
            port,
            network,
            accepted,
        }
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Returns how many connections it has accepted so far.
    pub fn connections(&self) -> u64 {
        self.accepted.load(Ordering::SeqCst)
    }

    /// Delays every byte by this much in each direction, so a round trip takes twice as long.
    pub fn set_delay(&self, one_way: Duration) {
        self.network.send_modify(|network| network.delay = one_way);
    }

    /// Closes every open connection, and loses what was on its way. New ones are accepted.
    pub fn cut(&self) {
        self.network
            .send_modify(|network| network.cut_below = self.connections());
    }

    /// Holds back everything, on old and new connections, and leaves the sockets open.
    pub fn stall(&self) {
        self.network.send_modify(|network| {
            network.requests_held = true;
            network.replies_held = true;
        });
    }

    /// Lets requests reach the server, and holds back its replies.
    pub fn stall_replies(&self) {
        self.network
            .send_modify(|network| network.replies_held = true);
    }

    /// Ends a stall: what was held back goes on.
    pub fn resume(&self) {
        self.network.send_modify(|network| {
            network.requests_held = false;
            network.replies_held = false;
        });
    }

    /// Silences the open connections for good, as a firewall that has forgotten them: neither end
    /// learns even that the other has closed. New ones work.
    pub fn strand(&self) {
        self.network
            .send_modify(|network| network.stranded_below = self.connections());
    }
}

/// `127.0.0.1:PORT`.
impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.port.fmt(f)
    }
}

/// Carries one connection both ways, until it ends or is cut.
async fn serve(
    mut client: TcpStream,
    upstream: u16,
    id: u64,
    network: watch::Receiver<Network>,
) -> io::Result<()> {
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    let requests = carry(from_client, to_server, &network, |now| {
        !now.requests_held && id >= now.stranded_below
    });
    let replies = carry(from_server, to_client, &network, |now| {
        !now.replies_held && id >= now.stranded_below
    });
    tokio::select! {
        carried = async { tokio::try_join!(requests, replies) } => carried.map(drop),
        () = until(&network, |now| id < now.cut_below) => Ok(()),
    }
}

/// Carries one direction's bytes, and then its end.
async fn carry(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    network: &watch::Receiver<Network>,
    is_open: impl Fn(&Network) -> bool,
) -> io::Result<()> {
    let (sender, mut chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let read = async move {
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let delay = network.borrow().delay;
            let due = (!delay.is_zero()).then(|| Instant::now() + delay);
            let _ = sender.send((due, buffer[..length].to_vec())).await;
        }
        Ok(())
    };
    let write = async {
        while let Some((due, chunk)) = chunks.recv().await {
            if let Some(due) = due {
                sleep_until(due).await;
            }
            until(network, &is_open).await;
            to.write_all(&chunk).await?;
        }
        until(network, &is_open).await;
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}

/// Waits until `condition` holds, or the proxy is dropped.
async fn until(network: &watch::Receiver<Network>, condition: impl Fn(&Network) -> bool) {
    let _ = network.clone().wait_for(condition).await;
}

//! Accepts connections. axum's own loop has no TLS, no cap on connections and no read timeout.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslAcceptor};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_openssl::SslStream;

/// How long a client has for its handshake, for the head of a request, and for its body.
pub const READ_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_CONNECTIONS: usize = 256;
/// It also bounds the head of a request.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub async fn accept_forever(
    listener: TcpListener,
    tls: Option<SslAcceptor>,
    router: Router,
) -> Infallible {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = permits.clone().acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of file descriptors, most likely.
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let connection = serve_connection(stream, tls.clone(), router.clone());
        tokio::spawn(async move {
            connection.await;
            drop(permit);
        });
    }
}

/// A connection that fails is only the client's trouble, so nothing is logged.
async fn serve_connection(stream: TcpStream, tls: Option<SslAcceptor>, router: Router) {
    stream.set_nodelay(true).ok();
    let Some(acceptor) = tls else {
        return serve_requests(stream, router).await;
    };
    if let Some(stream) = handshake(stream, &acceptor).await {
        serve_requests(stream, router).await;
    }
}

async fn handshake(stream: TcpStream, acceptor: &SslAcceptor) -> Option<SslStream<TcpStream>> {
    let session = Ssl::new(acceptor.context()).ok()?;
    let mut stream = SslStream::new(session, stream).ok()?;
    match timeout(READ_TIMEOUT, Pin::new(&mut stream).accept()).await {
        Ok(Ok(())) => Some(stream),
        _ => None,
    }
}

async fn serve_requests(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    connection.await.ok();
}

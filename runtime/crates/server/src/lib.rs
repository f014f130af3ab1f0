//! All that Weir serves over HTTP: [`serve`] runs many pipelines behind Kafka Connect's REST API,
//! and [`serve_metrics`] gives `runtime run` its `/metrics` and `/health`.
//!
//! The `api` only ever changes a connector's `record` in the `store`. Each `worker` runs the tasks
//! whose assignments it holds, as those records say, and reports on them to the `board`. Alone, a
//! worker holds every assignment. In a cluster the records and reports travel through topics and a
//! group shares out the assignments, so no worker talks to another.

mod api;
mod board;
mod endpoint;
mod http;
mod loading;
mod masking;
mod record;
mod server;
mod settings;
mod state;
mod store;
mod worker;

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use weir_model::{Error, Result};
use weir_pipeline::{Flags, Host, Secrets, Stop};

pub use self::endpoint::serve_metrics;
use self::server::Server;
use self::settings::Settings;
use self::state::Shared;

/// Runs a worker. It blocks until `stop`, so it must not be called on the reactor.
pub fn serve(
    flags: &Flags,
    secrets: &Secrets,
    host: Host,
    reactor: &Handle,
    stop: &Stop,
) -> Result<()> {
    let mut settings = Settings::load(flags, secrets)?;
    let listener = reactor.block_on(bind(settings.listen))?;
    settings.set_bound_address(listener.local_addr().unwrap_or(settings.listen));

    let cluster = weir_publish::KafkaTarget::identify(&settings.hosting.producer()?)?;
    let cluster_id = cluster.rsplit(' ').next().unwrap_or_default().into();
    let shared = Arc::new(Shared::default());
    let store = store::open(&settings, &shared)?;
    let server = Arc::new(Server {
        settings,
        host,
        shared,
        store,
        cluster_id,
        editing: Mutex::default(),
    });

    let settings = &server.settings;
    let service = http::guarded(
        api::router(server.clone()),
        settings.token.clone(),
        settings.hosting.secrets.clone(),
    );
    let scheme = match settings.tls {
        Some(_) => "https",
        None => "http",
    };
    tracing::info!(
        "serving at {scheme}://{}, with a page at /ui",
        settings.listen
    );
    let result = reactor.block_on(async {
        tokio::select! {
            result = worker::run(server.clone(), stop) => result,
            never = http::accept_forever(listener, settings.tls.clone(), service) => match never {},
        }
    });
    server.store.close();
    result
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        Error::fatal(format!("cannot listen on {address}: {error}"))
            .remedy("give --listen a free address of this machine")
    })
}

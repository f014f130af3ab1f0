//! `runtime serve`: many pipelines behind Kafka Connect's REST API.
//!
//! The API only ever changes a connector's record in the `store`. Each `worker` runs the tasks whose slots it holds, as
//! those records say, and reports on them to the `board`. Alone, a worker holds every slot. In a cluster the records and
//! reports travel through topics and a group shares out the slots, so no worker talks to another.

mod api;
mod board;
mod connector;
mod http;
mod masking;
mod settings;
mod state;
mod store;
mod worker;

use std::sync::Arc;

use weir_model::{Error, Result};
use weir_pipeline::{Flags, Host, Secrets, Stop};

use self::settings::Settings;
use self::state::Shared;
use self::store::Store;

struct Server {
    settings: Settings,
    host: Host,
    shared: Arc<Shared>,
    store: Box<dyn Store>,
    cluster_id: String,
    /// Held from reading a connector's record to writing it.
    editing: parking_lot::Mutex<()>,
}

/// Blocks until `stop`, so it must not be called on the reactor.
pub fn serve(
    flags: &Flags,
    secrets: &Secrets,
    host: Host,
    reactor: &tokio::runtime::Handle,
    stop: &Stop,
) -> Result<()> {
    let mut settings = Settings::load(flags, secrets)?;
    let listener = reactor
        .block_on(tokio::net::TcpListener::bind(settings.listen))
        .map_err(|error| {
            Error::fatal(format!("cannot listen on {}: {error}", settings.listen))
                .remedy("give --listen a free address of this machine")
        })?;
    settings.listens_at(listener.local_addr().unwrap_or(settings.listen));
    let cluster = weir_publish::KafkaTarget::identify(&settings.hosting.producer()?)?;
    let shared = Arc::new(Shared::default());
    let store = store::open(&settings, &shared)?;
    let cluster_id = cluster.rsplit(' ').next().unwrap_or_default().into();
    let server = Arc::new(Server {
        settings,
        host,
        shared,
        store,
        cluster_id,
        editing: Default::default(),
    });
    let scheme = if server.settings.tls.is_some() {
        "https"
    } else {
        "http"
    };
    tracing::info!(
        "serving at {scheme}://{}, with a page at /ui",
        server.settings.listen
    );
    let result = reactor.block_on(async {
        tokio::select! {
            result = worker::run(server.clone(), stop) => result,
            never = http::listen(listener, server.clone()) => match never {},
        }
    });
    server.store.close();
    result
}

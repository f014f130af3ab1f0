//! SIGINT and SIGTERM.

use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use weir_model::{Error, Result};
use weir_pipeline::Stop;

/// The first signal asks for a clean stop. A second ends the process, which loses nothing either.
pub fn stop_on_signal(reactor: &Handle) -> Result<Stop> {
    let _entered = reactor.enter();
    let listen = |kind| signal(kind).map_err(|error| Error::fatal(format!("cannot listen for signals: {error}")));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let stop = Stop::default();
    let requester = stop.clone();
    reactor.spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        tracing::info!("stopping; a second signal does not wait for acknowledgements");
        requester.request();
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(1);
    });
    Ok(stop)
}

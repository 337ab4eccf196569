//! `taintctl webhook`: the core's pool policy at admission. A decision reads caches, and makes no call to the API.

mod certificate;
mod decide;
mod metrics;
mod review;
mod server;
mod state;
mod view;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use certificate::Certificate;
use metrics::Metrics;
use state::Webhook;
use taintctl_core::Text;
use tracing::info;
use view::View;

use crate::api::Api;
use crate::probes;

pub struct Options {
    pub listen: SocketAddr,
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub metrics_address: Option<SocketAddr>,
    /// Taints with these keys hold against `nodeName` and Bindings, as those of pools do.
    pub guarded_keys: Vec<Text>,
    /// How long it goes on answering after it is told to stop.
    pub shutdown_delay: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Certificate(String),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    #[error("the view of the cluster is no longer kept current: {0}")]
    View(tokio::task::JoinError),
}

/// Runs until `stop` is ready, and then finishes the reviews that it has begun.
pub async fn run(api: &Api, options: Options, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let certificate = Certificate::load(options.certificate, options.key).map_err(Error::Certificate)?;
    let view = View::default();
    let webhook = Arc::new(Webhook {
        metrics: Metrics::new(view.fresh.clone(), view.unreadable.clone()),
        view,
        guarded_keys: options.guarded_keys,
        is_stopping: AtomicBool::new(false),
    });
    if let Some(address) = options.metrics_address {
        probes::serve(address, Arc::clone(&webhook)).await.map_err(|error| Error::Listen(address, error))?;
    }
    let cannot_listen = |error| Error::Listen(options.listen, error);
    let listener = crate::listen::listen(options.listen).await.map_err(cannot_listen)?;
    info!(address = %listener.local_addr().map_err(cannot_listen)?, "serving /mutate and /validate");

    // Building a view takes milliseconds, which must not hold up new connections.
    let (api, follower) = (api.clone(), Arc::clone(&webhook));
    let following = tokio::spawn(async move { follower.view.follow(&api).await });
    let stopped = async {
        stop.await;
        info!("stopping");
        webhook.is_stopping.store(true, Ordering::Relaxed);
        tokio::time::sleep(options.shutdown_delay).await;
    };
    tokio::select! {
        () = server::serve(listener, Arc::clone(&certificate), Arc::clone(&webhook), stopped) => Ok(()),
        // Only a restart brings the view back.
        death = webhook.view.end_with(following) => Err(Error::View(death)),
        never = certificate.keep_current() => match never {},
    }
}

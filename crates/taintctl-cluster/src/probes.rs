//! `/metrics` and the probes, for both servers.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::registry::{Metric, Registry};
use tracing::info;

use crate::listen::listen;

pub(crate) trait Probed: Send + Sync + 'static {
    fn registry(&self) -> &Registry;
    fn is_ready(&self) -> bool;
}

pub(crate) fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

pub(crate) fn health<P: Probed>() -> Router<Arc<P>> {
    let ready = async |State(probed): State<Arc<P>>| match probed.is_ready() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "no current view of the cluster\n"),
    };
    let alive = get(async || "ok\n");
    Router::new().route("/healthz", alive.clone()).route("/livez", alive).route("/readyz", get(ready))
}

/// It shares the server's threads, so an answer at all shows that the server is not stuck.
pub(crate) async fn serve<P: Probed>(address: SocketAddr, probed: Arc<P>) -> std::io::Result<()> {
    let scrape = async |State(probed): State<Arc<P>>| {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, probed.registry())
            .expect("writing to a string cannot fail");
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    let listener = listen(address).await?;
    info!(address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");
    tokio::spawn(axum::serve(listener, health().route("/metrics", get(scrape)).with_state(probed)).into_future());
    Ok(())
}

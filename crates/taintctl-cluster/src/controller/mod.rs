//! `taintctl controller`: the core's enforcer, driven by watches, for as long as this replica leads.

mod election;
mod events;
mod evict;
mod mandate;
mod metrics;
mod options;
mod pools;
mod reports;
mod rolls;
mod survival;
mod term;

use std::sync::Arc;
use std::time::Duration;

use mandate::Mandate;
use metrics::Metrics;
pub use options::Options;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::api::Api;
use crate::probes;

/// Runs until `stop` is ready, then hands the Lease back. It fails only if it cannot listen.
pub async fn run(api: &Api, options: &Options, stop: impl Future<Output = ()>) -> std::io::Result<()> {
    let metrics = Arc::new(Metrics::new());
    if let Some(address) = options.metrics_address {
        probes::serve(address, Arc::clone(&metrics)).await?;
    }
    let for_ever = Instant::now() + Duration::from_secs(100 * 365 * 86400);
    let (granted, mandate) = watch::channel(options.election.is_none().then_some(for_ever));
    let terms = async {
        let mut mandate = Mandate(mandate);
        loop {
            mandate.begun().await;
            info!(enforcing = options.settings.enforces, "leading");
            tokio::select! {
                never = term::serve(api, options, &metrics, mandate.clone()) => match never {},
                () = mandate.ended() => warn!("no longer leading"),
            }
            metrics.stand_down();
        }
    };
    let work = async {
        tokio::select! {
            () = stop => info!("stopping"),
            () = terms => {}
        }
    };
    match &options.election {
        Some(namespace) => {
            election::campaign(api, namespace, options.settings.enforces, &granted, &metrics, work).await
        }
        None => work.await,
    }
    Ok(())
}

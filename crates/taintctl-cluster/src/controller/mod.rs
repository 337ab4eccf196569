//! `taintctl controller`: the core's enforcer, driven by watches, for as long as this replica leads.

mod election;
mod events;
mod evict;
mod metrics;
mod pools;
mod reports;
mod survival;
mod term;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use metrics::Metrics;
use taintctl_core::ops::controller::{ConditionRule, Settings};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::api::Api;
use crate::probes;

pub struct Options {
    pub settings: Settings,
    /// The namespace of the Lease. `None` leads without an election.
    pub election: Option<String>,
    pub metrics_address: Option<SocketAddr>,
    pub condition_rules: Vec<ConditionRule>,
    pub manages_pools: bool,
    pub survival_period: Option<Duration>,
}

/// Until when this replica may act.
#[derive(Clone)]
struct Mandate(watch::Receiver<Option<Instant>>);

impl Mandate {
    fn holds(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }

    async fn begun(&mut self) {
        self.0.wait_for(|until| until.is_some_and(|until| Instant::now() < until)).await.ok();
    }

    async fn ended(&mut self) {
        while let Some(until) = { *self.0.borrow_and_update() }.filter(|&until| Instant::now() < until) {
            tokio::time::timeout_at(until, self.0.changed()).await.ok();
        }
    }
}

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

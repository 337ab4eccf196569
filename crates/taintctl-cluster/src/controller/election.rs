//! Runs the core's election, and grants the mandate that it wins.

use taintctl_core::ops::controller::{ElectionReport, election};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::warn;

use super::Metrics;
use crate::api::Api;
use crate::clock::Clock;
use crate::execute::{execute_by, no_host};

/// Campaigns for as long as `work` takes, and then hands the Lease back.
pub(super) async fn campaign(
    api: &Api,
    namespace: &str,
    enforces: bool,
    granted: &watch::Sender<Option<Instant>>,
    metrics: &Metrics,
    work: impl Future<Output = ()>,
) {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "taintctl".to_owned());
    let identity = format!("{host}_{:016x}", fastrand::u64(..));
    let clock = Clock::start(api);
    let follow = |report| match report {
        ElectionReport::Round { leads_until, failure } => {
            failure.iter().for_each(|error| warn!(%error, "cannot read or write the Lease"));
            metrics.set_standby_ready(failure.is_none());
            granted.send_replace(leads_until.and_then(|until| clock.instant_of(until)));
        }
        ElectionReport::NotHandedBack(error) => warn!(%error, "cannot hand the Lease back"),
    };
    let election = election(namespace, enforces, identity.into());
    execute_by(clock, api, election, |_, reports| reports.into_iter().for_each(follow), no_host, work).await;
}

//! Runs `survive` on a period, for each zone and pool.

use std::convert::Infallible;
use std::time::Duration;

use taintctl_core::answers::plan::Assumptions;
use taintctl_core::answers::survive::{Unit, survive};
use taintctl_core::api::time::Time;
use taintctl_core::state::{Cluster, Inventory};
use taintctl_manifest::Reader;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tracing::warn;

use super::Metrics;
use crate::api::Api;
use crate::error::Error;
use crate::read_cluster;

/// A gauge's labels, and whether the cluster survives that loss.
type Verdict = (Vec<(&'static str, String)>, bool);

/// Reading and simulating both happen on another thread, so that neither delays an eviction.
pub(super) async fn report(api: &Api, period: Duration, metrics: &Metrics) -> Infallible {
    loop {
        let (api, runtime) = (api.clone(), Handle::current());
        let verdicts = spawn_blocking(move || {
            let mut reader = Reader::new("default");
            runtime.block_on(read_cluster(&api, &mut reader, None))?;
            Ok::<_, Error>(verdicts(reader.inventory, api.now()))
        });
        match verdicts.await.expect("a simulation does not panic") {
            Ok(verdicts) => {
                metrics.survives.clear();
                for (labels, survives) in verdicts {
                    metrics.survives.get_or_create(&labels).set(survives.into());
                }
            }
            Err(error) => warn!(%error, "cannot read the cluster for --survive-every"),
        }
        tokio::time::sleep(period).await;
    }
}

fn verdicts(objects: Inventory, now: Time) -> Vec<Verdict> {
    let mut cluster = Cluster::new(objects);
    let assumptions = Assumptions::about(&cluster, now);
    let units = Unit::zones_and_pools(&cluster.fleet);
    let scenarios = survive(&mut cluster, &units, None, assumptions, 1).scenarios;
    scenarios.iter().map(|it| (vec![("loss", it.unit.noun()), ("name", it.value.to_string())], it.survives())).collect()
}

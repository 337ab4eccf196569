//! `--manage-pools`: gives a pool's nodes their taint, and writes its status. It never removes a taint or a pod.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use taintctl_core::api::{DedicatedPool, Kind, Namespace, Uid, Workload};
use taintctl_core::ops::{NodeChange, NodePatch};
use taintctl_core::policy::{Status, retaint};
use taintctl_core::state::{Cluster, Inventory};
use tokio::time::{MissedTickBehavior, interval};
use tracing::{info, warn};

use super::term::Term;
use crate::api::CONCURRENT_READS;
use crate::mirror::Mirror;
use crate::query::path_of;

const INTERVAL: Duration = Duration::from_secs(1);
/// A status must stay small, whatever is on the pool.
const MOST_INTRUDERS: usize = 100;

impl Term<'_> {
    pub(super) async fn manage_pools(&self) -> Infallible {
        let mut pools = Mirror::<DedicatedPool>::start(self.api, Kind::DedicatedPool, &self.interner, &self.unreadable);
        let mut namespaces = Mirror::<Namespace>::start(self.api, Kind::Namespace, &self.interner, &self.unreadable);
        let mut daemon_sets = Mirror::<Workload>::start(self.api, Kind::DaemonSet, &self.interner, &self.unreadable);
        let (mut tick, mut written) = (interval(INTERVAL), HashMap::new());
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = pools.changed() => continue,
                () = namespaces.changed() => continue,
                () = daemon_sets.changed() => continue,
                _ = tick.tick() => {}
            }
            let is_fresh = pools.store.is_fresh() && namespaces.store.is_fresh() && daemon_sets.store.is_fresh();
            let policy = Inventory { pools: pools.all(), namespaces: namespaces.all(), ..Inventory::default() };
            self.policy.replace(policy.clone());
            if is_fresh && self.enforcer.borrow().is_fresh() && !policy.pools.is_empty() {
                let nodes = self.enforcer.borrow().nodes().cloned().collect();
                let cluster = Cluster::new(Inventory { nodes, workloads: daemon_sets.all(), ..policy });
                self.taint_nodes(&cluster).await;
                self.write_statuses(&cluster, &mut written).await;
            }
        }
    }

    /// A few at a time, so that a pool which is corrected or deleted stops its tainting within a moment.
    async fn taint_nodes(&self, cluster: &Cluster) {
        const MOST_AT_A_TIME: usize = 100;
        let mut writes = Vec::from_iter(cluster.fleet.nodes().filter_map(|node| {
            let taints = retaint(&cluster.objects().pools, node, |_| true).taints?;
            Some(NodePatch::of(node, vec![NodeChange::Taints(taints)]))
        }));
        // Nodes that keep failing must not hold up the rest.
        fastrand::shuffle(&mut writes);
        let write = async |write: NodePatch| match self.api.patch_node(&write).await {
            Ok(_) => info!(node = %write.node, "added its pool's taint"),
            Err(error) if matches!(error.status(), Some(404 | 409)) => {}
            Err(error) => warn!(node = %write.node, %error, "cannot add its pool's taint; will try again"),
        };
        let due = writes.into_iter().take(MOST_AT_A_TIME).take_while(|_| self.mandate.holds());
        stream::iter(due).for_each_concurrent(CONCURRENT_READS, write).await;
    }

    async fn write_statuses(&self, cluster: &Cluster, written: &mut HashMap<Option<Uid>, (u32, Status)>) {
        let (statuses, mut known) =
            (cluster.pool_statuses(self.enforcer.borrow().residents()), std::mem::take(written));
        for (pool, status) in cluster.objects().pools.iter().zip(statuses) {
            let current = (pool.generation, status);
            if known.remove(&pool.uid).is_none_or(|old| old != current)
                && let Err(error) = self.write_status(pool, &current.1).await
            {
                warn!(pool = pool.name(), %error, "cannot write the pool's status; will try again");
                continue;
            }
            written.insert(pool.uid.clone(), current);
        }
    }

    async fn write_status(&self, pool: &DedicatedPool, status: &Status) -> Result<(), crate::Error> {
        let status = json!({
            "observedGeneration": pool.generation,
            "nodes": status.nodes,
            "untaintedNodes": status.untainted_nodes,
            "intruders": status.intruders.len(),
            "intruderPods": status.intruders[..status.intruders.len().min(MOST_INTRUDERS)],
            "shutOut": status.shut_out.len(),
            "shutOutDaemonSets": status.shut_out,
            "conflicts": status.conflicts.len(),
            "conflictMessages": status.conflicts,
        });
        let path = format!("{}/status", path_of(Kind::DedicatedPool, pool.meta.key()));
        self.api.patch(&path, &json!({"status": status})).await.map(drop)
    }
}

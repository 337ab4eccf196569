//! What the webhook knows of the cluster.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use taintctl_core::api::intern::{Interner, Shared};
use taintctl_core::api::toleration::Tolerations;
use taintctl_core::api::{DedicatedPool, Kind, Namespace, Node, Object, RuntimeClass, Workload};
use taintctl_core::ops::{ObjectKey, Store, Stored};
use taintctl_core::state::{Cluster, Inventory};
use tokio::task::{JoinError, JoinHandle};
use tokio::time::{Instant, sleep_until};
use tracing::info;

use crate::api::Api;
use crate::mirror::{Mirror, warn_if_lost};
use crate::query::Query;
use crate::unreadable::Unreadables;
use crate::watch::Watch;

/// A cluster keeps an index for every label that it is asked about, so it is replaced this often even if nothing changes.
const LONGEST_LIFE: Duration = Duration::from_secs(10);
/// After a build, changes gather for this many times as long as it took.
const REST: u32 = 10;

#[derive(Default)]
pub(super) struct View {
    cluster: Mutex<Option<Arc<Cluster>>>,
    /// 1 while every watch is current.
    pub(super) fresh: Gauge,
    pub(super) unreadable: Gauge,
    /// The pods that have no node, since a Binding names only its pod.
    waiting: Mutex<Store<Object>>,
}

/// Whether the store has ever been complete, and whether it is fresh.
fn state_of<T: Stored>(store: &Store<T>) -> (bool, bool) {
    (store.has_listed(), store.is_fresh())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl View {
    /// Nodes, namespaces, pools, DaemonSets and RuntimeClasses, once all have been listed.
    pub(super) fn cluster(&self) -> Option<Arc<Cluster>> {
        lock(&self.cluster).clone()
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.fresh.get() == 1
    }

    pub(super) fn tolerations_of(&self, namespace: &str, pod: &str) -> Option<Shared<Tolerations>> {
        match lock(&self.waiting).get(&ObjectKey { kind: Kind::Pod, namespace: namespace.into(), name: pod.into() })? {
            Object::Pod(pod) => Some(pod.spec.tolerations.clone()),
            _ => None,
        }
    }

    /// Waits for the task that follows the cluster to die, and then drops what nothing keeps current any more.
    pub(super) async fn end_with(&self, follower: JoinHandle<Infallible>) -> JoinError {
        let Err(death) = follower.await;
        *lock(&self.cluster) = None;
        self.fresh.set(0);
        death
    }

    pub(super) async fn follow(&self, api: &Api) -> Infallible {
        let (interner, unreadable) = (Arc::<Interner>::default(), Unreadables::default());
        let mut nodes = Mirror::<Node>::start(api, Kind::Node, &interner, &unreadable);
        let mut namespaces = Mirror::<Namespace>::start(api, Kind::Namespace, &interner, &unreadable);
        let mut pools = Mirror::<DedicatedPool>::start(api, Kind::DedicatedPool, &interner, &unreadable);
        let mut daemon_sets = Mirror::<Workload>::start(api, Kind::DaemonSet, &interner, &unreadable);
        let mut classes = Mirror::<RuntimeClass>::start(api, Kind::RuntimeClass, &interner, &unreadable);
        let mut pods = Watch::for_server(api, Query::pods_on(""), &interner, &unreadable);
        let (mut rested, mut due) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                () = nodes.changed() => due = rested,
                () = namespaces.changed() => due = rested,
                () = pools.changed() => due = rested,
                () = daemon_sets.changed() => due = rested,
                () = classes.changed() => due = rested,
                event = pods.next() => {
                    warn_if_lost(&event, Kind::Pod);
                    let mut waiting = lock(&self.waiting);
                    let before = state_of(&waiting);
                    waiting.apply(event);
                    if state_of(&waiting) != before {
                        due = rested;
                    }
                }
                () = sleep_until(due) => {}
            }
            if Instant::now() < due {
                continue;
            }
            let states = [
                state_of(&nodes.store),
                state_of(&namespaces.store),
                state_of(&pools.store),
                state_of(&daemon_sets.store),
                state_of(&classes.store),
                state_of(&lock(&self.waiting)),
            ];
            let began = Instant::now();
            if states.iter().all(|&(has_listed, _)| has_listed) {
                let objects = Inventory {
                    nodes: nodes.all(),
                    namespaces: namespaces.all(),
                    pools: pools.all(),
                    workloads: daemon_sets.all(),
                    runtime_classes: classes.all(),
                    listed: [Kind::Namespace].into(),
                    ..Inventory::default()
                };
                let built = tokio::task::block_in_place(|| Arc::new(Cluster::new(objects)));
                if lock(&self.cluster).replace(built).is_none() {
                    info!("ready");
                }
                interner.sweep();
            }
            self.fresh.set(states.iter().all(|&(_, is_fresh)| is_fresh).into());
            self.unreadable.set(unreadable.counts().values().sum());
            (rested, due) = (Instant::now() + began.elapsed() * REST, Instant::now() + LONGEST_LIFE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_view_ends_with_the_task_that_keeps_it_current() {
        let view = View::default();
        *lock(&view.cluster) = Some(Arc::new(Cluster::new(Inventory::default())));
        view.fresh.set(1);
        assert!(view.end_with(tokio::spawn(async { panic!("a bug") })).await.is_panic());
        assert!(view.cluster().is_none() && !view.is_fresh());
    }
}

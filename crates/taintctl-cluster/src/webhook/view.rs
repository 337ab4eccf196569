//! What the webhook knows of the cluster.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use taintctl_core::api::intern::{Interner, Shared};
use taintctl_core::api::toleration::Tolerations;
use taintctl_core::api::{DedicatedPool, Kind, Meta, Namespace, Node, Pod, RuntimeClass, Workload};
use taintctl_core::state::{Cluster, Inventory};
use tokio::task::{JoinError, JoinHandle};
use tokio::time::{Instant, sleep_until};
use tracing::info;

use crate::api::Api;
use crate::mirror::{Currency, Mirror};
use crate::query::Query;
use crate::unreadable::Unreadables;
use crate::watch::{Event, Watch};

/// A cluster remembers every selector that it is asked about, so it is replaced this often even if nothing changes.
const LONGEST_LIFE: Duration = Duration::from_secs(10);
/// After a build, changes gather for this many times as long as it took.
const REST: u32 = 10;

#[derive(Default)]
pub(super) struct View {
    cluster: Mutex<Option<Arc<Cluster>>>,
    /// 1 while every watch is current.
    pub(super) fresh: Gauge,
    pub(super) unreadable: Gauge,
    /// The tolerations of the pods that have no node, since a Binding names only its pod.
    waiting: Mutex<HashMap<String, Shared<Tolerations>>>,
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
        lock(&self.waiting).get(&format!("{namespace}/{pod}")).cloned()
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
        let (mut of_pods, mut rested, mut due) = (Currency::Empty, Instant::now(), Instant::now());
        loop {
            tokio::select! {
                () = nodes.changed() => due = rested,
                () = namespaces.changed() => due = rested,
                () = pools.changed() => due = rested,
                () = daemon_sets.changed() => due = rested,
                () = classes.changed() => due = rested,
                seen = pods.next() => {
                    let now = of_pods.after(&seen, Kind::Pod);
                    if std::mem::replace(&mut of_pods, now) != now {
                        due = rested;
                    }
                    self.see_pod(seen);
                }
                () = sleep_until(due) => {}
            }
            if Instant::now() < due {
                continue;
            }
            let of_others =
                [nodes.currency, namespaces.currency, pools.currency, daemon_sets.currency, classes.currency];
            let currency = of_others.into_iter().fold(of_pods, Currency::min);
            let began = Instant::now();
            if currency > Currency::Empty {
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
            self.fresh.set((currency == Currency::Fresh).into());
            self.unreadable.set(unreadable.counts().values().sum());
            (rested, due) = (Instant::now() + began.elapsed() * REST, Instant::now() + LONGEST_LIFE);
        }
    }

    fn see_pod(&self, seen: Event<Pod>) {
        let entry = |pod: &Pod| (pod.meta.to_string(), pod.spec.tolerations.clone());
        let mut waiting = lock(&self.waiting);
        match seen {
            Event::Listed(all) => *waiting = all.iter().map(entry).collect(),
            Event::Changed(pod) => waiting.extend([entry(&pod)]),
            Event::Removed(pod) => _ = waiting.remove(&pod.meta.to_string()),
            Event::LeftOut(pod) => _ = waiting.remove(&Meta::named(&pod.namespace, &pod.name).to_string()),
            Event::Lost(_) => {}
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

//! The StatefulSet controller (`pkg/controller/statefulset`) under `OrderedReady`: a pod is made only once the old one
//! is gone, and every replica with a lower ordinal is available.

use std::collections::{BTreeMap, BTreeSet};

use super::pod_control::PodControl;
use crate::api::time::Time;
use crate::kube::apiserver::ApiServer;
use crate::kube::event::Timer;
use crate::state::{Cluster, FamilyId, PodId, WorkloadId};

/// The set's pods that hold back those with higher ordinals.
pub(crate) fn unready_replicas(cluster: &Cluster, family: FamilyId) -> impl Iterator<Item = PodId> {
    let is_unready = |&pod: &PodId| cluster.is_in_motion(pod) && cluster[pod].is_active() && !cluster[pod].ready;
    cluster[family].pods.iter().copied().filter(is_unready)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Missing {
    Replacement(PodId),
    NewReplica(WorkloadId),
}

#[derive(Default)]
struct OrderedSet {
    /// Both by ordinal.
    missing: BTreeSet<(u32, Missing)>,
    unready: BTreeSet<(u32, PodId)>,
    /// Whether a pod has been asked for and not made. One that admission refuses holds up those after it.
    is_creating: bool,
}

#[derive(Default)]
pub(super) struct StatefulSetController(BTreeMap<FamilyId, OrderedSet>);

impl StatefulSetController {
    fn set_of(&mut self, cluster: &Cluster, family: FamilyId) -> &mut OrderedSet {
        self.0.entry(family).or_insert_with(|| {
            let unready = unready_replicas(cluster, family).map(|pod| (cluster[pod].ordinal(), pod)).collect();
            OrderedSet { unready, ..OrderedSet::default() }
        })
    }

    pub(super) fn on_pod_deleted(&mut self, cluster: &Cluster, pod: PodId) {
        let set = self.set_of(cluster, cluster.family_id(pod));
        set.unready.remove(&(cluster[pod].ordinal(), pod));
        set.missing.insert((cluster[pod].ordinal(), Missing::Replacement(pod)));
    }

    pub(super) fn scale_up(
        &mut self,
        api: &mut ApiServer<'_>,
        pods: &mut PodControl,
        id: WorkloadId,
        from: u32,
        to: u32,
    ) {
        let family = api.cluster.family_id_around(id);
        self.set_of(api.cluster, family).missing.extend((from..to).map(|ordinal| (ordinal, Missing::NewReplica(id))));
        self.create_next(api, pods, family);
    }

    pub(super) fn on_pod_created(&mut self, cluster: &Cluster, pod: PodId) {
        if let Some(set) = self.0.get_mut(&cluster.family_id(pod)) {
            set.is_creating = false;
            set.unready.insert((cluster[pod].ordinal(), pod));
        }
    }

    /// The pod has become ready or unready, or has gone.
    pub(super) fn on_pod_changed(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl, id: PodId) {
        let family = api.cluster.family_id(id);
        let Some(set) = self.0.get_mut(&family) else { return };
        let pod = &api.cluster[id];
        if pod.is_active() && !pod.ready {
            set.unready.insert((pod.ordinal(), id));
        } else {
            set.unready.remove(&(pod.ordinal(), id));
        }
        self.create_next(api, pods, family);
    }

    fn create_next(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl, family: FamilyId) {
        let set = self.set_of(api.cluster, family);
        let Some(&(ordinal, missing)) = set.missing.first() else { return };
        if set.is_creating || set.unready.first().is_some_and(|&(unready, _)| unready <= ordinal) {
            return;
        }
        if let Some((at, pod)) = last_to_be_available(api.cluster, family, ordinal).filter(|&(at, _)| at > api.now) {
            return api.set_timer(at, Timer::PodAvailable(pod));
        }
        match missing {
            Missing::Replacement(old) if api.cluster.has_pod(old) => return,
            Missing::Replacement(old) => pods.replace(api, old),
            Missing::NewReplica(workload) => pods.add_replica(api, workload, Some(ordinal)),
        }
        set.missing.pop_first();
        set.is_creating = true;
    }

    /// A family for each new replica that has not been made.
    pub(super) fn replicas_not_made(&self) -> impl Iterator<Item = FamilyId> {
        self.0.iter().flat_map(|(&family, set)| {
            set.missing.iter().filter(|(_, missing)| matches!(missing, Missing::NewReplica(_))).map(move |_| family)
        })
    }
}

/// Of the ready replicas below this ordinal, under `minReadySeconds`.
fn last_to_be_available(cluster: &Cluster, family: FamilyId, ordinal: u32) -> Option<(Time, PodId)> {
    let min_ready = Some(cluster[cluster[family].head?].min_ready()).filter(|time| !time.is_zero())?;
    let is_before =
        |&pod: &PodId| cluster.has_pod(pod) && cluster[pod].is_healthy() && cluster[pod].ordinal() < ordinal;
    cluster[family].pods.iter().copied().filter(is_before).map(|pod| (cluster[pod].ready_since + min_ready, pod)).max()
}

//! The workloads whose pods a roll has moved, by names that outlast a reading of the cluster.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hashbrown::HashMap;

use crate::Text;
use crate::api::roll_marks::{MovedWorkloads, RollMark, RollStage};
use crate::api::time::Time;
use crate::api::{Kind, ObjectRef, Pod};
use crate::ops::drain::Route;
use crate::state::{Cluster, FamilyId, NodeId, PodId};

pub(super) const STATIC: &str = "static:";
/// A container that keeps crashing is ready for a moment each time, unless it has a probe.
const TIME_TO_CRASH_AGAIN: Duration = Duration::from_secs(10);

/// `NAMESPACE/NAME` of the pod's owner. A static pod goes by its own name, without its node's.
pub(super) fn owner_of(pod: &Pod) -> Option<Text> {
    let namespace = &pod.meta.namespace;
    if pod.mirror {
        let name = pod.node_name().and_then(|node| pod.meta.name.strip_suffix(node)?.strip_suffix('-'));
        return Some(format!("{STATIC}{namespace}/{}", name.unwrap_or(&pod.meta.name)).into());
    }
    Some(format!("{namespace}/{}", pod.owner.as_ref()?.name).into())
}

/// `KIND/NAMESPACE/NAME`.
pub(super) fn key_of(cluster: &Cluster, family: FamilyId) -> Text {
    let ObjectRef { namespace, name, kind } = cluster.name_of(family);
    format!("{kind}/{namespace}/{name}").into()
}

/// Whether the pod is available, and not just between two crashes.
pub(super) fn is_steady(cluster: &Cluster, id: PodId, now: Time) -> bool {
    let may_crash_again = || cluster[id].has_restarted && now.since(cluster[id].ready_since) < TIME_TO_CRASH_AGAIN;
    cluster.is_available(id, now) && (cluster.is_settled(id) || !may_crash_again())
}

pub(super) fn steady_replicas(cluster: &Cluster, family: FamilyId, now: Time) -> u32 {
    cluster[family].pods.iter().filter(|&&pod| is_steady(cluster, pod, now)).count() as u32
}

fn must_run_again(pod: &Pod) -> bool {
    pod.is_active() && pod.is_replica() && !pod.is_expendable() && !pod.runs_to_completion()
}

/// For a node that starts.
pub(super) fn moved_from(cluster: &Cluster, node: NodeId, route: &Route, now: Time) -> MovedWorkloads {
    let replicas = || cluster.pods_on(node).iter().copied().filter(|&pod| must_run_again(&cluster[pod]));
    let families = BTreeSet::from_iter(replicas().map(|pod| cluster.family_id(pod)));
    let counts = families.into_iter().map(|family| (key_of(cluster, family), steady_replicas(cluster, family, now)));
    let waiting = replicas().filter(|&pod| cluster[pod].ready && route.waiting().any(|it| *it == cluster[pod]));
    MovedWorkloads {
        available: counts.filter(|&(_, available)| available > 0).collect(),
        pinned: waiting.map(|pod| key_of(cluster, cluster.family_id(pod))).collect(),
    }
}

/// The most replicas that each workload has had available when the roll moved one of them.
#[derive(Default)]
pub(super) struct ReplicasBefore(BTreeMap<Text, u32>);

impl ReplicasBefore {
    pub(super) fn remember(&mut self, moved: &MovedWorkloads) {
        for (workload, available) in &moved.available {
            let most = self.0.entry(workload.clone()).or_default();
            *most = (*most).max(*available);
        }
    }

    /// The first format does not say what was moved. So the replicas count that have been made since such a roll began.
    pub(super) fn infer_from_first_format<'a>(
        &mut self,
        cluster: &Cluster,
        marks: impl Iterator<Item = &'a RollMark>,
        now: Time,
    ) {
        let mut first_format = marks.filter(|mark| mark.stage != RollStage::Waiting && mark.at.is_none());
        let Some(began) = first_format.next().map(|mark| mark.began) else { return };
        for (id, _) in cluster.pods().filter(|(_, pod)| must_run_again(pod) && pod.arrived >= began) {
            let family = cluster.family_id(id);
            let is_new = !is_steady(cluster, id, now);
            *self.0.entry(key_of(cluster, family)).or_insert_with(|| steady_replicas(cluster, family, now)) +=
                u32::from(is_new);
        }
    }

    pub(super) fn entry(&self, workload: &str) -> Option<(Text, u32)> {
        self.0.get_key_value(workload).map(|(workload, &available)| (workload.clone(), available))
    }

    /// As many of those as it still wants. Zero for a workload that has not been moved.
    pub(super) fn of(&self, cluster: &Cluster, family: FamilyId) -> u32 {
        self.0.get(&key_of(cluster, family)).map_or(0, |&before| before.min(cluster.scale_of(family)))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Text> {
        self.0.keys()
    }
}

/// Finds workloads by their keys, in one reading of the cluster.
#[derive(Default)]
pub(super) struct WorkloadFinder {
    headless: OnceCell<HashMap<Text, FamilyId>>,
}

impl WorkloadFinder {
    pub(super) fn find(&self, cluster: &Cluster, key: &str) -> Option<FamilyId> {
        let [kind, namespace, name] = Vec::from_iter(key.splitn(3, '/'))[..] else { return None };
        let mut kinds = Kind::all().filter(|known| known.is_workload() && known.name() == kind);
        let head = kinds.find_map(|kind| cluster.find_workload(kind, namespace, name));
        let of_owners = || {
            let families = (0..cluster.families().len()).map(FamilyId::at);
            families.filter(|&family| cluster[family].head.is_none()).map(|id| (key_of(cluster, id), id)).collect()
        };
        head.map(|head| cluster.family_id_around(head))
            .or_else(|| self.headless.get_or_init(of_owners).get(key).copied())
    }
}

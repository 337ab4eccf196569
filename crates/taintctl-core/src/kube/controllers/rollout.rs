//! Rolling updates (`pkg/controller/deployment/rolling.go`, and their like for StatefulSets and DaemonSets).

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::pod_control::PodControl;
use crate::api::{Amount, Kind, PodSpec, Rollout, Workload};
use crate::kube::apiserver::ApiServer;
use crate::kube::daemonset::{Daemon, Decision};
use crate::kube::event::{Cause, Event, Timer};
use crate::kube::scheduler::{Candidate, fits_without, obstacles_at};
use crate::state::{Cluster, FamilyId, NodeId, PodId, WorkloadId};

struct Progress {
    /// The old pods whose turn has not come.
    waiting: VecDeque<(PodId, Cause)>,
    /// With `maxUnavailable: 0`, each new pod is ready before an old one goes.
    creates_first: bool,
}

#[derive(Default)]
pub(super) struct Rollouts {
    under_way: HashMap<FamilyId, Progress>,
    /// For each new pod that was made first, the old one that waits for it.
    waiting_for: HashMap<PodId, PodId>,
    /// The old pods whose successors are made first, and why they go.
    already_replaced: HashMap<PodId, Cause>,
    /// The new pods that are ready, and wait out `minReadySeconds`.
    ripening: HashSet<PodId>,
}

impl Rollouts {
    pub(super) fn start(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl, id: WorkloadId) {
        let cluster = &*api.cluster;
        let workload = &cluster[id];
        let family = cluster.family_id_around(id);
        let running: Vec<_> = cluster[family].pods.iter().copied().filter(|&pod| cluster[pod].is_active()).collect();
        let Some((unavailable, surge)) = pace(cluster, workload, running.len() as u32) else { return };
        let from_ordinal = workload.partition();
        let new = Candidate::replica(cluster, id, &mut api.caveats);
        if workload.kind.is_custom() {
            let doubt =
                "other projects' rollouts are played as rolling updates, with no pauses or updates in place, for";
            api.caveats.add_about(doubt, new.subject);
        }
        if let Some(why) = new.admitted.refusal {
            return api.emit(Event::PodRefused { family, replaces: None, why });
        }
        let daemon = workload.is_daemon().then(|| Daemon::new(&workload.template.spec));
        let mut unwanted = Vec::new();
        let mut waiting = VecDeque::new();
        for &pod in running.iter().rev().filter(|&&pod| cluster[pod].ordinal() >= from_ordinal) {
            let doubt = "pods that a rollout only renews are judged, and not listed, for";
            api.caveats.add_about(doubt, new.subject);
            let Some(node) = cluster.node_of(pod) else { continue };
            if daemon.as_ref().is_some_and(|daemon| daemon.decide(&cluster.fleet[node]) != Decision::Run) {
                unwanted.push(pod);
            } else {
                waiting.push_back((pod, Cause::Rollout { could_stay: could_stay(cluster, new.spec(), pod, node) }));
            }
        }
        // Only a StatefulSet has an order. Otherwise the pods that must move come first, as those are listed.
        if !workload.kind.is_stateful_set() {
            waiting.make_contiguous().sort_by_key(|(_, cause)| *cause == Cause::Rollout { could_stay: true });
        }
        // No new pod is waited for where a DaemonSet wants none.
        unwanted.into_iter().for_each(|pod| api.delete_pod(pod, Cause::Rollout { could_stay: false }, None));
        self.under_way.insert(family, Progress { waiting, creates_first: unavailable == 0 });
        let at_once = if unavailable == 0 { surge } else { unavailable };
        (0..at_once.min(running.len() as u32)).for_each(|_| self.replace_next(api, pods, family));
    }

    pub(super) fn on_pod_created(&mut self, new: PodId, replaces: Option<PodId>) {
        self.waiting_for.extend(replaces.filter(|&old| self.has_replaced(old)).map(|old| (new, old)));
    }

    pub(super) fn on_pod_ready(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl, pod: PodId) {
        match api.cluster.min_ready_of(pod) {
            _ if !self.under_way.contains_key(&api.cluster.family_id(pod)) => {}
            Duration::ZERO => self.on_pod_available(api, pods, pod),
            wait => {
                self.ripening.insert(pod);
                api.set_timer(api.now + wait, Timer::PodAvailable(pod));
            }
        }
    }

    pub(super) fn on_timer(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl, pod: PodId) {
        if self.ripening.remove(&pod) {
            self.on_pod_available(api, pods, pod);
        }
    }

    fn on_pod_available(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl, pod: PodId) {
        let family = api.cluster.family_id(pod);
        let Some(progress) = self.under_way.get(&family) else { return };
        if let Some(old) = self.waiting_for.remove(&pod) {
            api.delete_pod(old, self.already_replaced[&old].clone(), None);
        } else if progress.creates_first {
            return;
        }
        self.replace_next(api, pods, family);
    }

    pub(super) fn has_replaced(&self, pod: PodId) -> bool {
        self.already_replaced.contains_key(&pod)
    }

    fn replace_next(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl, family: FamilyId) {
        let Some(progress) = self.under_way.get_mut(&family) else { return };
        let mut waiting = std::iter::from_fn(|| progress.waiting.pop_front());
        let Some((old, cause)) = waiting.find(|&(pod, _)| api.cluster[pod].is_active()) else { return };
        if !progress.creates_first {
            api.delete_pod(old, cause, None);
        } else {
            self.already_replaced.insert(old, cause);
            pods.replace(api, old);
        }
    }
}

/// How many replicas may be unavailable, and how many extra. `None` if nothing is rolled out.
fn pace(cluster: &Cluster, workload: &Workload, replicas: u32) -> Option<(u32, u32)> {
    let (unavailable, surge) = match workload.rollout {
        Rollout::Never => return None,
        Rollout::AllAtOnce => return Some((replicas, 0)),
        Rollout::Rolling { unavailable, surge, .. } => (unavailable, surge.of(replicas)),
    };
    // The gate `MaxUnavailableStatefulSet` is off by default in these versions, so the field is not stored.
    let is_dropped = workload.uid.is_none() && matches!(cluster.objects().minor_version, Some(..=34 | 36));
    let unavailable = match (workload.kind, unavailable) {
        (Kind::StatefulSet, _) if is_dropped => 1,
        // A Deployment rounds a percentage down, and the others round it up.
        (Kind::Deployment, Amount::Percent(percent)) => replicas.saturating_mul(percent) / 100,
        (_, amount) => amount.of(replicas),
    };
    Some((unavailable.max((surge == 0).into()), surge))
}

fn could_stay(cluster: &Cluster, new: &PodSpec, old: PodId, id: NodeId) -> bool {
    let node = &cluster.fleet[id];
    let old = &cluster[old].spec;
    let has_room = old.resources == new.resources || fits_without(cluster, new, id, &[old]);
    has_room && new.tolerations.evicted_by(node.taints()).is_none() && obstacles_at(node, new).is_empty()
}

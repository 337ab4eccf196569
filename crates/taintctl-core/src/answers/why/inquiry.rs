//! Tells what is stuck from what is only slow.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use crate::answers::plan::{self, Blocker, Dip};
use crate::api::caveats::Caveats;
use crate::api::time::Time;
use crate::api::{Kind, Phase, Pod, Unmodelled};
use crate::kube::admission::QuotaUsage;
use crate::kube::{Assumptions, Kubelets, Lingering};
use crate::ops::KeepUp;
use crate::ops::drain::DrainOptions;
use crate::sim::{NotStarted, Replacement, Simulator};
use crate::state::{Cluster, FamilyId, NodeId, PodId, WorkloadId};

/// After this, a pod that should have got a node or gone counts as stuck, though no cause is known.
const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// A Deployment's usual `progressDeadlineSeconds`.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(10 * 60);

/// What would stop the drain of a node.
pub(super) struct Blockage {
    pub(super) pods: Vec<(PodId, Blocker)>,
    /// The pods that could go, and whose replacements would never start.
    pub(super) unreplaced: Vec<(PodId, Rc<NotStarted>)>,
}

pub(super) enum Stall {
    Pod(PodId),
    Refused(String),
}

pub(super) struct Inquiry<'c> {
    pub(super) cluster: &'c mut Cluster,
    pub(super) assumptions: Assumptions,
    /// How each node is taken to be drained.
    pub(super) drains: DrainOptions,
    /// Whether a change has just been made, so that nothing has had to wait for it yet.
    pub(super) is_hypothetical: bool,
    pub(super) never_start: BTreeMap<PodId, Rc<NotStarted>>,
    /// The workloads with a pod, or the replacement of one, that never starts.
    pub(super) left_short: BTreeSet<FamilyId>,
    /// Each node and workload, where the drain of that node would take that workload down.
    pub(super) outages: BTreeSet<(NodeId, FamilyId)>,
    blockages: BTreeMap<NodeId, Option<Rc<Blockage>>>,
    quotas: QuotaUsage,
    pub(super) caveats: Caveats,
}

impl<'c> Inquiry<'c> {
    pub(super) fn new(cluster: &'c mut Cluster, assumptions: Assumptions) -> Self {
        // However long a bound pod has waited, the simulation is to say what holds it.
        let patient = Assumptions { starting_since: Some(Time::default()), ..assumptions };
        let trace = Simulator::new(&mut cluster.checkpoint(), patient).run(&mut |_, _| ());
        let pending = trace.histories.values().filter(|it| matches!(it.replacement, Some(Replacement::Pending(_))));
        let left_short = pending.map(|it| it.family).collect();
        let never_start = trace.histories.into_iter().filter_map(|(pod, history)| match history.replacement? {
            Replacement::Pending(why) if history.latest == pod && history.deletion.is_none() => Some((pod, why)),
            _ => None,
        });
        Self {
            never_start: never_start.filter(|&(pod, _)| !cluster.is_simulated(pod)).collect(),
            drains: DrainOptions {
                force: true,
                ignore_daemonsets: true,
                delete_emptydir_data: true,
                ..Default::default()
            },
            is_hypothetical: false,
            left_short,
            outages: BTreeSet::new(),
            blockages: BTreeMap::new(),
            quotas: QuotaUsage::default(),
            caveats: trace.caveats,
            cluster,
            assumptions,
        }
    }

    /// A manifest has no time, and has not begun to wait.
    pub(super) fn has_waited(&self, pod: &Pod, time: Duration) -> bool {
        pod.arrived != Time::default() && self.assumptions.now.since(pod.arrived) >= time
    }

    pub(super) fn is_pending(&self, id: PodId) -> bool {
        let pod = &self.cluster[id];
        let is_gated = pod.spec.unmodelled.contains(&Unmodelled::SchedulingGates);
        // One that has a node may be pulling a large image.
        let patience = if pod.node.is_none() { PATIENCE } else { PROGRESS_DEADLINE };
        let is_overdue = !self.is_hypothetical && self.has_waited(pod, patience);
        let has_not_run = pod.node.is_none() || pod.phase == Phase::Pending;
        pod.is_active() && has_not_run && !is_gated && (is_overdue || self.never_start.contains_key(&id))
    }

    pub(super) fn lingering(&self, pod: PodId) -> Option<Lingering> {
        Kubelets::default().lingering(self.cluster, pod, Duration::MAX)
    }

    /// Until its grace period is over, only a dead node is sure to hold it.
    pub(super) fn is_terminating(&self, id: PodId) -> bool {
        let Some(end) = self.cluster[id].extras().deleted else { return false };
        match self.lingering(id) {
            Some(Lingering::Unreachable) => true,
            Some(Lingering::Finalizer(_)) => self.assumptions.now >= end,
            None => !self.is_hypothetical && self.assumptions.now.since(end) >= PATIENCE,
        }
    }

    /// `None` unless the node is cordoned, and some pod could not leave it.
    pub(super) fn blockage(&mut self, node: NodeId) -> Option<Rc<Blockage>> {
        if !self.blockages.contains_key(&node) {
            let blockage = self.find_blockage(node).map(Rc::new);
            self.blockages.insert(node, blockage);
        }
        self.blockages[&node].clone()
    }

    fn find_blockage(&mut self, node: NodeId) -> Option<Blockage> {
        let has_pods = self.cluster.pods_on(node).iter().any(|&pod| self.cluster[pod].own_node().is_none());
        if !self.cluster.fleet[node].unschedulable || !has_pods {
            return None;
        }
        let plan = plan::drain(self.cluster, &[node], &self.drains, self.assumptions);
        let is_outage = |dip: &&Dip| dip.after == 0 || dip.is_outage(plan.cluster, KeepUp::Replicated);
        self.outages.extend(plan.dips.iter().filter(is_outage).map(|dip| (node, dip.workload)));
        let unreplaced = plan.evictions.iter().filter_map(|it| match &it.replacement {
            Replacement::Pending(why) => Some((it.pod, Rc::clone(why))),
            _ => None,
        });
        let unreplaced = unreplaced.collect();
        let blocked = plan.blocked.into_iter().flat_map(|it| it.blockers.into_iter().map(move |why| (it.pod, why)));
        let mut pods: Vec<_> = blocked.collect();
        // A finalizer's controller has had no cause to act until the pod is deleted.
        pods.retain(|(pod, why)| {
            !matches!(why, Blocker::Lingering(Lingering::Finalizer(_))) || self.is_terminating(*pod)
        });
        (!pods.is_empty()).then_some(Blockage { pods, unreplaced })
    }

    /// What keeps a Deployment or a StatefulSet from getting the pods that it asks for.
    pub(super) fn stall(&mut self, id: WorkloadId) -> Option<Stall> {
        let (cluster, workload) = (&*self.cluster, &self.cluster[id]);
        let family = cluster.family_around(id);
        let is_stateful = workload.kind.is_stateful_set();
        if family.head != Some(id) || workload.is_over || !(workload.kind == Kind::Deployment || is_stateful) {
            return None;
        }
        let active = family.pods.iter().filter(|&&pod| cluster[pod].is_active()).count();
        let is_known = cluster.has_all(Kind::Pod) || !family.pods.is_empty();
        let is_short = is_known && active < cluster.replicas_of(workload) as usize;
        let own = || family.pods.iter().map(|&pod| &cluster[pod]).filter(|pod| pod.is_active());
        // A first rollout has no old pods to show that it is under way.
        let has_never_run = own().any(|pod| pod.node.is_some() && pod.phase == Phase::Pending);
        let has_none_ready = own().all(|pod| pod.node.is_some() && !pod.ready);
        let is_rolling =
            workload.is_mid_rollout || (is_stateful && !workload.is_rolled_out && own().all(|it| it.node.is_some()));
        if !(is_rolling || is_short || has_never_run || (active > 0 && has_none_ready)) {
            return None;
        }
        let is_unready = |pod: &Pod| {
            let has_run = pod.node.is_some() && !(self.is_hypothetical && pod.phase == Phase::Pending);
            pod.is_active() && has_run && !pod.ready && self.has_waited(pod, PROGRESS_DEADLINE)
        };
        let mut pods = family.pods.iter().copied();
        let culprit = pods
            .clone()
            .find(|&pod| self.is_pending(pod) || (is_stateful && self.is_terminating(pod)))
            .or_else(|| pods.find(|&pod| is_unready(&cluster[pod])));
        if culprit.is_some() || !(workload.is_mid_rollout || is_short) {
            return culprit.map(Stall::Pod);
        }
        let admitted = cluster.admit_replica(workload, &mut self.caveats);
        let quota = self.quotas.check(cluster, &workload.meta.namespace, &admitted.spec);
        // While a new pod is starting, the next is not due yet.
        let is_moving = family.pods.iter().any(|&pod| cluster[pod].takes_room() && !cluster[pod].is_healthy());
        admitted.refusal.or(quota.err().map(|it| it.to_string())).filter(|_| !is_moving).map(Stall::Refused)
    }
}

//! Tells what is stuck from what is only slow.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use crate::answers::plan::{self, Blocker, Dip};
use crate::api::caveats::Caveats;
use crate::api::evidence::Evidence;
use crate::api::taint::OUT_OF_SERVICE;
use crate::api::time::Time;
use crate::api::{Node, Phase, Pod, Readiness, Unmodelled};
use crate::kube::admission::QuotaUsage;
use crate::kube::{Assumptions, Kubelets, Lingering};
use crate::ops::KeepUp;
use crate::ops::drain::DrainOptions;
use crate::sim::{NotStarted, Replacement, Simulator};
use crate::state::{BudgetId, Cluster, FamilyId, NodeId, PodId};

/// After this, a pod that should have got a node or gone counts as stuck, though no cause is known.
const PATIENCE: Duration = Duration::from_secs(5 * 60);
/// A Deployment's usual `progressDeadlineSeconds`.
pub(super) const PROGRESS_DEADLINE: Duration = Duration::from_secs(10 * 60);

/// What would stop the drain of a node.
pub(super) struct Blockage {
    pub(super) pods: Vec<(PodId, Blocker)>,
    /// The pods that could go, and whose replacements would never start.
    pub(super) unreplaced: Vec<(PodId, Rc<NotStarted>)>,
}

impl Blockage {
    /// Those that hold some pod.
    pub(super) fn budgets(&self, cluster: &Cluster) -> Vec<BudgetId> {
        let held =
            self.pods.iter().filter(|(_, why)| matches!(why, Blocker::Budget { .. } | Blocker::ExtraReplica { .. }));
        BTreeSet::from_iter(held.flat_map(|&(pod, _)| cluster.budgets_of(pod))).into_iter().collect()
    }
}

pub(super) struct Inquiry<'c> {
    pub(super) cluster: &'c mut Cluster,
    pub(super) evidence: &'c Evidence,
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
    pub(super) quotas: QuotaUsage,
    pub(super) caveats: Caveats,
}

impl<'c> Inquiry<'c> {
    pub(super) fn new(cluster: &'c mut Cluster, evidence: &'c Evidence, assumptions: Assumptions) -> Self {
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
            evidence,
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
        // A Job's init containers may take as long as they like.
        let is_at_work = pod.runs_to_completion()
            && pod.extras().trouble.iter().flat_map(|it| &it.containers).any(|it| it.running_since.is_some());
        let would_take_it =
            |node: &Node| is_joining(node, self.assumptions.now) && pod.spec.choice.matches(node.name(), &node.labels);
        let never_starts = || {
            self.never_start.contains_key(&id) && !(pod.node.is_none() && self.cluster.fleet.nodes().any(would_take_it))
        };
        pod.is_active() && has_not_run && !is_gated && !is_at_work && (is_overdue || never_starts())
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

    /// `None` unless the node is being emptied, and some pod could not leave it.
    pub(super) fn blockage(&mut self, node: NodeId) -> Option<Rc<Blockage>> {
        if !self.blockages.contains_key(&node) {
            let blockage = self.find_blockage(node).map(Rc::new);
            self.blockages.insert(node, blockage);
        }
        self.blockages[&node].clone()
    }

    fn find_blockage(&mut self, node: NodeId) -> Option<Blockage> {
        let has_pods = self.cluster.pods_on(node).iter().any(|&pod| self.cluster[pod].own_node().is_none());
        if !is_being_emptied(&self.cluster.fleet[node]) || !has_pods {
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
}

fn is_being_emptied(node: &Node) -> bool {
    node.unschedulable || (node.is_being_removed() && !node.has_taint_key(OUT_OF_SERVICE))
}

/// A node that has only just joined is still starting its agents.
pub(super) fn is_joining(node: &Node, now: Time) -> bool {
    node.readiness != Readiness::Ready && node.created.is_some_and(|created| now.since(created) < PATIENCE)
}

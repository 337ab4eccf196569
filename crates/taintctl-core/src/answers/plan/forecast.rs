//! A plan: all that a forecast has found.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::blocked::{Blocked, Blocker};
use super::dips::Dip;
use super::gaps::Gap;
use super::schedule::Schedule;
use super::verdict::{Subject, Verdict};
use crate::Text;
use crate::answers::plan::Hazard;
use crate::api::caveats::Caveats;
use crate::api::prose::count;
use crate::api::{Budget, DeviceTaintRule, Kind, ObjectRef};
use crate::kube::Cause;
use crate::kube::autoscaler::PoolName;
use crate::kube::dependencies::QuorumLoss;
use crate::kube::operators::Lifter;
use crate::kube::owners::serves_one_node;
use crate::kube::scheduler::{Diagnosis, Obstacle};
use crate::ops::drain::{DrainError, Surge};
use crate::ops::{ObjectKey, is_leaving};
use crate::sim::{NotStarted, Replacement};
use crate::state::{BudgetId, Cluster, FamilyId, NodeId, NodeSet, PodId};

#[derive(Clone, Debug)]
pub struct Eviction {
    pub pod: PodId,
    /// When its deletion begins, counted from the change.
    pub after: Duration,
    pub cause: Rc<Cause>,
    pub replacement: Replacement,
}

impl Eviction {
    /// Why its replacement gets no node.
    pub(in crate::answers) fn diagnosis(&self) -> Option<&Diagnosis> {
        let Replacement::Pending(why) = &self.replacement else { return None };
        match &**why {
            NotStarted::Unschedulable(diagnosis) | NotStarted::NoNewNode(diagnosis, _) => Some(diagnosis),
            _ => None,
        }
    }

    pub(in crate::answers) fn lacks_only_room(&self) -> bool {
        let Some(Diagnosis::Excluded(obstacle, _)) = self.diagnosis() else { return false };
        matches!(obstacle, Obstacle::Insufficient { .. } | Obstacle::TooManyVolumes(_))
            || obstacle.is_lack_of_free_devices()
    }

    /// Whether it lacks only room, and is of use on another node than its own.
    pub(in crate::answers) fn is_crowded_out(&self, cluster: &Cluster) -> bool {
        self.lacks_only_room() && cluster[self.pod].own_node().is_none() && !serves_one_node(&cluster[self.pod])
    }
}

/// A budget whose pods fall below what it asks for.
pub struct Violation {
    pub budget: BudgetId,
    pub desired: u32,
    pub least: u32,
    /// The healthy pods that it ends with, if those are too few, and fewer than it had.
    pub(in crate::answers) ends_at: Option<u32>,
}

/// Pods that the change lets start, or asks for.
pub struct Arrival {
    pub workload: FamilyId,
    pub placed: u32,
    pub pending: u32,
    /// Why the pending ones never start.
    pub why: Option<Rc<NotStarted>>,
    /// Whether some are pending because of the change, and were not so before it.
    pub(super) is_set_back: bool,
}

/// How the drain of one node ends.
pub(super) struct NodeEnding {
    pub(super) node: Text,
    pub(super) took: Duration,
    pub(super) errors: Vec<DrainError>,
}

pub struct Plan<'a> {
    /// The cluster that the ids in this plan refer to.
    pub cluster: &'a Cluster,
    pub targets: NodeSet,
    pub verdict: Verdict,
    /// In the order of the cluster's pods.
    pub evictions: Vec<Eviction>,
    pub blocked: Vec<Blocked>,
    pub violations: Vec<Violation>,
    pub gaps: Vec<Gap>,
    pub dips: Vec<Dip>,
    pub arrivals: Vec<Arrival>,
    /// Pods whose running countdown the change cancels.
    pub spared: Vec<PodId>,
    /// Pods that a rollout replaces although their nodes would do. They are not among the evictions.
    pub renewed: Vec<PodId>,
    /// Workloads that run on for now, and whose next pod admission or a dedicated pool would keep from starting, with the reason.
    pub stranded: Vec<(ObjectRef<'a>, String)>,
    /// Pods that stay on a failed node permanently, and leave their workloads no ready replica.
    pub never_evicted: Vec<PodId>,
    /// Replicas that a drain holds back until another is available.
    pub paced: Vec<PodId>,
    /// Deployments that need one more replica for a while, whether or not they can have it.
    pub surges: Vec<Surge>,
    /// Those that get it.
    pub surged: Vec<ObjectKey>,
    /// Budgets that only make a drain wait.
    pub waits_for: Vec<&'a Budget>,
    /// When the last thing happens.
    pub total: Duration,
    pub caveats: Caveats,
    /// For a roll.
    pub schedule: Option<Schedule>,
    /// Each eviction by a drain, those of replacements too.
    pub moves: usize,
    /// How many evictions and blocked pods `narrow_to` has left out.
    pub evicted_elsewhere: usize,
    pub blocked_elsewhere: usize,
    /// Whether a safe drain must move its pods one at a time, as they compete for room or depend on each other.
    pub moves_in_turn: bool,
    /// Whether a drain's pods compete for room.
    pub is_contested: bool,
    /// The workloads whose pods find no room only in some orders.
    pub(super) stuck_by_chance: BTreeSet<FamilyId>,
    /// What the control plane loses, and a node with which it does.
    pub(super) quorum: Option<(NodeId, QuorumLoss)>,
    pub(super) left_on_host: Vec<Subject>,
    /// How many nodes drift, and are held where they are.
    pub(super) undrifted: usize,
    /// Those that are applied, and have an effect.
    pub(super) device_taints: Vec<&'a DeviceTaintRule>,
    /// The pods for which each operator has to lift a budget.
    pub(super) lifted: BTreeMap<Lifter, Vec<PodId>>,
    /// The other nodes that are down or being emptied, for a change that must not count on their pods.
    pub(super) leaving: NodeSet,
    pub(super) relies_on_others: bool,
    pub(super) endings: Vec<NodeEnding>,
    /// The other schedulers that new pods name, each with the workloads of those pods.
    pub(super) schedulers: Vec<(Text, Vec<FamilyId>)>,
    pub(super) pools: BTreeMap<Rc<PoolName>, BTreeSet<FamilyId>>,
}

impl Plan<'_> {
    /// For a change that somebody is about to make.
    pub(super) fn beside_leaving_nodes(self) -> Self {
        Self { leaving: self.cluster.fleet.filter(|node| is_leaving(node, "")).without(&self.targets), ..self }
    }

    /// The worst that a roll would do, although it skips every node that it knows to be unsafe.
    pub fn harm_by_roll(&self) -> Option<&Hazard> {
        self.verdict.hazards.iter().find(|hazard| hazard.refuses_roll)
    }

    /// Whether its pending replacement does start in some other order.
    pub fn is_stuck_by_chance(&self, pod: PodId) -> bool {
        self.stuck_by_chance.contains(&self.cluster.family_id(pod))
    }

    /// Files do not tell a cluster that has none from one whose PDBs were not saved.
    pub fn may_lack_budgets(&self) -> bool {
        let objects = self.cluster.objects();
        let is_accounted_for =
            [&objects.listed, &objects.forbidden, &objects.typed_lists].iter().any(|it| it.contains(&Kind::Budget));
        objects.budgets.is_empty() && !is_accounted_for && !objects.is_partial
    }

    /// A real drain evicts nothing from a node where some pod needs a flag.
    pub fn leave_refused_nodes_alone(&mut self) {
        let cluster = self.cluster;
        let objected = self.blocked.iter().filter(|it| matches!(it.blockers.first(), Some(Blocker::Objection(_))));
        let refused = cluster.fleet.set_of(objected.filter_map(|it| cluster.node_of(it.pod)));
        self.evictions.retain(|eviction| !cluster.node_of(eviction.pod).is_some_and(|node| refused.contains(node)));
    }

    /// Leaves out what is not in `namespace`. The verdict stays whole, as the real command reaches every namespace.
    pub fn narrow_to(&mut self, namespace: &str) {
        let cluster = self.cluster;
        let is_inside = |pod: PodId| *cluster[pod].meta.namespace == namespace;
        let (evicted, blocked) = (self.evictions.len(), self.blocked.len());
        self.evictions.retain(|eviction| is_inside(eviction.pod));
        self.blocked.retain(|blocked| is_inside(blocked.pod));
        for pods in [&mut self.spared, &mut self.renewed, &mut self.never_evicted, &mut self.paced] {
            pods.retain(|&pod| is_inside(pod));
        }
        self.violations.retain(|violation| *cluster[violation.budget].meta.namespace == namespace);
        self.waits_for.retain(|budget| *budget.meta.namespace == namespace);
        self.gaps.retain(|gap| *gap.daemon_set.namespace == namespace);
        self.stranded.retain(|(workload, _)| workload.namespace == namespace);
        self.dips.retain(|dip| cluster.name_of(dip.workload).namespace == namespace);
        self.arrivals.retain(|arrival| cluster.name_of(arrival.workload).namespace == namespace);
        (self.evicted_elsewhere, self.blocked_elsewhere) =
            (evicted - self.evictions.len(), blocked - self.blocked.len());
        if let hidden @ 1.. = self.evicted_elsewhere + self.blocked_elsewhere {
            let hidden = count(hidden, "more pod");
            self.caveats.add(format!("only namespace {namespace} is shown, and the change reaches {hidden} elsewhere"));
        }
    }
}

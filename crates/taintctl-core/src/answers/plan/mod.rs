//! Forecasts: what a change would do, pod by pod.

mod apply;
mod drain;
mod fail;
mod gaps;
mod nodes;
mod replacement;
mod tally;
mod waiting;
mod world;

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

pub use apply::apply;
pub use drain::{Blocked, Blocker, drain};
pub use fail::fail;
pub use nodes::{cordon, taint, uncordon};
pub use replacement::{Loss, Replacement};

use crate::api::caveats::Caveats;
use crate::api::prose::{count, sample};
use crate::api::taint::Taint;
use crate::api::time::Time;
use crate::api::{Budget, Kind, ObjectRef, Phase};
use crate::kube::taint_eviction::{Evictor, Reason};
use crate::state::{Cluster, NodeSet, PodId};

/// What a forecast has to take on trust.
#[derive(Clone, Copy, Debug)]
pub struct Assumptions {
    pub now: Time,
    /// From being bound to being ready.
    pub start: Duration,
    /// From deletion to being gone, unless the pod's grace period is shorter.
    pub stop: Duration,
    pub evictor: Evictor,
}

impl Assumptions {
    /// The usual ones.
    pub fn at(now: Time) -> Self {
        Self { now, start: Duration::from_secs(10), stop: Duration::from_secs(5), evictor: Evictor::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Taint(Reason),
    Drain,
    /// Its DaemonSet no longer wants a pod on the node.
    DaemonSet,
    /// Its template changed, and the new one cannot stay on the node.
    Rollout,
}

impl Cause {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Taint(_) => "taint",
            Self::Drain => "drain",
            Self::DaemonSet => "daemonset",
            Self::Rollout => "rollout",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taint(reason) => reason.fmt(f),
            Self::Drain => f.write_str("evicted by the drain"),
            Self::DaemonSet => f.write_str("its DaemonSet no longer wants a pod on the node"),
            Self::Rollout => f.write_str("the changed template cannot stay on the node"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Eviction {
    pub pod: PodId,
    /// When its deletion begins, counted from the change.
    pub after: Duration,
    pub cause: Rc<Cause>,
    pub replacement: Replacement,
}

/// A budget whose pods fall below what it asks for.
pub struct Violation<'a> {
    pub budget: &'a Budget,
    pub desired: u32,
    pub least: u32,
}

/// Nodes that a DaemonSet selects and, only after the change, can start no pod on.
pub struct Gap<'a> {
    pub daemon_set: ObjectRef<'a>,
    pub nodes: NodeSet,
    /// Pools that have no nodes yet, by the names that stand in for them.
    pub pools: Vec<String>,
    /// Those that it does not tolerate.
    pub taints: Vec<Taint>,
    /// The dedicated pools that are closed to its namespace.
    pub closed: Vec<&'a str>,
}

/// How far a workload's ready replicas fall.
pub struct Dip<'a> {
    pub workload: ObjectRef<'a>,
    pub before: u32,
    pub least: u32,
    /// How long it has no more than `least`, in all. `None` if it ends there.
    pub lasting: Option<Duration>,
    pub after: u32,
    /// Each second at which the number changes, and the new number.
    pub steps: Box<[(u32, u32)]>,
}

/// Pods that the change lets start, or asks for.
pub struct Arrival<'a> {
    pub workload: ObjectRef<'a>,
    pub placed: u32,
    pub pending: u32,
    /// Why the pending ones fit nowhere.
    pub why: Option<Rc<str>>,
}

pub struct Plan<'a> {
    /// The cluster that the ids in this plan refer to.
    pub cluster: &'a Cluster,
    pub targets: NodeSet,
    /// In the order of the cluster's pods.
    pub evictions: Vec<Eviction>,
    pub blocked: Vec<Blocked>,
    pub violations: Vec<Violation<'a>>,
    pub gaps: Vec<Gap<'a>>,
    pub dips: Vec<Dip<'a>>,
    pub arrivals: Vec<Arrival<'a>>,
    /// Pods whose running countdown the change cancels.
    pub spared: Vec<PodId>,
    /// Workloads that run on for now, and whose next pod a dedicated pool would keep from starting, with the reason.
    pub stranded: Vec<(ObjectRef<'a>, String)>,
    /// Deployments that get one more replica for a while.
    pub surged: Vec<ObjectRef<'a>>,
    /// Budgets that only make a drain wait.
    pub waits_for: Vec<&'a Budget>,
    /// When the last thing happens.
    pub lasts: Duration,
    pub caveats: Caveats,
}

impl Plan<'_> {
    /// Why `--safe` would refuse. `force` accepts the loss of pods that nothing recreates.
    pub fn hazards(&self, force: bool) -> Vec<String> {
        let cluster = self.cluster;
        let evicted = |keep: &dyn Fn(&Eviction) -> bool| self.evictions.iter().filter(|it| keep(it)).count();
        let is_lost = |it: &Eviction| {
            let pod = &cluster[it.pod];
            matches!(it.replacement, Replacement::None(_)) && pod.phase != Phase::Finished && !pod.is_daemon() && !force
        };
        let counts = [
            (self.blocked.len(), "pod", "would block the drain"),
            (self.violations.len(), "disruption budget", "would be broken"),
            (evicted(&|it| matches!(it.replacement, Replacement::Pending(_))), "replacement", "would not start"),
            (evicted(&|it| it.replacement == Replacement::Returns), "replacement", "may land on the same nodes again"),
            (evicted(&is_lost), "running pod", "would be lost for good"),
        ];
        let found = counts.into_iter().filter(|&(number, ..)| number > 0);
        found.map(|(number, noun, fate)| format!("{} {fate}", count(number, noun))).collect()
    }

    /// What could hide a hazard, which `--safe` refuses for too.
    pub fn unknowns(&self) -> Vec<String> {
        let (unread, is_partial) = (self.unread(), self.cluster.objects().is_partial);
        let unread = (!unread.is_empty()).then(|| format!("{} could not be read", sample(unread, 5)));
        let needs_room =
            is_partial && self.evictions.iter().any(|eviction| eviction.replacement == Replacement::Placed);
        unread.into_iter().chain(needs_room.then(|| "room for replacements was not checked".to_owned())).collect()
    }

    /// The forbidden kinds that could have changed this plan.
    pub fn unread(&self) -> Vec<&'static str> {
        let evicted = || self.evictions.iter().map(|eviction| &self.cluster[eviction.pod]);
        let matters = |kind: &&Kind| match kind {
            Kind::Node | Kind::Pod => true,
            Kind::Autoscaler | Kind::ScaledObject | Kind::NodePool | Kind::CronJob => false,
            Kind::Budget | Kind::LimitRange | Kind::DedicatedPool => !self.evictions.is_empty(),
            Kind::Claim | Kind::Volume => evicted().any(|pod| !pod.extras().claims.is_empty()),
            Kind::RuntimeClass => evicted().any(|pod| pod.spec.runtime_class.is_some()),
            Kind::Namespace => evicted().any(|pod| {
                let mut terms = pod.spec.topology.affinity.iter().chain(&pod.spec.topology.anti_affinity);
                terms.any(|term| term.namespace_selector.is_some())
            }),
            owner => evicted().any(|pod| pod.owner_kind() == Some(**owner)),
        };
        self.cluster.objects().forbidden.iter().filter(matters).map(|kind| kind.resource()).collect()
    }

    /// A real drain evicts nothing from a node where some pod needs a flag.
    pub fn leave_refused_nodes_alone(&mut self) {
        let cluster = self.cluster;
        let objected = self.blocked.iter().filter(|it| matches!(it.blockers.first(), Some(Blocker::Objection(_))));
        let refused = cluster.fleet.set_of(objected.filter_map(|it| cluster.node_of(it.pod)));
        self.evictions.retain(|eviction| !cluster.node_of(eviction.pod).is_some_and(|node| refused.contains(node)));
    }

    /// Leaves out what is not in `namespace`.
    pub fn narrow_to(&mut self, namespace: &str) {
        let cluster = self.cluster;
        let is_inside = |pod: PodId| *cluster[pod].meta.namespace == namespace;
        let before = self.evictions.len() + self.blocked.len();
        self.evictions.retain(|eviction| is_inside(eviction.pod));
        self.blocked.retain(|blocked| is_inside(blocked.pod));
        self.spared.retain(|&pod| is_inside(pod));
        self.violations.retain(|violation| *violation.budget.meta.namespace == namespace);
        self.waits_for.retain(|budget| *budget.meta.namespace == namespace);
        self.gaps.retain(|gap| gap.daemon_set.namespace == namespace);
        self.stranded.retain(|(workload, _)| workload.namespace == namespace);
        self.dips.retain(|dip| dip.workload.namespace == namespace);
        self.arrivals.retain(|arrival| arrival.workload.namespace == namespace);
        if let hidden @ 1.. = before - self.evictions.len() - self.blocked.len() {
            let hidden = count(hidden, "more pod");
            self.caveats.add(format!("only namespace {namespace} is shown, and the change reaches {hidden} elsewhere"));
        }
    }
}

//! Why a pool brings no node for a pod.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use crate::Text;
use crate::api::Kind;
use crate::api::labels::Requirement;
use crate::api::prose::{count, span};
use crate::api::quantity::Quantity;
use crate::api::taint::Taint;
use crate::kube::scheduler::Obstacle;

/// cluster-autoscaler's `--expendable-pods-priority-cutoff`.
pub(super) const LOWEST_PRIORITY: i32 = -10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolName {
    pub name: Text,
    /// The kind of object that tells of the pool.
    pub(super) kind: Kind,
}

impl PoolName {
    pub(crate) fn is_node_group(&self) -> bool {
        self.kind == Kind::AutoscalerStatus
    }

    pub fn autoscaler(&self) -> &'static str {
        if self.is_node_group() { "cluster-autoscaler" } else { "Karpenter" }
    }
}

impl fmt::Display for PoolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::AutoscalerStatus => write!(f, "node group {}", self.name),
            kind => write!(f, "{kind} {}", self.name),
        }
    }
}

/// The nearer a pool comes to taking the pod, the earlier its reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    NotReliedOn,
    Limit {
        resource: Text,
        limit: Quantity,
        /// Whether Karpenter removes the nodes that are emptied, which then no longer count.
        may_pass: bool,
    },
    MaxSize(u32),
    NotRunning,
    /// The age of cluster-autoscaler's status.
    Stale(Duration),
    Unhealthy,
    BackedOff,
    NotReady,
    NodesDoNotRegister,
    Static,
    /// Karpenter leaves a pod alone that has this.
    Ignored(&'static str),
    MinValues {
        key: Text,
        least: usize,
    },
    StartupTaintStays {
        taint: Taint,
        agent: String,
    },
    /// Only some of its zones would do.
    SpansZones(Obstacle),
    Filter(Obstacle),
    TooSmall {
        resource: Text,
        wanted: Quantity,
    },
    SizeUnknown,
    ResourceClaims,
    Expendable,
    Taint(Taint),
    /// What the pod asks of a node.
    Requirement(Requirement),
    Selection,
    NoNodeToCopy,
}

impl From<Obstacle> for Reason {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Taint(taint) => Self::Taint(taint),
            Obstacle::Insufficient { resource, wanted } => Self::TooSmall { resource, wanted },
            other => Self::Filter(other),
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Refusal {
    pub(super) reason: Reason,
    pub(super) pool: Rc<PoolName>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pool = &self.pool;
        match &self.reason {
            Reason::NotReliedOn => write!(f, "{pool} could add a node, but --rely-on is none"),
            Reason::Limit { resource, limit, .. } => {
                write!(f, "another node would take {pool} past its limit of {} {resource}", limit.show(resource))
            }
            Reason::MaxSize(most) => {
                write!(f, "another node would take {pool} past its maxSize limit of {}", count(*most as usize, "node"))
            }
            Reason::NotRunning => write!(f, "{} has no ready pod to grow {pool}", pool.autoscaler()),
            Reason::Stale(age) => write!(f, "cluster-autoscaler's status of {pool} is stale, at {} old", span(*age)),
            Reason::Unhealthy => {
                write!(f, "cluster-autoscaler does not grow {pool} while it or the cluster is unhealthy")
            }
            Reason::BackedOff => write!(f, "{pool} is in backoff after a scale-up that failed"),
            Reason::NotReady => write!(f, "{pool} is not Ready"),
            Reason::NodesDoNotRegister => {
                write!(f, "the new nodes of {pool} fail to join, as NodeRegistrationHealthy says")
            }
            Reason::Ignored(what) => write!(f, "Karpenter brings no node of {pool} for a pod with {what}"),
            Reason::MinValues { key, least } => {
                write!(f, "it leaves {pool} fewer values of {key} than its minValues of {least}")
            }
            Reason::Static => write!(f, "{pool} is static, with a fixed number of replicas"),
            Reason::StartupTaintStays { taint, agent } => {
                write!(f, "the startup taint {taint} of {pool} waits for {agent}, which does not tolerate it")
            }
            Reason::SpansZones(obstacle) => {
                write!(f, "the cloud picks the zone of a new node of {pool}, and in some {obstacle}")
            }
            Reason::Filter(obstacle) => write!(f, "on a new node of {pool}, {obstacle}"),
            Reason::TooSmall { resource, wanted } => {
                write!(
                    f,
                    "nothing shows that a new node of {pool} would have {} {resource} free",
                    wanted.show(resource)
                )
            }
            Reason::SizeUnknown => write!(f, "nothing shows how large a new node of {pool} would be"),
            Reason::ResourceClaims => {
                write!(f, "nothing shows that a new node of {pool} would serve its resourceClaims")
            }
            Reason::Expendable => write!(f, "{pool} does not grow for a priority below {LOWEST_PRIORITY}"),
            Reason::Taint(taint) => write!(f, "it does not tolerate the taint {taint} of {pool}"),
            Reason::Requirement(wanted) => write!(f, "{pool} makes no node that meets its requirement {wanted}"),
            Reason::Selection => write!(f, "{pool} makes no node that it selects"),
            Reason::NoNodeToCopy => write!(f, "no node is known to be in {pool}, so its labels and size are unknown"),
        }
    }
}

/// Why each pool brings no node, the nearest first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusals(Vec<Refusal>);

impl Refusals {
    pub(super) fn new(mut refusals: Vec<Refusal>) -> Self {
        refusals.sort();
        refusals.dedup();
        Self(refusals)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the going of another pod could end one of them.
    pub(super) fn may_pass(&self) -> bool {
        self.0.iter().any(|it| {
            matches!(
                it.reason,
                Reason::Filter(_) | Reason::SpansZones(_) | Reason::NotRunning | Reason::Limit { may_pass: true, .. }
            )
        })
    }
}

impl fmt::Display for Refusals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_NAMED: usize = 3;
        let mut parts: Vec<_> = self.0.iter().take(MOST_NAMED).map(ToString::to_string).collect();
        if let more @ 1.. = self.0.len().saturating_sub(MOST_NAMED) {
            parts.push(format!("and {} cannot take it either", count(more, "more pool")));
        }
        f.write_str(&parts.join("; "))
    }
}

//! The links of a chain.

use super::change::Change;
use crate::api::taint::Taint;
use crate::api::{Kind, ObjectRef};
use crate::state::{BudgetId, Cluster, NodeId, PodId, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Symptom {
    Pod(PodId),
    /// The pod that would take this one's place after its eviction from this node.
    Replacement(PodId, NodeId),
    Rollout(WorkloadId),
    /// As it holds a pod on this node.
    Budget(BudgetId, NodeId),
    /// It is cordoned, or something is taking it away.
    Cordoned(NodeId),
    Tainted(NodeId, Taint),
    Down(NodeId),
    /// It is Ready, and still has that taint.
    OutOfService(NodeId),
    Drifted(NodeId),
}

impl Symptom {
    pub(super) fn name<'a>(&self, cluster: &'a Cluster) -> ObjectRef<'a> {
        match *self {
            Self::Pod(pod) | Self::Replacement(pod, _) => cluster[pod].meta.as_ref(Kind::Pod),
            Self::Rollout(workload) => cluster[workload].as_ref(),
            Self::Budget(budget, _) => cluster[budget].meta.as_ref(Kind::Budget),
            Self::Cordoned(node)
            | Self::Tainted(node, _)
            | Self::Down(node)
            | Self::OutOfService(node)
            | Self::Drifted(node) => cluster.fleet[node].meta.as_ref(Kind::Node),
        }
    }
}

#[derive(Clone)]
pub(super) struct Step {
    /// A sentence about "it".
    pub(super) message: String,
    pub(super) next: Option<Symptom>,
    /// What the replicas of a workload have in common that fail in one way, though their messages differ.
    pub(super) cause: Option<String>,
    /// What is worth trying.
    pub(super) changes: Vec<Change>,
}

impl Step {
    pub(super) fn last(message: String) -> Self {
        Self { message, next: None, cause: None, changes: Vec::new() }
    }

    pub(super) fn to(next: Symptom, message: String) -> Self {
        Self { next: Some(next), ..Self::last(message) }
    }

    pub(super) fn trying(mut self, changes: impl IntoIterator<Item = Change>) -> Self {
        self.changes.extend(changes);
        self
    }
}

//! Why the chooser starts no node, or not this one. `answers::plan::skipped` has the sentences.

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::{BudgetRule, BudgetStatus};
use crate::kube::operators::NotLifted;
use crate::kube::scheduler::Diagnosis;
use crate::kube::{self, Lingering, Loss};
use crate::ops::drain::{Objection, SurgeRefusal};
use crate::ops::keys::PodKey;

/// Why no more nodes start for now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    MaxUnavailable(usize),
    ControlPlane,
    /// A budget or a workload, by its full name, that can spare the pinned pods of only one node.
    OneAtATime(String),
    /// The other nodes with this value of the label come first.
    Group {
        label: Text,
        value: Text,
    },
    Starting {
        pod: PodKey,
        node: Text,
    },
    Obstacle(Obstacle),
}

/// Why a node cannot go now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Obstacle {
    Pod(PodKey, Hindrance),
    /// `None` is a node that an earlier run has deleted, and that has no successor yet.
    NodesDown {
        down: Vec<Option<Text>>,
        most: usize,
    },
    ControlPlaneDown(Option<Text>),
    /// This control-plane node is skipped, and a kubelet must not be newer than the API server.
    ControlPlaneOlder(Text),
}

/// Why a pod cannot leave its node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hindrance {
    Objection(Objection),
    Lingering(Lingering),
    OverlappingBudgets(Vec<Text>),
    /// The status counts the pods that would be ready without this node.
    Budget {
        name: Text,
        rule: BudgetRule,
        status: BudgetStatus,
    },
    Operator {
        budget: Text,
        operator: Text,
        why: NotLifted,
    },
    /// Its workload would have no ready replica.
    LastReplica,
    Surge(SurgeRefusal),
    Lost(Loss),
    /// Admission would refuse its replacement.
    Refused(String),
    Unschedulable(Diagnosis),
    /// Only this scheduler would place its replacement, and it is not relied on.
    OtherScheduler(Text),
    /// Its replacement would get a node, and not start there.
    Held(kube::Hold),
    /// Its StatefulSet would not make it again before the replicas with lower ordinals are ready.
    EarlierReplicasUnready,
    /// It can run only on this node, which would not take it again.
    NoReturn(NoReturn),
    Returns,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NoReturn {
    Retired,
    CordonedByOthers,
    Replaced,
}

impl Hold {
    /// Whether the two differ at most in which pod is starting, or which group is first.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        matches!(
            (self, other),
            (Self::Starting { .. }, Self::Starting { .. }) | (Self::Group { .. }, Self::Group { .. })
        ) || self == other
    }
}

impl Obstacle {
    /// Whether nothing is wrong with the node itself, so that a rerun can carry on with it.
    pub(super) fn is_on_other_nodes(&self) -> bool {
        !matches!(self, Self::Pod(..))
    }

    /// Whether it would be there whatever the other nodes and pods did.
    pub(super) fn is_lasting(&self) -> bool {
        match self {
            Self::Pod(_, Hindrance::Budget { status, .. }) => status.sync_failed || status.desired >= status.expected,
            Self::Pod(_, Hindrance::Operator { why, .. }) => *why != NotLifted::OthersUnready,
            Self::Pod(_, Hindrance::LastReplica | Hindrance::Unschedulable(_)) => false,
            Self::Pod(_, Hindrance::Held(_) | Hindrance::EarlierReplicasUnready) => false,
            Self::Pod(..) | Self::ControlPlaneOlder(_) => true,
            Self::NodesDown { .. } | Self::ControlPlaneDown(_) => false,
        }
    }
}

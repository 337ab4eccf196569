//! What happens in a simulated cluster. The controllers react to it, and the trace records it.

use std::fmt;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::autoscaler::PoolName;
use super::operators::Lifter;
use super::taint_eviction::Reason;
use crate::Text;
use crate::api::{Node, Pod, Workload};
use crate::state::{BudgetId, FamilyId, NodeId, PodId, WorkloadId};

pub(crate) enum Event {
    /// `before` is `None` for a node that is added.
    NodeChanged {
        node: NodeId,
        before: Option<Box<Node>>,
    },
    NodeRemoved(NodeId),
    /// An autoscaler's new node is ready, and so are its agents.
    NodeProvisioned {
        node: NodeId,
        pool: Rc<PoolName>,
    },
    WorkloadChanged {
        workload: WorkloadId,
        before: Box<Workload>,
    },
    PodCreated {
        pod: PodId,
        replaces: Option<PodId>,
    },
    /// Admission has refused a new pod.
    PodRefused {
        family: FamilyId,
        replaces: Option<PodId>,
        why: String,
    },
    /// `before` is `None` for a pod that is added.
    PodChanged {
        pod: PodId,
        before: Option<Box<Pod>>,
    },
    /// It has preempted these pods, and is about to get their node.
    PodNominated {
        pod: PodId,
        victims: Vec<PodId>,
    },
    PodScheduled {
        pod: PodId,
        may_return: bool,
    },
    /// It begins, or ceases, to count for its budgets and its workload's ready replicas.
    PodHealth {
        pod: PodId,
        is_healthy: bool,
    },
    PodDeleted {
        pod: PodId,
        cause: Cause,
    },
    PodRemoved(PodId),
    /// A pod that was stuck Terminating is about to be removed, as its node is out of service.
    PodWrittenOff(PodId),
    /// The controllers try again to make the pods that webhooks have held up.
    RetryHeldPods,
    /// It has been ready for its `minReadySeconds`.
    PodAvailable(PodId),
    /// The pod is still terminating, and no longer counts against its quotas.
    QuotaExpired(PodId),
    PodNotReplaced {
        pod: PodId,
        loss: Loss,
    },
    BudgetChanged(BudgetId),
    /// An operator lets the pod go although its budget allows none.
    BudgetLifted {
        pod: PodId,
        lifter: Lifter,
    },
    /// The loss of `pod` leaves the budget fewer healthy pods than it asks for.
    BudgetBreached {
        budget: BudgetId,
        pod: PodId,
        desired: u32,
        healthy: u32,
    },
}

/// What happens by itself when its time comes. Those of one instant happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    PodReady(PodId),
    PodAvailable(PodId),
    RetryHeldPods,
    /// The grace period of nodes that have stopped reporting is over.
    MonitorNodes,
    TaintUnreachable(NodeId),
    TaintEviction(NodeId),
    DeviceTaintEviction(PodId),
    CollectOrphans(NodeId),
    PodStopped(PodId),
    SyncBudget(BudgetId),
    ExpireQuota(PodId),
    /// Pods have waited as long as a new node takes.
    ScaleUp,
}

/// Why a pod is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Taint(Box<Reason>),
    DeviceTaint {
        reason: Box<Reason>,
        device: Text,
    },
    Drain,
    /// By a drain that does not use the eviction API.
    DrainByDeletion,
    /// Its DaemonSet no longer wants a pod on the node.
    DaemonSet,
    /// Its template changed.
    Rollout {
        /// Whether a pod of the new template could run on the same node.
        could_stay: bool,
    },
    /// Its controller wants fewer replicas.
    ScaleDown,
    NodeDeleted,
    /// Its Job has failed through the loss of another pod.
    JobFailed,
    /// Its owner restarts or ends its whole group, for the loss of another pod.
    Group,
    /// An operator moves it as soon as its node is cordoned.
    Operator,
    /// It was terminating, and the out-of-service taint ends that.
    OutOfService,
    Preemption {
        /// The workload whose pod takes its room.
        by: Text,
    },
}

impl Cause {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Taint(_) | Self::OutOfService => "taint",
            Self::DeviceTaint { .. } => "device-taint",
            Self::Group => "group",
            Self::Operator => "operator",
            // A forecast lowers a replica count only where a drain takes its surge back.
            Self::Drain | Self::DrainByDeletion | Self::ScaleDown => "drain",
            Self::DaemonSet => "daemonset",
            Self::Rollout { .. } => "rollout",
            Self::NodeDeleted => "node-deleted",
            Self::JobFailed => "job-failed",
            Self::Preemption { .. } => "preemption",
        }
    }

    /// Whether the pod gets the condition `DisruptionTarget`.
    pub(super) fn is_disruption(&self) -> bool {
        matches!(
            self,
            Self::Taint(_) | Self::DeviceTaint { .. } | Self::Drain | Self::NodeDeleted | Self::Preemption { .. }
        )
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taint(reason) => reason.fmt(f),
            Self::DeviceTaint { reason, device } => write!(f, "on device {device}, its claim {reason}"),
            Self::Drain | Self::DrainByDeletion => f.write_str("evicted by the drain"),
            Self::DaemonSet => f.write_str("its DaemonSet no longer wants a pod on the node"),
            Self::Rollout { could_stay: true } => f.write_str("its template has changed"),
            Self::Rollout { could_stay: false } => f.write_str("the changed template cannot stay on the node"),
            Self::ScaleDown => f.write_str("its ReplicaSet removes it when the extra replica is taken back"),
            Self::Group => f.write_str("its whole group goes with another pod"),
            Self::Operator => f.write_str("its operator moves it as soon as the node is cordoned"),
            Self::OutOfService => {
                f.write_str("it is Terminating, and the out-of-service taint has it deleted by force")
            }
            Self::NodeDeleted => f.write_str("its node has been deleted"),
            Self::JobFailed => f.write_str("its Job fails through the loss of another pod"),
            Self::Preemption { by } => write!(f, "preempted by a pod of {by}"),
        }
    }
}

/// Why nothing recreates a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Loss {
    NoController,
    OwnerGone,
    JobFails,
    JobFailsByPolicy,
    IndexFails,
    TooManyIndexesFail,
    DaemonUnwanted,
    /// An operator runs it for its node alone.
    ServedOneNode,
    ApplicationFails,
    StepFails,
    /// It runs to completion, under an owner that is not known.
    NotKnownToReturn,
    /// It was terminating, and its owner has made another since.
    ReplacedBefore,
    Finished,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoController => "no controller recreates it",
            Self::OwnerGone => "its owner is gone or done",
            Self::JobFails => "its Job has no retries left under backoffLimit, and fails",
            Self::JobFailsByPolicy => "its Job's podFailurePolicy fails the Job",
            Self::IndexFails => "its index has no retry left under backoffLimitPerIndex, and fails",
            Self::TooManyIndexesFail => "its Job has more failed indexes than maxFailedIndexes, and fails",
            Self::DaemonUnwanted => "its DaemonSet makes no new pod on the node",
            Self::ServedOneNode => "its operator makes no new one while the node is out of use",
            Self::ApplicationFails => "its Spark application fails with the driver",
            Self::StepFails => "its workflow's step fails, unless that has a retry",
            Self::NotKnownToReturn => "it runs to completion, and nothing shows that its owner makes another",
            Self::ReplacedBefore => "its owner has replaced it already",
            Self::Finished => "it has finished",
        })
    }
}

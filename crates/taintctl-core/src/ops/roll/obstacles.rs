//! Why the chooser starts no node, or not this one. `answers::plan::skipped` has the sentences.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::roll_record::Pause;
use crate::api::time::Time;
use crate::api::{BudgetRule, BudgetStatus};
use crate::kube::dependencies::QuorumLoss;
use crate::kube::operators::NotLifted;
use crate::kube::scheduler::Diagnosis;
use crate::kube::{self, Lingering, Loss};
use crate::ops::drain::{Objection, SurgeRefusal};
use crate::ops::keys::PodKey;

/// Why no more nodes start for now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    MaxUnavailable(usize),
    /// So many nodes finish before any other starts.
    Canary(usize),
    /// The nodes on which an earlier run has begun its command come first.
    EarlierRun,
    ControlPlane,
    /// A budget or a workload, by its full name, that can spare the pinned pods of only one node.
    OneAtATime(String),
    /// A budget, by its full name, under which the drains have many pods left to evict.
    Backlog(String),
    /// The other nodes with this value of the label come first.
    Group {
        label: Text,
        value: Text,
    },
    /// A finished node is not well yet.
    Unsettled {
        node: Text,
        ailment: Ailment,
    },
    /// A moved pod has no node yet.
    Unbound(PodKey),
    Unrecovered(Shortfall),
    Obstacle(Obstacle),
    Paused(Vec<Pause>),
    Gate(ClosedGate),
    /// The node that the roll runs on comes last.
    OwnNode,
    /// With the holder of kured's lock.
    Kured(Text),
    /// The `--after` of this node has not ended.
    AfterHook(Text),
    /// The canaries have to stay healthy until then.
    Soak {
        until: Time,
        length: Duration,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClosedGate {
    pub name: Text,
    /// Reads on from its name.
    pub why: String,
}

/// What has gone wrong on a canary during its soak.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Relapse {
    NotReady,
    Rebooted,
    /// This condition has become True.
    Condition(Text),
    /// It has restarted, or ceased to be ready.
    Pod(PodKey),
}

/// What is wrong with a finished node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ailment {
    NotReady,
    PodUnavailable(PodKey),
    /// The pod of this workload that has waited for it is not there.
    PinnedPodMissing(String),
    RefusesPods {
        pod: PodKey,
        reason: Text,
    },
    /// It has been retired, and is no longer empty and cordoned.
    BackInUse,
    Relapse(Relapse),
}

/// A workload that has fewer available replicas than before the roll.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    pub workload: String,
    pub available: u32,
    pub before: u32,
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
    /// The API server's minor version, which is below that of the upgrade.
    ServerOlder(u32),
    /// The node's version, which is above that of the upgrade.
    NodeNewer(Text),
    /// An autoscaler or the cloud is taking it away.
    BeingRemoved,
    /// The roll runs on it, and nothing would carry on.
    RunsRoll,
    /// Its pods would compete for room with others that are moving now.
    RoomContested,
    /// The control plane has other nodes, and they are too few without it.
    Quorum(QuorumLoss),
    /// It has the last ready backend of a webhook that new pods depend on.
    LastBackend {
        webhook: Text,
        has_others: bool,
    },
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
    /// Its workload has no PDB, and must keep `floor` replicas available.
    Pace {
        workload: String,
        floor: u32,
    },
    /// It runs to completion, and has this annotation.
    AsksToStay(Text),
    /// It would end by itself, and has not after the time that it has been given, if any.
    Unfinished(Box<Hindrance>, Option<Duration>),
    Surge(SurgeRefusal),
    Lost(Loss),
    /// Admission would refuse its replacement.
    Refused(String),
    Unschedulable(Diagnosis),
    /// Its replacement would preempt this pod.
    Preempts(PodKey),
    /// With why each pool of the autoscalers brings no node either.
    NoNewNode(Box<Hindrance>, String),
    /// Only this scheduler would place its replacement, and it is not relied on.
    OtherScheduler(Text),
    /// Its replacement would get a node, and not start there.
    Held(kube::Hold),
    /// Its StatefulSet would not make it again before the replicas with lower ordinals are ready.
    EarlierReplicasUnready,
    /// It can run only on this node, which would not take it again.
    NoReturn(NoReturn),
    Returns,
    /// Its replacement has room only under this NoExecute taint, which it tolerates only for a time.
    EvictedAgain(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NoReturn {
    Retired,
    CordonedByOthers,
    Replaced,
}

impl Hold {
    /// Whether the two differ at most in what is starting, or which group is first.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        matches!(
            (self, other),
            (Self::Unsettled { .. }, Self::Unsettled { .. })
                | (Self::Unrecovered(_), Self::Unrecovered(_))
                | (Self::Group { .. }, Self::Group { .. })
                | (Self::Gate(_), Self::Gate(_))
                | (Self::Kured(_), Self::Kured(_))
                | (Self::Soak { .. }, Self::Soak { .. })
                | (Self::AfterHook(_), Self::AfterHook(_))
        ) || self == other
    }
}

impl Hindrance {
    /// Without what it says of a pod that would end by itself.
    pub(crate) fn cause(&self) -> &Self {
        if let Self::Unfinished(cause, _) = self { cause } else { self }
    }
}

impl Obstacle {
    pub(crate) fn is_about_room(&self) -> bool {
        let Self::Pod(_, hindrance) = self else { return false };
        matches!(hindrance.cause(), Hindrance::Unschedulable(_) | Hindrance::Preempts(_) | Hindrance::NoNewNode(..))
    }

    /// Whether it would be there whatever the other nodes and pods did.
    pub(super) fn is_lasting(&self) -> bool {
        match self {
            Self::Pod(pod, Hindrance::Unfinished(hindrance, waited)) => {
                waited.is_some() || Self::Pod(pod.clone(), Hindrance::clone(hindrance)).is_lasting()
            }
            Self::Pod(_, Hindrance::Budget { status, .. }) => status.sync_failed || status.desired >= status.expected,
            Self::Pod(_, Hindrance::Operator { why, .. }) => *why != NotLifted::OthersUnready,
            Self::Pod(_, Hindrance::LastReplica | Hindrance::Unschedulable(_)) => false,
            Self::Pod(_, Hindrance::Held(_) | Hindrance::EarlierReplicasUnready) => false,
            Self::Pod(_, Hindrance::Pace { .. } | Hindrance::AsksToStay(_)) => false,
            Self::Pod(_, Hindrance::NoNewNode(why, _)) => matches!(**why, Hindrance::NoReturn(_)),
            Self::Pod(_, Hindrance::Preempts(_) | Hindrance::EvictedAgain(_)) | Self::RoomContested => false,
            Self::Pod(..) | Self::ControlPlaneOlder(_) | Self::NodeNewer(_) | Self::Quorum(_) | Self::RunsRoll => true,
            Self::LastBackend { has_others, .. } => !has_others,
            Self::NodesDown { .. } | Self::ControlPlaneDown(_) | Self::ServerOlder(_) | Self::BeingRemoved => false,
        }
    }
}

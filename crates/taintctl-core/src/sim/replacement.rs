//! What takes the place of a deleted pod.

use std::fmt;
use std::rc::Rc;

use crate::Text;
use crate::api::taint::OUT_OF_SERVICE;
use crate::kube::autoscaler::{PoolName, Refusals};
use crate::kube::scheduler::Diagnosis;
use crate::kube::{Hold, Lingering, Loss};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Replacement {
    None(Loss),
    Pending(Rc<NotStarted>),
    /// It may land on a node that is being emptied, or fits only under a taint that evicts it again.
    Returns,
    /// It fits only on a node that an autoscaler adds to this pool.
    NewNode(Rc<PoolName>),
    /// It ends on the same node, once that is back in service.
    Back,
    Placed,
}

/// Why a pod that is wanted never starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NotStarted {
    Unschedulable(Diagnosis),
    /// It fits nowhere, and no autoscaler's pool brings it a node.
    NoNewNode(Diagnosis, Rc<Refusals>),
    /// Its scheduler is not relied on.
    OtherScheduler(Text),
    Refused(String),
    Held(Hold),
    OldPodLingers(Lingering),
    EarlierReplicasUnready,
}

impl Replacement {
    /// Whether work that somebody wanted is gone permanently.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::None(loss) if !matches!(loss, Loss::Finished | Loss::DaemonUnwanted | Loss::ServedOneNode | Loss::ReplacedBefore))
    }

    pub(crate) fn starts(&self) -> bool {
        matches!(self, Self::Placed | Self::Back | Self::NewNode(_) | Self::Returns)
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::None(_) => "none",
            Self::Pending(_) => "pending",
            Self::Returns => "returns",
            Self::NewNode(_) => "new-node",
            Self::Back | Self::Placed => "placed",
        }
    }
}

impl fmt::Display for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None(loss) => loss.fmt(f),
            Self::Pending(why) => why.fmt(f),
            Self::Returns => f.write_str("its replacement may land where it is evicted again"),
            Self::NewNode(pool) => write!(f, "its replacement waits for a new node of {pool}"),
            Self::Back => f.write_str("its replacement ends on the same node, once that is back"),
            Self::Placed => f.write_str("its replacement fits on another node"),
        }
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unschedulable(diagnosis) => diagnosis.fmt(f),
            Self::NoNewNode(diagnosis, refusals) => write!(f, "{diagnosis}; {refusals}"),
            Self::OtherScheduler(name) => write!(f, "only scheduler {name} would place it, and --rely-on is none"),
            Self::Refused(why) => write!(f, "the API server would refuse the pod: {why}"),
            Self::Held(hold) => hold.fmt(f),
            Self::OldPodLingers(Lingering::Finalizer(name)) => {
                write!(f, "it stays Terminating, and is not recreated, until finalizer {name} goes")
            }
            Self::OldPodLingers(Lingering::Unreachable) => {
                write!(f, "it stays Terminating, and is not recreated, until the node is tainted {OUT_OF_SERVICE}")
            }
            Self::EarlierReplicasUnready => f.write_str("it is not made until the replicas before it are ready"),
        }
    }
}

//! What keeps a pod off a node.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::HostPort;
use crate::api::node_choice::Unmet;
use crate::api::quantity::{PODS, Quantity};
use crate::api::taint::Taint;
use crate::kube::devices::DeviceLack;
use crate::policy::PoolNodes;
use crate::state::{CountsId, NodeSet};

/// The nodes that one obstacle rules out.
pub struct Exclusion {
    pub obstacle: Obstacle,
    pub nodes: NodeSet,
    /// The other pods whose coming or going would change it.
    pub(super) depends_on: Option<CountsId>,
}

impl Exclusion {
    pub(crate) fn new(obstacle: Obstacle, nodes: NodeSet) -> Self {
        Self { obstacle, nodes, depends_on: None }
    }
}

impl From<PoolNodes<'_>> for Exclusion {
    fn from(closed: PoolNodes<'_>) -> Self {
        Self::new(Obstacle::Dedicated(closed.pool.name().into()), closed.nodes.clone())
    }
}

/// One reason why a pod cannot go to a node, in the order of the scheduler's filters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Obstacle {
    Refused(String),
    /// The node is in this dedicated pool, which is closed to the pod's namespace.
    Dedicated(Text),
    Cordoned,
    /// The template's `nodeName` names this other node.
    NamesOtherNode(Text),
    Taint(Taint),
    Unmet(Unmet),
    /// A DaemonSet made the pod for this other node.
    MadeForOtherNode(Text),
    PortTaken(HostPort),
    Insufficient {
        resource: Text,
        wanted: Quantity,
    },
    ClaimInUse(Text),
    ClaimUnusable(Text),
    /// Of this CSI driver.
    TooManyVolumes(Text),
    VolumeElsewhere(Text),
    VolumeInOtherZone(Text),
    SpreadLabelMissing(Text),
    TooSkewed {
        key: Text,
        max_skew: u32,
    },
    NoCompanion(Text),
    AvoidsNeighbour(Text),
    AvoidedByNeighbour(Text),
    Devices(Box<DeviceLack>),
}

impl Obstacle {
    /// The scheduler plugin that raises it.
    pub fn plugin(&self) -> &'static str {
        match self {
            Self::Refused(_) => "Admission",
            Self::Dedicated(_) => "DedicatedPool",
            Self::Cordoned => "NodeUnschedulable",
            Self::NamesOtherNode(_) => "NodeName",
            Self::Taint(_) => "TaintToleration",
            Self::Unmet(_) | Self::MadeForOtherNode(_) => "NodeAffinity",
            Self::PortTaken(_) => "NodePorts",
            Self::Insufficient { .. } => "NodeResourcesFit",
            Self::ClaimInUse(_) => "VolumeRestrictions",
            Self::ClaimUnusable(_) | Self::VolumeElsewhere(_) => "VolumeBinding",
            Self::TooManyVolumes(_) => "NodeVolumeLimits",
            Self::VolumeInOtherZone(_) => "VolumeZone",
            Self::SpreadLabelMissing(_) | Self::TooSkewed { .. } => "PodTopologySpread",
            Self::NoCompanion(_) | Self::AvoidsNeighbour(_) | Self::AvoidedByNeighbour(_) => "InterPodAffinity",
            Self::Devices(_) => "DynamicResources",
        }
    }

    /// Whether it is one that pods cause, and that their going ends.
    pub(super) fn is_lifted_by_preemption(&self) -> bool {
        matches!(
            self,
            Self::ClaimInUse(_) | Self::TooSkewed { .. } | Self::AvoidsNeighbour(_) | Self::AvoidedByNeighbour(_)
        )
    }

    pub(crate) fn is_lack_of_free_devices(&self) -> bool {
        matches!(self, Self::Devices(lack) if lack.is_about_room())
    }

    /// Whether the pod does not want the node, as against the node not taking the pod.
    pub(crate) fn is_selection(&self) -> bool {
        matches!(self, Self::NamesOtherNode(_) | Self::Unmet(_) | Self::MadeForOtherNode(_))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(why) => write!(f, "the API server would refuse the pod: {why}"),
            Self::Dedicated(pool) => write!(f, "dedicated pool {pool} is closed to its namespace"),
            Self::Cordoned => write!(f, "the node is cordoned"),
            Self::NamesOtherNode(node) => write!(f, "nodeName is {node}"),
            Self::Taint(taint) => write!(f, "taint {taint} is not tolerated"),
            Self::Unmet(unmet) => write!(f, "{unmet}"),
            Self::MadeForOtherNode(node) => write!(f, "the pod belongs to node {node}"),
            Self::PortTaken(port) => write!(f, "host port {port} is taken"),
            Self::Insufficient { resource, .. } if resource == PODS => {
                write!(f, "the node has all the pods it can take")
            }
            Self::Insufficient { resource, wanted } => {
                write!(f, "less than {} {resource} is free", wanted.show(resource))
            }
            Self::Devices(lack) => lack.fmt(f),
            Self::ClaimInUse(claim) => write!(f, "claim {claim} is ReadWriteOncePod and in use"),
            Self::ClaimUnusable(claim) => write!(f, "claim {claim} is missing, lost or being deleted"),
            Self::TooManyVolumes(driver) => write!(f, "the node has all the {driver} volumes that it can attach"),
            Self::VolumeElsewhere(volume) => write!(f, "volume {volume} is tied to other nodes"),
            Self::VolumeInOtherZone(volume) => write!(f, "volume {volume} is in another zone"),
            Self::SpreadLabelMissing(key) => write!(f, "topology spread needs the label {key}"),
            Self::TooSkewed { key, max_skew } => write!(f, "topology spread over {key} would pass maxSkew {max_skew}"),
            Self::NoCompanion(key) => write!(f, "pod affinity finds no matching pod in the same {key}"),
            Self::AvoidsNeighbour(key) => write!(f, "pod anti-affinity finds a matching pod in the same {key}"),
            Self::AvoidedByNeighbour(key) => write!(f, "a pod in the same {key} has anti-affinity to this one"),
        }
    }
}

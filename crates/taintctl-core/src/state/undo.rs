//! What takes one change back.

use std::sync::Arc;

use super::devices::Devices;
use super::ids::{NodeId, PodId, WorkloadId};
use crate::api::{Autoscaler, Node, Phase, Pod, Workload};

/// The frequent ones hold no copy of their object.
pub(super) enum Undo {
    NodePushed,
    NodeChanged(NodeId, Box<Node>),
    NodePresence { node: NodeId, was_present: bool },
    PodCreated,
    PodBound(PodId),
    PodStatus { pod: PodId, phase: Phase, ready: bool },
    PodTerminating(PodId),
    PodChanged(PodId, Box<Pod>),
    PodPresence { pod: PodId, was_present: bool },
    WorkloadChanged(WorkloadId, Box<Workload>),
    DevicesChanged(Arc<Devices>),
    AutoscalerChanged(u32, Box<Autoscaler>),
}

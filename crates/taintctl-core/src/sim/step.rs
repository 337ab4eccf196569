//! What a scenario is made of.

use std::sync::Arc;
use std::time::Duration;

use super::host::{Host, RollHost};
use super::reported::{Reported, Reporting};
use crate::Text;
use crate::api::taint_edit::TaintEdit;
use crate::api::{Node, Pod, Workload};
use crate::ops::Operation;
use crate::ops::roll::RollReport;
use crate::state::{Devices, NodeId, NodeSet, PodId, WorkloadId};

pub(crate) enum Step {
    /// Adds a node, or replaces the one of its name.
    PutNode(Box<Node>),
    RemoveNode(NodeId),
    /// A node that refuses the edit is left alone.
    Taint(NodeSet, TaintEdit),
    /// The nodes send their last heartbeat. The control plane waits `grace` for another.
    StopKubelets {
        nodes: NodeSet,
        grace: Duration,
    },
    #[cfg_attr(not(test), expect(dead_code, reason = "no forecast takes this step"))]
    StartKubelet(NodeId),
    /// The nodes stop, and the control plane with them.
    StopControlPlane(NodeSet),
    /// Changes a pod, or brings back one that was removed.
    PutPod(PodId, Box<Pod>),
    /// The pod runs to completion.
    Complete(PodId),
    PutDevices(Arc<Devices>),
    PutWorkload(WorkloadId, Box<Workload>),
    #[cfg_attr(not(test), expect(dead_code, reason = "no forecast takes this step"))]
    Scale(WorkloadId, u32),
    /// New pods keep off these nodes if they can. One that could land there is noted as one that may return.
    MarkLeaving(NodeSet),
    Run(Box<dyn Operation<Report = Reported>>, Host),
    /// The node's maintenance is over, and its kubelet may have this version now.
    Renew(NodeId, Option<Text>),
    /// The node reports again, and all its pods get ready.
    Recover(NodeId),
    /// Each after its own wait.
    Later(Vec<(Duration, Step)>),
}

impl Step {
    /// For an operation that asks nothing of its host.
    pub(crate) fn run(operation: impl Operation<Report: Into<Reported>> + 'static) -> Self {
        Self::run_on(Host::None, operation)
    }

    pub(crate) fn roll(roll: impl Operation<Report = RollReport> + 'static, host: RollHost) -> Self {
        Self::run_on(Host::Roll(Box::new(host)), roll)
    }

    pub(crate) fn run_on(host: Host, operation: impl Operation<Report: Into<Reported>> + 'static) -> Self {
        Self::Run(Box::new(Reporting(operation)), host)
    }
}

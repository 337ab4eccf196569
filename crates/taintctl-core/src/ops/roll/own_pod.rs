//! A roll that runs in a pod of the cluster that it rolls.
//!
//! Its own node comes last. Before that node the roll ends once, and the steering taint sends its Job's next pod
//! elsewhere. A pod that comes to the same node all the same stays through the drain, and the reboot ends it.

use crate::Text;
use crate::api::time::Time;
use crate::api::{Node, Readiness};
use crate::kube::scheduler::{open_to, passes_cordons};
use crate::ops::keys::PodKey;
use crate::state::Cluster;

#[derive(Clone, Debug)]
pub struct OwnPod {
    pub(super) key: PodKey,
    pub(super) node: Text,
    /// Whether its Job makes another pod if this one fails.
    has_successor: bool,
    has_other_node: bool,
    passes_cordons: bool,
    pub job_created: Option<Time>,
}

impl OwnPod {
    /// `None` if the pod is not in this cluster.
    pub fn find(cluster: &Cluster, namespace: &str, name: &str) -> Option<Self> {
        let id = cluster.find_pod(namespace, name)?;
        let (pod, node) = (&cluster[id], cluster.node_of(id)?);
        let job = cluster.maker(id).and_then(|maker| cluster[maker].job.as_deref());
        let is_usable =
            |other| cluster.fleet[other].readiness == Readiness::Ready && !cluster.fleet[other].unschedulable;
        Some(Self {
            key: PodKey::of(pod),
            node: cluster.fleet[node].name().into(),
            has_successor: job.is_some_and(|job| job.failures_left > 0),
            has_other_node: open_to(&cluster.fleet, &pod.spec).iter().any(|other| other != node && is_usable(other)),
            passes_cordons: passes_cordons(&pod.spec),
            job_created: job.and_then(|job| job.created),
        })
    }

    /// Whether anything would bring its node back into service.
    pub(super) fn can_carry_on(&self) -> bool {
        self.has_successor && (self.has_other_node || self.passes_cordons)
    }

    /// For a node whose turn has come.
    pub(super) fn hands_over_before(&self, node: &Node) -> bool {
        let is_first_time = node.marks.roll.as_ref().is_none_or(|mark| !mark.has_handed_over && !mark.stage.is_out());
        self.node == node.name() && self.has_other_node && is_first_time
    }
}

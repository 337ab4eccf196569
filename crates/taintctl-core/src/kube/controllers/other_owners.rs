//! What the owners in `kube::owners` do besides making a copy.

use hashbrown::{HashMap, HashSet};

use super::pod_control::PodControl;
use crate::api::Node;
use crate::kube::apiserver::ApiServer;
use crate::kube::event::{Cause, Loss};
use crate::kube::owners::{Way, returns_with_node, taken_along, way_of};
use crate::state::{NodeId, PodId};

#[derive(Default)]
pub(super) struct OtherOwners {
    /// The pods that have gone with the one that owned them.
    ended: HashSet<PodId>,
    /// The pods that wait for each node to be back in service.
    away: HashMap<NodeId, Vec<PodId>>,
    /// One of those that every node gets. It is looked for when a node is first added.
    per_node: Option<Option<PodId>>,
}

impl OtherOwners {
    pub(super) fn on_pod_deleted(&mut self, api: &mut ApiServer<'_>, pod: PodId, cause: &Cause) {
        let Some(way) = way_of(&api.cluster[pod]) else { return };
        if let (Way::ReturnsWithNode, Some(node)) = (way, api.cluster.node_of(pod)) {
            self.away.entry(node).or_default().push(pod);
        }
        if *cause != Cause::Group {
            for other in taken_along(api.cluster, pod) {
                self.ended.extend((way == Way::EndsApplication).then_some(other));
                api.delete_pod(other, Cause::Group, None);
            }
        }
    }

    pub(super) fn loss_of(&self, pod: PodId) -> Option<Loss> {
        self.ended.contains(&pod).then_some(Loss::ApplicationFails)
    }

    pub(super) fn on_node_changed(
        &mut self,
        api: &mut ApiServer<'_>,
        pods: &mut PodControl,
        node: NodeId,
        before: Option<&Node>,
    ) {
        let cluster = &*api.cluster;
        let models = match before {
            _ if cluster.fleet[node].unschedulable => return,
            Some(before) if before.unschedulable => self.away.remove(&node).unwrap_or_default(),
            Some(_) => return,
            None => {
                let find = || cluster.input_pods().iter().position(returns_with_node).map(PodId::at);
                Vec::from_iter(*self.per_node.get_or_insert_with(find))
            }
        };
        models.into_iter().for_each(|model| pods.add_for_node(api, model, node));
    }
}

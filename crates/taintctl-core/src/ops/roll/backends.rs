//! Keeps a backend up for each webhook that new pods depend on, where no pace does: among agents and expendable pods.

use super::obstacles::Obstacle;
use crate::kube::dependencies::{backends_of, gates, is_in_circle};
use crate::state::{Cluster, NodeId, NodeSet, PodId};

/// The only backend that there is may go down with its node, as long as it can come back.
pub(super) fn last_backend(cluster: &Cluster, node: NodeId, out: &NodeSet, deletes_agents: bool) -> Option<Obstacle> {
    gates(cluster).find_map(|(webhook, service)| {
        let mut backends = backends_of(cluster, service);
        backends.retain(|&pod| cluster[pod].is_active());
        let is_on = |pod: PodId, test: &dyn Fn(NodeId) -> bool| cluster.node_of(pod).is_some_and(test);
        let is_unpaced = |pod: PodId| cluster[pod].own_node().is_some() || cluster[pod].is_expendable();
        let own =
            *backends.iter().find(|&&pod| cluster[pod].ready && is_unpaced(pod) && is_on(pod, &|it| it == node))?;
        if backends.iter().any(|&pod| cluster[pod].ready && is_on(pod, &|it| it != node && !out.contains(it))) {
            return None;
        }
        let is_deleted = cluster[own].own_node().is_none() || (deletes_agents && !cluster[own].mirror);
        let has_others = backends.iter().any(|&pod| !is_on(pod, &|it| it == node));
        let is_locked_out = is_deleted && is_in_circle(cluster, &cluster[own]);
        (has_others || is_locked_out).then(|| Obstacle::LastBackend { webhook: webhook.name.clone(), has_others })
    })
}

//! The attach/detach controller (`pkg/controller/volume/attachdetach`).

use crate::kube::apiserver::ApiServer;
use crate::state::{NodeId, PodId};

/// The input does not say which pod has which attachment, so they all go with the last pod that has a claim.
pub(in crate::kube) fn on_pod_removed(api: &mut ApiServer<'_>, pod: PodId, node: NodeId) {
    let cluster = &*api.cluster;
    let has_claims = |pod: &PodId| !cluster[*pod].extras().claims.is_empty();
    if has_claims(&pod)
        && !cluster.fleet[node].marks.volumes_attached.is_empty()
        && !cluster.pods_on(node).iter().any(has_claims)
    {
        api.update_node(node, |node| node.marks.volumes_attached = Box::default());
    }
}

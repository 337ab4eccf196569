//! The pod garbage collector (`pkg/controller/podgc`): it deletes the pods of a node that no longer exists.

use std::time::Duration;

use crate::kube::apiserver::ApiServer;
use crate::kube::event::{Cause, Timer};
use crate::state::NodeId;

/// It waits 40 s for the node to come back, and looks every 20 s.
const QUARANTINE: Duration = Duration::from_secs(60);

pub(in crate::kube) fn on_node_removed(api: &mut ApiServer<'_>, node: NodeId) {
    api.set_timer(api.now + QUARANTINE, Timer::CollectOrphans(node));
}

pub(in crate::kube) fn collect_orphans(api: &mut ApiServer<'_>, node: NodeId) {
    if api.cluster.fleet.contains(node) {
        return;
    }
    for pod in api.cluster.pods_on(node).to_vec() {
        api.delete_pod(pod, Cause::NodeDeleted, Some(0));
        if api.cluster[pod].blocking_finalizer().is_none() {
            api.remove_pod(pod);
        }
    }
}

//! Whether the pods that wait for room get it once their node is back.

use std::cmp::Reverse;

use crate::kube::scheduler::{Placed, Placer};
use crate::state::{Cluster, NodeSet, PodId};

/// The position of the first of `waiting` that stays pending when the `returning` nodes are in service again. Pods that
/// were pending before them are ahead in the scheduler's queue, as in a full pool that has a backlog.
pub(super) fn left_without_room(cluster: &mut Cluster, returning: &NodeSet, waiting: &[PodId]) -> Option<usize> {
    if waiting.is_empty() {
        return None;
    }
    let mut later = cluster.checkpoint();
    for id in returning.iter() {
        let mut node = later.fleet[id].clone();
        node.set_unschedulable(false);
        later.put_node(node);
    }
    let mut queue = Vec::from_iter(later.unbound_pods().filter(|(_, pod)| !pod.is_expendable()).map(|(id, _)| id));
    queue.sort_by_key(|&pod| (Reverse(later[pod].spec.priority), waiting.contains(&pod)));
    let mut placer = Placer::default();
    queue.into_iter().find_map(|pod| match placer.bind(&mut later, pod) {
        Placed::On(..) => None,
        Placed::AtCostOf(_) | Placed::Nowhere => waiting.iter().position(|&it| it == pod),
    })
}

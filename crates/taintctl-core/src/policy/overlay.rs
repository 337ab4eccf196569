//! Manifests laid over a cluster that has dedicated pools.

use std::collections::BTreeSet;

use super::nodes::retaint;
use crate::api::DedicatedPool;
use crate::state::Inventory;

/// Adds or changes objects as applying `changes` would. Their file names must continue those of `objects`.
pub fn lay_over(objects: &mut Inventory, changes: Inventory) {
    let applied_nodes: BTreeSet<_> = changes.nodes.iter().map(|node| node.meta.name.clone()).collect();
    let applied_pools: BTreeSet<_> = changes.pools.iter().map(|pool| pool.meta.name.clone()).collect();
    objects.merge(changes);
    for node in &mut objects.nodes {
        let is_due = |pool: &DedicatedPool| applied_nodes.contains(node.name()) || applied_pools.contains(pool.name());
        if let Some(taints) = retaint(&objects.pools, node, is_due).taints {
            let doubt = "the webhook and `controller --manage-pools` are taken to give their pool's taint to";
            objects.caveats.add_about(doubt, node.name());
            node.taints = taints;
        }
    }
}

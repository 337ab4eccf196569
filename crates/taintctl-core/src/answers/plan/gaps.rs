//! The DaemonSets that a change shuts out of nodes.

use std::collections::BTreeSet;

use super::Gap;
use crate::api::Workload;
use crate::api::taint::Taint;
use crate::kube::daemonset::Daemon;
use crate::state::{Cluster, Fleet, NodeSet};

/// Where one DaemonSet can start no pod, though it selects the place.
struct Exclusion<'a> {
    nodes: NodeSet,
    /// The stand-in of each pool that has no nodes yet, with the taints that are in the way there.
    pools: Vec<(String, Vec<&'a Taint>)>,
    /// The dedicated pools that are closed to it, by name and stand-in, with their nodes.
    closed: Vec<(&'a str, String, &'a NodeSet)>,
}

impl<'a> Exclusion<'a> {
    fn of(cluster: &'a Cluster, fleet: &Fleet, workload: &Workload) -> Self {
        let daemon = Daemon::new(&workload.template.spec);
        let karpenter = cluster.objects().node_pools.iter().map(|pool| (pool.stand_in(), daemon.shut_out_of(pool)));
        let pools = karpenter.filter(|(_, taints)| !taints.is_empty()).collect();
        let mut found = Self { nodes: daemon.gaps(fleet), pools, closed: Vec::new() };
        for pool_nodes in cluster.pool_nodes() {
            let (pool, Some(shut_out)) = (pool_nodes.pool, cluster.shuts_out(pool_nodes, workload)) else { continue };
            let is_closed = shut_out.is_outsider && pool.is_enforced;
            if is_closed {
                found.nodes.add_all(&fleet.selected_by(&workload.template.spec).within(pool_nodes.nodes));
                found.closed.push((pool.name(), pool.stand_in(), pool_nodes.nodes));
            }
            if pool_nodes.nodes.is_empty() && (is_closed || shut_out.lacks_toleration) {
                found.pools.push((pool.stand_in(), Vec::from_iter(shut_out.lacks_toleration.then_some(&pool.taint))));
            }
        }
        found
    }
}

/// `fleet` is the nodes of `after`, or a changed copy of them.
pub(super) fn opened<'a>(before: &Cluster, after: &'a Cluster, fleet: &Fleet) -> Vec<Gap<'a>> {
    let mut gaps = Vec::new();
    for (_, workload) in after.daemon_sets() {
        let Exclusion { mut nodes, mut pools, closed } = Exclusion::of(after, fleet, workload);
        if let Some(old) = before.find_workload(workload.kind, &workload.meta.namespace, &workload.meta.name) {
            let known = Exclusion::of(before, &before.fleet, &before[old]);
            let same_nodes = before.fleet.names(&known.nodes).into_iter().filter_map(|name| fleet.find(name));
            nodes = nodes.without(&fleet.set_of(same_nodes));
            pools.retain(|(new, _)| !known.pools.iter().any(|(old, _)| old == new));
        }
        if nodes.is_empty() && pools.is_empty() {
            continue;
        }
        let tolerations = Daemon::new(&workload.template.spec).tolerations;
        let mut taints: BTreeSet<_> = fleet.repelling(&tolerations, &nodes).into_keys().collect();
        taints.extend(pools.iter().flat_map(|(_, taints)| taints));
        let (taints, pools) = (taints.into_iter().cloned().collect(), Vec::from_iter(pools.into_iter().map(|it| it.0)));
        let closed = closed.into_iter().filter(|(_, stand_in, own)| own.meets(&nodes) || pools.contains(stand_in));
        let closed = closed.map(|(name, ..)| name).collect();
        gaps.push(Gap { daemon_set: workload.as_ref(), nodes, pools, taints, closed });
    }
    gaps
}

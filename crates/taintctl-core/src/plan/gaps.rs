//! The DaemonSets that a change shuts out of nodes.

use std::collections::BTreeSet;

use super::Gap;
use crate::cluster::{Cluster, Fleet, find};
use crate::daemonset::Daemon;
use crate::model::NodePool;

/// `fleet` is the nodes of `after`, or a changed copy of them.
pub(super) fn opened<'a>(before: &Cluster, after: &'a Cluster, fleet: &Fleet) -> Vec<Gap<'a>> {
    let mut gaps = Vec::new();
    for (_, workload) in after.daemon_sets() {
        let new = Daemon::new(&workload.template.spec);
        let old = before.find_workload(workload.kind, &workload.meta.namespace, &workload.meta.name);
        let old = old.map(|id| Daemon::new(&before[id].template.spec));

        let known = old.iter().flat_map(|old| before.fleet.names(&old.gaps(&before.fleet)));
        let nodes = new.gaps(fleet).without(&fleet.set_of(known.filter_map(|name| fleet.find(name))));
        let was_known = |pool: &NodePool| {
            let old_pool = find(&before.objects().node_pools, |it| &it.meta, "", &pool.meta.name);
            old.as_ref().zip(old_pool).is_some_and(|(old, pool)| !old.shut_out_of(pool).is_empty())
        };
        let pools =
            after.objects().node_pools.iter().filter(|pool| !new.shut_out_of(pool).is_empty() && !was_known(pool));
        let pools: Vec<_> = pools.collect();

        let mut taints: BTreeSet<_> = fleet.repelling(&new.tolerations, &nodes).into_keys().collect();
        taints.extend(pools.iter().flat_map(|pool| new.shut_out_of(pool)));
        if !taints.is_empty() {
            let (pools, taints) =
                (pools.iter().map(|it| it.stand_in()).collect(), taints.into_iter().cloned().collect());
            gaps.push(Gap { daemon_set: workload.as_ref(), nodes, pools, taints });
        }
    }
    gaps
}

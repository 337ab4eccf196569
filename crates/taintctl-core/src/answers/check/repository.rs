//! Which cluster a file is for, in a repository that has several.

use crate::api::{Meta, NodePool};
use crate::state::Cluster;

/// Each folder in one of these is taken for a cluster.
const PARENTS: [&str; 4] = ["clusters", "environments", "envs", "overlays"];

/// Without those that are written for another cluster than the object.
pub(super) fn pools_for<'a>(cluster: &'a Cluster, object: &Meta) -> impl Iterator<Item = &'a NodePool> + use<'a> {
    let file = |meta: &Meta| cluster.objects().file_of(meta.origin).unwrap_or_default();
    let own = file(object);
    let is_foreign = move |pool: &NodePool| are_for_other_clusters(own, file(&pool.meta));
    let (pools, superseded) = (&cluster.objects().node_pools, &cluster.objects().superseded_pools);
    let has_lost_to_foreign =
        move |lost: &&NodePool| pools.iter().any(|it| it.meta.name == lost.meta.name && is_foreign(it));
    pools.iter().chain(superseded.iter().filter(has_lost_to_foreign)).filter(move |pool| !is_foreign(pool))
}

/// Whether the paths part just below such a folder, each into a folder of its own.
fn are_for_other_clusters(one: &str, other: &str) -> bool {
    fn folders(path: &str) -> impl Iterator<Item = &str> {
        path.rsplit_once(['/', '\\'])
            .into_iter()
            .flat_map(|(folder, _)| folder.split(['/', '\\']))
            .filter(|it| *it != ".")
    }
    let pairs = Vec::from_iter(folders(one).zip(folders(other)));
    let parting = pairs.iter().position(|(one, other)| one != other);
    let is_shared = |name: &str| ["base", "common", "shared"].contains(&name.trim_start_matches('_'));
    parting.is_some_and(|at| {
        at > 0 && PARENTS.contains(&pairs[at - 1].0) && !is_shared(pairs[at].0) && !is_shared(pairs[at].1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sibling_folders_of_clusters_are_apart() {
        for (pool, is_apart) in [
            ("clusters/test/karpenter/pool.yaml", true),
            ("./clusters/prod/karpenter/pool.yaml", false),
            ("clusters/base/pool.yaml", false),
            ("clusters/pool.yaml", false),
            ("infrastructure/pool.yaml", false),
            ("", false),
        ] {
            assert_eq!(are_for_other_clusters("clusters/prod/apps/agent.yaml", pool), is_apart, "{pool}");
        }
    }
}

//! Topology spread as Karpenter counts it (`pkg/controllers/provisioning/scheduling/topology.go`).
//!
//! The scheduler knows only the domains that have nodes. Karpenter adds every one that some pool offers, so an empty one
//! caps the others at `maxSkew`.

use super::zones::ZONE;
use crate::api::labels::{Labels, Requirement, Test};
use crate::api::{NodePool, Pod, Spread};
use crate::kube::scheduler::Obstacle;
use crate::state::{Cluster, Namespaces, PodQuery};

/// What keeps Karpenter from counting on a node with these labels for the pod.
pub(super) fn too_skewed(cluster: &Cluster, pod: &Pod, labels: &Labels) -> Option<Obstacle> {
    let is_capped = |constraint: &&Spread| {
        let pods_in = |value: &str| pods_in(cluster, pod, constraint, value);
        let pools = cluster.objects().node_pools.iter();
        let counted = pools.filter(|pool| {
            !constraint.honours_taints || pod.spec.tolerations.repelled_by(&pool.taints).next().is_none()
        });
        let mut offered = counted
            .flat_map(|pool| offered_by(pool, &constraint.key))
            .filter(|value| may_choose(pod, constraint, value));
        labels.get(&constraint.key).is_some_and(|own| pods_in(own) >= constraint.max_skew)
            && offered.any(|value| pods_in(value) == 0)
    };
    let capped = pod.spec.topology.spread.iter().find(is_capped)?;
    Some(Obstacle::TooSkewed { key: capped.key.clone(), max_skew: capped.max_skew })
}

/// Whether the pod, which has to move, would be capped by a zone that only the cloud knows of. Most regions have three.
pub(crate) fn may_count_unseen_zone(cluster: &Cluster, pod: &Pod) -> bool {
    let zone = pod.node_name().and_then(|name| cluster.fleet[cluster.fleet.find(name)?].labels.get(ZONE));
    let is_capped =
        |it: &Spread| it.key == ZONE && zone.is_some_and(|zone| pods_in(cluster, pod, it, zone) > it.max_skew);
    cluster.fleet.domains(ZONE).all.len() < 3
        && cluster.objects().node_pools.iter().any(|pool| offered_by(pool, ZONE).next().is_none())
        && !pod.extras().claims.is_empty()
        && pod.spec.topology.spread.iter().any(is_capped)
}

fn offered_by<'a>(pool: &'a NodePool, key: &'a str) -> impl Iterator<Item = &'a str> {
    let tests = move || pool.requirements.iter().filter(move |test| test.key == key);
    let listed = tests().filter(|test| test.test == Test::In).flat_map(|test| &test.values).map(|value| value.as_str());
    listed.chain(pool.labels.get(key)).filter(move |value| tests().all(|test| test.accepts(Some(value))))
}

fn may_choose(pod: &Pod, constraint: &Spread, value: &str) -> bool {
    let accepts =
        |tests: &Vec<Requirement>| tests.iter().all(|test| test.key != constraint.key || test.accepts(Some(value)));
    !constraint.honours_affinity || pod.spec.choice.alternatives().iter().any(accepts)
}

fn pods_in(cluster: &Cluster, pod: &Pod, constraint: &Spread, value: &str) -> u32 {
    let Some(selector) = &constraint.selector else { return 0 };
    let selector = selector.with_own_values(Test::In, &constraint.match_keys, &pod.labels);
    let matching = cluster.pods_matching(&PodQuery { namespaces: Namespaces::only(&pod.meta.namespace), selector });
    let nodes =
        matching.into_iter().filter(|&other| cluster[other].is_active()).filter_map(|other| cluster.node_of(other));
    nodes.filter(|&node| cluster.fleet[node].labels.get(&constraint.key) == Some(value)).count() as u32
}

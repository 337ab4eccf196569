//! An order of pods that no name goes into, so that renaming a workload changes no forecast.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::kube::devices::demands_of;
use crate::state::{Cluster, PodId};

pub(crate) fn lot_of(cluster: &Cluster, id: PodId, draw: u64) -> u64 {
    const SIBLINGS: usize = 8;
    let (pod, spec, family) = (&cluster[id], &cluster[id].spec, cluster.family_of(id));
    let fleet = &cluster.fleet;
    let homes = family.pods.iter().map(|&sibling| cluster.node_of(sibling));
    let homes = homes.filter(|home| !home.is_some_and(|node| fleet.is_unused_spare(node))).take(SIBLINGS);
    let siblings = Vec::from_iter(homes.map(|home| Some(fleet.id_without_spares(home?))));
    let rules = [spec.topology.anti_affinity.len(), spec.topology.spread.len(), pod.extras().claims.len()];
    let traits =
        (&spec.resources, &spec.choice, &spec.host_ports, rules, siblings, pod.is_stateful().then(|| pod.ordinal()));
    let mut hasher = DefaultHasher::new();
    (draw, traits).hash(&mut hasher);
    demands_of(cluster, &pod.meta.namespace, spec).iter().for_each(|demand| demand.hash(&mut hasher));
    hasher.finish()
}

//! Where a pod's resource claims let it go: `DynamicResources`. Where that is not known, it rules out no node.

use super::candidate::Candidate;
use super::obstacle::{Exclusion, Obstacle};
use crate::api::caveats::Caveats;
use crate::kube::devices::{DeviceLack, Unknown, lasting_lacks, passing_lacks, wants_of};
use crate::state::{Cluster, NodeSet, Occupancy};

fn exclusions(lacks: Vec<(DeviceLack, NodeSet)>) -> Vec<Exclusion> {
    lacks.into_iter().map(|(lack, nodes)| Exclusion::new(Obstacle::Devices(Box::new(lack)), nodes)).collect()
}

/// The nodes that have no such devices at all.
pub(super) fn without_devices(cluster: &Cluster, pod: &Candidate<'_>, caveats: &mut Caveats) -> Vec<Exclusion> {
    if pod.spec().resource_claims.is_empty() {
        return Vec::new();
    }
    exclusions(match wants_of(cluster, pod.namespace, pod.spec()) {
        Ok(claims) => lasting_lacks(cluster, &claims),
        Err(missing @ Unknown::Missing(..)) => vec![(DeviceLack::Missing(missing.to_string()), cluster.fleet.all())],
        Err(unknown) => {
            caveats.add_about(format!("more nodes may be ruled out by {unknown}, for"), pod.subject);
            Vec::new()
        }
    })
}

/// Those of `nodes` whose devices other pods hold. The scheduler preempts no pod for its devices.
pub(super) fn without_free_devices(
    cluster: &Cluster,
    occupancy: &Occupancy,
    pod: &Candidate<'_>,
    nodes: &NodeSet,
) -> Vec<Exclusion> {
    match wants_of(cluster, pod.namespace, pod.spec()) {
        Ok(claims) if !claims.is_empty() => {
            exclusions(passing_lacks(cluster, &occupancy.devices, pod.namespace, &claims, nodes))
        }
        _ => Vec::new(),
    }
}

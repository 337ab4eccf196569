//! Of all that keeps a pod off the nodes, what decides.

use crate::api::taint::UNSCHEDULABLE;
use crate::kube::devices::DeviceLack;
use crate::kube::scheduler::{Exclusion, Obstacle};
use crate::state::{Cluster, NodeId, NodeSet};

/// How far the obstacle puts a node from taking the pod. What was meant to be so weighs more than what should pass.
fn weight(cluster: &Cluster, obstacle: &Obstacle) -> u32 {
    match obstacle {
        Obstacle::Cordoned => 2,
        // It comes with the cordon.
        Obstacle::Taint(taint) if taint.key == UNSCHEDULABLE => 0,
        Obstacle::Taint(taint) if cluster.taint_roles().is_transient(taint) => 3,
        Obstacle::Taint(_) | Obstacle::Dedicated(_) => 16,
        Obstacle::VolumeElsewhere(_) | Obstacle::VolumeInOtherZone(_) => 64,
        Obstacle::Refused(_) | Obstacle::ClaimUnusable(_) | Obstacle::ClaimInUse(_) => 256,
        Obstacle::Devices(lack) if matches!(**lack, DeviceLack::OfClass { .. }) => 64,
        Obstacle::Devices(lack) if !lack.is_about_room() => 16,
        selection if selection.is_selection() => 64,
        _ => 7,
    }
}

/// The nodes that are kept off, those that come closest first.
pub(super) fn by_distance(cluster: &Cluster, exclusions: &[Exclusion]) -> Vec<(u32, NodeId)> {
    let mut distances: Vec<_> = cluster.fleet.iter().map(|(id, _)| (0, id)).collect();
    for exclusion in exclusions {
        let weight = weight(cluster, &exclusion.obstacle);
        for (distance, _) in distances.iter_mut().filter(|(_, node)| exclusion.nodes.contains(*node)) {
            *distance += weight;
        }
    }
    distances.retain(|&(distance, _)| distance > 0);
    distances.sort_unstable();
    distances
}

/// The place of the weightiest exclusion of the closest node, and all the nodes that come as close under it.
pub(super) fn deciding(cluster: &Cluster, exclusions: &[Exclusion]) -> Option<(usize, NodeSet)> {
    let distances = by_distance(cluster, exclusions);
    let &(least, first) = distances.first()?;
    let own = exclusions.iter().enumerate().filter(|(_, it)| it.nodes.contains(first));
    let (place, exclusion) = own.rev().max_by_key(|(_, it)| weight(cluster, &it.obstacle))?;
    let closest = distances.iter().take_while(|&&(distance, _)| distance == least).map(|&(_, node)| node);
    Some((place, cluster.fleet.set_of(closest).within(&exclusion.nodes)))
}

//! Runs the filters (`pkg/scheduler/framework/plugins`), each on all nodes at once.

use std::collections::BTreeMap;

use super::candidate::Candidate;
use super::dynamic_resources::{without_devices, without_free_devices};
use super::node_filters::obstacles_at;
use super::obstacle::{Exclusion, Obstacle};
use super::{topology, volumes};
use crate::api::caveats::Caveats;
use crate::api::quantity::is_extended;
use crate::api::{Kind, PodSpec};
use crate::state::{Cluster, Fleet, NodeId, NodeResources, NodeSet, Occupancy};

/// Every obstacle, with all the nodes that it rules out. A node under none of them fits.
pub(crate) fn survey(cluster: &Cluster, pod: &Candidate<'_>, caveats: &mut Caveats) -> Vec<Exclusion> {
    let fleet = &cluster.fleet;
    let mut found: BTreeMap<Obstacle, NodeSet> = BTreeMap::new();
    for (id, node) in fleet.iter() {
        obstacles_at(node, pod.spec()).into_iter().for_each(|obstacle| found.entry(obstacle).or_default().insert(id));
    }
    for exclusion in beyond_the_node(cluster, pod, &fleet.all(), caveats) {
        found.entry(exclusion.obstacle).or_default().add_all(&exclusion.nodes.within(&fleet.all()));
    }
    found.retain(|_, nodes| !nodes.is_empty());
    found.into_iter().map(|(obstacle, nodes)| Exclusion::new(obstacle, nodes)).collect()
}

/// Every filter that reads more than the node. Room is looked at only on `nodes`.
pub(super) fn beyond_the_node(
    cluster: &Cluster,
    pod: &Candidate<'_>,
    nodes: &NodeSet,
    caveats: &mut Caveats,
) -> Vec<Exclusion> {
    let mut occupancy = cluster.occupancy();
    let mut exclusions = by_other_objects(cluster, &mut occupancy, pod, caveats);
    exclusions.extend(by_room(&cluster.fleet, &mut occupancy.resources, pod.spec(), nodes));
    exclusions.extend(volumes::attach_limits(cluster, &mut occupancy, pod));
    exclusions.extend(without_free_devices(cluster, &occupancy, pod, nodes));
    exclusions
}

/// Admission, dedicated pools, volumes, kinds of devices and the other pods' places.
pub(super) fn by_other_objects(
    cluster: &Cluster,
    occupancy: &mut Occupancy,
    pod: &Candidate<'_>,
    caveats: &mut Caveats,
) -> Vec<Exclusion> {
    note_doubts(cluster, pod, caveats);
    let fleet = &cluster.fleet;
    let mut exclusions = Vec::new();
    if let Some(refusal) = &pod.admitted.refusal {
        exclusions.push(Exclusion::new(Obstacle::Refused(refusal.clone()), fleet.all()));
    }
    if !pod.is_mirror {
        let closed = cluster.closed_to(pod.namespace, &pod.spec().tolerations, pod.target.is_some());
        exclusions.extend(closed.map(Exclusion::from));
    }
    if let Some(target) = pod.target {
        let others = fleet.all_but(&fleet.set_of(fleet.find(target)));
        exclusions.push(Exclusion::new(Obstacle::MadeForOtherNode(target.into()), others));
    }
    if pod.spec().node_name.is_none() {
        exclusions.extend(volumes::claims_in_use(cluster, &occupancy.pods, pod));
        exclusions.extend(volumes::exclusions(cluster, pod, caveats));
        exclusions.extend(topology::exclusions(cluster, &mut occupancy.pods, pod));
        exclusions.extend(without_devices(cluster, pod, caveats));
    }
    exclusions
}

/// `NodePorts` and `NodeResourcesFit`, for `nodes`.
pub(super) fn by_room(fleet: &Fleet, resources: &mut NodeResources, spec: &PodSpec, nodes: &NodeSet) -> Vec<Exclusion> {
    let mut exclusions = Vec::new();
    for port in &spec.host_ports {
        let taken = fleet.set_of(nodes.iter().filter(|&node| resources.is_taken(node, port)));
        exclusions.push(Exclusion::new(Obstacle::PortTaken(port.clone()), taken));
    }
    for request in resources.requests(fleet, spec).iter() {
        let obstacle = Obstacle::Insufficient { resource: request.resource.clone(), wanted: request.wanted };
        exclusions.push(Exclusion::new(obstacle, nodes.clone().within(resources.short_of(request))));
    }
    exclusions
}

/// Whether `node` would have room for the pod once `victims` had gone from it.
pub(crate) fn fits_without(cluster: &Cluster, spec: &PodSpec, node: NodeId, victims: &[&PodSpec]) -> bool {
    let fleet = &cluster.fleet;
    let resources = &mut cluster.occupancy().resources;
    let mut headroom = resources.headroom(fleet, node, spec);
    victims.iter().for_each(|victim| headroom.add(&resources.requests(fleet, victim), &victim.host_ports, -1));
    headroom.is_enough()
}

fn note_doubts(cluster: &Cluster, pod: &Candidate<'_>, caveats: &mut Caveats) {
    let spec = pod.spec();
    spec.unmodelled.iter().for_each(|doubt| caveats.add_about(doubt.to_string(), pod.subject));
    if cluster.untested_version().is_some() {
        if spec.resources.requests().iter().any(|(name, _)| is_extended(name)) {
            let doubt = "on this version DRA can back an extended resource, and only allocatable is counted for";
            caveats.add_about(doubt, pod.subject);
        }
        if !spec.resources.pod_requests.is_empty() {
            let doubt = "on this version pod-level resources can be resized, and only their spec is counted for";
            caveats.add_about(doubt, pod.subject);
        }
    }
    let mut terms = spec.topology.affinity.iter().chain(&spec.topology.anti_affinity);
    if cluster.objects().namespaces.is_empty()
        && !cluster.has_all(Kind::Namespace)
        && terms.any(|term| term.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty()))
    {
        caveats.add_about("the input has no Namespaces, whose labels matter to the pod affinity of", pod.subject);
    }
}

/// Says so if the room on some nodes is not known.
pub(crate) fn note_unknown_sizes(cluster: &Cluster, caveats: &mut Caveats) {
    for node in cluster.fleet.nodes().filter(|node| node.allocatable.is_none()) {
        caveats.add_about("nodes without status.allocatable are taken to have room for anything", node.name());
    }
}

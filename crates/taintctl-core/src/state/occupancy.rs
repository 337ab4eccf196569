//! What the pods on nodes mean to the next pod.

use super::devices::DevicesInUse;
use super::fleet::Fleet;
use super::ids::NodeId;
use super::inventory::Inventory;
use super::node_resources::NodeResources;
use super::node_volumes::NodeVolumes;
use super::pod_index::PodIndex;
use crate::api::{Node, Pod};

pub(crate) struct Occupancy {
    pub(crate) resources: NodeResources,
    pub(crate) pods: PodIndex,
    pub(crate) volumes: NodeVolumes,
    pub(crate) devices: DevicesInUse,
    /// For priorities that preemption has asked about, in order: the resources, with no pod of a lower one.
    pub(super) resources_from: Vec<(i32, NodeResources)>,
}

impl Occupancy {
    /// It has no pods yet.
    pub(super) fn new(objects: &Inventory, fleet: &Fleet, devices: DevicesInUse) -> Self {
        Self {
            resources: NodeResources::new(fleet),
            pods: PodIndex::new(objects),
            volumes: NodeVolumes::new(objects, fleet),
            devices,
            resources_from: Vec::new(),
        }
    }

    /// Takes in a node that is new, or may have another size.
    pub(super) fn resize(&mut self, objects: &Inventory, id: NodeId, node: &Node) {
        self.resources.resize(id, node);
        self.resources_from.iter_mut().for_each(|(_, resources)| resources.resize(id, node));
        self.volumes.resize(objects, id, node);
    }

    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(super) fn add(&mut self, objects: &Inventory, fleet: &Fleet, node: NodeId, pod: &Pod, by: i32) {
        if !pod.takes_room() {
            return;
        }
        self.resources.add(fleet, node, &pod.spec, by);
        for (_, resources) in self.resources_from.iter_mut().filter(|(lowest, _)| pod.spec.priority >= *lowest) {
            resources.add(fleet, node, &pod.spec, by);
        }
        self.devices.add(pod, by);
        self.add_neighbour(objects, node, pod, by);
    }

    /// The same for all but its resources, ports and devices.
    pub(crate) fn add_neighbour(&mut self, objects: &Inventory, node: NodeId, pod: &Pod, by: i32) {
        self.pods.add(node, pod, by);
        self.volumes.add(objects, node, pod, by);
    }
}

//! New nodes that are like one which exists.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::agents::Agents;
use super::zones::HOSTNAME;
use crate::Text;
use crate::api::intern::Shared;
use crate::api::known_taints::Roles;
use crate::api::{CsiNode, Node, Pod};
use crate::api::{Device, DeviceName, Meta, Reach, ResourceSlice};
use crate::state::PodId;
use crate::state::{Cluster, NodeId, find};

/// The node as it would be if it had just joined: ready, not cordoned, and without the taints that pass.
pub(super) fn fresh_copy(model: &Node, roles: &Roles<'_>) -> Node {
    Node {
        labels: model.labels.clone(),
        taints: model.taints().filter(|taint| !roles.is_transient(taint)).cloned().map(Into::into).collect(),
        allocatable: model.allocatable.clone(),
        capacity: model.capacity.clone(),
        ..Node::default()
    }
}

/// Labels that held the node's old name, as a storage driver's do, get the new one.
pub(super) fn renamed(node: &Node, old_name: &str, name: &str) -> Node {
    let is_own = |(key, value): &(&str, &str)| *value == old_name && (key.ends_with("node") || key.ends_with("name"));
    let own = node.labels.iter().filter(is_own).map(|(key, _)| key).chain([HOSTNAME]);
    let labels = Shared::new(node.labels.with(own.map(|key| (key, name))));
    Node { meta: Meta::named("", name), labels, ..node.clone() }
}

/// A new machine for the place of this one. What was tied to the old one's name does not fit on it.
pub(crate) fn successor_of(cluster: &Cluster, old: NodeId, mark: &str) -> Node {
    let old = &cluster.fleet[old];
    renamed(&fresh_copy(old, &cluster.taint_roles()), old.name(), &format!("{} ({mark})", old.name()))
}

/// A slice for each device of the node `model`, without its taints.
fn copies_of_devices<'a>(
    cluster: &'a Cluster,
    model: &str,
    node: &'a str,
) -> impl Iterator<Item = ResourceSlice> + use<'a> {
    cluster.devices.of_node(model).iter().map(move |&id| {
        let original = &cluster.devices.all[id];
        let (driver, pool) = (original.name.driver.clone(), Text::from(format!("{node}/{}", original.name.pool)));
        let name = DeviceName { pool: pool.clone(), ..original.name.clone() };
        let device =
            Device { name, reach: Reach::Node(node.into()), taints: Box::default(), ..Device::clone(original) };
        let meta = Meta::named("", &format!("{node}-{id}"));
        ResourceSlice { meta, driver, pool, generation: 0, slices_in_pool: 1, devices: [Arc::new(device)].into() }
    })
}

/// The cluster with this many more copies of each node. They run their agents, and nothing else.
pub fn with_copies(cluster: &Cluster, copies: &[(NodeId, u32)]) -> Cluster {
    with_named_copies(cluster, copies).0
}

/// Copies of nodes that a cluster holds and has removed, since bringing some back costs far less than making a cluster.
pub(crate) struct Spares(BTreeMap<NodeId, Vec<(NodeId, Vec<PodId>)>>);

impl Spares {
    /// For so many copies of each node. The ids in `most`, and those given to `add`, are of `cluster`.
    pub(crate) fn for_cluster(cluster: &Cluster, most: &BTreeMap<NodeId, u32>) -> (Cluster, Self) {
        let (mut larger, names) = with_named_copies(cluster, &Vec::from_iter(most.clone()));
        let mut spares: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (model, name) in names {
            let node = larger.fleet.find(&name).expect("a copy has just been added");
            spares.entry(model).or_default().push((node, larger.pods_on(node).to_vec()));
            larger.set_aside(node);
        }
        (larger, Self(spares))
    }

    pub(crate) fn add(&self, larger: &mut Cluster, copies: &BTreeMap<NodeId, u32>) {
        for (node, agents) in copies.iter().flat_map(|(model, &count)| &self.0[model][..count as usize]) {
            larger.restore_node(*node);
            agents.iter().for_each(|&agent| larger.set_pod_presence(agent, true));
        }
    }
}

/// Also returns the name of each copy, after the node that it is like.
fn with_named_copies(cluster: &Cluster, copies: &[(NodeId, u32)]) -> (Cluster, Vec<(NodeId, String)>) {
    let mut names = Vec::new();
    let agents = Agents::of(cluster);
    let roles = cluster.taint_roles();
    let mut objects = cluster.to_inventory();
    let mut number = 0;
    for &(like, count) in copies {
        let model = &cluster.fleet[like];
        objects.caveats.add_about(
            "empty copies of these nodes are taken to have been added",
            format!("{} ({count})", model.name()),
        );
        for _ in 0..count {
            let name = loop {
                number += 1;
                let name = format!("{}-copy-{number}", model.name());
                if cluster.fleet.find(&name).is_none() {
                    break name;
                }
            };
            let node = renamed(&fresh_copy(model, &roles), model.name(), &name);
            objects.resource_slices.extend(copies_of_devices(cluster, model.name(), &name));
            for agent in agents.on(cluster, &node, Some(like)) {
                let own_name = format!("{}-{name}", cluster.name_of(agent.family).name);
                let meta = Meta { name: own_name.into(), ..agent.pod.meta };
                objects.pods.push(Pod { meta, node: Some(name.as_str().into()), ..agent.pod });
            }
            let drivers = find(&cluster.objects().csi_nodes, |it| &it.meta, "", model.name());
            objects
                .csi_nodes
                .extend(drivers.map(|it| CsiNode { meta: node.meta.clone(), drivers: it.drivers.clone() }));
            objects.nodes.push(node);
            names.push((like, name));
        }
    }
    (Cluster::new(objects), names)
}

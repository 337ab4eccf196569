//! Which CSI volumes are attached where, and how many more each node takes. It follows every change to the cluster.

use hashbrown::{HashMap, HashSet};

use super::column::Column;
use super::fleet::Fleet;
use super::ids::NodeId;
use super::inventory::Inventory;
use super::lookup::{find, position};
use super::node_set::NodeSet;
use crate::Text;
use crate::api::{Node, Pod};

struct Driver {
    name: Text,
    attachments: Column,
}

struct Attachable {
    driver: usize,
    /// The node of each pod that uses it.
    users: Vec<NodeId>,
}

#[derive(Default)]
pub(crate) struct NodeVolumes {
    drivers: Vec<Driver>,
    volumes: Vec<Attachable>,
    /// By the claim's place in the inventory.
    volume_of_claim: HashMap<usize, usize>,
}

impl NodeVolumes {
    /// It has no pods yet.
    pub(super) fn new(objects: &Inventory, fleet: &Fleet) -> Self {
        let mut index = Self::default();
        for (place, claim) in objects.claims.iter().enumerate() {
            let volume = claim.volume.as_ref().and_then(|name| find(&objects.volumes, |it| &it.meta, "", name));
            let Some(name) = volume.and_then(|volume| volume.driver.as_ref()) else { continue };
            let driver = index.drivers.iter().position(|it| it.name == *name).unwrap_or_else(|| {
                index.drivers.push(Driver { name: name.clone(), attachments: Column::default() });
                index.drivers.len() - 1
            });
            index.volume_of_claim.insert(place, index.volumes.len());
            index.volumes.push(Attachable { driver, users: Vec::new() });
        }
        (0..fleet.capacity()).map(NodeId::at).for_each(|id| index.resize(objects, id, &fleet[id]));
        index.count_other_attachments(objects, fleet);
        index
    }

    /// A node's status also shows ephemeral volumes, and those that pods have left behind.
    fn count_other_attachments(&mut self, objects: &Inventory, fleet: &Fleet) {
        let mut claimed: HashMap<(&str, usize), HashSet<usize>> = HashMap::new();
        for pod in &objects.pods {
            for volume in pod.extras().claims.iter().filter_map(|it| self.volume_of(objects, &pod.meta.namespace, it)) {
                claimed
                    .entry((pod.node_name().unwrap_or_default(), self.volumes[volume].driver))
                    .or_default()
                    .insert(volume);
            }
        }
        for (place, driver) in self.drivers.iter_mut().enumerate() {
            for (id, node) in fleet.iter() {
                let known = claimed.get(&(node.name(), place)).map_or(0, HashSet::len);
                driver.attachments.take(id, node.volumes_attached_by(&driver.name).saturating_sub(known) as i128);
            }
        }
    }

    /// Takes in a node that is new, or may have another name.
    pub(super) fn resize(&mut self, objects: &Inventory, id: NodeId, node: &Node) {
        let limits = find(&objects.csi_nodes, |it| &it.meta, "", node.name()).map_or(&[][..], |it| &it.drivers);
        for driver in &mut self.drivers {
            let limit = limits.iter().find(|(name, _)| *name == driver.name);
            driver.attachments.resize(id, limit.and_then(|&(_, count)| count.map(i128::from)));
        }
    }

    fn volume_of(&self, objects: &Inventory, namespace: &str, claim: &str) -> Option<usize> {
        self.volume_of_claim.get(&position(&objects.claims, |it| &it.meta, namespace, claim)?).copied()
    }

    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(super) fn add(&mut self, objects: &Inventory, node: NodeId, pod: &Pod, by: i32) {
        for claim in &pod.extras().claims {
            let Some(volume) = self.volume_of(objects, &pod.meta.namespace, claim) else { continue };
            let Attachable { driver, users } = &mut self.volumes[volume];
            if by < 0 {
                users.iter().position(|&user| user == node).map(|place| users.swap_remove(place));
            }
            if !users.contains(&node) {
                self.drivers[*driver].attachments.take(node, by.into());
            }
            users.extend((by > 0).then_some(node));
        }
    }

    /// The node of each pod that uses the claim's volume.
    pub(crate) fn users_of(&self, objects: &Inventory, namespace: &str, claim: &str) -> &[NodeId] {
        self.volume_of(objects, namespace, claim).map_or(&[], |volume| &self.volumes[volume].users)
    }

    /// For each driver, the nodes that cannot attach all of these claims' volumes.
    pub(crate) fn too_full_for<'a>(
        &mut self,
        objects: &Inventory,
        namespace: &str,
        claims: impl Iterator<Item = &'a Text>,
    ) -> Vec<(Text, NodeSet)> {
        let mut wanted: Vec<_> = claims.filter_map(|claim| self.volume_of(objects, namespace, claim)).collect();
        wanted.sort_unstable_by_key(|&volume| (self.volumes[volume].driver, volume));
        wanted.dedup();
        let mut found = Vec::new();
        for of_driver in wanted.chunk_by(|&a, &b| self.volumes[a].driver == self.volumes[b].driver) {
            let volumes = || of_driver.iter().map(|&volume| &self.volumes[volume]);
            let Driver { name, attachments } = &mut self.drivers[self.volumes[of_driver[0]].driver];
            let mut full = attachments.short_of(of_driver.len() as i128).clone();
            // A volume that a node has already takes no further place there.
            let having = full.iter().filter(|node| volumes().any(|it| it.users.contains(node))).collect::<Vec<_>>();
            for node in having {
                let new = volumes().filter(|it| !it.users.contains(&node)).count() as i128;
                full.set(node, new > attachments.free(node).max(0));
            }
            found.push((name.clone(), full));
        }
        found
    }
}

//! Whether pods compete for room, so that the order in which they are scheduled can decide which of them fit.

use super::candidate::Candidate;
use crate::kube::dependencies::{Unmet, lacks_driver};
use crate::kube::devices::demands_of;
use crate::state::{Cluster, Demand, Headroom, NodeResources, NodeSet};

/// A pod that fits on more nodes is not crowded out of them all, as the scores spread the others evenly.
const FEW_NODES: usize = 16;

/// A pod that had few nodes to choose from.
struct Choice {
    nodes: NodeSet,
    /// What each would have left beside it.
    headrooms: Vec<Headroom>,
    /// Whether one small pod can close a node to it, by a port, a device or an affinity.
    is_delicate: bool,
}

#[derive(Default)]
pub(crate) struct Contest {
    /// How many pods have looked for a node.
    pub(crate) pods: usize,
    /// Every node that one of them could have taken.
    pub(crate) reach: NodeSet,
    demand: Demand,
    choices: Vec<Choice>,
    is_one_crowded_out: bool,
    /// What a pod would lack on one of the nodes where it fits.
    pub(super) trap: Option<Unmet>,
}

impl Contest {
    /// `evicting` are the feasible nodes that would evict the pod again. `roomless` would do if they had room.
    pub(super) fn note(
        &mut self,
        cluster: &Cluster,
        resources: &mut NodeResources,
        pod: &Candidate<'_>,
        feasible: &NodeSet,
        evicting: &NodeSet,
        roomless: &NodeSet,
    ) {
        let (fleet, spec) = (&cluster.fleet, pod.spec());
        self.pods += 1;
        self.reach.add_all(feasible);
        self.demand.add(&resources.requests(fleet, spec));
        if spec.priority < 0 || pod.target.is_some() {
            return;
        }
        // One pod that takes a networked device can close every node to another.
        self.is_one_crowded_out |= wants_networked_device(cluster, pod);
        let choice = if feasible.is_within(evicting) { feasible.clone() } else { feasible.clone().without(evicting) };
        match choice.len() {
            0 => self.is_one_crowded_out |= !roomless.is_empty(),
            1..=FEW_NODES => {
                let trap =
                    || feasible.iter().find_map(|node| lacks_driver(cluster, pod.namespace, spec, pod.claims, node));
                self.trap = self.trap.take().or_else(trap);
                let headrooms = choice.iter().map(|node| resources.headroom(fleet, node, spec)).collect();
                let is_delicate = !spec.host_ports.is_empty()
                    || !spec.resource_claims.is_empty()
                    || !spec.topology.affinity.is_empty()
                    || avoids_others(pod);
                self.choices.push(Choice { nodes: choice, headrooms, is_delicate });
            }
            _ => {}
        }
    }

    pub(crate) fn is_contested(&self) -> bool {
        self.pods > 1
            && (self.is_one_crowded_out || self.choices.iter().any(|choice| choice.is_at_risk(self.pods, &self.demand)))
    }

    /// Whether the pods of either could take the room that one of the other's cannot do without.
    pub(crate) fn competes_with(&self, other: &Self) -> bool {
        let (pods, demand) = (self.pods + other.pods, self.demand.plus(&other.demand));
        let is_threatened = |one: &Self, rival: &Self| {
            one.choices.iter().any(|it| it.nodes.meets(&rival.reach) && it.is_at_risk(pods, &demand))
        };
        is_threatened(self, other) || is_threatened(other, self)
    }

    /// For pods that were placed in a chosen order, since they did compete in another.
    pub(crate) fn in_turn(self) -> Self {
        Self { is_one_crowded_out: true, pods: self.pods.max(2), ..self }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.pods += other.pods;
        self.reach.add_all(&other.reach);
        self.demand = self.demand.plus(&other.demand);
        self.choices.extend(other.choices);
        self.is_one_crowded_out |= other.is_one_crowded_out;
        self.trap = self.trap.take().or(other.trap);
    }

    /// Whether another order, or another of two equal nodes, could change what starts.
    pub(crate) fn is_left_to_chance(&self) -> bool {
        self.is_contested() || self.trap.is_some()
    }
}

impl Choice {
    /// Whether so many pods could close each of its nodes to it. They can use CPU for some and memory for others.
    fn is_at_risk(&self, pods: usize, demand: &Demand) -> bool {
        let shares = || self.headrooms.iter().map(|headroom| headroom.share_of(demand));
        (self.is_delicate && self.headrooms.len() < pods)
            || (shares().all(|share| share < 1.0) && shares().sum::<f64>() < 2.0)
    }
}

/// Anti-affinity among a workload's own replicas comes out the same in any order.
fn avoids_others(pod: &Candidate<'_>) -> bool {
    pod.spec().topology.anti_affinity.iter().flat_map(|term| &term.selector).any(|it| !it.matches(&pod.labels))
}

fn wants_networked_device(cluster: &Cluster, pod: &Candidate<'_>) -> bool {
    let networked = &cluster.devices.networked;
    !networked.is_empty()
        && demands_of(cluster, pod.namespace, pod.spec())
            .iter()
            .any(|(usable, _)| networked.iter().any(|&it| usable.contains(it)))
}

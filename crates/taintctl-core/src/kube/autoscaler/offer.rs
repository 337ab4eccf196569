//! A node that a pool could add, and the filters that need no cluster to try it in.

use super::agents::{Agent, Agents};
use super::refusal::Reason;
use crate::api::node_choice::Unmet;
use crate::api::quantity::{PODS, Quantity, Resources};
use crate::api::{Node, Pod};
use crate::kube::scheduler::{Obstacle, obstacles_at};
use crate::state::{Cluster, NodeId, find};

/// Stands for the name of a node until it is added.
pub(super) const UNNAMED: &str = "new-node";

pub(super) struct Offer {
    pub(super) node: Node,
    pub(super) agents: Vec<Agent>,
}

/// A waiting pod, and what it takes to judge a node for it.
pub(super) struct Demand<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) agents: &'a Agents,
    pub(super) pod: &'a Pod,
    pub(super) requests: Resources,
}

impl Demand<'_> {
    /// The node with its agents, if it has room for the pod beside them. `like` is a node of the same pool.
    pub(super) fn offer(&self, node: Node, like: Option<NodeId>) -> Result<Offer, Reason> {
        if let Some(reason) = obstacles_at(&node, &self.pod.spec).into_iter().map(reason_for).max() {
            return Err(reason);
        }
        self.check_volumes(&node)?;
        self.check_room(&node, &[])?;
        let agents = self.agents.on(self.cluster, &node, like);
        self.check_room(&node, &agents)?;
        let taken = || agents.iter().flat_map(|agent| &agent.pod.spec.host_ports);
        match self.pod.spec.host_ports.iter().find(|port| taken().any(|other| other.clashes_with(port))) {
            Some(port) => Err(Obstacle::PortTaken(port.clone()).into()),
            None => Ok(Offer { node, agents }),
        }
    }

    fn check_volumes(&self, node: &Node) -> Result<(), Obstacle> {
        let claims = self.pod.extras().claims.iter().filter_map(|it| self.cluster.claim(&self.pod.meta.namespace, it));
        let volumes = &self.cluster.objects().volumes;
        let mut bound = claims.filter_map(|claim| find(volumes, |it| &it.meta, "", claim.volume.as_ref()?));
        match bound.find(|volume| !volume.nodes.matches(node.name(), &node.labels)) {
            Some(volume) => Err(Obstacle::VolumeElsewhere(volume.meta.name.as_ref().into())),
            None => Ok(()),
        }
    }

    pub(super) fn check_room(&self, node: &Node, agents: &[Agent]) -> Result<(), Reason> {
        let Some(size) = &node.allocatable else { return Ok(()) };
        let mut used = self.requests.clone();
        agents.iter().for_each(|agent| used.add(&agent.pod.spec.resources.total()));
        for (resource, wanted) in self.requests.iter().filter(|&(_, wanted)| wanted > Quantity::ZERO) {
            if used.get(resource) > size.get(resource) {
                return Err(Reason::TooSmall { resource: resource.clone(), wanted });
            }
        }
        match size.get(PODS) {
            Some(most) if most <= Quantity::units(agents.len() as i64) => {
                Err(Reason::Filter(Obstacle::Insufficient { resource: PODS.into(), wanted: Quantity::ZERO }))
            }
            _ => Ok(()),
        }
    }
}

fn reason_for(obstacle: Obstacle) -> Reason {
    match obstacle {
        Obstacle::Unmet(Unmet::Selector(wanted)) => Reason::Requirement(wanted),
        Obstacle::Unmet(Unmet::Affinity(wanted)) => {
            wanted.into_iter().next().map_or(Reason::Selection, Reason::Requirement)
        }
        Obstacle::NamesOtherNode(_) => Reason::Selection,
        other => other.into(),
    }
}

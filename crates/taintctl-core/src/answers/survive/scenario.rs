//! One loss, and what comes of it.

use super::headroom::Headroom;
use super::unit::Unit;
use super::weakness::{Flaw, Subject, Weakness};
use crate::Text;
use crate::answers::plan::Dip;
use crate::api::prose::sample;
use crate::state::{Cluster, NodeSet};

pub struct Scenario {
    pub unit: Unit,
    /// Which node, zone or pool.
    pub value: Text,
    pub nodes: NodeSet,
    /// Those that fall to none or end short.
    pub workloads: Vec<Dip>,
    pub weaknesses: Vec<Weakness>,
    pub remedies: Vec<Remedy>,
    /// The least that is left in a pool which takes some of the pods.
    pub headroom: Option<Headroom>,
}

impl Scenario {
    pub fn name(&self) -> String {
        self.unit.name(&self.value)
    }

    pub fn survives(&self) -> bool {
        self.weaknesses.is_empty()
    }

    /// More nodes end no outage, and more replicas make no room.
    pub fn remedy_for(&self, weakness: &Weakness) -> Option<&Remedy> {
        let is_apt = |remedy: &Remedy| match remedy.add_nodes {
            Some(_) => weakness.flaw != Flaw::Outage,
            None => weakness.flaw <= Flaw::Outage,
        };
        self.remedies.iter().find(|remedy| is_apt(remedy) && remedy.cures.binary_search(&weakness.subject).is_ok())
    }
}

/// A change after which a simulation of the loss no longer shows the weaknesses that it cures.
pub struct Remedy {
    /// Without the workloads, so that it is the same for many.
    pub advice: String,
    /// Sorted.
    pub cures: Vec<Subject>,
    /// How many nodes, and the one that they are like.
    pub add_nodes: Option<(u32, Text)>,
}

impl Remedy {
    pub fn message(&self, cluster: &Cluster) -> String {
        format!("for {}: {}", sample(self.cures.iter().map(|it| it.name(cluster)), 10), self.advice)
    }
}

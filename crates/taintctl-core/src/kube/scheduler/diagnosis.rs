//! Why a pod fits nowhere, and what would help.

use std::fmt;

use super::filter::fits_without;
use super::node_filters::obstacles_at;
use super::obstacle::Obstacle;
use super::schedule_one::Unschedulable;
use crate::api::PodSpec;
use crate::state::{Cluster, NodeSet};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Diagnosis {
    SelectsNoNode(Obstacle),
    /// Every node that it selects is cordoned or tainted. With what it selects them by, if anything.
    Repelled(Vec<String>),
    Excluded(Obstacle, Option<Remedy>),
}

/// What would make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    Preemption,
    MoreNodes,
}

impl Diagnosis {
    /// No pod in the cluster has a priority below `lowest_priority`.
    pub(super) fn of(cluster: &Cluster, spec: &PodSpec, failure: &Unschedulable, lowest_priority: i32) -> Self {
        let fleet = &cluster.fleet;
        if let Some(obstacle) = failure.obstacle.clone() {
            let remedy = if failure.full.is_empty() {
                None
            } else if spec.priority > lowest_priority && could_preempt(cluster, spec, &failure.full) {
                Some(Remedy::Preemption)
            } else {
                Some(Remedy::MoreNodes)
            };
            return Self::Excluded(obstacle, remedy);
        }
        if fleet.selected_by(spec).is_empty()
            && let Some(node) = fleet.nodes().next()
            && let Some(unmet) = obstacles_at(node, spec).into_iter().find(Obstacle::is_selection)
        {
            return Self::SelectsNoNode(unmet);
        }
        let mut keys: Vec<_> = spec.choice.alternatives().concat().iter().map(|it| it.key.to_string()).collect();
        keys.sort();
        keys.dedup();
        Self::Repelled(keys)
    }
}

fn could_preempt(cluster: &Cluster, spec: &PodSpec, nodes: &NodeSet) -> bool {
    !spec.never_preempts
        && nodes.iter().any(|node| {
            let running = cluster.pods_on(node).iter().map(|&id| &cluster[id]).filter(|pod| pod.is_active());
            let victims: Vec<_> = running.map(|pod| &*pod.spec).filter(|it| it.priority < spec.priority).collect();
            !victims.is_empty() && fits_without(cluster, spec, node, &victims)
        })
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SelectsNoNode(unmet) => write!(f, "it selects no node: {unmet}"),
            Self::Repelled(keys) => {
                let by = if keys.is_empty() { String::new() } else { format!(" by {}", keys.join(", ")) };
                write!(f, "it fits nowhere: every node that it selects{by} is cordoned or has an untolerated taint")
            }
            Self::Excluded(obstacle, remedy) => {
                let remedy = match remedy {
                    None => "",
                    Some(Remedy::Preemption) => "; only preempting pods of lower priority would make room",
                    Some(Remedy::MoreNodes) => "; only more nodes, as from an autoscaler, would make room",
                };
                write!(f, "it fits nowhere: {obstacle}{remedy}")
            }
        }
    }
}

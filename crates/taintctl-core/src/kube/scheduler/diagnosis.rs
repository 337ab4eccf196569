//! Why a pod fits nowhere, and what would help.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::candidate::Candidate;
use super::node_filters::obstacles_at;
use super::obstacle::Obstacle;
use super::schedule_one::Unschedulable;
use super::what_if::fits_if_taints_honoured;
use crate::state::Cluster;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Diagnosis {
    SelectsNoNode(Obstacle),
    /// Every node that it selects is cordoned or tainted. With what it selects them by, if anything.
    Repelled(Vec<String>),
    Excluded(Obstacle, Option<Remedy>),
}

/// What would make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Remedy {
    HonouredTaints,
    MoreNodes,
}

impl Diagnosis {
    /// Where the autoscalers have been asked, there is no use in pointing to one.
    pub(crate) fn without_more_nodes(self) -> Self {
        match self {
            Self::Excluded(obstacle, Some(Remedy::MoreNodes)) => Self::Excluded(obstacle, None),
            other => other,
        }
    }

    pub(super) fn of(cluster: &Cluster, pod: &Candidate<'_>, failure: &Unschedulable) -> Self {
        let (fleet, spec) = (&cluster.fleet, pod.spec());
        if let Some(obstacle) = failure.obstacle.clone() {
            let remedy = if fits_if_taints_honoured(cluster, pod) {
                Some(Remedy::HonouredTaints)
            } else {
                (!failure.full.is_empty()).then_some(Remedy::MoreNodes)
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
                    Some(Remedy::HonouredTaints) => {
                        "; its spread counts nodes that it cannot use, and with nodeTaintsPolicy: Honor it would fit"
                    }
                    Some(Remedy::MoreNodes) => "; only more nodes, as from an autoscaler, would make room",
                };
                write!(f, "it fits nowhere: {obstacle}{remedy}")
            }
        }
    }
}

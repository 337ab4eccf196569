//! The question that a roll asks of the whole cluster, and the answer.

use std::collections::BTreeSet;

use super::obstacles::{Hold, Obstacle};
use crate::Text;
use crate::api::Pod;
use crate::api::roll_marks::MovedOwners;
use crate::api::time::Time;
use crate::ops::drain::Surge;
use crate::ops::keys::PodKey;

/// One of a roll's nodes, by its position in the status and in every question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RollNodeId(pub(super) usize);

/// As much of a node's phase as matters to the other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Waiting,
    Draining,
    /// Empty, and not back yet.
    Out,
    Finished,
    /// It is no part of the roll any more.
    Dropped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RollState {
    pub(super) nodes: Vec<(Text, Progress)>,
    /// The pods that had arrived on finished nodes by then are the replacements of drains that are over.
    pub(super) ready_by: Time,
    pub(super) may_start: bool,
    /// How many more nodes are down, of which not even the Node is left.
    pub(super) missing: usize,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub(super) start: Vec<Start>,
    pub(super) hold: Option<Hold>,
    /// The nodes that were judged and cannot go, those that are draining included.
    pub(super) obstacles: Vec<(RollNodeId, Obstacle)>,
    /// The namespace and name of each workload with a pending pod that fits nowhere.
    pub(super) stranded: BTreeSet<(Text, Text)>,
    /// Whether some finished node has a moved pod that is not ready yet.
    pub(super) is_settling: bool,
    pub(super) unhealthy: Vec<Unhealthy>,
}

#[derive(Debug)]
pub(super) struct Start {
    pub(super) node: RollNodeId,
    pub(super) surges: Vec<Surge>,
    /// Its pods that can run nowhere else, and wait for it.
    pub(super) pinned: Vec<Pod>,
    /// Those of them for which no other replica serves meanwhile.
    pub(super) alone: Vec<PodKey>,
    pub(super) moved: MovedOwners,
}

/// A finished node on which a pod has stayed unready for too long.
#[derive(Debug)]
pub(super) struct Unhealthy {
    pub(super) node: RollNodeId,
    pub(super) pod: PodKey,
    pub(super) owner: Text,
}

//! The question that a roll asks of the whole cluster, and the answer.

use std::collections::BTreeSet;

use super::obstacles::{Ailment, Hold, Obstacle, Shortfall};
use crate::Text;
use crate::api::roll_marks::MovedWorkloads;
use crate::api::time::Time;
use crate::ops::drain::{Mode, Route, Surge};
use crate::ops::keys::PodKey;

/// One of a roll's nodes, by its position in the status and in every question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RollNodeId(pub(super) usize);

/// As much of a node's phase as matters to the other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Waiting,
    /// It has its slot, and waits for the gates or its `--before`.
    Chosen,
    /// It asks whether it may still be cordoned, or waits for its jobs.
    Prepared,
    /// It asks whether it may be drained, with the jobs that have not ended.
    JobsOver,
    Draining,
    /// It asks whether its command may begin.
    Emptied,
    /// Its command has begun, and it is not back yet.
    Out,
    Finished,
    /// It is no part of the roll any more.
    Dropped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RollState {
    pub(super) roll: Text,
    pub(super) mode: Mode,
    pub(super) nodes: Vec<(Text, Progress)>,
    /// The pods that had arrived on finished nodes by then are the replacements of drains that are over.
    pub(super) ready_by: Time,
    pub(super) may_start: bool,
    /// Whether a pause or a hook keeps any node from starting for now.
    pub(super) is_held: bool,
    /// How many more nodes are down, of which not even the Node is left.
    pub(super) missing: usize,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub(super) start: Vec<Start>,
    /// The node that the roll runs on, if that is next and the roll is to end first.
    pub(super) handover: Option<RollNodeId>,
    pub(super) hold: Option<Hold>,
    /// For the nodes that were judged and cannot go, those that are draining included.
    pub(super) obstacles: Vec<(RollNodeId, Vec<Obstacle>)>,
    /// The nodes that were chosen earlier, have not begun to drain, and still may.
    pub(super) confirmed: Vec<Start>,
    /// For the others of those, and for each node that is emptied.
    pub(super) clearances: Vec<(RollNodeId, Clearance)>,
    /// The namespace and name of each workload with a pending pod that fits nowhere.
    pub(super) stranded: BTreeSet<(Text, Text)>,
    /// Whether some finished node or moved workload is not well yet, and still has time.
    pub(super) is_settling: bool,
    pub(super) has_soak_ended: bool,
    pub(super) unhealthy: Vec<Unhealthy>,
    /// A workload whose time to recover is up.
    pub(super) unrecovered: Option<Shortfall>,
    pub(super) other_rolls: OtherRolls,
}

#[derive(Debug)]
pub(super) struct Start {
    pub(super) node: RollNodeId,
    pub(super) departure: Departure,
    pub(super) moved: MovedWorkloads,
    pub(super) will_soak: bool,
    /// How many devices each driver has published for it.
    pub(super) devices: Vec<(Text, u32)>,
}

impl Start {
    pub(super) fn new(node: RollNodeId, departure: Departure) -> Self {
        Self { node, departure, moved: MovedWorkloads::default(), will_soak: false, devices: Vec::new() }
    }
}

/// What taking one node out involves.
#[derive(Debug, Default)]
pub(super) struct Departure {
    pub(super) surges: Vec<Surge>,
    pub(super) route: Route,
    /// Its pods that wait for it while no other replica serves.
    pub(super) alone: Vec<PodKey>,
    /// The workloads of which more pods wait than their pace allows.
    pub(super) unpaced: Vec<String>,
}

/// Whether a node may take its next step, such as its command once it is empty.
#[derive(Debug)]
pub(super) enum Clearance {
    Granted,
    /// It will pass, or end the roll, by itself.
    Held(Hold),
    Obstructed(Vec<Obstacle>),
    /// A workload needs the pods that wait for the node, so it goes back into service at once.
    Needed(Obstacle),
}

/// A finished node that has been unwell for too long.
#[derive(Debug)]
pub(super) struct Unhealthy {
    pub(super) node: RollNodeId,
    pub(super) ailment: Ailment,
    /// That of the pod which ails.
    pub(super) owner: Option<Text>,
    /// That pod's workload, with its available replicas before the roll.
    pub(super) workload: Option<(Text, u32)>,
}

/// The rolls over other nodes that have some out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OtherRolls {
    /// Until when their nodes can be expected back.
    pub(super) back_by: Option<Time>,
    /// Of two rolls whose drains wait for each other, the one with the greater ID gives way.
    pub(super) have_right_of_way: bool,
}

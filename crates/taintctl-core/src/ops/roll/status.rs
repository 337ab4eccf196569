//! Where a roll stands. The terminal, the forecast and the report are all drawn from this value.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::obstacles::Hold;
use super::reasons::{Fault, Lack, Skip, Stop};
use crate::Text;
use crate::api::time::Time;
use crate::ops::drain::Wait;
use crate::ops::failure::Failure;
use crate::ops::keys::PodKey;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RollStatus {
    /// When this run began.
    pub began: Time,
    /// Whether it carries on from an earlier run.
    pub is_resumed: bool,
    /// In the order of the names that they had at first.
    pub nodes: Vec<NodeStatus>,
    /// Selected nodes that are no part of the unfinished roll.
    pub left_alone: Vec<Text>,
    /// Why no more nodes start for now, and since when.
    pub hold: Option<(Hold, Time)>,
    /// How long each earlier hold has lasted in all.
    pub held_for: Vec<(Hold, Duration)>,
    pub stop: Option<Stop>,
    pub evictions: usize,
    /// Of the nodes that this run has started and finished: from the start, and from being empty, to being done.
    pub slowest_turn: Option<Duration>,
    pub slowest_maintenance: Option<Duration>,
    /// The nodes whose marks could not be taken off.
    pub untidy: Vec<(Text, Failure)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeStatus {
    /// That of its successor, once it has been replaced.
    pub name: Text,
    pub phase: NodePhase,
    /// When it entered its phase.
    pub since: Time,
    /// When this run last started it. `None` for a node that it has only taken over from an earlier run.
    pub started: Option<Time>,
    pub emptied: Option<Time>,
    /// Its pods that wait for it while no other replica serves.
    pub alone: Vec<PodKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodePhase {
    Waiting,
    Cordoning,
    LeavingBalancers,
    Draining(Vec<Wait>),
    Detaching,
    RunningCommand,
    AwaitingProof,
    Returning(Vec<Lack>),
    Uncordoning,
    Done,
    /// It needs nothing: an earlier run has done it, or it has the version.
    DoneBefore,
    Skipped(Skip),
    Failed(Fault),
    /// The run was interrupted after its command had begun, so it stays cordoned.
    LeftInMaintenance,
    /// It has been deleted, and needs no maintenance.
    Gone,
    Undone,
}

impl NodePhase {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done | Self::DoneBefore)
    }

    /// Whether a rerun has yet to do the node, although nothing is wrong with it.
    pub fn is_left(&self) -> bool {
        matches!(self, Self::Waiting | Self::LeftInMaintenance)
    }

    pub fn is_under_way(&self) -> bool {
        let has_ended = matches!(self, Self::Skipped(_) | Self::Failed(_) | Self::Gone | Self::Undone);
        !(has_ended || self.is_done() || self.is_left())
    }
}

impl RollStatus {
    /// The nodes whose phase passes the test.
    pub fn nodes_in(&self, test: impl Fn(&NodePhase) -> bool) -> impl Iterator<Item = &NodeStatus> {
        self.nodes.iter().filter(move |node| test(&node.phase))
    }

    /// Whether a rerun has something to carry on with.
    pub fn is_unfinished(&self) -> bool {
        let needs_rerun =
            |phase: &NodePhase| phase.is_left() || phase.is_under_way() || matches!(phase, NodePhase::Failed(_));
        self.nodes_in(needs_rerun).next().is_some() || !self.untidy.is_empty()
    }

    /// Whether all that was asked for is done.
    pub fn is_success(&self) -> bool {
        let has_skipped = self.nodes_in(|phase| matches!(phase, NodePhase::Skipped(_))).next().is_some();
        !self.is_unfinished() && !has_skipped && self.stop.as_ref().is_none_or(|stop| *stop == Stop::Window)
    }

    pub(super) fn set_hold(&mut self, hold: Option<Hold>, now: Time) {
        let Some((old, since)) = std::mem::replace(&mut self.hold, hold.map(|hold| (hold, now))) else { return };
        match self.held_for.iter_mut().find(|(known, _)| known.is_like(&old)) {
            Some((_, total)) => *total += now.since(since),
            None => self.held_for.push((old, now.since(since))),
        }
    }
}

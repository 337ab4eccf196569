//! Where a roll stands. The terminal, the forecast and the report are all drawn from this value.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::obstacles::{ClosedGate, Hold};
use super::options::Goal;
use super::reasons::{Fault, HookFailure, Lack, Skip, Stop};
use super::steering::Commands;
use super::times::{NodeStep, time_left};
use crate::Text;
use crate::api::roll_marks::TurnTimes;
use crate::api::roll_record::{OwedHook, Pause, RollPhase};
use crate::api::time::Time;
use crate::ops::drain::Wait;
use crate::ops::failure::Failure;
use crate::ops::keys::PodKey;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RollStatus {
    pub id: Text,
    pub goal: Goal,
    /// As the command line has it.
    pub selection: String,
    /// That of a scheduled roll.
    pub name: Option<Text>,
    pub run_by: Text,
    pub commands: Commands,
    /// The flags whose commands are not those of the last run.
    pub changed_commands: Vec<Text>,
    /// When this run began.
    pub began: Time,
    pub has_ended: bool,
    pub pauses: Vec<Pause>,
    pub owed_hooks: Vec<OwedHook>,
    /// How much of a soak is still to come after the canaries.
    pub soak_ahead: Duration,
    pub origin: Origin,
    /// In the order of the names that they had at first.
    pub nodes: Vec<NodeStatus>,
    /// Selected nodes that are no part of the unfinished roll.
    pub left_alone: Vec<Text>,
    /// Nodes that are done again, since they show that they are not what their marks say.
    pub contradicted: Vec<Text>,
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

/// What a run makes of the marks that an earlier one has left on its nodes. In all cases but the second, it begins anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    New,
    CarriedOn,
    Restarted,
    Expired,
    OtherProof,
    /// The nodes that the earlier roll had yet to do are no longer marked.
    FinishedElsewhere,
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
    /// What an earlier run has recorded.
    pub earlier: TurnTimes,
    pub earlier_forecast: TurnTimes,
    pub forecast: Option<NodeStep>,
    /// How its `--after` has failed.
    pub after_hook: Option<HookFailure>,
    /// Its pods that wait for it while no other replica serves.
    pub alone: Vec<PodKey>,
    /// The workloads of which more pods wait for it than their pace allows.
    pub unpaced: Vec<String>,
    /// Whether it is done, and somebody else's cordon stays on it.
    pub stays_cordoned: bool,
    /// Whether it is not Ready as the run ends.
    pub is_down: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodePhase {
    Waiting,
    /// It has been chosen, as in the next two phases, and is not cordoned yet.
    AwaitingGates(Option<ClosedGate>),
    RunningBefore,
    /// It waits to hear that it may still go. With what is in the way, once that is known.
    AwaitingStart(Option<Hold>),
    Cordoning,
    AwaitingJobs(Vec<PodKey>),
    /// The time of its jobs is up, and it waits to hear that it may be drained.
    AwaitingDrain(Option<Hold>),
    LeavingBalancers,
    Draining(Vec<Wait>),
    Detaching,
    /// It is empty, and waits to hear that it may still be out. With what is in the way, once that is known.
    AwaitingClearance(Option<Hold>),
    RunningCommand,
    /// The command of an earlier run is not known to be over.
    AwaitingEarlierCommand,
    AwaitingProof,
    /// It shows the proof, and its kubelet has yet to report again.
    AwaitingKubelet,
    Returning(Vec<Lack>),
    Uncordoning,
    Done,
    /// An earlier run has done it.
    DoneBefore,
    /// It had the version already, or `--only-if` has said so.
    NotNeeded,
    Skipped(Skip),
    Failed(Fault),
    /// The run has stopped, and its command has begun without success, so it stays cordoned.
    LeftInMaintenance,
    /// It has been deleted, and needs no maintenance.
    Gone,
    Undone,
}

impl NodePhase {
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done | Self::DoneBefore | Self::NotNeeded)
    }

    /// Whether a rerun has yet to do the node, although nothing is wrong with it.
    pub fn is_left(&self) -> bool {
        matches!(self, Self::Waiting | Self::LeftInMaintenance)
    }

    pub fn public(&self) -> RollPhase {
        match self {
            Self::Waiting | Self::AwaitingGates(_) | Self::RunningBefore | Self::AwaitingStart(_) | Self::Undone => {
                RollPhase::Waiting
            }
            Self::Cordoning
            | Self::AwaitingJobs(_)
            | Self::AwaitingDrain(_)
            | Self::LeavingBalancers
            | Self::Draining(_)
            | Self::Detaching
            | Self::AwaitingClearance(_) => RollPhase::Draining,
            Self::RunningCommand | Self::AwaitingEarlierCommand | Self::AwaitingProof | Self::LeftInMaintenance => {
                RollPhase::Maintaining
            }
            Self::AwaitingKubelet | Self::Returning(_) | Self::Uncordoning => RollPhase::Returning,
            Self::Done | Self::DoneBefore => RollPhase::Done,
            Self::NotNeeded | Self::Gone => RollPhase::NotNeeded,
            Self::Skipped(_) => RollPhase::Skipped,
            Self::Failed(_) => RollPhase::Failed,
        }
    }

    /// Whether it has been chosen, and is not cordoned yet.
    pub(super) fn is_in_prelude(&self) -> bool {
        matches!(self, Self::AwaitingGates(_) | Self::RunningBefore | Self::AwaitingStart(_))
    }

    pub fn is_under_way(&self) -> bool {
        let has_ended = matches!(self, Self::Skipped(_) | Self::Failed(_) | Self::Gone | Self::Undone);
        !(has_ended || self.is_done() || self.is_left())
    }
}

impl NodeStatus {
    pub fn times(&self) -> TurnTimes {
        let done = (self.phase == NodePhase::Done).then_some(self.since);
        match self.started {
            Some(started) => TurnTimes { started: Some(started), emptied: self.emptied, done },
            None => TurnTimes { done: done.or(self.earlier.done), ..self.earlier },
        }
    }
}

impl RollStatus {
    /// The nodes whose phase passes the test.
    pub fn nodes_in(&self, test: impl Fn(&NodePhase) -> bool) -> impl Iterator<Item = &NodeStatus> {
        self.nodes.iter().filter(move |node| test(&node.phase))
    }

    /// Whether all that was asked for is done. Otherwise a rerun has something to carry on with.
    pub fn is_success(&self) -> bool {
        let has_ended_well =
            |phase: &NodePhase| phase.is_done() || matches!(phase, NodePhase::Gone | NodePhase::Undone);
        let is_whole = self.nodes.iter().all(|node| has_ended_well(&node.phase)) && self.untidy.is_empty();
        is_whole && self.owed_hooks.is_empty() && self.stop.as_ref().is_none_or(|stop| *stop == Stop::Window)
    }

    /// Whether something has gone wrong that trying again would not mend. An absent API server is no such thing.
    pub(super) fn needs_a_look(&self) -> bool {
        let has_failed =
            |phase: &NodePhase| matches!(phase, NodePhase::Failed(fault) if !matches!(fault, Fault::Api(_)));
        matches!(self.stop, Some(Stop::Unrecovered { .. } | Stop::Hook { .. }))
            || self.nodes_in(has_failed).next().is_some()
    }

    pub fn forecast_times(&self, node: &NodeStatus) -> TurnTimes {
        match &node.forecast {
            Some(step) if node.earlier == TurnTimes::default() || node.started.is_some() => step.times_from(self.began),
            _ => node.earlier_forecast,
        }
    }

    /// How much work is left, whatever pauses, gates and windows may add. `None` without a forecast.
    pub fn time_left(&self, now: Time) -> Option<Duration> {
        let (mut done, mut to_do) = (Vec::new(), Vec::new());
        for (node, step) in self.nodes.iter().filter_map(|node| Some((node, node.forecast.as_ref()?))) {
            match (&node.phase, node.started) {
                (NodePhase::Done, Some(started)) => done.push((step, node.since.since(started))),
                (phase, Some(started)) if phase.is_under_way() => to_do.push((step, now.since(started))),
                (phase, _) if phase.is_under_way() || phase.is_left() => to_do.push((step, Duration::ZERO)),
                _ => {}
            }
        }
        let soak = match self.hold {
            Some((Hold::Soak { until, .. }, _)) => until.since(now),
            _ => self.soak_ahead,
        };
        (done.len() + to_do.len() > 0).then(|| time_left(&done, &to_do) + soak)
    }

    pub(super) fn set_hold(&mut self, hold: Option<Hold>, now: Time) {
        let Some((old, since)) = std::mem::replace(&mut self.hold, hold.map(|hold| (hold, now))) else { return };
        match self.held_for.iter_mut().find(|(known, _)| known.is_like(&old)) {
            Some((_, total)) => *total += now.since(since),
            None => self.held_for.push((old, now.since(since))),
        }
    }
}

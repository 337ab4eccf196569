//! What the plan of a roll has beyond that of a drain.

use std::collections::BTreeSet;
use std::time::Duration;

use super::skipped::SkipCause;
use super::verdict::{Hazard, HazardReason, Reliance};
use crate::Text;
use crate::ops::roll::NodeStep;
use crate::state::PodId;

/// A node that is not done.
pub struct Skipped {
    pub node: Text,
    /// That of a blocker, or else the hazard's.
    pub reason: &'static str,
    pub message: String,
    pub causes: Vec<SkipCause>,
    pub(super) hazard: HazardReason,
    /// The pod that keeps it from being done, if one does.
    pub(super) pod: Option<PodId>,
    pub(super) lacks_room: bool,
}

impl Skipped {
    /// For a cause that is no pod's.
    pub(super) fn plain(node: Text, hazard: HazardReason, message: String) -> Self {
        Self {
            node,
            reason: hazard.name(),
            causes: vec![SkipCause::plain(&message)],
            message,
            hazard,
            pod: None,
            lacks_room: false,
        }
    }
}

/// A flag with which a further forecast has got more nodes done.
pub struct RollRemedy {
    pub flag: &'static str,
    pub nodes: Vec<Text>,
    pub message: String,
}

#[derive(Default)]
pub struct Schedule {
    /// Whether it is a cloud's upgrade, which fails at a node where a roll would skip it.
    pub is_managed: bool,
    /// In the order of their starts.
    pub steps: Vec<NodeStep>,
    /// By name.
    pub skipped: Vec<Skipped>,
    /// Nodes that an earlier run has done.
    pub done_before: Vec<Text>,
    /// Nodes that have the version, or for which `--only-if` has said no.
    pub unneeded: Vec<Text>,
    /// How many windows it takes, if it has any.
    pub windows: Option<usize>,
    /// How long the canaries are watched.
    pub soak: Duration,
    pub remedies: Vec<RollRemedy>,
    /// The operator's own gates and hooks.
    pub(super) steering: Vec<Reliance>,
    /// The pods that are taken to end by themselves, and in what time.
    pub(super) jobs: Option<(Vec<PodId>, Duration)>,
    /// Nodes on which a cloud deletes pods in spite of their budgets, each with what held its drain.
    pub forced: Vec<(Text, String)>,
    /// No order takes the nodes in `steps` through in less.
    pub lower_bound: Duration,
    /// What keeps further nodes from starting for most of the time.
    pub pace: Option<String>,
    /// Pods that wait for their nodes while no other replica serves.
    pub alone: Vec<PodId>,
    /// The workloads that have more pods pinned to one node than their pace allows.
    pub(super) unpaced: BTreeSet<String>,
}

impl Schedule {
    /// Whether the hazard only stands for a node that is not done.
    pub fn skips_for(&self, hazard: &Hazard) -> bool {
        let is_skipped = || self.skipped.binary_search_by(|it| it.node.as_str().cmp(&hazard.subject.name)).is_ok();
        hazard.reason != HazardReason::Timeout || is_skipped()
    }

    /// The most nodes that are out at one time.
    pub fn most_at_once(&self) -> usize {
        let mut changes: Vec<_> = self.steps.iter().flat_map(|step| [(step.start, 1), (step.done, -1)]).collect();
        changes.sort_unstable();
        let running = changes.iter().scan(0_isize, |out, (_, change)| {
            *out += change;
            Some(*out)
        });
        running.max().map_or(0, |most| most.max(1).unsigned_abs())
    }
}

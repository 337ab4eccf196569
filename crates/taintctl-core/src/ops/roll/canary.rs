//! The first nodes of a run finish before any other starts, so that one bad patch costs one node.

use fixedbitset::FixedBitSet;

use super::decision::{Progress, Unhealthy};
use super::health::HealthCheck;
use super::look::{BEFORE_COMMAND, Look};
use super::obstacles::Hold;
use super::options::Goal;
use super::order::Preference;
use super::soak::Soak;
use crate::state::Cluster;

/// Each run has its own, since a rerun can have another command.
#[derive(Default)]
pub(super) struct Canaries {
    /// The nodes that this run has started.
    started: FixedBitSet,
    have_passed: bool,
    soak: Option<Soak>,
}

impl Canaries {
    pub(super) fn note_start(&mut self, index: usize) {
        self.started.grow_and_insert(index);
    }

    fn finished(&self, look: &Look<'_>) -> usize {
        look.with(&[Progress::Finished]).filter(|&index| self.started.contains(index)).count()
    }

    /// How many more nodes may start. `None` once there is no such limit.
    fn room(&self, look: &Look<'_>) -> Option<usize> {
        let taken = || self.finished(look) + look.under_way;
        (look.options.canary > 0 && !self.have_passed).then(|| look.options.canary.saturating_sub(taken()))
    }

    /// Whether they are back, and only have to prove healthy.
    pub(super) fn are_back(&self, look: &Look<'_>) -> bool {
        self.room(look) == Some(0) && look.is_idle()
    }

    /// They are healthy, and have only their soak before them.
    pub(super) fn pass(&mut self, cluster: &Cluster, look: &Look<'_>) {
        if !std::mem::replace(&mut self.have_passed, true) {
            let own = Vec::from_iter(look.with(&[Progress::Finished]).filter(|&index| self.started.contains(index)));
            self.soak = Soak::begin(cluster, look, &own).or(self.soak.take());
        }
    }

    /// Returns what has gone wrong on them since the soak began.
    pub(super) fn examine(&mut self, cluster: &Cluster, look: &Look<'_>) -> Vec<Unhealthy> {
        if self.soak.is_none() && self.started.is_clear() {
            self.soak = Soak::left_by_earlier_run(cluster, look);
        }
        let Some(soak) = &mut self.soak else { return Vec::new() };
        // An autoscaler may take an empty node away, which then proves nothing.
        if let Some(lost) = soak.lost_node(cluster, look) {
            self.started.grow(lost + 1);
            self.started.remove(lost);
            (self.soak, self.have_passed) = (None, false);
            return Vec::new();
        }
        soak.relapses(cluster, look)
    }

    /// A soak ends only at a moment when the finished nodes `are_well`. Returns whether one has ended now.
    pub(super) fn end_soak_if_due(&mut self, look: &Look<'_>, are_well: bool) -> bool {
        self.soak.take_if(|soak| are_well && look.assumptions.now >= soak.until).is_some()
    }

    pub(super) fn soak_hold(&self, look: &Look<'_>) -> Option<Hold> {
        Some(Hold::Soak { until: self.soak.as_ref()?.until, length: look.options.steering.soak })
    }

    /// Whether a node that starts now has a soak before it.
    pub(super) fn will_soak(&self, look: &Look<'_>) -> bool {
        !self.have_passed && !look.options.steering.soak.is_zero()
    }

    /// Whether a replica has run on a node that has had this run's command.
    fn have_run_replica(&self, health: &HealthCheck) -> bool {
        !self.started.is_disjoint(&health.nodes_with_replicas)
    }

    /// Whether a patch that breaks only pods could still be hidden. They come to the canaries only as the next nodes drain.
    pub(super) fn are_unproven(&self, look: &Look<'_>, health: &HealthCheck) -> bool {
        let has_finished = look.with(&[Progress::Finished]).next().is_some();
        let are_alone = self.finished(look) <= look.options.canary;
        look.options.canary > 0 && has_finished && (are_alone || !self.have_run_replica(health))
    }

    /// Which nodes start next, and how many may if there is a limit. `can_test` is whether a candidate has replicas that
    /// could move to a canary. Those go as few at a time as the canaries, until one has.
    pub(super) fn next(&self, look: &Look<'_>, health: &HealthCheck, can_test: bool) -> (Preference, Option<usize>) {
        let canaries = look.options.canary;
        let is_under_test = || look.with(BEFORE_COMMAND).next().is_some();
        let needs_test = canaries > 0 && look.options.goal != Goal::Retire && !self.have_run_replica(health);
        match self.room(look) {
            Some(room) => (Preference::ManyWorkloads, Some(room)),
            None if needs_test && (can_test || (health.before.keys().next().is_some() && is_under_test())) => {
                (Preference::Replicas, Some(canaries.saturating_sub(look.under_way)))
            }
            None => (Preference::None, None),
        }
    }
}

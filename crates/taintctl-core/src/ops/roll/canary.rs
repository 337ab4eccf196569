//! The first nodes of a run finish before any other starts, so that one bad patch costs one node.

use fixedbitset::FixedBitSet;

use super::decision::Progress;
use super::health::HealthCheck;
use super::look::{Look, UNDER_WAY};
use super::options::Goal;
use super::order::Preference;

/// Each run has its own, since a rerun can have another command.
#[derive(Default)]
pub(super) struct Canaries {
    /// The nodes that this run has started.
    started: FixedBitSet,
    have_passed: bool,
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
        let taken = || self.finished(look) + look.with(UNDER_WAY).count();
        (look.options.canary > 0 && !self.have_passed).then(|| look.options.canary.saturating_sub(taken()))
    }

    /// Whether they are back, and only have to prove healthy.
    pub(super) fn are_back(&self, look: &Look<'_>) -> bool {
        self.room(look) == Some(0) && look.is_idle()
    }

    pub(super) fn pass(&mut self) {
        self.have_passed = true;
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
        let is_under_test = || look.with(&[Progress::Draining, Progress::Emptied]).next().is_some();
        let needs_test = canaries > 0 && look.options.goal != Goal::Retire && !self.have_run_replica(health);
        match self.room(look) {
            Some(room) => (Preference::ManyWorkloads, Some(room)),
            None if needs_test && (can_test || (health.before.keys().next().is_some() && is_under_test())) => {
                (Preference::Replicas, Some(canaries.saturating_sub(look.with(UNDER_WAY).count())))
            }
            None => (Preference::None, None),
        }
    }
}

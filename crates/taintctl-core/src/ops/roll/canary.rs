//! The first nodes of a run finish before any other starts, so that one bad patch costs one node.

use fixedbitset::FixedBitSet;

use super::decision::Progress;
use super::look::{Look, UNDER_WAY};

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
    pub(super) fn room(&self, look: &Look<'_>) -> Option<usize> {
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

    /// Whether no other node has finished. Pods come to the canaries only as the next nodes drain.
    pub(super) fn are_alone(&self, look: &Look<'_>) -> bool {
        self.finished(look) <= look.options.canary
    }
}

//! What follows every change to a pod, so that a question about few pods costs no look at them all.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fixedbitset::FixedBitSet;

use super::ids::{BudgetId, FamilyId, PodId};
use crate::api::{Budget, Kind, Pod};

/// A budget with this many pods is worth counting as they change, and not anew for each question.
const MANY_PODS: u32 = if cfg!(test) { 2 } else { 1000 };
/// Each one slows down every change to a pod.
const MOST_KEPT: usize = 8;

/// The pods that a budget selects.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub(crate) selected: u32,
    pub(crate) healthy: u32,
    /// Those that have an owner, by their family and that owner's kind.
    pub(crate) owned: BTreeMap<(FamilyId, Option<Kind>), u32>,
}

impl Tally {
    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(super) fn add(&mut self, pod: &Pod, family: FamilyId, by: i32) {
        self.selected = self.selected.saturating_add_signed(by);
        self.healthy = self.healthy.saturating_add_signed(if pod.is_healthy() { by } else { 0 });
        if let Some(key) = pod.owner.as_ref().map(|owner| (family, owner.kind)) {
            let count = self.owned.entry(key).or_default();
            *count = count.saturating_add_signed(by);
            if *count == 0 {
                self.owned.remove(&key);
            }
        }
    }
}

/// A pod, with what the census needs of its workload.
pub(super) struct Counted<'a> {
    pub(super) id: PodId,
    pub(super) pod: &'a Pod,
    pub(super) family: FamilyId,
    pub(super) min_ready: Duration,
}

#[derive(Default)]
pub(super) struct Census {
    /// The pods that are starting, stopping or waiting for a node.
    pub(super) in_motion: FixedBitSet,
    /// A scan of these reads no pod from memory.
    pub(super) healthy: FixedBitSet,
    /// The healthy pods that have never restarted, and have no `minReadySeconds` to wait out.
    pub(super) settled: FixedBitSet,
    /// No pod that was ever counted had a lower one.
    pub(super) lowest_priority: Option<i32>,
    tallies: Mutex<Vec<(BudgetId, Tally)>>,
}

impl Census {
    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(super) fn add(&mut self, budgets: &[Budget], Counted { id, pod, family, min_ready }: Counted<'_>, by: i32) {
        let is_in_motion = pod.is_terminating() || (pod.is_active() && (pod.node.is_none() || !pod.ready));
        let sets = [
            (&mut self.in_motion, is_in_motion),
            (&mut self.healthy, pod.is_healthy()),
            (&mut self.settled, pod.is_healthy() && !pod.has_restarted && min_ready.is_zero()),
        ];
        for (set, is_member) in sets {
            set.grow(id.index() + 1);
            set.set(id.index(), by > 0 && is_member);
        }
        self.lowest_priority = Some(self.lowest_priority.unwrap_or(i32::MAX).min(pod.spec.priority));
        for (budget, tally) in self.tallies.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let budget = &budgets[budget.index()];
            if budget.meta.namespace == pod.meta.namespace && budget.selects(&pod.labels) {
                tally.add(pod, family, by);
            }
        }
    }

    pub(super) fn tally(&self, budget: BudgetId, count: impl FnOnce() -> Tally) -> Tally {
        let mut kept = self.tallies.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, tally)) = kept.iter().find(|(id, _)| *id == budget) {
            return tally.clone();
        }
        let tally = count();
        if tally.selected >= MANY_PODS && kept.len() < MOST_KEPT {
            kept.push((budget, tally.clone()));
        }
        tally
    }
}

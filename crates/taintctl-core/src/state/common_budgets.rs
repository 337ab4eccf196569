//! Whether the same budgets select all the pods of a family. It spares each question about a large set a look at them all.

use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;

use super::ids::{BudgetId, FamilyId};

/// For the families that have been asked about. `None` once two pods have differed, even if that is rolled back.
#[derive(Default)]
pub(super) struct CommonBudgets(Mutex<HashMap<FamilyId, Option<Vec<BudgetId>>>>);

impl CommonBudgets {
    /// Goes through `of_each_pod` only the first time.
    pub(super) fn exist(&self, family: FamilyId, mut of_each_pod: impl Iterator<Item = Vec<BudgetId>>) -> bool {
        let find = || of_each_pod.next().filter(|first| of_each_pod.all(|budgets| budgets == *first));
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(family).or_insert_with(find).is_some()
    }

    pub(super) fn compare(&self, family: FamilyId, of_pod: impl FnOnce() -> Vec<BudgetId>) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(common) = known.get_mut(&family) {
            common.take_if(|common| *common != of_pod());
        }
    }
}

//! Disruption budgets, as the disruption controller counts them (`pkg/controller/disruption`) and the eviction API
//! enforces them.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::api::caveats::Caveats;
use crate::api::{Amount, Budget, BudgetRule, BudgetStatus, Kind, Phase, Pod};
use crate::state::Tally;
use crate::state::{BudgetId, Cluster};

impl BudgetRule {
    /// The status for `selected` pods, `healthy` of them so, whose owners want `scale` in all.
    pub fn status(self, selected: u32, healthy: u32, scale: Option<u32>) -> BudgetStatus {
        let (expected, desired) = match (self, scale) {
            (Self::Unset, _) => (0, 0),
            (Self::MinAvailable(Amount::Pods(least)), _) => (selected, least),
            (_, None) => return BudgetStatus { healthy, sync_failed: true, ..BudgetStatus::default() },
            (Self::MinAvailable(least), Some(scale)) => (scale, least.of(scale)),
            (Self::MaxUnavailable(most), Some(scale)) => (scale, scale.saturating_sub(most.of(scale))),
        };
        BudgetStatus { expected, desired, healthy, sync_failed: false }
    }

    /// The status for a workload of this many replicas, all of them ready.
    pub(crate) fn with_all_ready(self, replicas: u32) -> BudgetStatus {
        self.status(replicas, replicas, Some(replicas))
    }
}

impl BudgetStatus {
    pub fn allowed(self) -> u32 {
        if self.sync_failed || self.expected == 0 { 0 } else { self.healthy.saturating_sub(self.desired) }
    }

    pub(crate) fn is_broken(self) -> bool {
        self.healthy < self.desired
    }
}

/// The eviction API's answer for one pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Refused,
    /// It has several budgets, which the API refuses whatever they allow.
    Overlapping,
}

/// What the eviction API asks of a pod's budget.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Requirement {
    Nothing,
    NotBroken,
    /// It must allow a disruption.
    OneToSpare,
}

/// Whether the eviction API looks at the pod's budgets at all.
pub(crate) fn is_guarded(pod: &Pod) -> bool {
    pod.phase == Phase::Running && !pod.is_terminating()
}

pub(crate) fn requirement(pod: &Pod, budget: &Budget, status: BudgetStatus) -> Requirement {
    if !is_guarded(pod) || (!pod.ready && budget.always_allows_unready) {
        Requirement::Nothing
    } else if !pod.ready && status.desired > 0 {
        Requirement::NotBroken
    } else {
        Requirement::OneToSpare
    }
}

pub fn judge(pod: &Pod, budgets: &[(&Budget, BudgetStatus)]) -> Verdict {
    let is_allowed = match *budgets {
        [_, _, ..] if is_guarded(pod) => return Verdict::Overlapping,
        [(budget, status)] => match requirement(pod, budget, status) {
            Requirement::Nothing => true,
            Requirement::NotBroken => !status.is_broken(),
            Requirement::OneToSpare => status.allowed() > 0,
        },
        _ => true,
    };
    if is_allowed { Verdict::Allowed } else { Verdict::Refused }
}

/// The stored status, or else the one that the disruption controller would work out.
pub(crate) fn status_of(cluster: &Cluster, id: BudgetId, caveats: &mut Caveats) -> BudgetStatus {
    let budget = &cluster[id];
    budget.status.unwrap_or_else(|| {
        let tally = cluster.tally(id);
        let needs_scale = !matches!(budget.rule, BudgetRule::MinAvailable(Amount::Pods(_)) | BudgetRule::Unset);
        let scale = needs_scale.then(|| total_scale(cluster, budget, &tally, caveats)).flatten();
        budget.rule.status(tally.selected, tally.healthy, scale)
    })
}

struct Account {
    /// What the pods come to now.
    counted: BudgetStatus,
    /// What the eviction API goes by.
    stored: BudgetStatus,
    /// Those that have not been passed on yet.
    doubts: Caveats,
}

/// Follows each budget from the first time that it matters.
#[derive(Default)]
pub(super) struct DisruptionController(HashMap<BudgetId, Account>);

impl DisruptionController {
    fn account(&mut self, cluster: &Cluster, budget: BudgetId) -> &mut Account {
        self.0.entry(budget).or_insert_with(|| {
            let mut doubts = Caveats::default();
            let mut status = status_of(cluster, budget, &mut doubts);
            // A stored status may lag behind pods that have just gone.
            if cluster.has_all(Kind::Pod) && !cluster.objects().is_partial {
                status.healthy = status.healthy.min(cluster.tally(budget).healthy);
            }
            Account { counted: status, stored: status, doubts }
        })
    }

    pub(super) fn note_doubts(&mut self, cluster: &Cluster, budget: BudgetId, caveats: &mut Caveats) {
        caveats.merge(&std::mem::take(&mut self.account(cluster, budget).doubts));
    }

    pub(super) fn stored_status(&mut self, cluster: &Cluster, budget: BudgetId) -> BudgetStatus {
        self.account(cluster, budget).stored
    }

    /// `None` for a budget that has never mattered.
    pub(super) fn healthy(&self, budget: BudgetId) -> Option<u32> {
        self.0.get(&budget).map(|account| account.counted.healthy)
    }

    /// Counts one healthy pod more, or one fewer.
    pub(super) fn count(&mut self, cluster: &Cluster, budget: BudgetId, is_gain: bool) -> BudgetStatus {
        let counted = &mut self.account(cluster, budget).counted;
        counted.healthy = counted.healthy.saturating_add_signed(if is_gain { 1 } else { -1 });
        *counted
    }

    /// The owner of some of its pods wants `growth` more of them.
    pub(super) fn rescale(&mut self, cluster: &Cluster, budget: BudgetId, growth: i64) {
        let counted = &mut self.account(cluster, budget).counted;
        if !counted.sync_failed {
            let expected = (i64::from(counted.expected) + growth).clamp(0, u32::MAX.into()) as u32;
            *counted = cluster[budget].rule.status(expected, counted.healthy, Some(expected));
        }
    }

    /// The eviction API lowers the stored allowance itself, so that a controller which lags cannot give it out twice.
    pub(super) fn spend(&mut self, cluster: &Cluster, budget: BudgetId) {
        let stored = &mut self.account(cluster, budget).stored;
        stored.healthy = stored.healthy.saturating_sub(1);
    }

    pub(super) fn store(&mut self, cluster: &Cluster, budget: BudgetId) {
        let account = self.account(cluster, budget);
        account.stored = account.counted;
    }
}

/// Whether the disruption controller can ask this kind how many replicas it wants.
pub(crate) fn has_scale(kind: Kind) -> bool {
    kind.is_workload() && !kind.is_daemon_set() && !matches!(kind, Kind::Job | Kind::CronJob)
}

/// The replicas that the pods' controllers want. `None` if one of them cannot say.
fn total_scale(cluster: &Cluster, budget: &Budget, tally: &Tally, caveats: &mut Caveats) -> Option<u32> {
    let mut counted = BTreeSet::new();
    let mut scale = 0_u32;
    for &(family, kind) in tally.owned.keys() {
        if kind.is_some_and(|kind| !has_scale(kind)) {
            return None;
        }
        if counted.insert(family) {
            if cluster[family].head.is_none() {
                let doubt = "owners are not in the input, so their pods are counted as their scale, for the PDBs";
                caveats.add_about(doubt, &budget.meta);
            }
            scale = scale.saturating_add(cluster.scale_of(family));
        }
    }
    Some(scale)
}

#[cfg(test)]
mod tests {
    use super::Amount::{Percent, Pods};
    use super::BudgetRule::{MaxUnavailable, MinAvailable, Unset};

    #[test]
    fn allowances_with_every_pod_healthy() {
        for (rule, pods, scale, allowed) in [
            (MinAvailable(Pods(2)), 3, None, 1),
            (MinAvailable(Percent(50)), 3, Some(3), 1),
            (MinAvailable(Percent(90)), 3, Some(3), 0),
            (MaxUnavailable(Percent(10)), 3, Some(3), 1),
            (MaxUnavailable(Pods(1)), 3, Some(4), 0),
            (MaxUnavailable(Pods(1)), 3, Some(0), 0),
            (MaxUnavailable(Pods(1)), 3, None, 0),
            (Unset, 3, Some(3), 0),
        ] {
            assert_eq!(rule.status(pods, pods, scale).allowed(), allowed, "{rule} at scale {scale:?}");
        }
    }
}

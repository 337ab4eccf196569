//! Disruption budgets, as the disruption controller counts them and the eviction API enforces them.

use std::collections::BTreeSet;

use crate::api::caveats::Caveats;
use crate::api::{Amount, Budget, BudgetRule, BudgetStatus, Kind, Phase, Pod};
use crate::state::{Cluster, PodId, namespace_range};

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
}

impl BudgetStatus {
    pub fn allowed(self) -> u32 {
        if self.sync_failed || self.expected == 0 { 0 } else { self.healthy.saturating_sub(self.desired) }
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

pub fn judge(pod: &Pod, budgets: &[(&Budget, BudgetStatus)]) -> Verdict {
    match budgets {
        _ if pod.phase != Phase::Running || pod.is_terminating() => Verdict::Allowed,
        [] => Verdict::Allowed,
        [(budget, status)] => {
            let is_met = status.healthy >= status.desired && status.desired > 0;
            let costs_nothing = !pod.ready && (budget.always_allows_unready || is_met);
            if costs_nothing || status.allowed() > 0 { Verdict::Allowed } else { Verdict::Refused }
        }
        _ => Verdict::Overlapping,
    }
}

/// Which budgets cover which pods, by their places in the cluster's list of budgets.
pub struct Coverage {
    /// Replicas are neighbours in the sorted pods and have the same labels, so they share a list.
    lists: Vec<Box<[usize]>>,
    list_of_pod: Vec<u32>,
    members: Vec<Vec<PodId>>,
}

impl Coverage {
    pub fn new(cluster: &Cluster) -> Self {
        let (budgets, pods) = (&cluster.objects().budgets, &cluster.objects().pods);
        let mut coverage =
            Self { lists: Vec::new(), list_of_pod: Vec::new(), members: vec![Vec::new(); budgets.len()] };
        for replicas in pods.chunk_by(|a, b| a.labels == b.labels && a.meta.namespace == b.meta.namespace) {
            let nearby = namespace_range(budgets, |budget| &budget.meta, &replicas[0].meta.namespace);
            let list: Box<[usize]> = nearby.filter(|&budget| budgets[budget].selects(&replicas[0].labels)).collect();
            let ids = coverage.list_of_pod.len()..coverage.list_of_pod.len() + replicas.len();
            list.iter().for_each(|&budget| coverage.members[budget].extend(ids.clone().map(PodId::at)));
            coverage.list_of_pod.extend(ids.map(|_| coverage.lists.len() as u32));
            coverage.lists.push(list);
        }
        coverage
    }

    pub(crate) fn budgets_of(&self, pod: PodId) -> &[usize] {
        &self.lists[self.list_of_pod[pod.index()] as usize]
    }

    pub fn members(&self, budget: usize) -> &[PodId] {
        &self.members[budget]
    }

    /// The stored status, or else the one that the disruption controller would work out.
    pub fn status(&self, cluster: &Cluster, index: usize, caveats: &mut Caveats) -> BudgetStatus {
        let (budget, members) = (&cluster.objects().budgets[index], self.members(index));
        budget.status.unwrap_or_else(|| {
            let healthy = members.iter().filter(|&&pod| cluster[pod].is_healthy()).count();
            let needs_scale = !matches!(budget.rule, BudgetRule::MinAvailable(Amount::Pods(_)) | BudgetRule::Unset);
            let scale = needs_scale.then(|| total_scale(cluster, budget, members, caveats)).flatten();
            budget.rule.status(members.len() as u32, healthy as u32, scale)
        })
    }
}

/// Whether the disruption controller can ask this kind how many replicas it wants.
pub(crate) fn has_scale(kind: Kind) -> bool {
    matches!(kind, Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet)
}

/// The replicas that the pods' controllers want. `None` if one of them cannot say.
fn total_scale(cluster: &Cluster, budget: &Budget, members: &[PodId], caveats: &mut Caveats) -> Option<u32> {
    let (mut counted, mut scale) = (BTreeSet::new(), 0_u32);
    for &id in members {
        let Some(owner) = &cluster[id].owner else { continue };
        if owner.kind.is_some_and(|kind| !has_scale(kind)) {
            return None;
        }
        let family = cluster.family_of(id);
        if counted.insert(cluster.family_id(id)) {
            scale = scale.saturating_add(match family.head {
                Some(head) => cluster[head].scale(),
                None => {
                    let doubt =
                        "owners are not in the input, so their pods are counted as their scale, for the budgets";
                    caveats.add_about(doubt, &budget.meta);
                    family.pods.iter().filter(|&&pod| cluster[pod].is_active()).count() as u32
                }
            });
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

//! How fast a workload's replicas may move. A roll's choice and the pace of a drain both go by this.

use std::time::Duration;

use crate::api::{Amount, Kind, Node, Pod, Readiness, Rollout, Workload};

/// On top of twice its usual time, for a pod on a new node that has to pull the image.
pub(super) const TIME_TO_PULL: Duration = Duration::from_secs(120);
const USUAL_PERCENT: u32 = 25;

/// Whether the node's pods cannot be counted on: it is down, or is about to lose them. `own_roll` paces its own drains.
pub(crate) fn is_leaving(node: &Node, own_roll: &str) -> bool {
    let is_rolled = node.roll_under_way().is_some_and(|mark| mark.stage.is_out() || mark.roll != own_roll);
    node.readiness != Readiness::Ready || node.is_being_removed() || is_rolled
}

/// Whether the pod is a member of a StatefulSet or of an operator's set, which may well need a majority.
pub(super) fn is_in_set(pod: &Pod) -> bool {
    pod.is_stateful() || pod.owner_kind().is_none()
}

/// Whether one PDB speaks for the whole workload of `pod`. An operator may give its primary another than the replicas.
pub(super) fn has_budget<B>(pod: &Pod, own: &[B], do_all_have_own: impl FnOnce() -> bool) -> bool {
    !own.is_empty() && (!is_in_set(pod) || do_all_have_own())
}

/// The replicas that a workload wants, and how many of them may be unavailable at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pace {
    pub(super) scale: u32,
    pub(super) max_unavailable: u32,
}

impl Pace {
    /// That of its own rollout, or with a PDB whatever that allows. `pod` is any of its replicas, and `workload` is
    /// `None` where it cannot be read.
    pub(super) fn of(pod: &Pod, workload: Option<&Workload>, scale: u32, has_budget: bool) -> Self {
        // An Argo Rollout moves by steps of its own.
        let rollout = workload.filter(|workload| workload.kind != Kind::ArgoRollout).map(|workload| workload.rollout);
        let percent = |percent: u32| (u64::from(scale) * u64::from(percent) / 100).try_into().unwrap_or(u32::MAX);
        let most = match rollout {
            // Nothing need replace a pod that runs to completion.
            _ if has_budget || pod.runs_to_completion() => scale,
            _ if is_in_set(pod) => 1,
            Some(Rollout::Rolling { unavailable: Amount::Pods(pods), .. }) => pods,
            Some(Rollout::Rolling { unavailable: Amount::Percent(share), .. }) => percent(share),
            Some(Rollout::Never | Rollout::AllAtOnce) | None => percent(USUAL_PERCENT),
        };
        Self { scale, max_unavailable: most.min(scale.saturating_sub(1)).max(1) }
    }

    /// The fewest replicas that must stay available, where only `expected` can be. One may always move, but not the last.
    pub(super) fn floor(self, expected: u32) -> u32 {
        self.scale.saturating_sub(self.max_unavailable).min(expected.saturating_sub(1)).max(1)
    }

    /// Whether it asks for more than a last replica.
    pub(super) fn is_limited(self) -> bool {
        self.max_unavailable + 1 < self.scale
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::intern::Shared;
    use crate::api::{Meta, Owner, Template};

    fn floors(kind: Option<Kind>, unavailable: Amount, has_budget: bool) -> [u32; 5] {
        let owner = Owner { kind, kind_name: "".into(), name: "".into() };
        let pod = Pod { owner: Some(Shared::new(owner)), ..Pod::default() };
        let rollout = Rollout::Rolling { unavailable, surge: Amount::Pods(0), from_ordinal: 0 };
        let workload =
            kind.map(|kind| Workload { rollout, ..Workload::new(kind, Meta::default(), Template::default()) });
        [(1, 1), (2, 2), (3, 3), (10, 10), (10, 5)]
            .map(|(scale, expected)| Pace::of(&pod, workload.as_ref(), scale, has_budget).floor(expected))
    }

    #[test]
    fn a_workload_without_a_budget_keeps_what_its_own_rollout_would() {
        let deployment = Some(Kind::ReplicaSet);
        assert_eq!(floors(deployment, Amount::Percent(25), false), [1, 1, 2, 8, 4]);
        assert_eq!(floors(deployment, Amount::Pods(0), false), [1, 1, 2, 9, 4]);
        assert_eq!(floors(deployment, Amount::Percent(100), false), [1; 5]);
        assert_eq!(floors(Some(Kind::StatefulSet), Amount::Pods(3), false), [1, 1, 2, 9, 4]);
        assert_eq!(floors(None, Amount::Pods(3), false), [1, 1, 2, 9, 4]);
        assert_eq!(floors(deployment, Amount::Percent(25), true), [1; 5]);
    }
}

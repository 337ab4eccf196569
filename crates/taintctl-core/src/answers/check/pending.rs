//! `pod-pending`.

use std::cell::LazyCell;
use std::time::Duration;

use super::finding::Finding;
use super::rule::{Rule, Severity};
use super::subject::Subject;
use super::wording::{HONOUR_TAINTS, name_taints};
use crate::api::caveats::Caveats;
use crate::api::prose::{agree, count, list, span};
use crate::api::taint::Taint;
use crate::api::time::Time;
use crate::api::{Pod, Unmodelled};
use crate::kube::admission::Admitted;
use crate::kube::autoscaler::Pools;
use crate::kube::scheduler::{Candidate, Obstacle, deciding_obstacle, fits_if_taints_honoured, obstacles_at, open_to};
use crate::state::{Cluster, PodId};

/// A rollout or a new node makes pods wait for a minute or two.
const PATIENCE: Duration = Duration::from_secs(5 * 60);

/// Why a pod has no node.
enum Reason<'a> {
    /// With what the nearest node lacks.
    SelectsNoNode(Vec<Obstacle>),
    /// Every node that it selects is cordoned, or has one of these taints.
    Repelled(Vec<&'a Taint>),
    /// A spread that only `nodeTaintsPolicy` keeps from being met.
    SpreadCountsTainted,
    Excluded(Obstacle),
    /// It passes every filter that is modelled.
    Unknown,
}

/// `findings` holds what the other rules have found for this subject.
pub(super) fn check<'a>(
    subject: &Subject<'a>,
    now: Time,
    pools: &LazyCell<Pools, impl FnOnce() -> Pools>,
    findings: &mut Vec<Finding<'a>>,
    caveats: &mut Caveats,
) {
    let (cluster, fleet) = (subject.cluster, &subject.cluster.fleet);
    let waiting: Vec<_> = subject.pods.iter().copied().filter(|&pod| is_overdue(cluster, &cluster[pod], now)).collect();
    let Some(&first) = waiting.iter().min_by_key(|&&pod| (cluster[pod].is_expendable(), cluster[pod].arrived)) else {
        return;
    };
    let pod = &cluster[first];
    let reason = reason(cluster, first, caveats);
    let coming = pools.bringing_node_for(cluster, first).ok().filter(|_| reason.could_yield_to_a_new_node());

    let waited = span(now.since(pod.arrived));
    let lead = match waiting.len() {
        1 if subject.meta.key() == pod.meta.key() => format!("it has found no node for {waited}"),
        1 => format!("its pod {} has found no node for {waited}", pod.meta.name),
        many => format!("{} have found no node, {} for {waited}", count(many, "pod"), pod.meta.name),
    };
    let fix = match &coming {
        _ if pod.is_expendable() => "nothing to do, if its negative priority is meant to make it wait".to_owned(),
        Some((pool, _)) => format!("{pool} should bring a node for it; if none comes, see the pod's events"),
        None => reason.fix(pod),
    };
    let finding = subject
        .finding(Rule::PodPending, format!("{lead}: {}", reason.sentence(pod)), fix)
        .with_severity(Severity::Warning.unless(pod.is_expendable() || coming.is_some()))
        .on_nodes(fleet.set_of(waiting.iter().filter_map(|&pod| fleet.find(cluster[pod].own_node()?))));

    let same = findings.iter().position(|it| it.rule == Rule::RunsNowhere);
    match same.filter(|_| matches!(reason, Reason::SelectsNoNode(_) | Reason::Repelled(_))) {
        None => findings.push(finding),
        // A note that the nodes may come later is not enough once a pod is waiting for them.
        Some(note) if finding.severity < findings[note].severity && !finding.is_ignored() => findings[note] = finding,
        Some(_) => {}
    }
}

fn is_overdue(cluster: &Cluster, pod: &Pod, now: Time) -> bool {
    pod.node.is_none()
        && pod.is_active()
        // A manifest has no time, and has not begun to wait.
        && pod.arrived != Time::default()
        && now.since(pod.arrived) >= PATIENCE
        && !pod.spec.unmodelled.contains(&Unmodelled::SchedulingGates)
        && pod.own_node().map_or(!cluster.fleet.is_empty(), |node| cluster.fleet.find(node).is_some())
}

fn reason<'a>(cluster: &'a Cluster, id: PodId, caveats: &mut Caveats) -> Reason<'a> {
    let (fleet, pod) = (&cluster.fleet, &cluster[id]);
    let eligible = pod.own_node().map_or_else(|| fleet.all(), |node| fleet.set_of(fleet.find(node)));
    let selected = fleet.selected_by(&pod.spec).within(&eligible);
    if selected.is_empty() {
        let unmet = |node| obstacles_at(&fleet[node], &pod.spec).into_iter().filter(Obstacle::is_selection).collect();
        return Reason::SelectsNoNode(eligible.iter().map(unmet).min_by_key(Vec::len).unwrap_or_default());
    }
    if !open_to(fleet, &pod.spec).meets(&selected) {
        return Reason::Repelled(fleet.repelling(&pod.spec.tolerations, &selected).into_keys().collect());
    }
    let candidate = Candidate::in_place_of(cluster, id, Admitted { spec: pod.spec.clone(), refusal: None });
    match deciding_obstacle(cluster, &candidate, caveats) {
        Some(_) if fits_if_taints_honoured(cluster, &candidate) => Reason::SpreadCountsTainted,
        Some(obstacle) => Reason::Excluded(obstacle),
        None => Reason::Unknown,
    }
}

impl Reason<'_> {
    fn could_yield_to_a_new_node(&self) -> bool {
        !matches!(self, Self::Excluded(Obstacle::ClaimInUse(_) | Obstacle::ClaimUnusable(_)))
    }

    fn sentence(&self, pod: &Pod) -> String {
        match (self, pod.own_node()) {
            (Self::SelectsNoNode(unmet), _) => format!("it selects none, as {}", list(unmet)),
            (Self::Repelled(taints), _) if taints.is_empty() => "every node that it selects is cordoned".to_owned(),
            (Self::Repelled(taints), _) => format!(
                "it does not tolerate {}, {} it off every node that it selects",
                name_taints(taints.iter().copied()),
                agree(taints.len(), "which keeps", "which keep")
            ),
            (Self::SpreadCountsTainted, _) => {
                "its topology spread counts nodes whose taints or cordons keep it off".to_owned()
            }
            (Self::Excluded(obstacle), _) if !self.could_yield_to_a_new_node() => obstacle.to_string(),
            (Self::Excluded(obstacle), Some(node)) => format!("on {node}, {obstacle}"),
            (Self::Excluded(obstacle), None) => format!("on the nodes that come closest, {obstacle}"),
            (Self::Unknown, _) => "it seems to fit, so the cause is not in the input or is not modelled".to_owned(),
        }
    }

    fn fix(&self, pod: &Pod) -> String {
        let advice = match self {
            Self::SelectsNoNode(_) => "add such a node, or fix the selector or the labels",
            Self::Repelled(_) => "bring one of those nodes back into service, or select others",
            Self::SpreadCountsTainted => return HONOUR_TAINTS.to_owned(),
            Self::Excluded(Obstacle::Insufficient { .. }) if pod.own_node().is_some() => {
                "make room there, or give it a priority class that lets it preempt"
            }
            Self::Excluded(Obstacle::Insufficient { .. }) => "lower its requests, make room, or add a node with enough",
            Self::Excluded(_) => "`taintctl explain` on the pod gives the reasons for each node",
            Self::Unknown => "see the pod's events, and that its scheduler is running",
        };
        advice.to_owned()
    }
}

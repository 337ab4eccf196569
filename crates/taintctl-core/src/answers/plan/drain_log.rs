//! What a plan takes from the reports of simulated drains.

use std::collections::{BTreeMap, BTreeSet};

use super::blocked::{Blocked, Blocker};
use super::forecast::{NodeEnding, Plan};
use crate::Text;
use crate::api::prose::span;
use crate::kube::apiserver::grace_period;
use crate::kube::operators::ManagedBudget;
use crate::kube::{Cause, ControlPlane};
use crate::ops::drain::{DrainOptions, Report};
use crate::sim::{NotStarted, Reported, Scene, Trace};
use crate::state::{BudgetId, PodId};

#[derive(Default)]
pub(super) struct DrainLog {
    pub(super) blockers: BTreeMap<PodId, BTreeSet<Blocker>>,
    /// The budgets that have refused an eviction, and those that always will.
    refusing: BTreeSet<BudgetId>,
    blocking: BTreeSet<BudgetId>,
    paced: BTreeSet<PodId>,
    pub(super) endings: Vec<NodeEnding>,
}

impl DrainLog {
    pub(super) fn complete(mut self, plan: &mut Plan<'_>, options: &DrainOptions) {
        let cluster = plan.cluster;
        self.blockers.retain(|&pod, blockers| !cluster.is_simulated(pod) && !blockers.is_empty());
        let lifted = plan.evictions.extract_if(.., |eviction| self.blockers.contains_key(&eviction.pod));
        let mut fates: BTreeMap<_, _> = lifted.map(|eviction| (eviction.pod, eviction.replacement)).collect();
        let blocked =
            |(pod, blockers)| Blocked { pod, blockers: Vec::from_iter(blockers), replacement: fates.remove(&pod) };
        plan.blocked = self.blockers.into_iter().map(blocked).collect();
        plan.waits_for = self.refusing.difference(&self.blocking).map(|&budget| &cluster[budget]).collect();
        // The extra replicas that start are listed as surges.
        plan.arrivals.retain(|arrival| arrival.pending > 0);
        plan.paced = Vec::from_iter(self.paced);
        plan.endings = self.endings;
        note_long_grace_periods(plan, options);
    }

    pub(super) fn note(&mut self, scene: &mut Scene<'_, '_>, report: Reported, options: &DrainOptions) {
        let Reported::Drain(report) = report else { return };
        let (plane, trace) = (&mut *scene.plane, scene.trace);
        let cluster = &*plane.api.cluster;
        match report {
            Report::Objected { pod, objections } => {
                if let Some(pod) = pod.find_in(cluster) {
                    self.blockers
                        .entry(trace.first_pod(pod))
                        .or_default()
                        .extend(objections.into_iter().map(Blocker::Objection));
                }
            }
            Report::Retrying { pod, .. } => {
                self.refusing.extend(pod.find_in(cluster).into_iter().flat_map(|pod| cluster.budgets_of(pod)));
            }
            Report::Stuck(pod) => {
                if let Some(pod) = pod.find_in(cluster) {
                    let blockers = self.why_stuck(plane, trace, pod, options);
                    self.blockers.entry(trace.first_pod(pod)).or_default().extend(blockers);
                }
            }
            Report::Pacing(pod) => {
                let first = pod.find_in(cluster).map(|pod| trace.first_pod(pod));
                self.paced.extend(first.filter(|&pod| !cluster.is_simulated(pod)));
            }
            Report::NodeEnded { node, took, errors } => self.endings.push(NodeEnding { node, took, errors }),
            _ => {}
        }
    }

    pub(super) fn why_stuck(
        &mut self,
        plane: &mut ControlPlane<'_>,
        trace: &Trace,
        pod: PodId,
        options: &DrainOptions,
    ) -> Vec<Blocker> {
        let cluster = &*plane.api.cluster;
        let mut blockers = Vec::new();
        if options.skip_wait_after.is_none() {
            let grace = grace_period(&cluster[pod], options.grace_seconds);
            blockers.extend(plane.kubelets.lingering(cluster, pod, grace).map(Blocker::Lingering));
        }
        let budgets = if cluster[pod].is_terminating() { Vec::new() } else { cluster.budgets_of(pod) };
        self.blocking.extend(&budgets);
        let names: Vec<Text> = budgets.iter().map(|&budget| cluster[budget].meta.name.as_ref().into()).collect();
        match budgets[..] {
            [] => {}
            [budget] => blockers.push(why_budget_holds(plane, trace, budget, pod)),
            _ => blockers.push(Blocker::OverlappingBudgets(names)),
        }
        blockers
    }
}

fn why_budget_holds(plane: &mut ControlPlane<'_>, trace: &Trace, budget: BudgetId, pod: PodId) -> Blocker {
    let name: Text = plane.api.cluster[budget].meta.name.as_ref().into();
    if let Some(why) = extra_replica_waiting(plane, trace, pod) {
        return Blocker::ExtraReplica { budget: name, why };
    }
    let operator = ManagedBudget::of(plane.api.cluster, budget).map(|managed| managed.lifter().name);
    match operator.zip(plane.api.why_not_lifted(budget, pod)) {
        Some((operator, why)) => Blocker::Operator { budget: name, operator, why },
        None => Blocker::Budget { name, rule: plane.api.cluster[budget].rule, status: plane.api.budget_status(budget) },
    }
}

/// Why the replica that a surge has added beside the pod does not start.
fn extra_replica_waiting(plane: &ControlPlane<'_>, trace: &Trace, pod: PodId) -> Option<NotStarted> {
    let cluster = &*plane.api.cluster;
    let family = cluster.family_of(pod);
    cluster[family.head?].surge.as_ref()?;
    let mut held = plane.held_pods().filter(|it| it.new.family == cluster.family_id(pod) && it.new.replaces.is_none());
    if let Some(held) = held.next() {
        return Some(NotStarted::Refused(held.why.to_string()));
    }
    let simulated = family.pods.iter().rev().take_while(|&&pod| cluster.is_simulated(pod));
    let mut extras = simulated.filter(|&&pod| trace.first_pod(pod) == pod && cluster[pod].is_active());
    plane.queue.diagnose(cluster, *extras.find(|&&pod| cluster[pod].node.is_none())?).map(NotStarted::Unschedulable)
}

/// No object says how much of its grace period a pod will use.
fn note_long_grace_periods(plan: &mut Plan<'_>, options: &DrainOptions) {
    let Some(timeout) = options.timeout else { return };
    for eviction in plan.evictions.iter().filter(|it| matches!(*it.cause, Cause::Drain | Cause::DrainByDeletion)) {
        let grace = grace_period(&plan.cluster[eviction.pod], options.grace_seconds);
        if grace >= timeout {
            let doubt = format!("a grace period of {} may outlast --timeout {}, for", span(grace), span(timeout));
            plan.caveats.add_about(doubt, plan.cluster.family_name(eviction.pod));
        }
    }
}

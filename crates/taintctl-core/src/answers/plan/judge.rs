//! What "safe" means. Every hazard is decided here.

use std::collections::{BTreeMap, BTreeSet};

use super::dips::Dip;
use super::expendable::is_expendable;
use super::forecast::{Eviction, NodeEnding, Plan};
use super::reliances::reliances;
use super::schedule::Schedule;
use super::unknowns::unknowns;
use super::verdict::{Concern, Hazard, HazardReason, Reliance, Subject, Verdict};
use crate::api::prose::{list, span};
use crate::api::{Kind, ObjectRef};
use crate::kube::dependencies::{backends_of, gates};
use crate::kube::owners::serves_one_node;
use crate::ops::drain::{DrainError, DrainOptions, Wait};
use crate::sim::Replacement;
use crate::state::PodId;

#[derive(Default)]
struct Hazards<'a>(BTreeMap<(HazardReason, ObjectRef<'a>), (usize, String)>);

impl<'a> Hazards<'a> {
    /// Of several for one reason and subject, the first gives the message.
    fn add(&mut self, reason: HazardReason, subject: ObjectRef<'a>, count: usize, message: impl FnOnce() -> String) {
        self.0.entry((reason, subject)).or_insert_with(|| (0, message())).0 += count;
    }
}

impl Plan<'_> {
    /// Any change but a drain is judged by the default options.
    pub(super) fn judged(mut self, options: &DrainOptions) -> Self {
        let mut relies_on = reliances(&self);
        let unwanted = if self.relies_on_others { Vec::new() } else { std::mem::take(&mut relies_on) };
        // The operator's own gates and hooks are not what `--rely-on=none` does without.
        relies_on.extend(self.schedule.iter().flat_map(|schedule| schedule.steering.clone()));
        let mut hazards = avoidable_hazards(&self, options);
        let unacceptable = BTreeSet::from_iter(hazards.0.keys().copied().filter(|&key| is_unacceptable(key, options)));
        self.schedule.iter().for_each(|schedule| lone_pinned_pods(&self, schedule, &mut hazards));
        quorum(&self, &mut hazards);
        for (subject, message) in unknowns(&self, options) {
            hazards.add(HazardReason::Unknown, subject, 1, || message);
        }
        open_without_others(&self, &unwanted, &mut hazards);
        let harms = BTreeSet::from_iter(hazards.0.keys().copied());
        blockers(&self, &mut hazards);
        self.schedule.iter().for_each(|schedule| skipped_nodes(&self, schedule, &mut hazards));

        let roll = self.schedule.as_ref().filter(|schedule| !schedule.is_managed);
        let by_chance = BTreeSet::from_iter(self.stuck_by_chance.iter().map(|&it| self.cluster.name_of(it)));
        let hazard = |(key, (count, message))| {
            let (is_avoided, (reason, subject)) = (roll.is_some() && !harms.contains(&key), key);
            let refuses_roll = roll.is_some() && unacceptable.contains(&key);
            let is_by_chance = reason == HazardReason::Pending && by_chance.contains(&subject);
            Hazard { reason, subject: Subject::from(subject), count, message, is_avoided, refuses_roll, is_by_chance }
        };
        let hazards = hazards.0.into_iter().map(hazard).collect();
        let skipped = roll.map_or(0, |schedule| schedule.skipped.len());
        self.verdict = Verdict { hazards, relies_on, concerns: concerns(&self, options), skipped };
        for set in lost_majorities(&self) {
            self.caveats
                .add_about("these sets have no PDB, and any that needs a majority, as for a quorum, loses it", set);
        }
        self
    }
}

/// A lone pinned pod's outage and a lost quorum are not among these, since no order of the nodes avoids them.
fn avoidable_hazards<'a>(plan: &'a Plan<'_>, options: &DrainOptions) -> Hazards<'a> {
    let mut hazards = Hazards::default();
    outages(plan, options, &mut hazards);
    outages_beside_others(plan, options, &mut hazards);
    evicted_pods(plan, options, &mut hazards);
    never_evicted(plan, &mut hazards);
    new_pods(plan, &mut hazards);
    broken_budgets(plan, &mut hazards);
    surges(plan, &mut hazards);
    plan.endings.iter().for_each(|ending| node_ending(plan, ending, options, &mut hazards));
    closed_gates(plan, &mut hazards);
    hazards
}

/// Whether a roll would rather not begin than cause this hazard. The others only cost it a node.
fn is_unacceptable((reason, subject): (HazardReason, ObjectRef<'_>), options: &DrainOptions) -> bool {
    match reason {
        HazardReason::Outage | HazardReason::Lost | HazardReason::Pending => true,
        HazardReason::Budget => !options.disable_eviction,
        // An agent goes back under its node's taint with or without a roll.
        HazardReason::Returns => subject.kind != Kind::DaemonSet.name(),
        _ => false,
    }
}

fn outages<'a>(plan: &'a Plan<'_>, options: &DrainOptions, hazards: &mut Hazards<'a>) {
    for dip in plan.dips.iter().filter(|dip| dip.is_due_to_change && dip.is_outage(plan.cluster, options.keep_up())) {
        if !is_expendable(plan.cluster, dip.workload) {
            hazards.add(HazardReason::Outage, plan.cluster.name_of(dip.workload), 1, || {
                let lasting = dip.lasting.map_or("permanently".to_owned(), |time| format!("for {}", span(time)));
                format!("its ready replicas fall from {} to none, {lasting}", dip.before)
            });
        }
    }
}

/// The replicas that are left may be on nodes that are down, or that something else is emptying.
fn outages_beside_others<'a>(plan: &'a Plan<'_>, options: &DrainOptions, hazards: &mut Hazards<'a>) {
    let cluster = plan.cluster;
    let is_at_risk = |dip: &&Dip| dip.is_due_to_change && options.keep_up().covers(cluster, dip.workload);
    for dip in plan.dips.iter().filter(|_| !plan.leaving.is_empty()).filter(is_at_risk) {
        let ready = cluster[dip.workload].pods.iter().filter(|&&pod| cluster[pod].is_healthy());
        let nodes =
            Vec::from_iter(ready.filter_map(|&pod| cluster.node_of(pod)).filter(|&node| plan.leaving.contains(node)));
        if (1..=nodes.len()).contains(&(dip.least as usize)) && !is_expendable(cluster, dip.workload) {
            hazards.add(HazardReason::Outage, cluster.name_of(dip.workload), 1, || {
                let nodes = cluster.fleet.describe(&cluster.fleet.set_of(nodes));
                format!("its only other ready replicas are on {nodes}, which something else is emptying")
            });
        }
    }
}

/// The StatefulSets of three or more that have no PDB, and fall below their majority.
fn lost_majorities(plan: &Plan<'_>) -> Vec<Subject> {
    let cluster = plan.cluster;
    let loses_majority = |dip: &&Dip| {
        let (family, scale) = (&cluster[dip.workload], cluster.scale_of(dip.workload));
        let is_set = family.head.is_some_and(|head| cluster[head].kind.is_stateful_set());
        let has_budget = || family.pods.iter().any(|&pod| !cluster.budgets_of(pod).is_empty());
        is_set
            && scale >= 3
            && dip.is_due_to_change
            && dip.before > scale / 2
            && dip.least <= scale / 2
            && !has_budget()
    };
    let sets = plan.dips.iter().filter(loses_majority).filter(|dip| !is_expendable(cluster, dip.workload));
    sets.map(|dip| Subject::from(cluster.name_of(dip.workload))).collect()
}

fn is_lost(plan: &Plan<'_>, eviction: &Eviction) -> bool {
    eviction.replacement.is_loss() && !plan.cluster[eviction.pod].is_daemon()
}

fn evicted_pods<'a>(plan: &'a Plan<'_>, options: &DrainOptions, hazards: &mut Hazards<'a>) {
    for eviction in &plan.evictions {
        let reason = match eviction.replacement {
            Replacement::None(_) | Replacement::Pending(_) if plan.cluster[eviction.pod].is_expendable() => continue,
            Replacement::None(_) if is_lost(plan, eviction) && !options.force => HazardReason::Lost,
            Replacement::Pending(_) => HazardReason::Pending,
            Replacement::Returns if !options.ignore_returning => HazardReason::Returns,
            Replacement::None(_) | Replacement::Returns | Replacement::NewNode(_) => continue,
            Replacement::Back | Replacement::Placed => continue,
        };
        let name = &plan.cluster[eviction.pod].meta.name;
        hazards.add(reason, plan.cluster.family_name(eviction.pod), 1, || match &eviction.replacement {
            Replacement::Pending(why) if plan.is_stuck_by_chance(eviction.pod) => {
                format!("the replacement of pod {name} may not fit: in some orders {why}")
            }
            Replacement::Pending(why) => format!("the replacement of pod {name} never starts: {why}"),
            other => format!("pod {name} goes, and {other}"),
        });
    }
}

fn never_evicted<'a>(plan: &'a Plan<'_>, hazards: &mut Hazards<'a>) {
    for &pod in plan.never_evicted.iter().filter(|&&pod| !plan.cluster[pod].is_expendable()) {
        hazards.add(HazardReason::Lost, plan.cluster.family_name(pod), 1, || {
            format!("pod {} is never evicted from its failed node, so nothing replaces it", plan.cluster[pod].meta.name)
        });
    }
}

fn new_pods<'a>(plan: &'a Plan<'_>, hazards: &mut Hazards<'a>) {
    for arrival in
        plan.arrivals.iter().filter(|arrival| arrival.is_set_back && !is_expendable(plan.cluster, arrival.workload))
    {
        let workload = plan.cluster.name_of(arrival.workload);
        if let Some(why) = arrival.why.as_ref().filter(|_| workload.kind != Kind::DaemonSet.name()) {
            hazards.add(HazardReason::Pending, workload, arrival.pending as usize, || {
                format!("a new pod never starts: {why}")
            });
        }
    }
}

fn broken_budgets<'a>(plan: &'a Plan<'_>, hazards: &mut Hazards<'a>) {
    let cluster = plan.cluster;
    for violation in &plan.violations {
        hazards.add(HazardReason::Budget, cluster[violation.budget].meta.as_ref(Kind::Budget), 1, || {
            format!("it wants {} ready, and would have {}", violation.desired, violation.least)
        });
    }
}

fn blockers<'a>(plan: &'a Plan<'_>, hazards: &mut Hazards<'a>) {
    let cluster = plan.cluster;
    for blocked in &plan.blocked {
        hazards.add(HazardReason::Blocked, cluster.family_name(blocked.pod), 1, || {
            format!("pod {} blocks the drain: {}", cluster[blocked.pod].meta.name, list(&blocked.blockers))
        });
    }
}

fn surges<'a>(plan: &'a Plan<'_>, hazards: &mut Hazards<'a>) {
    for surge in &plan.surges {
        let (key, Some(why)) = (&surge.deployment, &surge.refusal) else { continue };
        let deployment = ObjectRef { namespace: &key.namespace, name: &key.name, kind: key.kind.name() };
        hazards.add(HazardReason::Refused, deployment, 1, || format!("it cannot be surged: {why}"));
    }
}

fn node_ending<'a>(plan: &'a Plan<'_>, ending: &'a NodeEnding, options: &DrainOptions, hazards: &mut Hazards<'a>) {
    let node = ObjectRef { namespace: "", name: &ending.node, kind: Kind::Node.name() };
    let mut has_stalled = false;
    for error in &ending.errors {
        match error {
            // These are among the blocked and the returning pods.
            DrainError::Eviction { .. } | DrainError::KeepsReturning(_) => {}
            DrainError::Stalled(waits) => {
                has_stalled = true;
                for wait in waits {
                    if let Wait::Replacements { namespace, kind, name, .. } = wait {
                        let workload = ObjectRef { namespace, name, kind };
                        let message = || (1, format!("--wait-ready would wait forever: {wait}"));
                        hazards.0.entry((HazardReason::Pending, workload)).or_insert_with(message);
                    } else if plan.blocked.is_empty() {
                        hazards.add(HazardReason::Refused, node, 1, || error.to_string());
                        break;
                    }
                }
            }
            _ => hazards.add(HazardReason::Refused, node, 1, || error.to_string()),
        }
    }
    if let Some(timeout) = options.timeout.filter(|&timeout| ending.took > timeout && !has_stalled) {
        hazards.add(HazardReason::Timeout, node, 1, || {
            format!("with the assumed times its drain takes {}, and --timeout is {}", span(ending.took), span(timeout))
        });
    }
}

fn skipped_nodes<'a>(plan: &'a Plan<'_>, schedule: &'a Schedule, hazards: &mut Hazards<'a>) {
    for skipped in &schedule.skipped {
        let node = ObjectRef { namespace: "", name: &skipped.node, kind: Kind::Node.name() };
        let is_listed =
            skipped.hazard == HazardReason::Blocked && plan.blocked.iter().any(|it| Some(it.pod) == skipped.pod);
        if !is_listed {
            let subject = skipped.pod.map_or(node, |pod| plan.cluster.family_name(pod));
            hazards
                .add(skipped.hazard, subject, 1, || format!("node {} is not done: {}", skipped.node, skipped.message));
        }
    }
}

fn lone_pinned_pods<'a>(plan: &'a Plan<'_>, schedule: &'a Schedule, hazards: &mut Hazards<'a>) {
    for &pod in schedule.alone.iter().filter(|&&pod| !plan.cluster[pod].is_expendable()) {
        hazards.add(HazardReason::Outage, plan.cluster.family_name(pod), 1, || {
            format!(
                "its only pod, {}, can run on no other node, and is down until that is back",
                plan.cluster[pod].meta.name
            )
        });
    }
}

/// An agent or an expendable pod is no loss, unless no pod can be made without it.
fn closed_gates<'a>(plan: &'a Plan<'_>, hazards: &mut Hazards<'a>) {
    let cluster = plan.cluster;
    for (webhook, service) in gates(cluster) {
        let mut backends = backends_of(cluster, service);
        backends.retain(|&pod| cluster[pod].is_healthy());
        let ends = |&pod: &PodId| {
            plan.dips.iter().any(|dip| dip.workload == cluster.family_id(pod) && dip.is_due_to_change && dip.after == 0)
        };
        let is_overlooked = |&&pod: &&PodId| cluster[pod].own_node().is_some() || cluster[pod].is_expendable();
        if let Some(&pod) = backends.iter().find(is_overlooked).filter(|_| backends.iter().all(ends)) {
            hazards.add(HazardReason::Outage, cluster.family_name(pod), 1, || {
                format!("it is the last backend of webhook {}, which then refuses new pods", webhook.name)
            });
        }
    }
}

fn quorum<'a>(plan: &'a Plan<'_>, hazards: &mut Hazards<'a>) {
    if let Some((node, loss)) = plan.quorum {
        hazards.add(HazardReason::Quorum, plan.cluster.fleet[node].meta.as_ref(Kind::Node), 1, || {
            format!("{loss}, and nothing is evicted or replaced meanwhile")
        });
    }
}

/// Without the others, a plan shows the hazard that they would avert. Only a webhook's answer stays open, and what an
/// operator does that has no budget or is not known.
fn open_without_others<'a>(plan: &Plan<'_>, unwanted: &'a [Reliance], hazards: &mut Hazards<'a>) {
    for reliance in unwanted {
        let (name, kind, message) = match reliance {
            Reliance::Webhook { name, .. } => (&**name, "Webhook", format!("webhook {name} may refuse an eviction")),
            // Rights that were enough for `--safe` stay so.
            Reliance::Backend { .. } if plan.cluster.objects().forbidden.contains(&Kind::Service) => continue,
            Reliance::Backend { webhook, .. } => {
                (&**webhook, "Webhook", format!("webhook {webhook} may lose its backend"))
            }
            Reliance::Owner { kind, .. } => {
                (&**kind, "Operator", format!("the controller of kind {kind} may make no new pod"))
            }
            Reliance::Operator { operator, .. } if operator.migrates => {
                (&*operator.name, "Operator", format!("{} may hold an eviction", operator.name))
            }
            Reliance::Autoscaler { .. } | Reliance::Operator { .. } | Reliance::Scheduler { .. } => continue,
            Reliance::Gate(_) | Reliance::Hook(_) | Reliance::Jobs { .. } => continue,
        };
        hazards.add(HazardReason::Unknown, ObjectRef { namespace: "", name, kind }, 1, || message);
    }
}

fn concerns(plan: &Plan<'_>, options: &DrainOptions) -> Vec<Concern> {
    let evictions = |test: &dyn Fn(&Eviction) -> bool| plan.evictions.iter().filter(|it| test(it)).count();
    let is_workload = |dip: &&Dip| {
        let is_per_node = plan.cluster[dip.workload].pods.iter().any(|&pod| serves_one_node(&plan.cluster[pod]));
        !is_per_node && ![Kind::Pod, Kind::DaemonSet].map(Kind::name).contains(&plan.cluster.name_of(dip.workload).kind)
    };
    let dips = |test: fn(&&Dip) -> bool| {
        let dips =
            plan.dips.iter().filter(is_workload).filter(test).filter(|it| !is_expendable(plan.cluster, it.workload));
        let workloads = BTreeSet::from_iter(dips.map(|it| plan.cluster.name_of(it.workload)));
        (!workloads.is_empty()).then(|| workloads.into_iter().map(Subject::from).collect())
    };
    let some = |number: usize| (number > 0).then_some(number);
    let arrivals = plan.arrivals.iter().filter(|it| !is_expendable(plan.cluster, it.workload));
    let concerns = [
        some(evictions(&|it| options.force && it.replacement.is_loss())).map(Concern::ForcedLosses),
        some(plan.gaps.len()).map(Concern::DaemonSetsShutOut),
        some(plan.stranded.len()).map(Concern::Stranded),
        dips(|dip| dip.after < dip.before).map(Concern::FewerReplicas),
        dips(|dip| dip.after >= dip.before && dip.least == 0).map(Concern::DownForATime),
        Some(lost_majorities(plan)).filter(|sets| !sets.is_empty()).map(Concern::MajorityLost),
        plan.schedule
            .as_ref()
            .filter(|it| !it.unpaced.is_empty())
            .map(|it| Concern::Unpaced(it.unpaced.iter().cloned().collect())),
        Some(plan.left_on_host.clone()).filter(|it| !it.is_empty()).map(Concern::DataLeftBehind),
        some(plan.undrifted).map(Concern::NodesNotReplaced),
        some(arrivals.map(|it| it.pending as usize).sum()).map(Concern::NewPodsPending),
        some(evictions(&|it| it.replacement == Replacement::Returns)).map(Concern::Returning),
    ];
    concerns.into_iter().flatten().collect()
}

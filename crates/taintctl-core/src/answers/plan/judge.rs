//! What "safe" means. Every hazard is decided here.

use std::collections::{BTreeMap, BTreeSet};

use super::dips::Dip;
use super::forecast::{Eviction, NodeEnding, Plan};
use super::reliances::reliances;
use super::schedule::Schedule;
use super::verdict::{Concern, Hazard, HazardReason, Reliance, Subject, Verdict};
use crate::api::prose::{list, span};
use crate::api::{Kind, ObjectRef, Pod, Unreadable};
use crate::kube::operators::serves_one_node;
use crate::ops::drain::{DrainError, DrainOptions, Wait};
use crate::sim::Replacement;
use crate::state::{Cluster, FamilyId, WorkloadId};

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
        let mut hazards = Hazards::default();
        outages(&self, options, &mut hazards);
        outages_beside_others(&self, options, &mut hazards);
        evicted_pods(&self, options, &mut hazards);
        never_evicted(&self, &mut hazards);
        new_pods(&self, &mut hazards);
        broken_budgets(&self, &mut hazards);
        surges(&self, &mut hazards);
        self.endings.iter().for_each(|ending| node_ending(&self, ending, options, &mut hazards));
        self.schedule.iter().for_each(|schedule| lone_pinned_pods(&self, schedule, &mut hazards));
        unknowns(&self, options, &mut hazards);
        webhooks_not_relied_on(&unwanted, &mut hazards);
        let harms = BTreeSet::from_iter(hazards.0.keys().copied());
        blockers(&self, &mut hazards);
        self.schedule.iter().for_each(|schedule| skipped_nodes(&self, schedule, &mut hazards));

        let roll = self.schedule.as_ref().filter(|schedule| !schedule.is_managed);
        let hazard = |(key, (count, message))| {
            let (is_avoided, (reason, subject)) = (roll.is_some() && !harms.contains(&key), key);
            Hazard { reason, subject: Subject::from(subject), count, message, is_avoided }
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

/// Whether all its pods have a negative priority, so that their loss is no hazard.
pub(in crate::answers) fn is_expendable(cluster: &Cluster, workload: FamilyId) -> bool {
    let family = &cluster[workload];
    let next_priority = |head: WorkloadId| cluster.priority_for(&cluster[head].template.spec).map(|(value, _)| value);
    match family.head.and_then(next_priority) {
        Some(priority) => priority < 0 && family.pods.iter().all(|&pod| cluster[pod].is_expendable()),
        None => !family.pods.is_empty() && family.pods.iter().all(|&pod| cluster[pod].is_expendable()),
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

fn unknowns<'a>(plan: &'a Plan<'_>, options: &DrainOptions, hazards: &mut Hazards<'a>) {
    let objects = plan.cluster.objects();
    let whole_kind = |kind: Kind| ObjectRef { namespace: "", name: "", kind: kind.name() };
    for &kind in objects.forbidden.iter().filter(|&&kind| could_matter(plan, kind)) {
        hazards.add(HazardReason::Unknown, whole_kind(kind), 1, || format!("{} could not be read", kind.resource()));
    }
    for object in unreadable_in_reach(plan) {
        hazards.add(HazardReason::Unknown, object.as_ref(), 1, || format!("{} could not be read", object.as_ref()));
    }
    let needs_room = plan.evictions.iter().any(|eviction| eviction.replacement == Replacement::Placed);
    if objects.is_partial && (needs_room || (options.no_downtime && !plan.evictions.is_empty())) {
        hazards.add(HazardReason::Unknown, whole_kind(Kind::Node), 1, || {
            "room for replacements was not checked".to_owned()
        });
    }
}

/// Without the others, a plan shows the hazard that they would avert. Only a webhook's answer stays open.
fn webhooks_not_relied_on<'a>(unwanted: &'a [Reliance], hazards: &mut Hazards<'a>) {
    for webhook in unwanted.iter().filter(|it| matches!(it, Reliance::Webhook { .. })) {
        let subject = ObjectRef { namespace: "", name: webhook.name(), kind: "Webhook" };
        hazards.add(HazardReason::Unknown, subject, 1, || format!("webhook {} may refuse an eviction", webhook.name()));
    }
}

/// One tenant's object must not make every plan unknown, so it counts only on the plan's nodes and in its namespaces.
fn unreadable_in_reach<'a>(plan: &'a Plan<'_>) -> Vec<&'a Unreadable> {
    let cluster = plan.cluster;
    let evicted = || plan.evictions.iter().map(|eviction| &cluster[eviction.pod].meta);
    let mut found = Vec::new();
    for (&kind, objects) in cluster.objects().unreadable.iter().filter(|(kind, _)| could_matter(plan, **kind)) {
        if kind == Kind::Pod {
            let on_targets = plan.targets.iter().flat_map(|node| cluster.pods_on(node)).map(|&pod| &cluster[pod].meta);
            let pods = BTreeSet::from_iter(evicted().chain(on_targets).map(|pod| pod.key()));
            found.extend(objects.iter().filter(|it| pods.contains(&(&it.namespace, &it.name))));
        } else {
            let namespaces = BTreeSet::from_iter(evicted().map(|pod| pod.namespace.as_str()));
            found.extend(
                objects.iter().filter(|it| !kind.is_namespaced() || namespaces.contains(it.namespace.as_str())),
            );
        }
    }
    found
}

/// Whether objects of this kind could have changed the plan.
fn could_matter(plan: &Plan<'_>, kind: Kind) -> bool {
    let any_evicted = |test: &dyn Fn(&Pod) -> bool| plan.evictions.iter().any(|it| test(&plan.cluster[it.pod]));
    match kind {
        Kind::Node | Kind::Pod => true,
        // A surge that needs to know the autoscalers is refused without them.
        Kind::Autoscaler | Kind::ScaledObject | Kind::NodePool | Kind::CronJob => false,
        // Rights that were enough for `--safe` stay so, and a caveat names these.
        Kind::ResourceQuota | Kind::PriorityClass | Kind::CsiNode => false,
        Kind::ValidatingWebhook | Kind::MutatingWebhook => false,
        Kind::ArgoRollout | Kind::CloneSet | Kind::KruiseStatefulSet | Kind::KruiseDaemonSet => false,
        // Without these, a pod that needs a new node is pending.
        Kind::Provisioner | Kind::ClusterConfig | Kind::AutoscalerStatus => false,
        Kind::Budget | Kind::LimitRange | Kind::DedicatedPool => !plan.evictions.is_empty(),
        Kind::Claim | Kind::Volume => any_evicted(&|pod| !pod.extras().claims.is_empty()),
        Kind::RuntimeClass => any_evicted(&|pod| pod.spec.runtime_class.is_some()),
        Kind::Namespace => any_evicted(&|pod| {
            let mut terms = pod.spec.topology.affinity.iter().chain(&pod.spec.topology.anti_affinity);
            terms.any(|term| term.namespace_selector.is_some())
        }),
        Kind::Deployment => any_evicted(&|pod| pod.deployment_name().is_some()),
        Kind::DaemonSet | Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
            any_evicted(&|pod| pod.owner_kind() == Some(kind))
        }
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
        some(arrivals.map(|it| it.pending as usize).sum()).map(Concern::NewPodsPending),
        some(evictions(&|it| it.replacement == Replacement::Returns)).map(Concern::Returning),
    ];
    concerns.into_iter().flatten().collect()
}

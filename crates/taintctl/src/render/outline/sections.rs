//! What a plan says besides its tables.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use taintctl_core::answers::plan::{
    Arrival, Concern, Gap, Hazard, HazardReason, Plan, Replacement, Schedule, group_by_cause,
};
use taintctl_core::api::prose::list;
use taintctl_core::api::toleration::Toleration;
use taintctl_core::api::{Kind, Pod};
use taintctl_core::state::{Cluster, PodId};

use super::rows::gives_way;
use super::section::{Advice, Entry, Name, Section, Tone};

const WORKLOADS: usize = 10;

fn by_reason<R: Ord + Display>(tone: Tone, title: &'static str, pods: impl Iterator<Item = (R, PodId)>) -> Section {
    let mut groups: BTreeMap<R, Vec<Name>> = BTreeMap::new();
    pods.for_each(|(reason, pod)| groups.entry(reason).or_default().push(Name::Pod(pod)));
    Section::grouped(tone, title, groups.into_iter().map(|(reason, names)| Entry::of_all(names, reason)))
}

/// The nodes that a roll skips or forces.
pub(in crate::render) fn undone(cluster: &Cluster, schedule: &Schedule) -> [Section; 2] {
    let groups = group_by_cause(schedule.skipped.iter().map(|it| (&it.node, &it.causes[..])));
    let skipped = groups.into_iter().map(|group| {
        let pods = group.pods.iter().filter_map(|pod| cluster.find_pod(&pod.namespace, &pod.name));
        let due_to = pods.map(|pod| cluster.family_name(pod).to_string()).collect();
        Entry { due_to, ..Entry::of_all(group.nodes.iter().map(|node| Name::Node(node.to_string())), group.message) }
    });
    let forced = schedule.forced.iter().map(|(node, message)| Entry::of(Name::Node(node.to_string()), message));
    // Each cause is something to fix before the roll.
    let skipped = Section { usual_entries: 20, ..Section::grouped(Tone::Bad, "Not done", skipped) };
    [skipped, Section::grouped(Tone::Risky, "Forced", forced)]
}

/// For a roll, where they may be too many for its verdict to name.
pub(in crate::render) fn without_replicas(plan: &Plan<'_>) -> Section {
    let workloads =
        plan.verdict.concerns.iter().filter(|_| plan.schedule.is_some()).flat_map(|concern| match concern {
            Concern::DownForATime(workloads) => &workloads[..],
            _ => &[],
        });
    let names = workloads.map(|workload| Name::Object(workload.to_string()));
    Section { usual_names: usize::MAX, ..Section::names(Tone::Risky, "No ready replica for a time", names) }
}

pub(super) fn done_already(schedule: &Schedule) -> Section {
    Section::names(
        Tone::Plain,
        "Done already",
        schedule.done_before.iter().chain(&schedule.unneeded).map(|node| Name::Node(node.to_string())),
    )
}

/// The pods that hold the change up, or come to harm by it.
pub(super) fn pods_in_trouble(plan: &Plan<'_>) -> [Section; 7] {
    // A roll lists these under their nodes.
    let blocked = plan.blocked.iter().filter(|_| plan.schedule.is_none());
    let blockers = blocked.flat_map(|it| it.blockers.iter().map(|blocker| (blocker, it.pod)));
    let replaced = |keep: fn(&Replacement) -> bool| {
        let needed = plan.evictions.iter().filter(|it| !gives_way(plan, it));
        needed.filter(move |it| keep(&it.replacement)).map(|it| (&it.replacement, it.pod))
    };
    let lost = replaced(Replacement::is_loss).map(|(why, pod)| (why.to_string(), pod));
    let stuck = plan.never_evicted.iter().map(|&pod| ("it is never evicted from its failed node".to_owned(), pod));
    let is_pending = |it: &Replacement| matches!(it, Replacement::Pending(_));
    let once_lifted =
        plan.blocked.iter().filter_map(|it| Some((it.replacement.as_ref().filter(|it| is_pending(it))?, it.pod)));
    let (by_chance, pending): (Vec<_>, Vec<_>) =
        (replaced(is_pending).chain(once_lifted)).partition(|&(_, pod)| plan.is_stuck_by_chance(pod));
    let expendable = plan.evictions.iter().filter(|it| gives_way(plan, it)).map(|it| (&it.replacement, it.pod));
    let alone = plan.schedule.iter().flat_map(|it| &it.alone);
    [
        by_reason(Tone::Bad, "Blocked", blockers),
        by_reason(Tone::Bad, "Lost permanently", lost.chain(stuck)),
        by_reason(Tone::Bad, "Left pending", pending.into_iter()),
        by_reason(Tone::Bad, "May not fit, by the choices of the scheduler", by_chance.into_iter()),
        by_reason(Tone::Risky, "May come back", replaced(|it| *it == Replacement::Returns)),
        by_reason(Tone::Plain, "Not replaced, and expendable by their negative priority", expendable),
        by_reason(Tone::Bad, "Down until its node is back", alone.map(|&pod| (why_alone(&plan.cluster[pod]), pod))),
    ]
}

fn why_alone(pod: &Pod) -> &'static str {
    match pod.is_expendable() {
        true => "it can run on no other node, and is expendable by its negative priority",
        false => "it is the only replica, and can run on no other node",
    }
}

pub(super) fn stranded(plan: &Plan<'_>) -> Section {
    let entries = plan.stranded.iter().map(|(workload, why)| Entry::of(Name::object(*workload), why));
    Section { usual_entries: WORKLOADS, ..Section::grouped(Tone::Bad, "Could start no new pod", entries) }
}

pub(in crate::render) fn broken_budgets(plan: &Plan<'_>) -> Section {
    let entries = plan.violations.iter().map(|it| {
        let name = Name::Object(format!("PDB {}", plan.cluster[it.budget].meta));
        Entry::of(name, format_args!("wants {} ready, and would have {}", it.desired, it.least))
    });
    Section::sentences(Tone::Bad, "PodDisruptionBudgets broken", entries)
}

/// The hazards that no other section shows.
pub(in crate::render) fn stops(plan: &Plan<'_>) -> Section {
    let is_skipped = |hazard: &Hazard| plan.schedule.as_ref().is_some_and(|it| it.skips_for(hazard));
    let stops =
        plan.verdict.hazards.iter().filter(|it| matches!(it.reason, HazardReason::Refused | HazardReason::Timeout));
    let entries =
        stops.filter(|it| !is_skipped(it)).map(|it| Entry::of(Name::Object(it.subject.to_string()), &it.message));
    Section::grouped(Tone::Bad, "The command would stop", entries)
}

pub(in crate::render) fn surged(plan: &Plan<'_>) -> Section {
    let deployments = plan.surged.iter().map(|it| Name::Object(it.to_string()));
    Section::names(Tone::Plain, "One more replica for a while", deployments)
}

/// What makes a drain slower and safer.
pub(super) fn waits(plan: &Plan<'_>) -> [Section; 3] {
    let mut paced = Section::names(
        Tone::Plain,
        "Replicas that wait for another to be available",
        plan.paced.iter().copied().map(Name::Pod),
    );
    if plan.verdict.has(HazardReason::Outage) {
        let advice = "Where no other would get ready, this plan shows what evicting them anyway does.";
        paced.advice.push(Advice::Sentence(advice.to_owned()));
    }
    let budgets = plan.waits_for.iter().map(|budget| Name::Object(budget.meta.to_string()));
    [surged(plan), paced, Section::names(Tone::Plain, "PDBs that only make the drain wait", budgets)]
}

/// With `full` every node is named, and otherwise many go by their pool.
pub(in crate::render) fn gaps(plan: &Plan<'_>, full: bool) -> Section {
    let fleet = &plan.cluster.fleet;
    let entry = |gap: &Gap| {
        let named = || if full { list(fleet.names(&gap.nodes)) } else { fleet.describe(&gap.nodes) };
        let real = (!gap.nodes.is_empty()).then(named);
        let detail = format!("gets no new pod on {}", list(real.iter().chain(&gap.pools)));
        Entry::of(Name::object(gap.daemon_set.as_ref(Kind::DaemonSet)), detail)
    };
    let mut section = Section::sentences(Tone::Risky, "DaemonSets shut out", plan.gaps.iter().map(entry));
    // Any one of them can be the network agent, so none is left out.
    section.usual_entries = usize::MAX;

    let taints: BTreeSet<_> = plan.gaps.iter().flat_map(|gap| &gap.taints).collect();
    if !taints.is_empty() {
        let tolerations = taints.into_iter().map(|taint| format!("- {}", Toleration::exactly(taint)));
        section.advice.push(Advice::Sentence("To keep them, first add to their tolerations:".to_owned()));
        section.advice.push(Advice::Snippet(tolerations.collect()));
    }
    let mut visitors: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for gap in &plan.gaps {
        gap.closed.iter().for_each(|pool| _ = visitors.entry(pool).or_default().insert(&gap.daemon_set.namespace));
    }
    for (pool, namespaces) in visitors {
        let advice = format!("Dedicated pool {pool} must list among its visitors: {}", list(namespaces));
        section.advice.push(Advice::Sentence(advice));
    }
    section
}

/// What the change starts or saves.
pub(super) fn relief(plan: &Plan<'_>) -> [Section; 2] {
    let mut pending_first: Vec<_> = plan.arrivals.iter().collect();
    pending_first.sort_by_key(|arrival| arrival.pending == 0);
    let entry = |it: &Arrival| {
        let pending = it.why.as_ref().map(|why| format!(", {} pending as {why}", it.pending)).unwrap_or_default();
        Entry::of(Name::object(plan.cluster.name_of(it.workload)), format_args!("gets {} placed{pending}", it.placed))
    };
    let arrivals = Section::sentences(Tone::Plain, "New pods", pending_first.into_iter().map(entry));
    let spared = Section::names(Tone::Good, "No longer due for eviction", plan.spared.iter().copied().map(Name::Pod));
    [Section { usual_entries: WORKLOADS, ..arrivals }, Section { usual_names: 20, ..spared }]
}

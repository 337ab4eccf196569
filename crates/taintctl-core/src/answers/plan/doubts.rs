//! What a plan could not take into account, beyond what the simulation has noted on its way.

use hashbrown::HashSet;

use super::forecast::{Eviction, Plan};
use super::new_nodes;
use crate::api::caveats::Caveats;
use crate::api::taint::OUT_OF_SERVICE;
use crate::api::{Kind, Pod};
use crate::kube::Lingering;
use crate::kube::admission::note_doubtful_operators;
use crate::kube::scheduler::note_unknown_sizes;
use crate::sim::{NotStarted, Replacement};
use crate::state::PodId;

/// `unmoved` are the pods whose countdowns the change leaves as they are.
pub(super) fn doubts(plan: &Plan<'_>, unmoved: &[PodId]) -> Caveats {
    let cluster = plan.cluster;
    let mut caveats = cluster.caveats();
    new_nodes::note_doubts(cluster, &plan.pools, &mut caveats);
    if cluster.objects().pods.is_empty() && !cluster.has_all(Kind::Pod) {
        caveats.add("the input has no pods, so none can be evicted");
    }
    for &pod in plan.targets.iter().flat_map(|node| cluster.pods_on(node)) {
        note_doubtful_operators(&cluster[pod].spec.tolerations, cluster.family_name(pod), &mut caveats);
    }
    if !plan.evictions.is_empty() || !plan.arrivals.is_empty() {
        note_unknown_sizes(cluster, &mut caveats);
    }
    let affected: HashSet<_> = plan.dips.iter().map(|dip| dip.workload).collect();
    for &pod in unmoved {
        let is_on_target = cluster.node_of(pod).is_some_and(|node| plan.targets.contains(node));
        if is_on_target || affected.contains(&cluster.family_id(pod)) {
            caveats.add_about(
                "countdowns that are already running go on and count, but are not listed",
                &cluster[pod].meta,
            );
        }
    }
    plan.evictions.iter().for_each(|eviction| about_eviction(&cluster[eviction.pod], eviction, &mut caveats));
    about_missing_kinds(plan, &mut caveats);
    about_other_nodes(plan, &mut caveats);
    caveats
}

fn about_eviction(pod: &Pod, eviction: &Eviction, caveats: &mut Caveats) {
    new_nodes::note_keep_mark(pod, caveats);
    match &eviction.replacement {
        Replacement::Pending(why) if **why == NotStarted::OldPodLingers(Lingering::Unreachable) => {
            let doubt = format!(
                "these pods stay Terminating, and are not recreated, until their node is back, deleted or tainted \
                 {OUT_OF_SERVICE}"
            );
            caveats.add_about(doubt, &pod.meta);
        }
        started if started.starts() && !pod.ready => {
            caveats.add_about("pods that are not ready are taken to have replacements that will be", &pod.meta);
        }
        _ => {}
    }
}

fn about_other_nodes(plan: &Plan<'_>, caveats: &mut Caveats) {
    let cluster = plan.cluster;
    for &pod in plan.dips.iter().flat_map(|dip| &cluster[dip.workload].pods) {
        if cluster[pod].is_active() && cluster.has_lost_node(pod) {
            caveats.add_about(
                "these pods are on nodes that the input lacks, and are taken to go on as they are",
                &cluster[pod].meta,
            );
        }
    }
    if plan.evictions.iter().any(|it| it.replacement.starts())
        && cluster.fleet.nodes().any(|it| it.marks.declares_features)
    {
        caveats.add("nodes declare features, by which the scheduler may rule out more of them");
    }
}

/// Files do not tell a kind that the cluster has none of from one that was not saved.
fn about_missing_kinds(plan: &Plan<'_>, caveats: &mut Caveats) {
    let (cluster, objects) = (plan.cluster, plan.cluster.objects());
    let replaced = || plan.evictions.iter().filter(|it| it.replacement.starts()).map(|it| &cluster[it.pod]);
    let could_matter = [
        (Kind::ResourceQuota, objects.quotas.is_empty() && replaced().next().is_some()),
        (
            Kind::PriorityClass,
            replaced().any(|pod| pod.spec.priority_class.is_some() && cluster.priority_for(&pod.spec).is_none()),
        ),
        (Kind::CsiNode, objects.csi_nodes.is_empty() && replaced().any(|pod| !pod.extras().claims.is_empty())),
    ];
    for (kind, _) in could_matter.into_iter().filter(|&(_, could)| could && !objects.is_partial) {
        if !objects.listed.contains(&kind) && !objects.forbidden.contains(&kind) {
            caveats.add_about("the input lacks kinds that can keep a replacement from starting", kind.resource());
        }
    }
    if plan.may_lack_budgets() && !plan.evictions.is_empty() {
        caveats.add("the input has no PodDisruptionBudgets, so any that the cluster has are left out");
    }
    if objects.eviction_webhooks().next().is_none() {
        for operator in plan.lifted.keys().filter(|operator| operator.needs_webhook) {
            caveats.add_about("webhooks were not read, and these operators act only through one", &operator.name);
        }
    }
}

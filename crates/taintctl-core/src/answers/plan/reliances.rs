//! The actions of others that a plan counts on.

use std::collections::{BTreeMap, BTreeSet};

use super::forecast::Plan;
use super::new_nodes;
use super::verdict::{Reliance, Subject};
use crate::Text;
use crate::api::{Kind, ObjectRef};
use crate::kube::Cause;
use crate::kube::operators::{Lifter, ManagedBudget};
use crate::kube::owners::way_of;
use crate::kube::webhooks::{is_asked_about_eviction, is_asked_about_pod};
use crate::state::{FamilyId, PodId};

pub(super) fn reliances(plan: &Plan<'_>) -> Vec<Reliance> {
    new_nodes::reliances(plan)
        .chain(operators(plan))
        .chain(unknown_owners(plan))
        .chain(schedulers(plan))
        .chain(webhooks(plan))
        .chain(unread_backends(plan))
        .chain(jobs(plan))
        .collect()
}

fn subjects<'a>(named: impl IntoIterator<Item = ObjectRef<'a>>) -> Vec<Subject> {
    BTreeSet::from_iter(named).into_iter().map(Subject::from).collect()
}

fn operators(plan: &Plan<'_>) -> impl Iterator<Item = Reliance> {
    plan.lifted.iter().map(|(operator, pods): (&Lifter, &Vec<PodId>)| Reliance::Operator {
        operator: operator.clone(),
        pods: subjects(pods.iter().map(|&pod| plan.cluster[pod].meta.as_ref(Kind::Pod))),
    })
}

/// Not those whose operator is relied on already.
fn unknown_owners(plan: &Plan<'_>) -> impl Iterator<Item = Reliance> {
    let cluster = plan.cluster;
    let is_managed = |pod: PodId| {
        let mut budgets = cluster.family_of(pod).pods.iter().flat_map(|&sibling| cluster.budgets_of(sibling));
        budgets.any(|budget| ManagedBudget::of(cluster, budget).is_some())
    };
    let mut one_of_each = BTreeMap::new();
    for eviction in plan.evictions.iter().filter(|it| it.replacement.starts()) {
        let pod = &cluster[eviction.pod];
        if pod.owner_kind().is_none() && !pod.mirror && !pod.is_expendable() && way_of(pod).is_none() {
            one_of_each.insert(cluster.family_name(eviction.pod), eviction.pod);
        }
    }
    let mut by_kind: BTreeMap<&str, Vec<Subject>> = BTreeMap::new();
    for (workload, _) in one_of_each.into_iter().filter(|&(_, pod)| !is_managed(pod)) {
        by_kind.entry(workload.kind).or_default().push(workload.into());
    }
    by_kind.into_iter().map(|(kind, workloads)| Reliance::Owner { kind: kind.to_owned(), workloads })
}

fn schedulers(plan: &Plan<'_>) -> impl Iterator<Item = Reliance> {
    plan.schedulers.iter().map(|(name, workloads): &(Text, Vec<FamilyId>)| Reliance::Scheduler {
        name: name.to_string(),
        workloads: subjects(workloads.iter().map(|&workload| plan.cluster.name_of(workload))),
    })
}

/// Each webhook that is asked about some of the plan's evictions.
fn webhooks(plan: &Plan<'_>) -> impl Iterator<Item = Reliance> {
    let cluster = plan.cluster;
    let mut asked: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for webhook in cluster.objects().eviction_webhooks() {
        for pod in plan.evictions.iter().filter(|it| *it.cause == Cause::Drain).map(|it| &cluster[it.pod]) {
            let is_known = asked.get(&*webhook.name).is_some_and(|it| it.contains(pod.meta.namespace.as_str()));
            if !is_known && is_asked_about_eviction(cluster, webhook, pod) {
                asked.entry(&webhook.name).or_default().insert(pod.meta.namespace.to_string());
            }
        }
    }
    asked
        .into_iter()
        .map(|(name, namespaces)| Reliance::Webhook { name: name.to_owned(), namespaces: Vec::from_iter(namespaces) })
}

/// Without its Service, any pod in a webhook's namespace may be its backend.
fn unread_backends(plan: &Plan<'_>) -> impl Iterator<Item = Reliance> {
    let cluster = plan.cluster;
    cluster.objects().all_webhooks().filter(|_| !cluster.has_all(Kind::Service)).filter_map(move |webhook| {
        let service = webhook.gates_pods.as_ref().filter(|it| cluster.service(&it.namespace, &it.name).is_none())?;
        let evicted = || plan.evictions.iter().filter(|it| it.replacement.starts()).map(|it| &cluster[it.pod]);
        let is_at_stake = evicted().any(|pod| *pod.meta.namespace == service.namespace)
            && evicted().any(|pod| is_asked_about_pod(cluster, webhook, &pod.meta.namespace, &pod.labels));
        is_at_stake.then(|| Reliance::Backend { webhook: webhook.name.to_string(), service: service.to_string() })
    })
}

fn jobs(plan: &Plan<'_>) -> Option<Reliance> {
    let (pods, limit) = plan.schedule.as_ref()?.jobs.as_ref()?;
    Some(Reliance::Jobs {
        pods: subjects(pods.iter().map(|&pod| plan.cluster[pod].meta.as_ref(Kind::Pod))),
        limit: *limit,
    })
}

//! The forecast for nodes, pools and workloads that are added or changed.

use std::sync::Arc;

use super::drift::Drift;
use super::forecast::Plan;
use super::gaps::ShutOut;
use super::nodes::begins_to_evict;
use super::outcome::play;
use crate::api::caveats::Caveats;
use crate::api::{DeviceTaintRule, Kind, Node, ObjectRef, Workload};
use crate::kube::Assumptions;
use crate::kube::admission::QuotaUsage;
use crate::ops::drain::DrainOptions;
use crate::policy::{self, REFUSED_DAEMON};
use crate::sim::Step;
use crate::state::{Cluster, NodeSet, find};

/// `after` is `before` with the changes laid over it. Its nodes, pods and workloads are first put back as they were,
/// and then changed again by steps, so that new objects have their ids from the start.
pub fn apply<'a>(before: &Cluster, after: &'a mut Cluster, assumptions: Assumptions) -> Plan<'a> {
    let mut caveats = Caveats::default();
    let (mut drift, first_replacements) = Drift::begin(before, after, assumptions);
    let mut rewound = after.checkpoint();
    let mut steps = rewind_pods(before, &mut rewound);
    steps.extend(rewind_nodes(before, &mut rewound));
    steps.extend(rewind_workloads(before, &mut rewound, &mut caveats));
    steps.extend(rewind_devices(before, &mut rewound));
    steps.push(first_replacements);
    let (outcome, ()) = play(&mut rewound, assumptions, steps, &mut |scene, report| drift.note(scene, report), |_| ());
    drop(rewound);

    let after = &*after;
    let mut plan = outcome.into_plan(after, changed_nodes(before, after));
    drift.complete(&mut plan);
    plan.device_taints = after.objects().device_taint_rules.iter().filter(|rule| is_applied(before, rule)).collect();
    plan.stranded = stranded(before, after, &mut caveats);
    plan.gaps = ShutOut::in_cluster(before, &after.fleet).gaps_opened_in(after);
    plan.caveats.merge(&caveats);
    plan.judged(&DrainOptions::default())
}

fn rewind_pods(before: &Cluster, cluster: &mut Cluster) -> Vec<Step> {
    let mut changed = Vec::new();
    for (id, new) in cluster.pods() {
        let old = before.find_pod(&new.meta.namespace, &new.meta.name).map(|old| &before[old]);
        if old.is_none_or(|old| old.spec != new.spec || old.labels != new.labels) {
            changed.push((id, old, new.clone()));
        }
    }
    let mut steps = Vec::new();
    for (id, old, new) in changed {
        match old {
            Some(old) => _ = cluster.update_pod(id, old.clone()),
            None => cluster.set_pod_presence(id, false),
        }
        steps.push(Step::PutPod(id, Box::new(new)));
    }
    steps
}

fn rewind_nodes(before: &Cluster, cluster: &mut Cluster) -> Vec<Step> {
    let mut leaving = cluster.fleet.none();
    let mut steps = Vec::new();
    for id in cluster.fleet.all().iter() {
        let new = cluster.fleet[id].clone();
        match before.fleet.find(new.name()).map(|old| &before.fleet[old]) {
            Some(old) if *old == new => continue,
            Some(old) => {
                leaving.set(id, begins_to_evict(old, &new));
                cluster.put_node(old.clone());
            }
            None => cluster.remove_node(id),
        }
        steps.push(Step::PutNode(Box::new(new)));
    }
    steps.push(Step::MarkLeaving(leaving));
    steps
}

fn rewind_devices(before: &Cluster, cluster: &mut Cluster) -> Option<Step> {
    let new = Arc::clone(&cluster.devices);
    (!new.all.is_empty() || !before.devices.all.is_empty()).then(|| {
        cluster.put_devices(Arc::clone(&before.devices));
        Step::PutDevices(new)
    })
}

fn rewind_workloads(before: &Cluster, cluster: &mut Cluster, caveats: &mut Caveats) -> Vec<Step> {
    let mut changed = Vec::new();
    for (id, new) in cluster.workloads() {
        let wanted = cluster.replicas_of(new);
        let old = match before.find_workload(new.kind, &new.meta.namespace, &new.meta.name).map(|old| &before[old]) {
            None => Workload { replicas: Some(0), is_over: true, ..new.clone() },
            Some(old) => {
                let had = before.replicas_of(old);
                if wanted < had && !new.is_daemon() && new.kind != Kind::CronJob {
                    caveats.add_about("which pods a lower replica count removes is not forecast for", new.as_ref());
                }
                if old.template == new.template && had >= wanted {
                    continue;
                }
                Workload { template: old.template.clone(), replicas: Some(had.min(wanted)), ..new.clone() }
            }
        };
        changed.push((id, old, wanted));
    }
    let step = |(id, old, wanted)| {
        Step::PutWorkload(id, Box::new(Workload { replicas: Some(wanted), ..cluster.update_workload(id, old) }))
    };
    changed.into_iter().map(step).collect()
}

fn is_applied(before: &Cluster, rule: &DeviceTaintRule) -> bool {
    let old = find(&before.objects().device_taint_rules, |it| &it.meta, "", &rule.meta.name);
    rule.taint.is_some() && old.is_none_or(|old| old.meta.origin != rule.meta.origin)
}

/// Pools and admission leave running pods alone, so what they do to workloads shows only when those next make a pod.
fn stranded<'a>(before: &Cluster, after: &'a Cluster, caveats: &mut Caveats) -> Vec<(ObjectRef<'a>, String)> {
    let mut stranded = Vec::new();
    let mut quotas = <[QuotaUsage; 2]>::default();
    let heads = after.families().iter().filter_map(|family| Some((&after[family.head?], &family.pods)));
    for (workload, pods) in heads.filter(|(it, _)| !it.is_over) {
        if workload.is_daemon() {
            let shut_out = after.pool_nodes().filter_map(|it| Some((it.pool, after.shuts_out(it, workload)?)));
            for (pool, _) in shut_out.filter(|(_, it)| it.is_outsider && !it.lacks_toleration) {
                let doubt = match pool.is_enforced {
                    true => format!("{REFUSED_DAEMON}; dedicated pool {} refuses those of", pool.name()),
                    false => format!("with mode: Enforce, dedicated pool {} would be closed to", pool.name()),
                };
                caveats.add_about(doubt, workload.as_ref());
            }
            continue;
        }
        let [old, new] = [before, after].map(|cluster| cluster.admit_replica(workload, &mut Caveats::default()));
        let running = pods.iter().map(|&pod| &after[pod]).find(|pod| pod.is_active() && pod.node.is_some());
        let [was_refused, refused] = [(before, &old, 0), (after, &new, 1)].map(|(cluster, admitted, place)| {
            let running = running.and_then(|pod| cluster.find_pod(&pod.meta.namespace, &pod.meta.name));
            let over_quota =
                || Some(quotas[place].check_replacement(cluster, running?, &admitted.spec).err()?.to_string());
            admitted.refusal.clone().or_else(over_quota)
        });
        if let Some(why) = refused.filter(|_| was_refused.is_none()) {
            stranded.push((workload.as_ref(), why));
        } else if new.spec.choice != old.spec.choice && after.fleet.selected_by(&new.spec).is_empty() {
            let homes = policy::names(&after.member_pools(&workload.meta.namespace));
            stranded
                .push((workload.as_ref(), format!("it must run on dedicated pool {homes}, and selects no node there")));
        } else if new.spec.choice != old.spec.choice {
            caveats.add_about("running pods stay, and the webhook would steer the next pods of", workload.as_ref());
        }
    }
    stranded.sort();
    stranded
}

fn changed_nodes(before: &Cluster, after: &Cluster) -> NodeSet {
    let is_same = |old: &Node, new: &Node| {
        (&old.labels, &old.taints, old.unschedulable) == (&new.labels, &new.taints, new.unschedulable)
    };
    after.fleet.filter(|new| !before.fleet.find(new.name()).is_some_and(|old| is_same(&before.fleet[old], new)))
}

//! The nodes that Karpenter replaces when their pool changes (`pkg/controllers/nodeclaim/disruption/drift.go`).

use std::collections::BTreeSet;

use super::Pools;
use super::copies::successor_of;
use super::karpenter::value_passing;
use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::taint::Taint;
use crate::api::time::Time;
use crate::api::{KeepMark, Node, NodePool, Pod};
use crate::kube::disruption::{Verdict, judge, status_of};
use crate::kube::scheduler::first_fit;
use crate::state::{Cluster, NodeId, NodeSet, PodId};

/// The nodes that drift from `old` to `new`, each with its successor, or else with what holds it where it is.
pub(crate) fn drifted_nodes(
    cluster: &mut Cluster,
    old: &NodePool,
    new: &NodePool,
    now: Time,
) -> Vec<(NodeId, Result<Node, String>)> {
    let is_template_changed = has_other_template(old, new);
    let has_drifted = |node: &Node| {
        let is_excluded =
            new.requirements.iter().any(|test| !old.requirements.contains(test) && !test.matches(&node.labels));
        new.has(node) && (is_template_changed || is_excluded)
    };
    let drifted = cluster.fleet.filter(has_drifted);
    let (staying, pools) = (cluster.fleet.all().without(&drifted), Pools::of(cluster, now));
    let fate = |id: NodeId| {
        let hold = hold_on_drifted(cluster, id, new).or_else(|| without_place(cluster, id, &staying, &pools));
        (id, hold.map_or_else(|| Ok(successor_in(cluster, id, old, new)), Err))
    };
    drifted.iter().map(fate).collect()
}

fn has_other_template(old: &NodePool, new: &NodePool) -> bool {
    let differ = |old: &[Taint], new: &[Taint]| BTreeSet::from_iter(old) != BTreeSet::from_iter(new);
    (&old.labels, &old.lifetimes) != (&new.labels, &new.lifetimes)
        || differ(&old.taints, &new.taints)
        || differ(&old.startup_taints, &new.startup_taints)
        || old.node_class.as_ref().is_some_and(|class| new.node_class.as_ref() != Some(class))
}

/// Karpenter begins only once it has found a place for every pod: on a node that stays, or on one that it can launch.
fn without_place(cluster: &mut Cluster, node: NodeId, staying: &NodeSet, pools: &Pools) -> Option<String> {
    let cluster = &mut *cluster.checkpoint();
    let mut pods = cluster.pods_on(node).to_vec();
    pods.retain(|&pod| cluster[pod].is_active() && cluster[pod].own_node().is_none());
    pods.iter().for_each(|&pod| cluster.set_pod_presence(pod, false));
    pods.into_iter().filter(|&pod| first_fit(cluster, pod, staying).is_err()).find_map(|pod| {
        let refusals = pools.bringing_node_for(cluster, pod).err()?;
        Some(format!("no node would take {}: {refusals}", cluster.family_name(pod)))
    })
}

/// It is taken to be as large as the old node.
fn successor_in(cluster: &Cluster, id: NodeId, old: &NodePool, new: &NodePool) -> Node {
    let copy = successor_of(cluster, id, "new");
    let unmet = new.requirements.iter().filter(|test| !test.matches(&copy.labels));
    let chosen = Vec::from_iter(unmet.map(|test| (test.key.as_str(), value_passing(&test.key, &[test]).flatten())));
    let kept = copy
        .labels
        .iter()
        .filter(|(key, _)| old.labels.get(key).is_none() && chosen.iter().all(|(other, _)| other != key));
    let labels =
        kept.chain(chosen.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?)))).chain(new.labels.iter());
    Node { labels: Shared::new(labels.collect()), taints: new.taints.iter().cloned().map(Into::into).collect(), ..copy }
}

/// What keeps Karpenter from beginning with the node. With a `terminationGracePeriod` it goes ahead in spite of pods' marks and PDBs.
pub(crate) fn hold_on_drifted(cluster: &Cluster, node: NodeId, pool: &NodePool) -> Option<String> {
    let by_pod = |&id: &PodId| {
        let (pod, workload) = (&cluster[id], cluster.family_name(id));
        let budgets = cluster
            .budgets_of(id)
            .into_iter()
            .map(|it| (&cluster[it], status_of(cluster, it, &mut Caveats::default())));
        if asks_to_stay(pod, Some(pool)) {
            return Some(format!("a pod of {workload} has do-not-disrupt"));
        }
        let is_refused = pod.own_node().is_none()
            && !has_grace_period(pool)
            && judge(pod, &Vec::from_iter(budgets)) != Verdict::Allowed;
        is_refused.then(|| format!("a PDB allows no eviction of {workload}"))
    };
    if pool.disruption.allowed("Drifted", 1) == 0 {
        Some("the pool's disruption budget allows none".to_owned())
    } else if cluster.fleet[node].marks.do_not_disrupt == Some(true) {
        Some("the node has do-not-disrupt".to_owned())
    } else {
        cluster.pods_on(node).iter().filter(|&&pod| cluster[pod].is_active()).find_map(by_pod)
    }
}

/// Whether Karpenter waits for the pod to end by itself.
pub(crate) fn asks_to_stay(pod: &Pod, pool: Option<&NodePool>) -> bool {
    pod.keep_mark.is_some_and(|mark| mark != KeepMark::NotSafeToEvict) && !pool.is_some_and(has_grace_period)
}

fn has_grace_period(pool: &NodePool) -> bool {
    let [_, grace_period] = &pool.lifetimes;
    grace_period.is_some()
}

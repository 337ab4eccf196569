//! The nodes that Karpenter replaces when their pool changes (`pkg/controllers/nodeclaim/disruption/drift.go`).

use super::copies::successor_of;
use super::karpenter::value_passing;
use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::{KeepMark, Node, NodePool};
use crate::kube::disruption::{Verdict, judge, status_of};
use crate::kube::scheduler::{obstacles_at, open_to};
use crate::state::{Cluster, NodeId, NodeSet, PodId};

/// The nodes that drift from `old` to `new`, each with its successor, or else with what holds it where it is.
pub(crate) fn drifted_nodes(cluster: &Cluster, old: &NodePool, new: &NodePool) -> Vec<(NodeId, Result<Node, String>)> {
    let has_drifted = |node: &Node| {
        let is_excluded =
            new.requirements.iter().any(|test| !old.requirements.contains(test) && !test.matches(&node.labels));
        new.has(node) && (has_other_template(old, new) || is_excluded)
    };
    let drifted = cluster.fleet.filter(has_drifted);
    let is_frozen = new.disruption.allowed("Drifted", drifted.len()) == 0;
    let fate = |id: NodeId| {
        let successor = successor_in(cluster, id, old, new);
        let mut pods = cluster.pods_on(id).iter().copied().filter(|&pod| cluster[pod].is_active());
        match pods.find_map(|pod| hold_by(cluster, pod, &successor, &drifted, new)) {
            _ if is_frozen => Err("the pool's disruption budget allows none".to_owned()),
            _ if cluster.fleet[id].marks.do_not_disrupt == Some(true) => Err("they have do-not-disrupt".to_owned()),
            hold => hold.map_or(Ok(successor), Err),
        }
    };
    drifted.iter().map(|id| (id, fate(id))).collect()
}

/// A manifest that leaves a lifetime out gets the default, which the stored pool most likely has too.
fn has_other_template(old: &NodePool, new: &NodePool) -> bool {
    let differ = |(old, new): (&Option<_>, &Option<_>)| old.is_some() && new.is_some() && old != new;
    (&old.labels, &old.taints, &old.startup_taints) != (&new.labels, &new.taints, &new.startup_taints)
        || old.node_class.as_ref().is_some_and(|class| new.node_class.as_ref() != Some(class))
        || old.lifetimes.iter().zip(&new.lifetimes).any(differ)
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

/// With a `terminationGracePeriod`, Karpenter goes ahead in spite of marks and PDBs.
fn hold_by(cluster: &Cluster, id: PodId, successor: &Node, drifted: &NodeSet, pool: &NodePool) -> Option<String> {
    let (pod, workload) = (&cluster[id], cluster.family_name(id));
    let budgets = Vec::from_iter(
        cluster.budgets_of(id).into_iter().map(|it| (&cluster[it], status_of(cluster, it, &mut Caveats::default()))),
    );
    let [_, grace_period] = &pool.lifetimes;
    if grace_period.is_none() && pod.keep_mark.is_some_and(|mark| mark != KeepMark::NotSafeToEvict) {
        return Some(format!("a pod of {workload} has do-not-disrupt"));
    } else if pod.own_node().is_some() {
        return None;
    } else if grace_period.is_none() && judge(pod, &budgets) != Verdict::Allowed {
        return Some(format!("a PDB allows no eviction of {workload}"));
    }
    let fits = obstacles_at(successor, &pod.spec).is_empty() || !open_to(&cluster.fleet, &pod.spec).is_within(drifted);
    (!fits).then(|| format!("no new node would take {workload}"))
}

//! The default scores (`pkg/scheduler/framework/plugins`), but for `ImageLocality`.

use super::candidate::Candidate;
use crate::api::labels::{Selector, Test};
use crate::api::taint::Effect;
use crate::api::{Kind, Spread};
use crate::state::{Cluster, Counting, CountsId, Namespaces, NodeId, NodeResources, NodeSet, PodIndex, PodQuery};

const MOST: i64 = 100;
const HOSTNAME: &str = "kubernetes.io/hostname";
/// The spread of a pod that has no constraints of its own.
const DEFAULT_SKEWS: [(&str, u32); 2] = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];

/// `NodeResourcesFit` with `LeastAllocated`, and `NodeResourcesBalancedAllocation`.
pub(super) fn by_resources(
    cluster: &Cluster,
    resources: &mut NodeResources,
    pod: &Candidate<'_>,
    nodes: &[NodeId],
) -> Vec<i64> {
    let shares_taken = resources.shares_taken(&cluster.fleet, pod.spec());
    let is_best_effort = pod.spec().resources.is_best_effort();
    let score = |&node: &NodeId| {
        let [with_defaults, [cpu, memory]] = shares_taken(node);
        let free = with_defaults.map(|taken| points(1.0 - taken));
        (free[0] + free[1]) / 2 + if is_best_effort { 0 } else { points(1.0 - (cpu - memory).abs() / 2.0) }
    };
    nodes.iter().map(score).collect()
}

fn points(share: f64) -> i64 {
    (share * MOST as f64) as i64
}

/// Adds the scores that compare the nodes with each other, each with its weight.
pub(super) fn add_preferences(
    cluster: &Cluster,
    index: &mut PodIndex,
    pod: &Candidate<'_>,
    nodes: &[NodeId],
    totals: &mut [i64],
) {
    let weighted = [
        (3, taint_toleration(cluster, pod, nodes)),
        (2, node_affinity(cluster, pod, nodes)),
        (2, topology_spread(cluster, index, pod, nodes)),
        (2, pod_affinity(cluster, index, pod, nodes)),
    ];
    for (weight, scores) in weighted {
        totals.iter_mut().zip(scores).for_each(|(total, score)| *total += weight * score);
    }
}

fn of_highest(raw: Vec<i64>) -> Vec<i64> {
    let highest = raw.iter().copied().max().unwrap_or(0).max(1);
    raw.into_iter().map(|score| MOST * score / highest).collect()
}

fn taint_toleration(cluster: &Cluster, pod: &Candidate<'_>, nodes: &[NodeId]) -> Vec<i64> {
    let untolerated = |&node: &NodeId| {
        let soft = cluster.fleet[node].taints().filter(|taint| taint.effect == Effect::PreferNoSchedule);
        soft.filter(|taint| !pod.spec().tolerations.tolerate(taint)).count() as i64
    };
    of_highest(nodes.iter().map(untolerated).collect()).into_iter().map(|score| MOST - score).collect()
}

fn node_affinity(cluster: &Cluster, pod: &Candidate<'_>, nodes: &[NodeId]) -> Vec<i64> {
    let mut raw = vec![0; nodes.len()];
    for (weight, term) in &pod.spec().choice.preferred {
        let matching = cluster.fleet.matching_any([term]);
        raw.iter_mut()
            .zip(nodes)
            .filter(|(_, node)| matching.contains(**node))
            .for_each(|(sum, _)| *sum += i64::from(*weight));
    }
    of_highest(raw)
}

fn topology_spread(cluster: &Cluster, index: &mut PodIndex, pod: &Candidate<'_>, nodes: &[NodeId]) -> Vec<i64> {
    let (fleet, spec) = (&cluster.fleet, pod.spec());
    let defaults = default_spread(cluster, pod);
    // Only with constraints of the pod's own must a node have every label.
    let labelled =
        spec.topology.soft_spread.iter().fold(fleet.all(), |set, it| set.within(&fleet.domains(&it.key).labelled));
    let scored = fleet.set_of(nodes.iter().copied()).within(&labelled);
    let mut raw = vec![0.0; nodes.len()];
    for constraint in spec.topology.soft_spread.iter().chain(&defaults) {
        let domains = fleet.domains(&constraint.key);
        let weight = ((domains.count_meeting(&scored) + 2) as f64).ln();
        let pods = spread_counts(cluster, index, pod, constraint, &labelled, nodes);
        for ((sum, &node), pods) in raw.iter_mut().zip(nodes).zip(pods) {
            if domains.labelled.contains(node) {
                *sum += f64::from(pods) * weight + f64::from(constraint.max_skew) - 1.0;
            }
        }
    }
    let raw = Vec::from_iter(
        raw.into_iter().zip(nodes).map(|(sum, &node)| scored.contains(node).then(|| sum.round() as i64)),
    );
    let (least, most) =
        (raw.iter().flatten().min().copied().unwrap_or(0), raw.iter().flatten().max().copied().unwrap_or(0));
    raw.into_iter()
        .map(|raw| raw.map_or(0, |raw| if most == 0 { MOST } else { MOST * (most + least - raw) / most }))
        .collect()
}

fn spread_counts(
    cluster: &Cluster,
    index: &mut PodIndex,
    pod: &Candidate<'_>,
    constraint: &Spread,
    labelled: &NodeSet,
    nodes: &[NodeId],
) -> Vec<u32> {
    let selector =
        constraint.selector.as_ref().map(|it| it.with_own_values(Test::In, &constraint.match_keys, &pod.labels));
    let Some(selector) = selector.filter(|it| !it.is_empty()) else { return vec![0; nodes.len()] };
    let counts = cluster.count_matching(index, &PodQuery { namespaces: Namespaces::only(pod.namespace), selector });
    let eligible =
        Counting::RunningOn(super::topology::eligible(&cluster.fleet, pod.spec(), constraint, labelled.clone()));
    index[counts].around_each(cluster.fleet.domains(&constraint.key), eligible, nodes)
}

/// The labels of its owner's template stand for the selectors of that owner and of its Services.
fn default_spread(cluster: &Cluster, pod: &Candidate<'_>) -> Vec<Spread> {
    let topology = &pod.spec().topology;
    let is_spread =
        |kind| matches!(kind, Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet);
    let owner = pod.maker.map(|maker| &cluster[maker]).filter(|owner| is_spread(owner.kind));
    let Some(owner) = owner.filter(|_| topology.spread.is_empty() && topology.soft_spread.is_empty()) else {
        return Vec::new();
    };
    let constraint = |(key, max_skew): (&str, u32)| Spread {
        selector: Some(Selector::from_iter(owner.template.labels.requirements())),
        match_keys: Box::default(),
        key: key.into(),
        max_skew,
        min_domains: 1,
        honours_affinity: true,
        honours_taints: false,
    };
    DEFAULT_SKEWS.map(constraint).into()
}

fn pod_affinity(cluster: &Cluster, index: &mut PodIndex, pod: &Candidate<'_>, nodes: &[NodeId]) -> Vec<i64> {
    let bound =
        || cluster.pods().filter(|(_, pod)| pod.takes_room()).filter_map(|(id, pod)| Some((cluster.node_of(id)?, pod)));
    let mut terms: Vec<(_, _, CountsId)> = index.preferences_about(pod.namespace, &pod.labels, bound);
    for own in &pod.spec().topology.preferences {
        if let Some(query) = index.query_of(&own.term, pod.namespace, &pod.labels) {
            terms.push((own.term.key.clone(), own.weight, cluster.count_matching(index, &query)));
        }
    }
    let mut raw = vec![0; nodes.len()];
    for (key, weight, counts) in terms {
        let around = index[counts].around_each(cluster.fleet.domains(&key), Counting::All, nodes);
        raw.iter_mut().zip(around).for_each(|(sum, pods)| *sum += i64::from(weight) * i64::from(pods));
    }
    let least = raw.iter().copied().min().unwrap_or(0);
    of_highest(raw.into_iter().map(|sum| sum - least).collect())
}

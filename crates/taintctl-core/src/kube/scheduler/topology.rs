//! The filters that look at other pods: `PodTopologySpread` and `InterPodAffinity`.

use super::candidate::Candidate;
use super::obstacle::{Exclusion, Obstacle};
use crate::api::labels::Test;
use crate::api::{PodSpec, PodTerm, Spread};
use crate::state::{Cluster, Counting, CountsId, Fleet, Namespaces, NodeSet, PodIndex, PodQuery};

pub(super) fn exclusions(cluster: &Cluster, index: &mut PodIndex, pod: &Candidate<'_>) -> Vec<Exclusion> {
    let fleet = &cluster.fleet;
    let mut exclusions = spread(cluster, index, pod);
    exclusions.extend(affinity(cluster, index, pod));
    for term in &pod.spec().topology.anti_affinity {
        let Some(query) = index.query_of(term, pod.namespace, &pod.labels) else { continue };
        let counts = cluster.count_matching(index, &query);
        let nodes = around(fleet, index, counts, &term.key);
        exclusions.push(Exclusion {
            obstacle: Obstacle::AvoidsNeighbour(term.key.clone()),
            nodes,
            depends_on: Some(counts),
        });
    }
    for (key, counts) in index.terms_against(pod.namespace, &pod.labels) {
        let nodes = around(fleet, index, counts, &key);
        exclusions.push(Exclusion { obstacle: Obstacle::AvoidedByNeighbour(key), nodes, depends_on: Some(counts) });
    }
    exclusions
}

/// Every node that shares the label `key` with the node of a counted pod.
fn around(fleet: &Fleet, index: &mut PodIndex, counts: CountsId, key: &str) -> NodeSet {
    index[counts].by_domain(fleet.domains(key), Counting::All, |domains| domains.above(0))
}

fn affinity(cluster: &Cluster, index: &mut PodIndex, pod: &Candidate<'_>) -> Vec<Exclusion> {
    let fleet = &cluster.fleet;
    let terms = &pod.spec().topology.affinity;
    // Only a pod that matches all the terms at once is a companion.
    let queries: Option<Vec<_>> = terms.iter().map(|term| index.query_of(term, pod.namespace, &pod.labels)).collect();
    let query = queries.and_then(|queries| queries.into_iter().reduce(PodQuery::and));
    let matches_itself = query.as_ref().is_some_and(|query| query.matches(pod.namespace, &pod.labels));
    let companions = query.map(|query| cluster.count_matching(index, &query));
    let reached_by = |term: &PodTerm| companions.map(|it| around(fleet, index, it, &term.key)).unwrap_or_default();
    let reached: Vec<_> = terms.iter().map(reached_by).collect();
    // Pods that want to be together could otherwise never begin.
    let is_first = matches_itself && reached.iter().all(NodeSet::is_empty);
    let exclusion = |(term, reached): (&PodTerm, NodeSet)| {
        let allowed = if is_first { fleet.domains(&term.key).labelled.clone() } else { reached };
        let obstacle = Obstacle::NoCompanion(term.key.clone());
        Exclusion { obstacle, nodes: fleet.all_but(&allowed), depends_on: companions }
    };
    terms.iter().zip(reached).map(exclusion).collect()
}

fn spread(cluster: &Cluster, index: &mut PodIndex, pod: &Candidate<'_>) -> Vec<Exclusion> {
    let fleet = &cluster.fleet;
    let spec = pod.spec();
    let constraints = &spec.topology.spread;
    let mut exclusions = Vec::new();
    for constraint in constraints {
        let labelled = constraints.iter().fold(fleet.all(), |set, each| set.within(&fleet.domains(&each.key).labelled));
        let eligible = eligible(fleet, spec, constraint, labelled);
        let unlabelled = fleet.all_but(&fleet.domains(&constraint.key).labelled);
        exclusions.push(Exclusion::new(Obstacle::SpreadLabelMissing(constraint.key.clone()), unlabelled));
        exclusions.extend(too_skewed(cluster, index, pod, constraint, eligible));
    }
    exclusions
}

/// Those of `nodes` whose pods the constraint counts.
pub(super) fn eligible(fleet: &Fleet, spec: &PodSpec, constraint: &Spread, mut nodes: NodeSet) -> NodeSet {
    if constraint.honours_affinity {
        nodes = nodes.within(&fleet.chosen_by(&spec.choice));
    }
    if constraint.honours_taints {
        nodes = nodes.within(&fleet.tolerated_by(&spec.tolerations));
    }
    nodes
}

fn too_skewed(
    cluster: &Cluster,
    index: &mut PodIndex,
    pod: &Candidate<'_>,
    constraint: &Spread,
    eligible: NodeSet,
) -> Option<Exclusion> {
    // Neither a null selector nor an empty one counts any pod.
    let selector = constraint.selector.as_ref()?.with_own_values(Test::In, &constraint.match_keys, &pod.labels);
    if selector.is_empty() {
        return None;
    }
    let itself = u32::from(selector.matches(&pod.labels));
    let counts = cluster.count_matching(index, &PodQuery { namespaces: Namespaces::only(pod.namespace), selector });

    let domains = cluster.fleet.domains(&constraint.key);
    let eligible_domains = domains.count_meeting(&eligible);
    let nodes = index[counts].by_domain(domains, Counting::RunningOn(eligible), |counted| {
        let all_have_pods =
            eligible_domains == counted.domains_with_pods() && eligible_domains >= constraint.min_domains as usize;
        let least = if all_have_pods { counted.fewest().unwrap_or(0) } else { 0 };
        counted.above(least.saturating_add(constraint.max_skew).saturating_sub(itself))
    });
    let obstacle = Obstacle::TooSkewed { key: constraint.key.clone(), max_skew: constraint.max_skew };
    Some(Exclusion { obstacle, nodes, depends_on: Some(counts) })
}

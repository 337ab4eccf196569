//! The filters that look at other pods: topology spread, and inter-pod affinity and anti-affinity.

use hashbrown::HashMap;

use super::census::{Census, Query};
use super::{Exclusion, Obstacle, Occupant};
use crate::api::Spread;
use crate::api::labels::Test;
use crate::state::{Fleet, NodeId, NodeSet};

pub(super) fn exclusions(fleet: &Fleet, census: &mut Census, pod: Occupant<'_>) -> Vec<Exclusion> {
    let mut exclusions = spread(fleet, census, pod);
    exclusions.extend(affinity(fleet, census, pod));
    for term in &pod.spec.topology.anti_affinity {
        let Some(query) = census.query(term, pod) else { continue };
        let nodes = around(fleet, &term.key, census.find(query).map(|(node, _)| node));
        exclusions.push(Exclusion { obstacle: Obstacle::AvoidsNeighbour(term.key.clone()), nodes });
    }
    exclusions.extend(census.guards_against(pod).map(|guard| Exclusion {
        obstacle: Obstacle::AvoidedByNeighbour(guard.key.clone()),
        nodes: around(fleet, &guard.key, guard.nodes.keys().copied()),
    }));
    exclusions
}

/// Every node that shares the label `key` with one of `nodes`.
fn around(fleet: &Fleet, key: &str, nodes: impl Iterator<Item = NodeId>) -> NodeSet {
    let (domains, mut reached) = (fleet.domains(key), fleet.none());
    for node in nodes {
        if let Some(place) = domains.of(node).filter(|_| !reached.contains(node)) {
            domains.all[place].add_to(&mut reached);
        }
    }
    reached
}

fn affinity(fleet: &Fleet, census: &mut Census, pod: Occupant<'_>) -> Vec<Exclusion> {
    let terms = &pod.spec.topology.affinity;
    // Only a pod that matches all the terms at once is a companion.
    let queries: Option<Vec<_>> = terms.iter().map(|term| census.query(term, pod)).collect();
    let query = queries.and_then(|queries| queries.into_iter().reduce(Query::and));
    let matches_itself = query.as_ref().is_some_and(|query| query.matches(pod));
    let companions: Vec<_> = query.map_or_else(Vec::new, |query| census.find(query).map(|(node, _)| node).collect());
    let reached: Vec<_> = terms.iter().map(|term| around(fleet, &term.key, companions.iter().copied())).collect();
    // Pods that want to be together could otherwise never begin.
    let is_first = matches_itself && reached.iter().all(NodeSet::is_empty);
    let exclusion = |(term, reached): (&crate::api::PodTerm, NodeSet)| {
        let allowed = if is_first { fleet.domains(&term.key).labelled.clone() } else { reached };
        Exclusion { obstacle: Obstacle::NoCompanion(term.key.clone()), nodes: fleet.all_but(&allowed) }
    };
    terms.iter().zip(reached).map(exclusion).collect()
}

fn spread(fleet: &Fleet, census: &mut Census, pod: Occupant<'_>) -> Vec<Exclusion> {
    let constraints = &pod.spec.topology.spread;
    let mut exclusions = Vec::new();
    for constraint in constraints {
        let mut eligible =
            constraints.iter().fold(fleet.all(), |set, each| set.within(&fleet.domains(&each.key).labelled));
        if constraint.honours_affinity {
            eligible = eligible.within(&fleet.chosen_by(&pod.spec.choice));
        }
        if constraint.honours_taints {
            eligible = eligible.within(&fleet.tolerated_by(&pod.spec.tolerations));
        }
        let key = constraint.key.clone();
        let unlabelled = fleet.all_but(&fleet.domains(&key).labelled);
        let crowded = too_crowded(fleet, census, pod, constraint, &eligible);
        exclusions.push(Exclusion { obstacle: Obstacle::SpreadLabelMissing(key.clone()), nodes: unlabelled });
        exclusions
            .push(Exclusion { obstacle: Obstacle::TooSkewed { key, max_skew: constraint.max_skew }, nodes: crowded });
    }
    exclusions
}

fn too_crowded(
    fleet: &Fleet,
    census: &mut Census,
    pod: Occupant<'_>,
    constraint: &Spread,
    eligible: &NodeSet,
) -> NodeSet {
    let selector =
        constraint.selector.as_ref().map(|it| it.with_own_values(Test::In, &constraint.match_keys, pod.labels));
    // Neither a null selector nor an empty one counts any pod.
    let Some(selector) = selector.filter(|selector| !selector.is_empty()) else { return fleet.none() };
    let itself = u32::from(selector.matches(pod.labels));

    let domains = fleet.domains(&constraint.key);
    let mut counts: HashMap<usize, u32> = HashMap::new();
    for (node, count) in census.find(Query { namespaces: vec![(**pod.namespace).clone()], selector }) {
        if let Some(place) = domains.of(node).filter(|_| eligible.contains(node)) {
            *counts.entry(place).or_default() += count.all - count.terminating;
        }
    }
    // Counting on would change nothing: one domain more than those with pods makes the least count zero.
    let enough = (counts.len() + 1).max(constraint.min_domains as usize);
    let eligible_domains = domains.all.iter().filter(|domain| domain.meets(eligible)).take(enough).count();
    let all_have_pods = eligible_domains == counts.len() && eligible_domains >= constraint.min_domains as usize;
    let least = counts.values().copied().min().filter(|_| all_have_pods).unwrap_or(0);
    domains.union(counts.into_iter().filter(|(_, count)| count + itself - least > constraint.max_skew).map(|it| it.0))
}

//! Where the pods are, by namespace and labels, for the filters that look at other pods.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::Occupant;
use crate::Text;
use crate::api::PodTerm;
use crate::api::intern::{ByAddress, Shared};
use crate::api::labels::{Labels, Selector, Test};
use crate::state::{Cluster, NodeId};

/// The pods in some namespaces that a selector matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub(super) namespaces: Vec<Text>,
    pub(super) selector: Selector,
}

impl Query {
    pub(super) fn matches(&self, pod: Occupant<'_>) -> bool {
        self.namespaces.contains(pod.namespace) && self.selector.matches(pod.labels)
    }

    /// The pods that both queries match.
    pub(super) fn and(mut self, other: Self) -> Self {
        self.namespaces.retain(|namespace| other.namespaces.contains(namespace));
        Self { selector: self.selector.0.into_iter().chain(other.selector.0).collect(), ..self }
    }
}

/// How many pods of one group are on one node.
#[derive(Clone, Copy, Default)]
pub(super) struct Headcount {
    pub(super) all: u32,
    pub(super) terminating: u32,
}

/// Pods with the same namespace and labels.
struct Group {
    labels: Shared<Labels>,
    /// Sorted. Most groups have a handful of pods, for which a tree would be mostly empty space.
    nodes: Vec<(NodeId, Headcount)>,
}

/// One anti-affinity term, with the nodes of the pods that have it.
pub(super) struct Guard {
    selector: Selector,
    pub(super) key: Text,
    pub(super) nodes: BTreeMap<NodeId, u32>,
}

#[derive(Default)]
struct Answer {
    /// Groups from here on were added after the query was last answered.
    seen: usize,
    groups: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Census {
    namespaces: Vec<(Text, Labels)>,
    groups: Vec<Group>,
    group_ids: HashMap<(ByAddress<Text>, ByAddress<Labels>), usize>,
    groups_in: HashMap<Text, Vec<usize>>,
    answers: HashMap<Query, Answer>,
    guards: Vec<Guard>,
    guard_ids: HashMap<(Query, Text), usize>,
    guards_over: HashMap<Text, Vec<usize>>,
}

impl Census {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let (objects, none) = (cluster.objects(), Labels::default());
        let mut namespaces = BTreeMap::new();
        let in_use = objects.pods.iter().map(|it| &it.meta).chain(objects.workloads.iter().map(|it| &it.meta));
        namespaces.extend(in_use.map(|meta| (meta.namespace.as_str(), &none)));
        namespaces.extend(objects.namespaces.iter().map(|it| (&*it.meta.name, &it.labels)));
        let named =
            |(name, labels): (&str, &Labels)| (name.into(), labels.with([("kubernetes.io/metadata.name", name)]));
        Self { namespaces: namespaces.into_iter().map(named).collect(), ..Self::default() }
    }

    /// What `term` means for the pod that has it. `None` if it can match no pod.
    pub(super) fn query(&self, term: &PodTerm, owner: Occupant<'_>) -> Option<Query> {
        let selector = (term.selector.as_ref()?)
            .with_own_values(Test::In, &term.match_keys, owner.labels)
            .with_own_values(Test::NotIn, &term.mismatch_keys, owner.labels);
        let mut namespaces = term.namespaces.to_vec();
        match &term.namespace_selector {
            Some(chooser) => {
                let chosen = self.namespaces.iter().filter(|(_, labels)| chooser.matches(labels));
                namespaces.extend(chosen.map(|(name, _)| name.clone()));
            }
            None if namespaces.is_empty() => namespaces.push((**owner.namespace).clone()),
            None => {}
        }
        namespaces.sort();
        namespaces.dedup();
        Some(Query { namespaces, selector })
    }

    /// The nodes with pods that match. A node may come more than once.
    pub(super) fn find(&mut self, query: Query) -> impl Iterator<Item = (NodeId, Headcount)> {
        let mut entry = match self.answers.entry(query) {
            hashbrown::hash_map::Entry::Occupied(entry) => entry,
            hashbrown::hash_map::Entry::Vacant(entry) => entry.insert_entry(Answer::default()),
        };
        let (query, seen) = (entry.key(), entry.get().seen);
        let in_scope = query.namespaces.iter().filter_map(|namespace| self.groups_in.get(namespace));
        let unseen = in_scope.flat_map(|ids| &ids[ids.partition_point(|&id| id < seen)..]);
        let found: Vec<_> = unseen.copied().filter(|&id| query.selector.matches(&self.groups[id].labels)).collect();
        entry.get_mut().seen = self.groups.len();
        let answer = entry.into_mut();
        answer.groups.extend(found);
        answer.groups.iter().flat_map(|&id| &self.groups[id].nodes).copied()
    }

    /// The anti-affinity terms of other pods that match this one.
    pub(super) fn guards_against(&self, pod: Occupant<'_>) -> impl Iterator<Item = &Guard> {
        let in_scope = self.guards_over.get(pod.namespace.as_str()).into_iter().flatten();
        in_scope.map(|&id| &self.guards[id]).filter(move |guard| guard.selector.matches(pod.labels))
    }

    pub(super) fn add(&mut self, node: NodeId, pod: Occupant<'_>) {
        self.count(node, pod, |count| count.all += 1);
        for id in self.guards_of(pod) {
            *self.guards[id].nodes.entry(node).or_default() += 1;
        }
    }

    pub(super) fn mark_terminating(&mut self, node: NodeId, pod: Occupant<'_>) {
        self.count(node, pod, |count| count.terminating += 1);
    }

    /// Takes away a pod that was marked terminating.
    pub(super) fn remove(&mut self, node: NodeId, pod: Occupant<'_>) {
        self.count(node, pod, |count| *count = Headcount { all: count.all - 1, terminating: count.terminating - 1 });
        for id in self.guards_of(pod) {
            let nodes = &mut self.guards[id].nodes;
            match nodes.get_mut(&node) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(nodes.remove(&node)),
            }
        }
    }

    fn count(&mut self, node: NodeId, pod: Occupant<'_>, change: fn(&mut Headcount)) {
        let id = *self.group_ids.entry((pod.namespace.by_address(), pod.labels.by_address())).or_insert_with(|| {
            self.groups_in.entry((**pod.namespace).clone()).or_default().push(self.groups.len());
            self.groups.push(Group { labels: pod.labels.clone(), nodes: Vec::with_capacity(1) });
            self.groups.len() - 1
        });
        let nodes = &mut self.groups[id].nodes;
        let place = nodes.binary_search_by_key(&node, |&(known, _)| known).unwrap_or_else(|place| {
            nodes.insert(place, (node, Headcount::default()));
            place
        });
        change(&mut nodes[place].1);
        if nodes[place].1.all == 0 {
            nodes.remove(place);
        }
    }

    fn guards_of(&mut self, pod: Occupant<'_>) -> Vec<usize> {
        let guard_for = |term: &PodTerm| {
            let query = self.query(term, pod)?;
            Some(*self.guard_ids.entry((query, term.key.clone())).or_insert_with_key(|(query, key)| {
                for namespace in &query.namespaces {
                    self.guards_over.entry(namespace.clone()).or_default().push(self.guards.len());
                }
                self.guards.push(Guard { selector: query.selector.clone(), key: key.clone(), nodes: BTreeMap::new() });
                self.guards.len() - 1
            }))
        };
        pod.spec.topology.anti_affinity.iter().filter_map(guard_for).collect()
    }
}

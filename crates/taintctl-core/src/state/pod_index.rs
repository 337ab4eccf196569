//! Where the pods are that bear on other pods' placement. It follows every change to the cluster.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use hashbrown::HashMap;

use super::ids::{CountsId, NodeId};
use super::inventory::Inventory;
use super::pod_counts::PodCounts;
use super::pod_query::{Namespaces, PodQuery, QueryIndex};
use crate::Text;
use crate::api::labels::{Labels, Selector, Test};
use crate::api::{Pod, PodTerm};

/// One affinity or anti-affinity term, which all the replicas of a workload have.
#[derive(Clone, PartialEq, Eq, Hash)]
struct AffinityTerm {
    query: PodQuery,
    topology_key: Text,
}

/// Keys that each have their counts, found by key and by the pods that their queries match.
struct Registry<K> {
    entries: Vec<(K, CountsId)>,
    places: HashMap<K, usize>,
    by_pod: QueryIndex<usize>,
}

impl<K: Clone + Eq + std::hash::Hash> Registry<K> {
    fn new() -> Self {
        Self { entries: Vec::new(), places: HashMap::new(), by_pod: QueryIndex::default() }
    }

    fn get(&self, key: &K) -> Option<CountsId> {
        self.places.get(key).map(|&place| self.entries[place].1)
    }

    fn insert(&mut self, key: &K, query: &PodQuery, counts: CountsId) {
        self.by_pod.insert(query, self.entries.len());
        self.places.insert(key.clone(), self.entries.len());
        self.entries.push((key.clone(), counts));
    }

    fn candidates(&self, namespace: &str, labels: &Labels) -> impl Iterator<Item = &(K, CountsId)> {
        self.by_pod.candidates(namespace, labels).into_iter().map(|place| &self.entries[place])
    }
}

pub(crate) struct PodIndex {
    namespaces: Vec<(Text, Labels)>,
    selected_namespaces: HashMap<Selector, Vec<Text>>,
    counts: Vec<PodCounts>,
    /// Counts the pods that each query matches.
    queries: Registry<PodQuery>,
    /// Counts the pods that have each required anti-affinity term.
    terms: Registry<AffinityTerm>,
    /// The same for the terms that bear on scores, each with its weight. `None` until a score needs them.
    preferences: Option<Registry<(AffinityTerm, i32)>>,
    /// Counts the users of each ReadWriteOncePod claim, by namespace and name.
    claims: HashMap<(Text, Text), CountsId>,
    changed: Vec<CountsId>,
}

impl PodIndex {
    pub(super) fn new(objects: &Inventory) -> Self {
        let unlabelled = Labels::default();
        let in_use = objects.pods.iter().map(|it| &it.meta).chain(objects.workloads.iter().map(|it| &it.meta));
        let mut namespaces = BTreeMap::new();
        namespaces.extend(in_use.map(|meta| (meta.namespace.as_str(), &unlabelled)));
        namespaces.extend(objects.namespaces.iter().map(|it| (&*it.meta.name, &it.labels)));
        let named =
            |(name, labels): (&str, &Labels)| (name.into(), labels.with([("kubernetes.io/metadata.name", name)]));
        let mut index = Self {
            namespaces: namespaces.into_iter().map(named).collect(),
            selected_namespaces: HashMap::new(),
            counts: Vec::new(),
            queries: Registry::new(),
            terms: Registry::new(),
            preferences: None,
            claims: HashMap::new(),
            changed: Vec::new(),
        };
        for claim in objects.claims.iter().filter(|claim| claim.single_pod) {
            let counts = index.new_counts();
            index.claims.insert((claim.meta.namespace.as_str().into(), claim.meta.name.as_ref().into()), counts);
        }
        index
    }

    /// What `term` means for a pod with this namespace and labels. `None` if it can match no pod.
    pub(crate) fn query_of(&mut self, term: &PodTerm, namespace: &str, labels: &Labels) -> Option<PodQuery> {
        let selector = (term.selector.as_ref()?).with_own_values(Test::In, &term.match_keys, labels).with_own_values(
            Test::NotIn,
            &term.mismatch_keys,
            labels,
        );
        let mut names = term.namespaces.to_vec();
        match &term.namespace_selector {
            Some(every) if every.is_empty() => return Some(PodQuery { namespaces: Namespaces::All, selector }),
            Some(chooser) => {
                names.extend_from_slice(self.selected_namespaces.entry(chooser.clone()).or_insert_with(|| {
                    let chosen = self.namespaces.iter().filter(|(_, labels)| chooser.matches(labels));
                    chosen.map(|(name, _)| name.clone()).collect()
                }))
            }
            None if names.is_empty() => names.push(namespace.into()),
            None => {}
        }
        names.sort();
        names.dedup();
        Some(PodQuery { namespaces: Namespaces::Listed(names), selector })
    }

    /// The counts of the pods that `query` matches. `find` gives those that are on nodes now.
    pub(super) fn matching<'a>(&mut self, query: &PodQuery, find: impl FnOnce() -> Vec<(NodeId, &'a Pod)>) -> CountsId {
        self.queries.get(query).unwrap_or_else(|| {
            let counts = self.new_counts();
            let mut pods = find();
            pods.sort_unstable_by_key(|&(node, _)| node);
            pods.into_iter().for_each(|(node, pod)| self[counts].add(node, pod, 1));
            self.queries.insert(query, query, counts);
            counts
        })
    }

    /// The anti-affinity terms that match such a pod: each one's topology key, and the pods that have it.
    pub(crate) fn terms_against(&self, namespace: &str, labels: &Labels) -> Vec<(Text, CountsId)> {
        let matching =
            self.terms.candidates(namespace, labels).filter(|(term, _)| term.query.matches(namespace, labels));
        matching.map(|(term, counts)| (term.topology_key.clone(), *counts)).collect()
    }

    /// The weighted terms that match such a pod, with the pods that have each. `bound` gives the pods that are on nodes now.
    pub(crate) fn preferences_about<'a, P: Iterator<Item = (NodeId, &'a Pod)>>(
        &mut self,
        namespace: &str,
        labels: &Labels,
        bound: impl FnOnce() -> P,
    ) -> Vec<(Text, i32, CountsId)> {
        if self.preferences.is_none() {
            self.preferences = Some(Registry::new());
            bound().for_each(|(node, pod)| self.count_preferences(node, pod, 1));
        }
        let candidates = self.preferences.iter().flat_map(|registry| registry.candidates(namespace, labels));
        let matching = candidates.filter(|((term, _), _)| term.query.matches(namespace, labels));
        matching.map(|((term, weight), counts)| (term.topology_key.clone(), *weight, *counts)).collect()
    }

    /// A required affinity term weighs 1.
    fn count_preferences(&mut self, node: NodeId, pod: &Pod, by: i32) {
        let Some(mut registry) = self.preferences.take() else { return };
        let topology = &pod.spec.topology;
        let preferred = topology.preferences.iter().map(|it| (&it.term, it.weight));
        for (term, weight) in preferred.chain(topology.affinity.iter().map(|term| (term, 1))) {
            let Some(query) = self.query_of(term, &pod.meta.namespace, &pod.labels) else { continue };
            let key = (AffinityTerm { query, topology_key: term.key.clone() }, weight);
            let counts = registry.get(&key).unwrap_or_else(|| {
                let counts = self.new_counts();
                registry.insert(&key, &key.0.query, counts);
                counts
            });
            self[counts].add(node, pod, by);
        }
        self.preferences = Some(registry);
    }

    /// `None` unless the claim is ReadWriteOncePod.
    pub(crate) fn users_of(&self, namespace: &str, claim: &str) -> Option<CountsId> {
        self.claims.get(&(namespace.into(), claim.into())).copied()
    }

    /// The counts that have changed since this was last called.
    pub(crate) fn take_changed(&mut self) -> Vec<CountsId> {
        std::mem::take(&mut self.changed)
    }

    /// Those that the pod is in while it has a node.
    pub(crate) fn counts_of(&mut self, pod: &Pod) -> Vec<CountsId> {
        let namespace = pod.meta.namespace.as_str();
        let matching =
            self.queries.candidates(namespace, &pod.labels).filter(|(it, _)| it.matches(namespace, &pod.labels));
        let mut affected: Vec<_> = matching.map(|&(_, counts)| counts).collect();
        affected.extend(pod.extras().claims.iter().filter_map(|claim| self.users_of(namespace, claim)));
        affected.extend(pod.spec.topology.anti_affinity.iter().filter_map(|term| self.holders_of(term, pod)));
        affected
    }

    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(super) fn add(&mut self, node: NodeId, pod: &Pod, by: i32) {
        self.count_preferences(node, pod, by);
        for counts in self.counts_of(pod) {
            self[counts].add(node, pod, by);
            if self.changed.last() != Some(&counts) {
                self.changed.push(counts);
            }
        }
    }

    fn holders_of(&mut self, term: &PodTerm, pod: &Pod) -> Option<CountsId> {
        let query = self.query_of(term, &pod.meta.namespace, &pod.labels)?;
        let term = AffinityTerm { query, topology_key: term.key.clone() };
        Some(self.terms.get(&term).unwrap_or_else(|| {
            let counts = self.new_counts();
            self.terms.insert(&term, &term.query, counts);
            counts
        }))
    }

    fn new_counts(&mut self) -> CountsId {
        self.counts.push(PodCounts::default());
        CountsId::at(self.counts.len() - 1)
    }
}

impl Index<CountsId> for PodIndex {
    type Output = PodCounts;

    fn index(&self, id: CountsId) -> &PodCounts {
        &self.counts[id.index()]
    }
}

impl IndexMut<CountsId> for PodIndex {
    fn index_mut(&mut self, id: CountsId) -> &mut PodCounts {
        &mut self.counts[id.index()]
    }
}

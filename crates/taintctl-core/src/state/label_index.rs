//! From a query to its pods. A label is indexed when a query first names it.

use hashbrown::HashMap;

use super::ids::PodId;
use super::lookup::namespace_range;
use super::pod_query::PodQuery;
use crate::Text;
use crate::api::Pod;

/// For each label key and value, the pods that have it, in order.
type Postings = HashMap<Text, HashMap<Text, Vec<PodId>>>;

#[derive(Clone, Default)]
pub(super) struct LabelIndex {
    everywhere: Postings,
    by_namespace: HashMap<Text, Postings>,
    /// The pods that follow the sorted ones, by namespace.
    created: HashMap<Text, Vec<PodId>>,
}

impl LabelIndex {
    /// The first `sorted` of `pods` are in order of namespace. The result is sorted, and includes removed pods.
    pub(super) fn find(&mut self, pods: &[Pod], sorted: usize, query: &PodQuery) -> Vec<PodId> {
        let mut found = Vec::new();
        for scope in query.namespaces.scopes() {
            let in_scope = || -> Vec<PodId> {
                let Some(namespace) = scope else { return (0..pods.len()).map(PodId::at).collect() };
                let stored = namespace_range(&pods[..sorted], |pod| &pod.meta, namespace).map(PodId::at);
                stored.chain(self.created.get(namespace).into_iter().flatten().copied()).collect()
            };
            let postings = match scope {
                Some(namespace) => self.by_namespace.entry(namespace.into()).or_default(),
                None => &mut self.everywhere,
            };
            for requirement in query.indexable() {
                postings.entry(requirement.key.clone()).or_insert_with(|| by_value(pods, in_scope(), &requirement.key));
            }
            let lists = query.indexable().map(|it| it.values.iter().filter_map(|value| postings[&it.key].get(value)));
            match lists.min_by_key(|lists| lists.clone().map(Vec::len).sum::<usize>()) {
                Some(shortest) => found.extend(shortest.flatten()),
                None => found.extend(in_scope()),
            }
        }
        found.sort_unstable();
        found.dedup();
        // A selector's only requirement has just been looked up.
        if query.selector.0.len() != 1 || query.indexable().next().is_none() {
            found.retain(|pod| query.selector.matches(&pods[pod.index()].labels));
        }
        found
    }

    pub(super) fn push(&mut self, id: PodId, pod: &Pod) {
        self.each_list(pod, |list| list.push(id));
    }

    /// Takes back the last `push`.
    pub(super) fn pop(&mut self, pod: &Pod) {
        self.each_list(pod, |list| _ = list.pop());
    }

    pub(super) fn forget_labels(&mut self) {
        self.everywhere.clear();
        self.by_namespace.clear();
    }

    fn each_list(&mut self, pod: &Pod, change: impl Fn(&mut Vec<PodId>)) {
        let namespace = pod.meta.namespace.as_str();
        change(self.created.entry(namespace.into()).or_default());
        for postings in [Some(&mut self.everywhere), self.by_namespace.get_mut(namespace)].into_iter().flatten() {
            for (key, value) in pod.labels.iter() {
                if let Some(values) = postings.get_mut(key) {
                    change(values.entry(value.into()).or_default());
                }
            }
        }
    }
}

fn by_value(pods: &[Pod], ids: Vec<PodId>, key: &str) -> HashMap<Text, Vec<PodId>> {
    let mut lists: HashMap<Text, Vec<PodId>> = HashMap::new();
    for id in ids {
        if let Some(value) = pods[id.index()].labels.get(key) {
            lists.entry(value.into()).or_default().push(id);
        }
    }
    lists
}

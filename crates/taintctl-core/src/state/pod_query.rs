//! Pods chosen by namespace and labels, and the index that goes from a pod to the queries that may choose it.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap};

use crate::Text;
use crate::api::Budget;
use crate::api::labels::{Labels, Requirement, Selector, Test};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Namespaces {
    All,
    /// Sorted.
    Listed(Vec<Text>),
}

impl Namespaces {
    pub(crate) fn only(namespace: &str) -> Self {
        Self::Listed(vec![namespace.into()])
    }

    fn contain(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Listed(names) => names.binary_search_by(|name| name.as_str().cmp(namespace)).is_ok(),
        }
    }

    /// Each namespace, or one `None` for all of them.
    pub(super) fn scopes(&self) -> Vec<Option<&str>> {
        match self {
            Self::All => vec![None],
            Self::Listed(names) => names.iter().map(|name| Some(name.as_str())).collect(),
        }
    }
}

/// The pods in some namespaces that a selector matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodQuery {
    pub(crate) namespaces: Namespaces,
    pub(crate) selector: Selector,
}

impl PodQuery {
    /// `None` for a budget that selects no pod.
    pub(crate) fn of_budget(budget: &Budget) -> Option<Self> {
        Some(Self { namespaces: Namespaces::only(&budget.meta.namespace), selector: budget.selector.clone()? })
    }

    pub(crate) fn matches(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespaces.contain(namespace) && self.selector.matches(labels)
    }

    /// The pods that both queries match.
    pub(crate) fn and(self, other: Self) -> Self {
        let namespaces = match self.namespaces {
            Namespaces::All => other.namespaces,
            Namespaces::Listed(mut names) => {
                names.retain(|name| other.namespaces.contain(name));
                Namespaces::Listed(names)
            }
        };
        Self { namespaces, selector: self.selector.0.into_iter().chain(other.selector.0).collect() }
    }

    /// The requirements that list their values, and so can be looked up.
    pub(super) fn indexable(&self) -> impl Iterator<Item = &Requirement> {
        self.selector.0.iter().filter(|requirement| requirement.test == Test::In)
    }
}

/// Files each query's item under one label that its pods must have.
pub(crate) struct QueryIndex<T> {
    hasher: DefaultHashBuilder,
    buckets: HashMap<u64, Vec<T>>,
    /// Whether some query is for all namespaces.
    has_unscoped: bool,
}

impl<T> Default for QueryIndex<T> {
    fn default() -> Self {
        Self { hasher: DefaultHashBuilder::default(), buckets: HashMap::new(), has_unscoped: false }
    }
}

impl<T: Copy + Ord> QueryIndex<T> {
    pub(crate) fn insert(&mut self, query: &PodQuery, item: T) {
        self.has_unscoped |= query.namespaces == Namespaces::All;
        for scope in query.namespaces.scopes() {
            let buckets_of = |requirement: &Requirement| -> Vec<u64> {
                requirement.values.iter().map(|value| self.bucket(scope, Some((&requirement.key, value)))).collect()
            };
            // Many selectors share one label, such as the release's, and differ in another.
            let size =
                |buckets: &Vec<u64>| buckets.iter().filter_map(|it| self.buckets.get(it)).map(Vec::len).sum::<usize>();
            let emptiest = query.indexable().map(buckets_of).min_by_key(size);
            for bucket in emptiest.unwrap_or_else(|| vec![self.bucket(scope, None)]) {
                self.buckets.entry(bucket).or_default().push(item);
            }
        }
    }

    /// Every item whose query matches such a pod, and maybe others. Sorted.
    pub(crate) fn candidates(&self, namespace: &str, labels: &Labels) -> Vec<T> {
        let mut found = Vec::new();
        if self.buckets.is_empty() {
            return found;
        }
        for scope in [Some(namespace)].into_iter().chain(self.has_unscoped.then_some(None)) {
            for label in labels.iter().map(Some).chain([None]) {
                found.extend(self.buckets.get(&self.bucket(scope, label)).into_iter().flatten());
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn bucket(&self, scope: Option<&str>, label: Option<(&str, &str)>) -> u64 {
        self.hasher.hash_one((scope, label))
    }
}

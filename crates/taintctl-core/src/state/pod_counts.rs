//! How many pods of one sort are on each node, and in each topology domain.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::domains::{Domain, Domains};
use super::ids::NodeId;
use super::node_set::NodeSet;
use crate::api::Pod;

/// Pods on this many nodes are worth counting by domain as they move, and not anew for each question.
const MANY_NODES: usize = 64;
const MOST_KEPT: usize = 4;

#[derive(Clone, Copy, Default)]
struct PodCount {
    all: u32,
    running: u32,
}

/// Which pods count towards a domain.
#[derive(PartialEq)]
pub(crate) enum Counting {
    /// As inter-pod affinity counts.
    All,
    /// As topology spread counts: only on these nodes, and no terminating pod.
    RunningOn(NodeSet),
}

/// The domains that have the same number of pods.
#[derive(Default)]
struct Level {
    domains: usize,
    nodes: NodeSet,
}

impl Level {
    fn add(&mut self, domain: &Domain) {
        self.domains += 1;
        domain.add_to(&mut self.nodes);
    }
}

pub(crate) struct DomainCounts {
    domains: Arc<Domains>,
    counting: Counting,
    counts: HashMap<usize, u32>,
    /// Without the domains that have no pod.
    levels: BTreeMap<u32, Level>,
}

impl DomainCounts {
    pub(crate) fn domains_with_pods(&self) -> usize {
        self.levels.values().map(|level| level.domains).sum()
    }

    /// The count of the node's domain.
    fn around(&self, node: NodeId) -> u32 {
        self.domains.of(node).and_then(|place| self.counts.get(&place)).copied().unwrap_or(0)
    }

    /// The lowest count above zero.
    pub(crate) fn fewest(&self) -> Option<u32> {
        self.levels.keys().next().copied()
    }

    /// The nodes of the domains that have more than `count` pods.
    pub(crate) fn above(&self, count: u32) -> NodeSet {
        let mut nodes = NodeSet::default();
        self.levels.range(count.saturating_add(1)..).for_each(|(_, level)| nodes.add_all(&level.nodes));
        nodes
    }

    fn share(&self, node: NodeId, count: PodCount) -> Option<(usize, u32)> {
        let share = match &self.counting {
            Counting::All => count.all,
            Counting::RunningOn(nodes) if nodes.contains(node) => count.running,
            Counting::RunningOn(_) => 0,
        };
        Some((self.domains.of(node)?, share))
    }

    fn change(&mut self, node: NodeId, old: PodCount, new: PodCount) {
        let Some(((place, old), (_, new))) = self.share(node, old).zip(self.share(node, new)) else { return };
        let count = self.counts.get(&place).copied().unwrap_or(0);
        self.set(place, count + new - old);
    }

    fn set(&mut self, place: usize, count: u32) {
        let domain = &self.domains.all[place];
        let before = self.counts.insert(place, count).unwrap_or(0);
        if let Some(level) = self.levels.get_mut(&before) {
            level.domains -= 1;
            domain.remove_from(&mut level.nodes);
            if level.domains == 0 {
                self.levels.remove(&before);
            }
        }
        if count > 0 {
            self.levels.entry(count).or_default().add(domain);
        }
    }
}

#[derive(Default)]
pub(crate) struct PodCounts {
    /// Sorted. Most sorts of pod are on a handful of nodes, for which a tree would be mostly empty space.
    nodes: Vec<(NodeId, PodCount)>,
    kept: Vec<DomainCounts>,
    /// No pod that was ever counted had a lower one.
    lowest_priority: Option<i32>,
}

impl PodCounts {
    pub(crate) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// It may name more nodes than that, and never fewer.
    pub(crate) fn nodes_with_pods_below(&self, priority: i32) -> impl Iterator<Item = NodeId> {
        let has_any = self.lowest_priority.is_some_and(|lowest| lowest < priority);
        self.nodes.iter().take_while(move |_| has_any).map(|&(node, _)| node)
    }

    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(super) fn add(&mut self, node: NodeId, pod: &Pod, by: i32) {
        self.lowest_priority = Some(self.lowest_priority.unwrap_or(i32::MAX).min(pod.spec.priority));
        let place = self.nodes.binary_search_by_key(&node, |&(known, _)| known).unwrap_or_else(|place| {
            self.nodes.insert(place, (node, PodCount::default()));
            place
        });
        let old = self.nodes[place].1;
        let running = if pod.is_terminating() { old.running } else { old.running.saturating_add_signed(by) };
        let new = PodCount { all: old.all.saturating_add_signed(by), running };
        self.nodes[place].1 = new;
        if new.all == 0 {
            self.nodes.remove(place);
        }
        self.kept.iter_mut().for_each(|counts| counts.change(node, old, new));
    }

    /// The count of each node's domain.
    pub(crate) fn around_each(&mut self, domains: Arc<Domains>, counting: Counting, nodes: &[NodeId]) -> Vec<u32> {
        let read = |counts: &DomainCounts| nodes.iter().map(|&node| counts.around(node)).collect();
        if self.nodes.len() >= MANY_NODES {
            self.by_domain(domains, counting, read)
        } else {
            read(&self.count(domains, counting))
        }
    }

    /// Without the levels.
    fn count(&self, domains: Arc<Domains>, counting: Counting) -> DomainCounts {
        let counts = HashMap::with_capacity(self.nodes.len());
        let mut counts = DomainCounts { domains, counting, counts, levels: BTreeMap::new() };
        for &(node, count) in &self.nodes {
            if let Some((place, share)) = counts.share(node, count) {
                *counts.counts.entry(place).or_default() += share;
            }
        }
        counts
    }

    pub(crate) fn by_domain<T>(
        &mut self,
        domains: Arc<Domains>,
        counting: Counting,
        read: impl FnOnce(&DomainCounts) -> T,
    ) -> T {
        if let Some(kept) = self.kept.iter().find(|it| Arc::ptr_eq(&it.domains, &domains) && it.counting == counting) {
            return read(kept);
        }
        let mut counts = self.count(domains, counting);
        for (&place, &count) in counts.counts.iter().filter(|&(_, &count)| count > 0) {
            counts.levels.entry(count).or_default().add(&counts.domains.all[place]);
        }
        let answer = read(&counts);
        if self.nodes.len() >= MANY_NODES {
            self.kept.insert(0, counts);
            self.kept.truncate(MOST_KEPT);
        }
        answer
    }
}

//! Finds the fewest nodes that would make room, by simulating the loss with `--add-nodes`.
//!
//! The pools of one loss are searched together, as their pods may take each other's nodes.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::scenario::{Remedy, Scenario};
use super::trials::{Copies, shortages_left};
use super::unit::Unit;
use super::weakness::Shortages;
use super::weakness::{Shortage, pool_of};
use crate::answers::plan::Assumptions;
use crate::api::Node;
use crate::api::prose::count;
use crate::api::quantity::{CPU, Quantity};
use crate::api::taint::Taint;
use crate::kube::autoscaler::zone_of;
use crate::state::NodeSet;
use crate::state::{Cluster, NodeId};

/// So often in a row more nodes may be of no use, since pods that were pending already can take the first.
const MOST_STALLS: u32 = 3;
const MOST_MODELS: usize = 3;

/// For one pool in one loss.
struct Search<'a> {
    pool: &'a str,
    shortage: &'a Shortage,
    /// The nodes to copy. The last is being tried.
    models: Vec<NodeId>,
    count: u32,
    /// The most nodes that were too few, and the pods that they left.
    too_few: (u32, usize),
    enough: Option<u32>,
    stalls: u32,
}

impl<'a> Search<'a> {
    fn new(pool: &'a str, shortage: &'a Shortage, models: Vec<NodeId>) -> Self {
        Self { pool, shortage, models, count: 1, too_few: (0, shortage.pods), enough: None, stalls: 0 }
    }

    fn model(&self) -> NodeId {
        *self.models.last().expect("a search that has no model left has ended")
    }

    /// Takes how many pods the trial has left without a node. Returns whether its count is the answer.
    fn note(&mut self, left: usize) -> bool {
        let (tried, wanting) = (self.count, self.shortage.pods);
        if left == 0 {
            // The first count that is enough comes from an estimate, and is mostly the least.
            let is_first = self.enough.replace(tried).is_none();
            self.count = if is_first { tried - 1 } else { self.too_few.0.midpoint(tried) };
            if self.count <= self.too_few.0 {
                self.count = tried;
            }
            return self.count == tried;
        }
        let (_, left_before) = std::mem::replace(&mut self.too_few, (tried, left));
        self.enough.take_if(|enough| *enough <= tried);
        // If a node for each pod is not enough, then no number is.
        let most = wanting as u32 + (1 << MOST_STALLS);
        if let Some(enough) = self.enough {
            self.count = tried.midpoint(enough).max(tried + 1);
        } else if tried < most && left < left_before && left < wanting {
            self.count = ((tried as usize * wanting).div_ceil(wanting - left) as u32).clamp(tried + 1, most);
        } else if tried < most && self.stalls < MOST_STALLS {
            self.stalls += 1;
            self.count = tried * 2;
        } else {
            self.models.pop();
            *self = Self::new(self.pool, self.shortage, std::mem::take(&mut self.models));
        }
        false
    }
}

/// The nodes of each pool, the largest first.
struct Models(BTreeMap<String, Vec<NodeId>>);

/// The largest node that each pool has left after a loss, all together and by their taints. The best are last.
struct OtherPools<'c> {
    all: Vec<NodeId>,
    by_taints: BTreeMap<Vec<&'c Taint>, Vec<NodeId>>,
}

impl Models {
    fn of(cluster: &Cluster) -> Self {
        let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
        cluster.fleet.iter().for_each(|(id, node)| pools.entry(pool_of(cluster, node)).or_default().push(id));
        pools.values_mut().for_each(|nodes| nodes.sort_by_key(|&node| Reverse(size(&cluster.fleet[node]))));
        Self(pools)
    }

    fn of_other_pools<'c>(&self, cluster: &'c Cluster, lost: &NodeSet) -> OtherPools<'c> {
        let mut all =
            Vec::from_iter(self.0.values().filter_map(|nodes| nodes.iter().copied().find(|&it| !lost.contains(it))));
        all.sort_by_cached_key(|&node| (size(&cluster.fleet[node]), Reverse(node)));
        let mut by_taints: BTreeMap<_, Vec<_>> = BTreeMap::new();
        all.iter().for_each(|&node| by_taints.entry(cluster.fleet[node].taints().collect()).or_default().push(node));
        OtherPools { all, by_taints }
    }

    /// The best last. A copy of a lost node would be lost too, unless only that node is.
    fn for_loss<'c>(
        &self,
        cluster: &'c Cluster,
        pool: &str,
        scenario: &Scenario,
        others: &OnceCell<OtherPools<'c>>,
    ) -> Vec<NodeId> {
        let fleet = &cluster.fleet;
        let nodes = self.0.get(pool).into_iter().flatten().copied();
        if let (Unit::Node, Some(lost)) = (&scenario.unit, scenario.nodes.iter().next()) {
            let twin = |&node: &NodeId| {
                zone_of(&fleet[node]) == zone_of(&fleet[lost]) && fleet[node].allocatable == fleet[lost].allocatable
            };
            // The first of its kind stands for all, so that their losses share the larger cluster.
            if let Some(twin) = nodes.clone().find(twin) {
                return if twin == lost { vec![lost] } else { vec![lost, twin] };
            }
        }
        let is_left = |node: &NodeId| !scenario.nodes.contains(*node);
        let mut by_zone = BTreeMap::new();
        nodes.filter(is_left).for_each(|node| _ = by_zone.entry(zone_of(&fleet[node])).or_insert(node));
        let mut models = Vec::from_iter(by_zone.into_values());
        let lost = self.0.get(pool).and_then(|nodes| nodes.first()).map(|&node| &fleet[node]);
        if models.is_empty() {
            // Many clusters have a pool for each zone.
            let others = others.get_or_init(|| self.of_other_pools(cluster, &scenario.nodes));
            let alike = lost.and_then(|lost| others.by_taints.get(&Vec::from_iter(lost.taints())));
            let best = alike.into_iter().chain([&others.all]).flat_map(|nodes| nodes.iter().rev().take(MOST_MODELS));
            models.extend(BTreeSet::from_iter(best));
        }
        models.sort_by_key(|&node| {
            let is_alike = lost.is_some_and(|lost| lost.taints().eq(fleet[node].taints()));
            (is_alike, size(&fleet[node]), Reverse(node))
        });
        models.split_off(models.len().saturating_sub(MOST_MODELS))
    }
}

fn size(node: &Node) -> Option<Quantity> {
    node.allocatable.as_deref()?.get(CPU)
}

pub(super) fn add_remedies(
    cluster: &Cluster,
    scenarios: &mut [Scenario],
    shortages: &[Shortages],
    namespace: Option<&str>,
    assumptions: Assumptions,
    threads: usize,
) {
    let models = Models::of(cluster);
    let searches = |(place, shortages): (usize, _)| {
        let others = OnceCell::new();
        let search = |(pool, shortage): (&'_ String, _)| {
            let (pool, _) = models.0.get_key_value(pool)?;
            Some(Search::new(pool, shortage, models.for_loss(cluster, pool, &scenarios[place], &others)))
        };
        (place, Vec::from_iter(Shortages::iter(shortages).filter_map(search)))
    };
    let mut open: Vec<_> = shortages.iter().enumerate().map(searches).collect();
    loop {
        open.retain_mut(|(_, searches)| {
            searches.retain(|search| !search.models.is_empty());
            !searches.is_empty()
        });
        if open.is_empty() {
            return;
        }
        open.sort_by_cached_key(|(_, searches)| (searches.len(), copies_for(searches)));
        let trials =
            Vec::from_iter(open.iter().map(|(place, searches)| (copies_for(searches), &scenarios[*place].nodes)));
        let mut left = shortages_left(cluster, &trials, namespace, assumptions, threads).into_iter();
        open.retain_mut(|(place, searches)| {
            let left = left.next().expect("each trial has a result");
            let mut is_settled = true;
            for search in searches.iter_mut() {
                is_settled &= search.note(left.get(search.pool).map_or(0, |it| it.pods));
            }
            if is_settled {
                scenarios[*place].remedies.extend(remedies(cluster, searches));
            }
            !is_settled
        });
    }
}

fn copies_for(searches: &[Search<'_>]) -> Copies {
    let mut copies = Copies::new();
    searches.iter().for_each(|search| *copies.entry(search.model()).or_default() += search.count);
    copies
}

/// The pods of several pools can need the same nodes.
fn remedies(cluster: &Cluster, searches: &[Search<'_>]) -> Vec<Remedy> {
    let mut by_model: BTreeMap<_, (u32, BTreeSet<_>)> = BTreeMap::new();
    for search in searches {
        let (sum, cures) = by_model.entry(search.model()).or_default();
        *sum += search.count;
        cures.extend(&search.shortage.subjects);
    }
    let remedy = |(model, (nodes, cures)): (NodeId, (u32, BTreeSet<_>))| {
        let (like, pool) = (cluster.fleet[model].name(), pool_of(cluster, &cluster.fleet[model]));
        Remedy {
            advice: format!("add {} like {like}, to {pool}", count(nodes as usize, "node")),
            cures: cures.into_iter().collect(),
            add_nodes: Some((nodes, like.into())),
        }
    };
    by_model.into_iter().map(remedy).collect()
}

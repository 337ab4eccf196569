//! Which nodes can never be out together, and an order that takes them in few rounds.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::colouring::{colour, large_clique};
use super::min_available::MinAvailable;
use super::obstacles::Hold;
use super::options::Goal;
use super::trial::returns;
use crate::kube::Assumptions;
use crate::kube::scheduler::is_pinned;
use crate::ops::drain::DrainOptions;
use crate::state::{Cluster, NodeId, PodId};

/// Nodes of which only so many can be out at once.
struct Limit {
    /// Each node, and how much of `spare` it takes.
    shares: BTreeMap<usize, u32>,
    spare: u32,
    hold: Hold,
}

impl Limit {
    fn is_exclusive(&self) -> bool {
        self.shares.len() > 1 && self.shares.values().all(|&share| share * 2 > self.spare)
    }
}

pub(super) struct Conflicts {
    limits: Vec<Limit>,
    neighbours: Vec<FixedBitSet>,
    pub(super) colours: Vec<usize>,
}

impl Conflicts {
    /// `nodes` has `None` for those that are gone. No order takes fewer than `rounds`, whatever the conflicts.
    pub(super) fn find(
        cluster: &mut Cluster,
        nodes: &[Option<NodeId>],
        (goal, options): (&Goal, &DrainOptions),
        assumptions: &Assumptions,
        rounds: usize,
    ) -> Self {
        let present = || nodes.iter().enumerate().filter_map(|(index, node)| Some((index, (*node)?)));
        let fleet = &cluster.fleet;
        let control_plane = present().filter(|&(_, node)| fleet[node].is_control_plane()).map(|(index, _)| (index, 1));
        let mut limits = vec![Limit { shares: control_plane.collect(), spare: 1, hold: Hold::ControlPlane }];

        let returning = fleet.set_of(fleet.cordoned().iter().filter(|&node| returns(goal, &fleet[node])));
        let mut pinned: BTreeMap<MinAvailable, BTreeMap<usize, u32>> = BTreeMap::new();
        for (index, node) in present().filter(|_| *goal != Goal::Retire) {
            for pod in cluster.pods_on(node).to_vec() {
                if !cluster[pod].is_healthy() || cluster[pod].own_node().is_some() {
                    continue;
                }
                let minimums = MinAvailable::all_of(cluster, pod, options, assumptions);
                let is_pinned =
                    !minimums.is_empty() && without(cluster, pod, |it| is_pinned(it, pod, node, &returning));
                for minimum in minimums {
                    if let MinAvailable::Lifted(_) = minimum {
                        pinned.entry(minimum).or_default().insert(index, 1);
                    } else if is_pinned {
                        *pinned.entry(minimum).or_default().entry(index).or_default() += 1;
                    }
                }
            }
        }
        for (minimum, mut shares) in pinned {
            let spare = minimum.most_spare(cluster, options);
            if let MinAvailable::Replica(_) = minimum {
                // A node with more pinned replicas than the pace allows goes all the same, and alone.
                shares.values_mut().for_each(|share| *share = spare.max(1).min(*share));
            }
            // A node whose pods alone take more than can be spared never goes, so it conflicts with no other.
            shares.retain(|_, share| *share <= spare);
            limits.push(Limit { shares, spare, hold: Hold::OneAtATime(minimum.name(cluster)) });
        }

        let mut neighbours = vec![FixedBitSet::new(); nodes.len()];
        for limit in limits.iter().filter(|limit| limit.is_exclusive()) {
            let members = FixedBitSet::from_iter(limit.shares.keys().copied());
            for &index in limit.shares.keys() {
                neighbours[index].union_with(&members);
                neighbours[index].remove(index);
            }
        }
        let clique = large_clique(&neighbours, &FixedBitSet::from_iter(0..nodes.len()));
        let colours = colour(&neighbours, clique.max(rounds));
        Self { limits, neighbours, colours }
    }

    pub(super) fn meets(&self, node: usize, others: &FixedBitSet) -> bool {
        !self.neighbours[node].is_disjoint(others)
    }

    /// Why the node cannot be out with these others.
    pub(super) fn hold(&self, node: usize, others: &FixedBitSet) -> Option<Hold> {
        let has_both = |it: &&Limit| it.shares.contains_key(&node) && it.shares.keys().any(|&it| others.contains(it));
        Some(self.limits.iter().filter(has_both).find(|it| it.is_exclusive())?.hold.clone())
    }

    /// No order takes these nodes through in fewer rounds.
    pub(super) fn fewest_rounds(&self, nodes: &FixedBitSet) -> usize {
        let rounds = |limit: &Limit| {
            let total: u32 = limit.shares.iter().filter(|(node, _)| nodes.contains(**node)).map(|(_, it)| it).sum();
            total.div_ceil(limit.spare.max(1)) as usize
        };
        self.limits.iter().map(rounds).chain([large_clique(&self.neighbours, nodes)]).max().unwrap_or(0)
    }
}

fn without<T>(cluster: &mut Cluster, pod: PodId, look: impl FnOnce(&Cluster) -> T) -> T {
    let mut changed = cluster.checkpoint();
    changed.set_pod_presence(pod, false);
    look(&changed)
}

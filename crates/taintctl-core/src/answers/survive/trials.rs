//! Plays losses on a cluster that has more nodes. Making that cluster costs more than a node's loss does, so losses share it.

use std::collections::BTreeMap;

use super::threads::run_all;
use super::weakness::{Shortages, judge};
use crate::answers::plan::Losses;
use crate::kube::Assumptions;
use crate::kube::autoscaler::Spares;
use crate::state::{Cluster, NodeId, NodeSet};

/// Up to so many different additions each get the very cluster that `--add-nodes` makes. More share one, whose unused
/// copies shift the nodes' ids, and with them the order that is drawn for pods which compete.
const MOST_APART: usize = if cfg!(test) { 4 } else { 32 };
const LOSSES_PER_CLUSTER: usize = 1024;

/// How many copies of each node.
pub(super) type Copies = BTreeMap<NodeId, u32>;

/// The nodes to add, and those to lose.
type Trial<'a> = (Copies, &'a NodeSet);

/// Trials that add the same nodes must follow each other.
pub(super) fn shortages_left(
    cluster: &Cluster,
    trials: &[Trial<'_>],
    namespace: Option<&str>,
    assumptions: Assumptions,
    threads: usize,
) -> Vec<Shortages> {
    let play = |batch: &&[Trial<'_>]| {
        let (mut larger, spares) = Spares::for_cluster(cluster, &most_copies(batch));
        let mut left = Vec::new();
        for alike in batch.chunk_by(add_the_same) {
            let larger = &mut *larger.checkpoint();
            spares.add(larger, &alike[0].0);
            let losses = Losses::of(larger, assumptions);
            for (_, lost) in alike {
                let lost =
                    larger.fleet.set_of(lost.iter().filter_map(|node| larger.fleet.find(cluster.fleet[node].name())));
                let (aftermath, ()) = losses.play(larger, &lost, |_| ());
                left.push(judge(larger, &aftermath, namespace).shortages);
            }
        }
        left
    };
    run_all(threads, &batches(trials), play).into_iter().flatten().collect()
}

fn add_the_same(one: &Trial<'_>, other: &Trial<'_>) -> bool {
    one.0 == other.0
}

/// The trials that share a cluster. The number of threads has no say in that, and so none in the answer.
fn batches<'a, 't>(trials: &'a [Trial<'t>]) -> Vec<&'a [Trial<'t>]> {
    let are_many = trials.chunk_by(add_the_same).count() > MOST_APART;
    let is_of_one_pool = |trial: &Trial<'_>| trial.0.len() == 1;
    let may_share = |one: &Trial<'_>, other: &Trial<'_>| {
        add_the_same(one, other) || (are_many && is_of_one_pool(one) && is_of_one_pool(other))
    };
    trials.chunk_by(may_share).flat_map(|batch| batch.chunks(LOSSES_PER_CLUSTER)).collect()
}

fn most_copies(trials: &[Trial<'_>]) -> Copies {
    let mut most = Copies::new();
    for (&model, &count) in trials.iter().flat_map(|(copies, _)| copies) {
        let known = most.entry(model).or_default();
        *known = count.max(*known);
    }
    most
}

//! Plays losses on a cluster that has more nodes. Making that cluster costs more than a node's loss does, so losses share it.

use std::collections::BTreeMap;

use super::threads::run_all;
use super::weakness::{Shortages, judge};
use crate::answers::plan::Losses;
use crate::kube::Assumptions;
use crate::kube::autoscaler::Spares;
use crate::state::{Cluster, NodeId, NodeSet};

/// Up to so many different additions each get a cluster of their own, so that threads can share them.
const MOST_APART: usize = 32;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::answers::plan::{self, Failure};
    use crate::api::time::Time;
    use crate::kube::autoscaler::with_copies;
    use crate::sim::random_tight_cluster;

    #[test]
    fn unused_spares_change_no_forecast() {
        for seed in 0..200 {
            let cluster = random_tight_cluster(seed);
            let nodes = Vec::from_iter(cluster.fleet.iter().map(|(id, _)| id));
            let (model, lost) = (nodes[1], cluster.fleet[nodes[seed as usize % nodes.len()]].name());
            let (mut shared, spares) = Spares::for_cluster(&cluster, &nodes.iter().map(|&node| (node, 3)).collect());
            spares.add(&mut shared, &Copies::from([(model, 1)]));
            let [shared, own] = [shared, with_copies(&cluster, &[(model, 1)])].map(|mut larger| {
                let lost = larger.fleet.set_of(larger.fleet.find(lost));
                let plan = plan::fail(&mut larger, &lost, Failure::GONE, Assumptions::at(Time::from_seconds(100_000)));
                Vec::from_iter(
                    plan.evictions.iter().map(|it| format!("{} {}", plan.cluster[it.pod].meta, it.replacement)),
                )
            });
            assert_eq!(shared, own, "seed {seed}");
        }
    }
}

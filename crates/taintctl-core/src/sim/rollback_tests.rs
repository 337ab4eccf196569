//! Nodes that come and go in time, and the way back.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::random_cluster::{NODES, random_cluster};
use super::{Replacement, Simulator, Step};
use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::taint_edit::TaintEdit;
use crate::api::time::Time;
use crate::api::{Meta, Node, Pod, Workload};
use crate::kube::Assumptions;
use crate::kube::scheduler::{Candidate, survey};
use crate::ops::drain::{Drain, DrainOptions, Mode, plan_surges};
use crate::state::{Cluster, NodeId, PodId};
use crate::testing::labels;

fn copy_of(cluster: &Cluster, name: &str) -> Box<Node> {
    let model = cluster.fleet.nodes().next().unwrap();
    Box::new(Node {
        meta: Meta::named("", name),
        labels: Shared::new(labels(&format!("host={name}"))),
        ..model.clone()
    })
}

fn random_step(rng: &mut Rng, cluster: &Cluster, drained: &mut BTreeSet<NodeId>) -> Step {
    let node = cluster.fleet.find(NODES[rng.usize(..NODES.len())]).unwrap();
    let nodes = cluster.fleet.set_of([node]);
    let (workload, stored) = cluster.workloads().last().unwrap();
    match rng.u8(..10) {
        0 => Step::PutNode(copy_of(cluster, &format!("new{}", rng.u8(..3)))),
        1 => Step::PutNode(Box::new(cluster.fleet[node].clone())),
        2 => Step::RemoveNode(node),
        3 => Step::Taint(nodes, TaintEdit::parse(&["x:NoExecute"], true).unwrap()),
        4 => Step::StopKubelets { nodes, grace: Duration::from_secs(50) },
        5 => Step::StartKubelet(node),
        6 => Step::Scale(workload, rng.u32(..6)),
        7 => Step::PutWorkload(workload, Box::new(Workload { min_ready_seconds: rng.u32(..2), ..stored.clone() })),
        // No forecast has two drains of one node. Each would evict the returning pod that the other has given up on.
        _ if !drained.insert(node) => Step::RemoveNode(node),
        _ => {
            let options = DrainOptions { no_downtime: true, evict_daemonsets: true, ..DrainOptions::default() };
            let surges = plan_surges(cluster, &nodes, &options, Time::default());
            Step::run(Drain::new(vec![cluster.fleet[node].clone()], options, Mode::Forecast, surges))
        }
    }
}

/// The objects, and all that the indexes say of them.
fn describe(cluster: &Cluster) -> String {
    let fleet = &cluster.fleet;
    let mut text = format!("{:?} {:?} {:?}", cluster.to_inventory(), cluster.families(), fleet.names(fleet.cordoned()));
    for (node, _) in fleet.iter() {
        text += &format!("\n{:?}", cluster.pods_on(node));
    }
    for (budget, _) in cluster.budgets() {
        text += &format!("\n{:?}", cluster.pods_under(budget));
    }
    for (workload, _) in cluster.workloads() {
        let caveats = &mut Caveats::default();
        for exclusion in survey(cluster, &Candidate::replica(cluster, workload, caveats), caveats) {
            text += &format!("\n{} {:?}", exclusion.obstacle, fleet.names(&exclusion.nodes));
        }
    }
    text
}

/// What has been counted change by change is what a count from the start gives.
fn assert_census_is_right(cluster: &Cluster, seed: u64) {
    let census = |cluster: &Cluster| {
        let tallies = Vec::from_iter(cluster.budgets().map(|(budget, _)| cluster.tally(budget)));
        (tallies, Vec::from_iter(cluster.pods_in_motion().map(|(pod, _)| pod)))
    };
    assert_eq!(census(cluster), census(&cluster.duplicate()), "seed {seed}");
    for id in (0..cluster.objects().pods.len()).map(PodId::at) {
        assert_eq!(cluster.is_healthy(id), cluster.has_pod(id) && cluster[id].is_healthy(), "seed {seed}");
        let has_no_clock = !cluster[id].has_restarted && cluster.min_ready_of(id).is_zero();
        assert_eq!(cluster.is_settled(id), cluster.is_healthy(id) && has_no_clock, "seed {seed}");
    }
}

#[test]
fn rolling_back_gives_an_equal_state() {
    let mut changed = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let mut cluster = random_cluster(seed);
        let original = describe(&random_cluster(seed));
        for _ in 0..2 {
            let drained = &mut BTreeSet::new();
            let steps: Vec<_> =
                (0..6).map(|_| (Duration::from_secs(rng.u64(..400)), random_step(rng, &cluster, drained))).collect();
            let mut tried = cluster.checkpoint();
            let mut simulator = Simulator::new(&mut tried, Assumptions::at(Time::default()));
            steps.into_iter().for_each(|(after, step)| simulator.add_step(after, step));
            simulator.run(&mut |_, _| ());
            changed += usize::from(describe(&tried) != original);
            assert_census_is_right(&tried, seed);
            drop(tried);
            assert_eq!(describe(&cluster), original, "seed {seed}");
            assert_census_is_right(&cluster, seed);
        }
    }
    assert!(changed > 550, "only {changed} scenarios changed anything");
}

#[test]
fn a_pod_that_leaves_its_budget_is_noticed_in_a_family_that_was_asked_about_before() {
    let mut tried = 0;
    for seed in 0..20 {
        let mut cluster = random_cluster(seed);
        let has_peers =
            |&(id, _): &(PodId, &Pod)| cluster.family_of(id).pods.len() > 1 && !cluster.budgets_of(id).is_empty();
        let Some((id, pod)) = cluster.pods().find(has_peers) else { continue };
        let (family, unlabelled) = (cluster.family_id(id), Pod { labels: Shared::default(), ..pod.clone() });
        let mut other = cluster.duplicate();
        assert!(cluster.has_common_budgets(family) && other.has_common_budgets(family));

        cluster.update_pod(id, unlabelled.clone());
        other.create_pod(unlabelled, family, None);
        assert!(!cluster.has_common_budgets(family) && !other.has_common_budgets(family), "seed {seed}");
        tried += 1;
    }
    assert!(tried > 5, "only {tried} clusters have such a pod");
}

#[test]
fn a_replacement_moves_again_and_waits_for_a_node_that_is_added_later() {
    let mut cluster = random_cluster(1);
    let (pod, _) = cluster.pods().find(|(_, pod)| !pod.is_daemon()).unwrap();
    let home = cluster.fleet.set_of(cluster.node_of(pod));
    let evict = || TaintEdit::parse(&["x:NoExecute"], true).unwrap();
    let steps = [
        (0, Step::Taint(home, evict())),
        (100, Step::Taint(cluster.fleet.all(), evict())),
        (200, Step::PutNode(copy_of(&cluster, "late"))),
    ];
    let mut simulator = Simulator::new(&mut cluster, Assumptions::at(Time::default()));
    steps.into_iter().for_each(|(second, step)| simulator.add_step(Duration::from_secs(second), step));
    let trace = simulator.run(&mut |_, _| ());

    let history = &trace.histories[&pod];
    let third: &Pod = &cluster[history.latest];
    assert_eq!((&history.replacement, history.last_event), (&Some(Replacement::Placed), Time::from_seconds(210)));
    assert_eq!((third.node_name(), third.arrived, third.ready), (Some("late"), Time::from_seconds(200), true));
}

#[test]
fn a_node_that_is_back_in_time_keeps_its_pods_and_one_that_is_deleted_loses_them() {
    for (second, is_back) in [(40, true), (45, false)] {
        let mut cluster = random_cluster(1);
        let node = cluster.fleet.find("e").unwrap();
        let [agent] = cluster.pods_on(node)[..] else { panic!("the last node has only its agent") };
        let stop = Step::StopKubelets { nodes: cluster.fleet.set_of([node]), grace: Duration::from_secs(50) };
        let mut simulator = Simulator::new(&mut cluster, Assumptions::at(Time::default()));
        simulator.add_step(Duration::ZERO, stop);
        simulator.add_step(
            Duration::from_secs(second),
            if is_back { Step::StartKubelet(node) } else { Step::RemoveNode(node) },
        );
        simulator.run(&mut |_, _| ());
        assert_eq!((cluster.has_pod(agent), cluster[agent].is_healthy()), (is_back, is_back));
    }
}

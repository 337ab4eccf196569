use super::weakness::is_shown;
use super::*;
use crate::answers::plan::{self, Assumptions, Dip, Replacement};
use crate::api::intern::Shared;
use crate::api::time::Time;
use crate::api::{PodSpec, Spread};
use crate::kube::autoscaler::with_copies;
use crate::sim::{Simulator, random_tight_cluster};
use crate::state::Cluster;

const NOW: Time = Time::from_seconds(100_000);

fn survival(cluster: &mut Cluster) -> Survival {
    on_threads(cluster, 1)
}

fn on_threads(cluster: &mut Cluster, threads: usize) -> Survival {
    let mut survival = survive(cluster, &[Unit::Node, Unit::Zone], None, Assumptions::at(NOW), threads);
    survival.find_remedies(cluster);
    survival
}

#[test]
fn every_scenario_is_its_own_plan() {
    let curve = |it: &Dip| (it.workload, it.before, it.least, it.lasting, it.after, it.steps.clone());
    let (mut failed, mut passed) = (0, 0);
    for seed in 0..100 {
        for scenario in survival(&mut random_tight_cluster(seed)).scenarios {
            let mut fresh = random_tight_cluster(seed);
            let plan = plan::fail(&mut fresh, &scenario.nodes, plan::Failure::GONE, Assumptions::at(NOW));
            let planned = plan.dips.iter().filter(|dip| is_shown(plan.cluster, dip)).map(curve);
            assert!(scenario.workloads.iter().map(curve).eq(planned), "seed {seed}: {}", scenario.name());
            assert!(scenario.survives() || !plan.verdict.is_safe(), "seed {seed}: {}", scenario.name());
            *(if scenario.survives() { &mut passed } else { &mut failed }) += 1;
        }
    }
    assert!(failed > 100 && passed > 100, "{failed} fail and {passed} pass");
}

#[test]
fn the_nodes_of_a_remedy_make_room_and_one_fewer_does_not() {
    let mut remedies = 0;
    for seed in 0..100 {
        let mut cluster = random_tight_cluster(seed);
        for scenario in survival(&mut cluster).scenarios {
            let Some(remedy) = scenario.remedies.iter().find(|it| it.add_nodes.is_some()) else { continue };
            let (count, like) = remedy.add_nodes.clone().unwrap();
            let lacks_room_with = |count| {
                let mut larger = with_copies(&cluster, &[(cluster.fleet.find(&like).unwrap(), count)]);
                let lost = larger.fleet.filter(|node| cluster.fleet.names(&scenario.nodes).contains(&node.name()));
                let plan = plan::fail(&mut larger, &lost, plan::Failure::GONE, Assumptions::at(NOW));
                let mut pending = plan.evictions.iter().filter(|it| matches!(it.replacement, Replacement::Pending(_)));
                pending.any(|it| it.replacement.to_string().contains("all the pods it can take"))
            };
            let is_for_room = scenario.weaknesses.iter().any(|it| it.flaw == Flaw::NoRoom);
            assert_eq!((lacks_room_with(count - 1), lacks_room_with(count)), (is_for_room, false), "seed {seed}");
            remedies += 1;
        }
    }
    assert!(remedies > 50, "only {remedies} remedies");
}

/// The cluster once the scheduler has placed the pods of these workloads anew, under a spread constraint.
fn respread(cluster: &Cluster, workloads: &[Subject], key: &str) -> Cluster {
    let mut objects = cluster.to_inventory();
    for (id, _) in cluster.pods().filter(|&(id, _)| workloads.contains(&Subject::Workload(cluster.family_id(id)))) {
        let pod = &mut objects.pods[id.index()];
        let mut spec = PodSpec::clone(&pod.spec);
        spec.topology.spread = Box::new([Spread {
            selector: format!("app={}", pod.labels.get("app").unwrap()).parse().ok(),
            match_keys: Box::default(),
            key: key.into(),
            max_skew: 1,
            min_domains: 1,
            honours_affinity: true,
            honours_taints: true,
        }]);
        (pod.spec, pod.node, pod.ready) = (Shared::new(spec), None, false);
    }
    let mut changed = Cluster::new(objects);
    Simulator::new(&mut changed, Assumptions::at(NOW)).run(&mut |_, _| ());
    Cluster::new(changed.to_inventory())
}

#[test]
fn the_spread_of_a_remedy_keeps_a_replica_up() {
    let (mut remedies, mut crowded) = (0, 0);
    for seed in 0..100 {
        let mut cluster = random_tight_cluster(seed);
        for scenario in survival(&mut cluster).scenarios {
            let Some(remedy) = scenario.remedies.iter().find(|it| it.advice.starts_with("add a topology")) else {
                continue;
            };
            let mut repaired = respread(&cluster, &remedy.cures, scenario.unit.topology_key().unwrap());
            // The pods are placed in another order here, so one workload can take the last room of another.
            if repaired.pods().any(|(_, pod)| pod.node.is_none()) {
                crowded += 1;
                continue;
            }
            let plan = plan::fail(&mut repaired, &scenario.nodes, plan::Failure::GONE, Assumptions::at(NOW));
            let mut down = plan.dips.iter().filter(|dip| dip.least == 0);
            assert!(!down.any(|dip| remedy.cures.contains(&Subject::Workload(dip.workload))), "seed {seed}");
            remedies += 1;
        }
    }
    assert!(remedies > 20 && crowded * 10 < remedies, "{remedies} remedies hold, and {crowded} lack room");
}

#[test]
fn the_number_of_threads_changes_no_answer() {
    for seed in 0..100 {
        let [one, several] = [1, 3].map(|threads| {
            let mut cluster = random_tight_cluster(seed);
            let survival = on_threads(&mut cluster, threads);
            let scenarios = survival.scenarios.into_iter().map(|it| {
                let remedies = Vec::from_iter(it.remedies.iter().map(|remedy| remedy.message(&cluster)));
                let dips = Vec::from_iter(it.workloads.iter().map(|dip| (dip.workload, dip.steps.clone())));
                (it.name(), it.weaknesses, remedies, dips, it.headroom)
            });
            (Vec::from_iter(scenarios), survival.caveats.sentences(usize::MAX))
        });
        assert_eq!(one, several, "seed {seed}");
    }
}

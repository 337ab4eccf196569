//! Whole live rolls on the simulator, while things go wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::faults::{Faults, Unreliable};
use super::random_cluster::{NODES, random_cluster_with_pinned_sets, random_cluster_with_spot_node};
use super::{Reported, RollHost, Scene, Simulator, Step, Trace};
use crate::Text;
use crate::answers::plan::{self, HazardReason};
use crate::api::time::Time;
use crate::api::{Amount, Node};
use crate::kube::Assumptions;
use crate::ops::drain::{DrainOptions, Mode};
use crate::ops::roll::{Goal, NodePhase, Proof, Refused, Roll, RollOptions, RollReport};
use crate::state::Cluster;

const START: Time = Time::from_seconds(100_000);
/// Any run is over by then, or dead.
const MUCH_LATER: Duration = Duration::from_secs(4000);

struct Scenario {
    seed: u64,
    options: RollOptions,
    draw_cluster: fn(u64) -> Cluster,
    /// A node that somebody else has cordoned.
    cordoned: Option<&'static str>,
}

/// One process: when it begins, what it is for, and what goes wrong.
type Process = (Duration, Goal, Faults);

#[derive(Default)]
struct Run {
    commands: BTreeMap<Text, usize>,
    skipped: Vec<Text>,
    /// For each process that has come to its end, whether it has left nothing to do.
    ends: Vec<bool>,
    refusals: Vec<Refused>,
    /// The nodes that have started while a pinned pod had yet to be bound to its node, which was back in service.
    too_early: Vec<Text>,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed ^ 0x2011);
        let drain = DrainOptions {
            surge: rng.bool(),
            no_downtime: rng.u8(..5) == 0,
            wait_ready: rng.u8(..4) == 0,
            ..Default::default()
        };
        let options = RollOptions {
            drain,
            max_unavailable: Amount::Pods(rng.u32(1..=3)),
            canary: rng.usize(..2),
            // A rerun waits longer than this for the proof.
            maintenance: Duration::from_secs(rng.u64(1..15)),
            leave_balancers: rng.bool().then_some(Duration::from_secs(2)),
            ..RollOptions::for_tests(Goal::Maintain(Proof::Rebooted))
        };
        let cordoned = (rng.u8(..4) == 0).then(|| NODES[rng.usize(..NODES.len())]);
        Self { seed, options, draw_cluster: random_cluster_with_pinned_sets, cordoned }
    }

    fn cluster(&self) -> Cluster {
        let mut objects = (self.draw_cluster)(self.seed).to_inventory();
        objects
            .nodes
            .iter_mut()
            .filter(|node| Some(node.name()) == self.cordoned)
            .for_each(|it| it.set_unschedulable(true));
        Cluster::new(objects)
    }

    fn maintaining(&self, after: Duration, faults: Faults) -> Process {
        (after, self.options.goal.clone(), faults)
    }

    /// Plays the processes, and asserts what must hold however they end.
    fn run(&self, cluster: &mut Cluster, processes: Vec<Process>) -> Run {
        let original = self.cluster();
        let mut simulator = Simulator::new(cluster, Assumptions::at(START));
        for (number, (after, goal, faults)) in (0..).zip(processes) {
            let options = RollOptions { goal, ..self.options.clone() };
            let roll = Roll::new(options.clone(), Mode::Live, &format!("process {number}"));
            let roll = Unreliable::new(roll, faults, self.seed + number);
            simulator.add_step(after, Step::roll(roll, RollHost::new(&options)));
        }
        let mut run = Run::default();
        let trace = simulator.run(&mut |scene, report| self.inspect(scene, report, &mut run));
        assert!(trace.breaches.is_empty(), "seed {}: a budget broke", self.seed);
        self.assert_no_outage(&original, &trace);
        run
    }

    fn inspect(&self, scene: &Scene<'_, '_>, report: Reported, run: &mut Run) {
        let (cluster, seed) = (&*scene.plane.api.cluster, self.seed);
        let is_out = |node: &&Node| node.marks.roll.as_ref().is_some_and(|mark| !mark.set.is_empty());
        let out = cluster.fleet.nodes().filter(is_out).count();
        assert!(out <= self.options.most_unavailable(NODES.len()), "seed {seed}: {out} nodes are out");
        // A surge's extra pods hold room for a moment, which a replacement gets once the taint has evicted it.
        for (_, pod) in cluster.pods().filter(|_| !self.options.drain.may_surge()) {
            let host = pod.node_name().and_then(|name| cluster.fleet.find(name));
            let taint = host.and_then(|host| pod.spec.tolerations.evicted_by(cluster.fleet[host].taints()));
            assert_eq!(taint, None, "seed {seed}: a pod has been moved to a node that evicts it");
        }
        match report {
            Reported::Roll(RollReport::Running { node, .. }) => {
                let id = cluster.fleet.find(&node).unwrap();
                let left = cluster.pods_on(id).iter().find(|&&pod| !cluster[pod].is_daemon());
                assert!(
                    cluster.fleet[id].unschedulable && left.is_none(),
                    "seed {seed}: {node} is maintained while in use"
                );
                assert_eq!(cluster.fleet[id].marks.boot, "", "seed {seed}: {node} is maintained again");
                *run.commands.entry(node).or_default() += 1;
            }
            Reported::Roll(RollReport::Started(node)) if is_pinned_pod_due(cluster) => run.too_early.push(node),
            Reported::Roll(RollReport::Skipped { node, .. }) => run.skipped.push(node),
            Reported::Roll(RollReport::Failed { node, why }) => panic!("seed {seed}: {node} has failed, as {why}"),
            Reported::Roll(RollReport::Ended(status)) => {
                run.ends.push(status.nodes_in(NodePhase::is_left).count() == 0)
            }
            Reported::Roll(RollReport::Refused(refusal)) => run.refusals.push(refusal),
            _ => {}
        }
    }

    fn assert_no_outage(&self, original: &Cluster, trace: &Trace) {
        let mut ready = BTreeMap::new();
        for change in &trace.health {
            let count = ready.entry(change.family).or_insert(original[change.family].pods.len());
            *count = if change.is_healthy { *count + 1 } else { *count - 1 };
            let is_outage =
                *count == 0 && original.scale_of(change.family) >= if self.options.drain.no_downtime { 1 } else { 2 };
            assert!(!is_outage, "seed {}: {} has no ready replica", self.seed, original.name_of(change.family));
        }
    }

    fn assert_no_trace_is_left(&self, cluster: &Cluster) {
        let original = self.cluster();
        for (now, before) in cluster.fleet.nodes().zip(original.fleet.nodes()) {
            let state = |it: &Node| {
                (it.unschedulable, it.taints.clone(), it.labels.clone(), it.marks.roll.clone(), it.marks.do_not_disrupt)
            };
            assert_eq!(state(now), state(before), "seed {}: node {}", self.seed, now.name());
        }
        for (id, workload) in cluster.workloads() {
            assert_eq!((workload.scale(), &workload.surge), (original[id].scale(), &None), "seed {}", self.seed);
        }
    }

    /// A roll that has skipped nodes stays open, and leaves nothing but its marks.
    fn assert_only_skips_leave_marks(&self, cluster: &mut Cluster, run: &Run) {
        for mut node in Vec::from_iter(cluster.fleet.nodes().filter(|_| !run.skipped.is_empty()).cloned()) {
            node.marks.roll = None;
            cluster.put_node(node);
        }
        self.assert_no_trace_is_left(cluster);
    }

    fn assert_each_node_is_done_or_skipped(&self, cluster: &Cluster, run: &Run) {
        for node in cluster.fleet.nodes() {
            let is_done = !node.marks.boot.is_empty();
            assert!(
                is_done || run.skipped.iter().any(|it| it == node.name()),
                "seed {}: {} is passed over",
                self.seed,
                node.name()
            );
        }
    }
}

fn is_pinned_pod_due(cluster: &Cluster) -> bool {
    let is_home_open = |claim: &Text| {
        let volume = cluster.objects().volumes.iter().find(|volume| *volume.meta.name == **claim).unwrap();
        cluster.fleet.nodes().any(|node| !node.unschedulable && volume.nodes.matches(node.name(), &node.labels))
    };
    cluster.unbound_pods().any(|(_, pod)| pod.extras().claims.iter().any(is_home_open))
}

fn rough(rng: &mut Rng) -> Faults {
    Faults { lost_percent: rng.u8(..12), delay: Duration::from_millis(rng.u64(..800)), ..Faults::default() }
}

#[test]
fn a_roll_keeps_to_its_forecast() {
    let (mut done, mut skipped) = (0, 0);
    for scenario in (0..120).map(Scenario::new) {
        let mut cluster = scenario.cluster();
        let plan = plan::roll(&mut cluster, &scenario.options, Assumptions::at(START)).unwrap();
        let schedule = plan.schedule.unwrap();
        assert!(schedule.lower_bound <= plan.total, "seed {}", scenario.seed);
        let planned: Vec<_> = schedule.skipped.into_iter().map(|it| it.node).collect();

        let mut run = scenario.run(&mut cluster, vec![scenario.maintaining(Duration::ZERO, Faults::default())]);
        run.skipped.sort();
        assert_eq!((&run.skipped, &run.ends[..]), (&planned, &[true][..]), "seed {}", scenario.seed);
        assert!(run.too_early.is_empty(), "seed {}: {:?} may take a pinned pod's room", scenario.seed, run.too_early);
        scenario.assert_each_node_is_done_or_skipped(&cluster, &run);
        scenario.assert_only_skips_leave_marks(&mut cluster, &run);
        done += run.commands.len();
        skipped += run.skipped.len();
    }
    assert!(done > 300 && skipped > 50, "the scenarios are too easy or too hard: {done} and {skipped}");
}

#[test]
fn a_roll_that_its_forecast_allows_leaves_every_replica_running_where_it_can_stay() {
    let (mut done, mut returning, mut refused) = (0, 0, 0);
    for scenario in (0..40).map(Scenario::new) {
        let scenario = Scenario { draw_cluster: random_cluster_with_spot_node, ..scenario };
        let mut cluster = scenario.cluster();
        let plan = plan::roll(&mut cluster, &scenario.options, Assumptions::at(START)).unwrap();
        if plan.harm_by_roll().is_some() {
            refused += 1;
            continue;
        }
        returning += plan.verdict.hazards.iter().filter(|it| it.reason == HazardReason::Returns).count();

        let run = scenario.run(&mut cluster, vec![scenario.maintaining(Duration::ZERO, Faults::default())]);
        for (id, workload) in cluster.workloads().filter(|(_, workload)| !workload.is_daemon()) {
            let ready = cluster.family_around(id).pods.iter().filter(|&&pod| cluster.is_healthy(pod)).count();
            assert_eq!(ready as u32, workload.scale(), "seed {}: {}", scenario.seed, workload.as_ref());
        }
        done += run.commands.len();
    }
    assert!(done > 150 && returning > 5 && refused < 6, "{done} nodes done, {returning} returns, {refused} refusals");
}

#[test]
fn after_lost_replies_and_a_kill_or_an_interrupt_a_rerun_carries_on() {
    let mut carried_on = 0;
    for scenario in (0..150).map(Scenario::new) {
        let rng = &mut Rng::with_seed(scenario.seed);
        let faults = match rng.u8(..4) {
            0 => Faults { interrupt_after: Some(Duration::from_secs(rng.u64(..80))), ..rough(rng) },
            _ => Faults { kill_after: Some(rng.usize(1..400)), ..rough(rng) },
        };
        let first = scenario.maintaining(Duration::ZERO, faults);
        let mut cluster = scenario.cluster();
        scenario.run(&mut cluster, vec![first.clone()]);
        // Once its last mark is gone the roll is over, and the same command begins another.
        if cluster.fleet.nodes().all(|node| node.marks.roll.is_none()) {
            continue;
        }
        let mut cluster = scenario.cluster();
        let run = scenario.run(&mut cluster, vec![first, scenario.maintaining(MUCH_LATER, rough(rng))]);
        assert!(
            run.refusals.is_empty() && run.ends.last() == Some(&true),
            "seed {}: {:?}",
            scenario.seed,
            run.refusals
        );
        scenario.assert_each_node_is_done_or_skipped(&cluster, &run);
        scenario.assert_only_skips_leave_marks(&mut cluster, &run);
        carried_on += 1;
    }
    assert!(carried_on > 80, "only {carried_on} rolls were cut short");
}

#[test]
fn undo_takes_back_what_a_kill_after_any_action_has_left() {
    for scenario in (0..3).map(Scenario::new) {
        for actions in (1..250).step_by(2) {
            let killed =
                scenario.maintaining(Duration::ZERO, Faults { kill_after: Some(actions), ..Faults::default() });
            let mut cluster = scenario.cluster();
            scenario.run(&mut cluster, vec![killed, (MUCH_LATER, Goal::Undo, Faults::default())]);
            scenario.assert_no_trace_is_left(&cluster);
        }
    }
}

#[test]
fn of_two_processes_at_once_the_second_is_refused() {
    for scenario in (0..40).map(Scenario::new) {
        let rng = &mut Rng::with_seed(scenario.seed);
        // The first waits this long before its first drain, so it is still there.
        let options = RollOptions { leave_balancers: Some(Duration::from_secs(60)), ..scenario.options.clone() };
        let scenario = Scenario { options, ..scenario };
        let starts = [0, rng.u64(..5000)].map(Duration::from_millis);
        let mut cluster = scenario.cluster();
        let run = scenario.run(&mut cluster, starts.map(|after| scenario.maintaining(after, rough(rng))).into());
        let is_refused = matches!(run.refusals[..], [Refused::Busy(_)]);
        assert!(is_refused || run.commands.is_empty(), "seed {}: {:?}", scenario.seed, run.refusals);
        scenario.assert_only_skips_leave_marks(&mut cluster, &run);
    }
}

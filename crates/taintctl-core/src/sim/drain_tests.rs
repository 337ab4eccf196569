//! Whole live drains on the simulator, while things go wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::faults::{Faults, Unreliable};
use super::host::Host;
use super::random_cluster::{MOST_REPLICAS, NODES, as_read_anew, random_cluster};
use super::{Reported, Simulator, Step, Trace};
use crate::answers::plan;
use crate::api::taint_edit::TaintEdit;
use crate::api::time::Time;
use crate::api::{Kind, Pod};
use crate::kube::{Assumptions, Cause, ControlPlane};
use crate::ops::Confirmation;
use crate::ops::drain::{Drain, DrainOptions, Mode, Report, plan_surges};
use crate::ops::lock::LOCK_LABEL;
use crate::state::{Cluster, NodeSet, WorkloadId};

const START: Time = Time::from_seconds(1000);
/// A count that no surge arrives at.
const OWNERS_COUNT: u32 = MOST_REPLICAS + 2;

struct Scenario {
    seed: u64,
    nodes: Vec<&'static str>,
    options: DrainOptions,
    faults: Faults,
    /// Whether `--safe` plans the rest before each further node. If not, pacing alone must prevent an outage.
    is_judged: bool,
    budget_lag: Duration,
    /// When somebody else writes, and whether that is a new replica count.
    other_writes: Vec<(Duration, bool)>,
}

#[derive(Default)]
struct Run {
    drained: usize,
    surges: usize,
    paced: usize,
    scaled: Vec<WorkloadId>,
    ended: usize,
    /// Whether it came to its own end.
    has_ended: bool,
}

impl Scenario {
    fn quiet(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed ^ 0x5eed);
        let options = DrainOptions {
            ignore_daemonsets: true,
            pod_selector: if rng.u8(..6) == 0 { "tier=front" } else { "" }.parse().unwrap(),
            timeout: Some(Duration::from_secs(rng.u64(5..200))),
            extra_lanes: rng.usize(..3),
            wait_ready: rng.bool(),
            ignore_returning: false,
            surge: rng.u8(..4) > 0,
            evict_daemonsets: rng.u8(..4) == 0,
            safe: rng.bool(),
            no_downtime: rng.u8(..3) == 0,
            ..DrainOptions::default()
        };
        let nodes = NODES[..rng.usize(1..=3)].into();
        Self {
            seed,
            nodes,
            options,
            faults: Faults::default(),
            is_judged: false,
            budget_lag: Duration::ZERO,
            other_writes: Vec::new(),
        }
    }

    fn faulty(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed ^ 0xfa17);
        let faults = Faults {
            lost_percent: rng.u8(..20),
            delay: Duration::from_millis(rng.u64(..3000)),
            interrupt_after: (rng.u8(..4) == 0).then(|| Duration::from_millis(rng.u64(..30_000))),
            kill_after: None,
        };
        let budget_lag = Duration::from_secs(rng.u64(..2) * 4);
        // A budget that lags behind a higher count lets Kubernetes itself break it.
        let other_write = |_| (Duration::from_millis(rng.u64(..20_000)), budget_lag.is_zero() && rng.bool());
        Self {
            faults,
            is_judged: seed.is_multiple_of(2),
            budget_lag,
            other_writes: (0..3).map(other_write).collect(),
            ..Self::quiet(seed)
        }
    }

    fn targets(&self, cluster: &Cluster) -> NodeSet {
        cluster.fleet.set_of(self.nodes.iter().filter_map(|name| cluster.fleet.find(name)))
    }

    fn is_to_go(&self, pod: &Pod) -> bool {
        !pod.is_daemon() && self.options.pod_selector.matches(&pod.labels)
    }

    fn judge(&self) -> Host {
        let (options, is_judged) = (self.options.clone(), self.is_judged);
        Host::Judge(Box::new(move |api, nodes| {
            if !is_judged {
                return Confirmation::Safe;
            }
            let mut cluster = as_read_anew(api.cluster);
            let order = Vec::from_iter(nodes.iter().filter_map(|name| cluster.fleet.find(name)));
            let assumptions = Assumptions { starting_since: Some(START), ..Assumptions::at(api.now) };
            plan::drain(&mut cluster, &order, &options, assumptions).verdict.confirmation()
        }))
    }

    /// Plays the drain, and asserts what must hold however it ends.
    fn run(&self, cluster: &mut Cluster) -> Run {
        let targets = self.targets(cluster);
        let surges = plan_surges(cluster, &targets, &self.options, START);
        let nodes = targets.iter().map(|node| cluster.fleet[node].clone()).collect();
        let drain = Drain::new(nodes, self.options.clone(), Mode::Live, surges);
        let ready_before = ready_replicas(cluster);
        let deployment = cluster.workloads().find(|(_, it)| it.kind == Kind::Deployment).map(|(id, _)| id);

        let mut run = Run::default();
        let mut simulator = Simulator::new(cluster, Assumptions::at(START));
        simulator.plane.api.budget_lag = self.budget_lag;
        simulator.add_step(Duration::ZERO, Step::run_on(self.judge(), Unreliable::new(drain, self.faults, self.seed)));
        for (number, &(after, is_count)) in self.other_writes.iter().enumerate() {
            let edit = TaintEdit::parse(&[format!("other{number}:PreferNoSchedule")], false).unwrap();
            let scale = deployment.filter(|_| is_count).inspect(|&id| run.scaled.push(id));
            simulator
                .add_step(after, scale.map_or(Step::Taint(targets.clone(), edit), |id| Step::Scale(id, OWNERS_COUNT)));
        }
        let trace = simulator.run(&mut |scene, report| {
            if let Reported::Drain(report) = report {
                self.inspect(scene.plane, &report, &mut run)
            }
        });

        assert!(trace.breaches.is_empty(), "seed {}: a budget broke", self.seed);
        self.assert_no_wrong_pod_went(cluster, &trace);
        if self.options.is_safe() {
            self.assert_no_outage(cluster, &trace, ready_before);
        }
        run
    }

    fn inspect(&self, plane: &ControlPlane<'_>, report: &Report, run: &mut Run) {
        let cluster = &*plane.api.cluster;
        run.ended += usize::from(matches!(report, Report::NodeEnded { .. }));
        run.has_ended |= run.ended == self.nodes.len() || matches!(report, Report::Stopped(_));
        match report {
            Report::NodeEnded { node, errors, .. } if errors.is_empty() => {
                let pods = cluster.pods_on(cluster.fleet.find(node).unwrap()).iter().map(|&pod| &cluster[pod]);
                let must_go = |pod: &&Pod| self.is_to_go(pod) || (pod.is_daemon() && self.options.evict_daemonsets);
                // Nothing can keep away a pod that tolerates the cordon, once the last look is taken.
                let left: Vec<_> =
                    pods.filter(must_go).filter(|it| it.spec.tolerations.is_empty() || it.arrived < START).collect();
                assert!(left.is_empty(), "seed {}: node {node} is called drained with {left:?}", self.seed);
                run.drained += 1;
            }
            Report::Surged { .. } => run.surges += 1,
            Report::Pacing(_) => run.paced += 1,
            _ => {}
        }
    }

    fn assert_no_wrong_pod_went(&self, cluster: &Cluster, trace: &Trace) {
        let targets = self.targets(cluster);
        for (&id, history) in &trace.histories {
            let Some((_, cause)) = &history.deletion else { continue };
            let is_on_target = cluster.node_of(id).is_some_and(|node| targets.contains(node));
            let is_right = match **cause {
                Cause::Drain | Cause::DrainByDeletion => is_on_target && self.is_to_go(&cluster[id]),
                Cause::Taint(_) | Cause::DeviceTaint { .. } | Cause::DaemonSet => {
                    is_on_target && cluster[id].is_daemon() && self.options.evict_daemonsets
                }
                Cause::ScaleDown => self.options.may_surge(),
                Cause::Rollout { .. }
                | Cause::NodeDeleted
                | Cause::JobFailed
                | Cause::Preemption { .. }
                | Cause::Group
                | Cause::Operator
                | Cause::OutOfService => false,
            };
            assert!(is_right, "seed {}: {} went, as {cause}", self.seed, cluster[id].meta);
        }
    }

    fn assert_no_outage(&self, cluster: &Cluster, trace: &Trace, mut ready: BTreeMap<WorkloadId, (u32, u32)>) {
        for change in &trace.health {
            let Some((count, wanted)) = cluster[change.family].head.and_then(|head| ready.get_mut(&head)) else {
                continue;
            };
            *count = if change.is_healthy { *count + 1 } else { *count - 1 };
            let is_outage = *count == 0 && *wanted >= if self.options.no_downtime { 1 } else { 2 };
            assert!(!is_outage, "seed {}: {} has no ready replica", self.seed, cluster.name_of(change.family));
        }
    }

    /// Runs the same drain again, with nothing going wrong.
    fn assert_rerun_leaves_no_surge(&self, cluster: &mut Cluster, scaled: &[WorkloadId]) {
        let quiet = Self::quiet(self.seed);
        let options = DrainOptions { wait_ready: false, timeout: Some(Duration::from_secs(300)), ..quiet.options };
        Self { options, ..quiet }.run(cluster);

        let original = random_cluster(self.seed);
        for (id, workload) in cluster.workloads() {
            let wanted = if scaled.contains(&id) { OWNERS_COUNT } else { original[id].scale() };
            assert_eq!((workload.scale(), &workload.surge), (wanted, &None), "seed {}: {}", self.seed, workload.meta);
        }
        for (now, before) in cluster.objects().autoscalers.iter().zip(&original.objects().autoscalers) {
            assert_eq!((now.bounds, now.surge), (before.bounds, None), "seed {}: {}", self.seed, now.meta);
        }
        let marked = cluster.pods().find(|(_, pod)| pod.extras().deletion_cost.is_some());
        assert!(marked.is_none(), "seed {}: {marked:?}", self.seed);
    }
}

/// For each workload with replicas: how many are ready, and how many its owner asks for.
fn ready_replicas(cluster: &Cluster) -> BTreeMap<WorkloadId, (u32, u32)> {
    let counts = |id| {
        let ready = cluster.family_around(id).pods.iter().filter(|&&pod| cluster[pod].is_healthy()).count();
        let own = cluster[id].surge.as_ref().and_then(|mark| mark.from);
        (id, (ready as u32, own.unwrap_or(cluster[id].scale())))
    };
    cluster.workloads().filter(|(_, it)| !it.is_daemon()).map(|(id, _)| counts(id)).collect()
}

#[test]
fn lost_replies_lagging_budgets_and_other_writers_break_nothing() {
    let mut total = Run::default();
    for seed in 0..600 {
        let scenario = Scenario::faulty(seed);
        let mut cluster = random_cluster(seed);
        let run = scenario.run(&mut cluster);
        scenario.assert_rerun_leaves_no_surge(&mut cluster, &run.scaled);
        total.drained += run.drained;
        total.surges += run.surges;
        total.paced += run.paced;
    }
    let Run { drained, surges, paced, .. } = total;
    assert!(drained > 200 && surges > 100 && paced > 100, "the scenarios are too hard: {drained}, {surges}, {paced}");
}

#[test]
fn a_kill_after_any_action_is_repaired_by_a_rerun() {
    let mut surges_killed = 0;
    for seed in 0..12 {
        for actions in 1.. {
            let scenario =
                Scenario { faults: Faults { kill_after: Some(actions), ..Faults::default() }, ..Scenario::quiet(seed) };
            let mut cluster = random_cluster(seed);
            if scenario.run(&mut cluster).has_ended {
                break;
            }
            surges_killed += cluster.workloads().filter(|(_, it)| it.surge.is_some()).count();
            scenario.assert_rerun_leaves_no_surge(&mut cluster, &[]);
        }
    }
    assert!(surges_killed > 100, "only {surges_killed} kills left a surge to undo");
}

#[test]
fn processes_that_evict_daemonsets_at_once_spend_a_budget_only_once() {
    let options =
        DrainOptions { evict_daemonsets: true, timeout: Some(Duration::from_secs(100)), ..Default::default() };
    let faults = Faults { lost_percent: 10, delay: Duration::from_secs(2), ..Faults::default() };
    let mut refusals = 0;
    for seed in 0..150 {
        let mut cluster = random_cluster(seed);
        // These nodes hold little but agents, so the drains reach them together.
        let nodes = ["d", "e"].map(|name| cluster.fleet[cluster.fleet.find(name).unwrap()].clone());
        let mut simulator = Simulator::new(&mut cluster, Assumptions::at(START));
        simulator.plane.api.budget_lag = Duration::from_secs(30);
        for (number, node) in (0..).zip(nodes) {
            let drain = Drain::new(vec![node], options.clone(), Mode::Live, Vec::new());
            simulator.add_step(Duration::ZERO, Step::run(Unreliable::new(drain, faults, seed * 2 + number)));
        }
        let trace = simulator.run(&mut |_, report| {
            refusals +=
                usize::from(matches!(report, Reported::Drain(Report::NodeEnded { errors, .. }) if !errors.is_empty()));
        });
        assert!(trace.breaches.is_empty(), "seed {seed}: a budget broke");
        assert!(cluster.fleet.nodes().all(|node| node.labels.get(LOCK_LABEL).is_none()), "seed {seed}");
    }
    assert!(refusals > 50, "only {refusals} drains met the budget");
}

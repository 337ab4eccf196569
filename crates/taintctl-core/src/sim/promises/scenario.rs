//! What one seed stands for: a cluster, the runs of a roll, their commands, and what others do meanwhile.

use std::time::Duration;

use fastrand::Rng;

use super::operator::draw_steering;
use crate::api::caveats::Caveats;
use crate::api::intern::Shared;
use crate::api::roll_marks::{RollMark, RollStage};
use crate::api::time::Time;
use crate::api::{Amount, Kind};
use crate::kube::disruption::status_of;
use crate::ops::drain::DrainOptions;
use crate::ops::roll::{Goal, Proof, RollOptions, Selection};
use crate::sim::faults::Faults;
use crate::sim::random_cluster::{NODES, random_cluster_with_pinned_sets};
use crate::state::{BudgetId, Cluster};

pub(super) const START: Time = Time::from_seconds(10_000_000);
pub(super) const NEW_VERSION: &str = "v1.34.0";
/// The ID of `roll --all`.
const ALL: &str = "ec80ac14";

/// What a run's command does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Patch {
    Good,
    /// The node reboots for some other reason while the command is still running.
    GoodAfterOtherReboot,
    /// It exits with 100, and somebody reboots the node later.
    Fails,
    Hangs,
    BreaksKubelet,
    BreaksAgents,
    RefusesPods,
    /// At once, or after half of their `minReadySeconds`.
    CrashesPods,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Disturbance {
    /// With how long it stays dead.
    NodeDies(Duration),
    /// An autoscaler taints a node, evicts its pods a little later, and deletes it.
    NodeIsRemoved,
    Uncordon,
    MarkIsStripped,
    /// A pod is bound to a cordoned node.
    PodIsBound,
}

/// One process.
#[derive(Clone)]
pub(super) struct Run {
    pub(super) options: RollOptions,
    pub(super) patch: Patch,
    pub(super) faults: Faults,
    /// Whether it can find out what has become of earlier runs' commands.
    pub(super) is_on_same_machine: bool,
    /// From the start, or for a rerun from the end of the first run.
    pub(super) after: Duration,
}

pub(super) struct Scenario {
    pub(super) seed: u64,
    pub(super) first: Run,
    pub(super) rerun: Run,
    /// A roll over the other nodes, at the same time.
    pub(super) rival: Option<Run>,
    pub(super) disturbances: Vec<(Duration, Disturbance)>,
    pub(super) hides_node_leases: bool,
    has_control_plane: bool,
    has_old_marks: bool,
}

fn seconds(rng: &mut Rng, range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(rng.u64(range.start * 1000..range.end * 1000))
}

fn rough(rng: &mut Rng) -> Faults {
    Faults { lost_percent: rng.u8(..4), delay: Duration::from_millis(rng.u64(..200)), ..Faults::default() }
}

impl Scenario {
    pub(super) fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed ^ 0x9120);
        let proofs =
            [Proof::Rebooted, Proof::Rebooted, Proof::Replaced, Proof::Version(NEW_VERSION.into()), Proof::Exited];
        let goal = rng.choice(proofs).filter(|_| rng.u8(..10) > 0).map_or(Goal::Retire, Goal::Maintain);
        let is_split = goal == Goal::Retire || rng.u8(..6) == 0;
        let (own, others) = NODES.split_at(if is_split { 2 } else { NODES.len() });
        let mut options = RollOptions {
            drain: DrainOptions { surge: rng.bool() && !is_split, ..DrainOptions::default() },
            max_unavailable: Amount::Pods(rng.u32(1..=3)),
            canary: usize::from(rng.u8(..4) > 0),
            exec_timeout: Duration::from_secs(90),
            return_timeout: Duration::from_secs(120),
            ..RollOptions::for_tests(goal.clone())
        };
        if is_split {
            options.selection = Selection::named(own);
        }

        options.steering = draw_steering(seed, &options);

        use Patch::*;
        let patches = [GoodAfterOtherReboot, Fails, Hangs, BreaksKubelet, BreaksAgents, RefusesPods, CrashesPods];
        let patch = rng.choice(patches).filter(|_| rng.bool()).unwrap_or(Good);
        let faults = match rng.u8(..5) {
            0 => Faults { interrupt_after: Some(seconds(rng, 0..150)), ..rough(rng) },
            1 | 2 => Faults { kill_after: Some(rng.usize(1..500)), ..rough(rng) },
            _ => rough(rng),
        };
        let first = Run { options, patch, faults, is_on_same_machine: true, after: Duration::ZERO };

        let mut rerun = Run {
            patch: Good,
            faults: rough(rng),
            is_on_same_machine: rng.bool(),
            after: seconds(rng, 0..40),
            ..first.clone()
        };
        rerun.options.max_unavailable = Amount::Pods(rng.u32(1..=3));
        match rng.u8(..8) {
            0 => rerun.options.goal = Goal::Undo,
            // A name that has been replaced cannot be given anew.
            1..4 if goal != Goal::Maintain(Proof::Replaced) => rerun.options.selection = respelt(own, is_split),
            _ => {}
        }
        let rival = (is_split && goal != Goal::Retire).then(|| Run {
            options: RollOptions { selection: Selection::named(others), ..first.options.clone() },
            patch: Good,
            faults: rough(rng),
            is_on_same_machine: false,
            after: if rng.bool() { Duration::ZERO } else { seconds(rng, 0..30) },
        });

        let disturbance = |rng: &mut Rng| {
            use Disturbance::*;
            let kinds = [NodeDies(seconds(rng, 20..400)), NodeIsRemoved, Uncordon, MarkIsStripped, PodIsBound];
            (seconds(rng, 0..200), rng.choice(kinds).unwrap())
        };
        let disturbances = (0..rng.usize(..6).saturating_sub(2)).map(|_| disturbance(rng)).collect();
        let [hides_node_leases, has_control_plane, has_old_marks] = [8, 4, 6].map(|rarity| rng.u8(..rarity) == 0);
        Self { seed, first, rerun, rival, disturbances, hides_node_leases, has_control_plane, has_old_marks }
    }

    /// Whether some node is sure to be skipped, so that no run can claim a success.
    fn is_blocked(&self, cluster: &Cluster) -> bool {
        let loses_disks = matches!(self.first.options.goal, Goal::Retire | Goal::Maintain(Proof::Replaced));
        cluster.pods().filter(|(_, pod)| !pod.is_daemon()).any(|(id, pod)| {
            let is_strict = |&budget: &BudgetId| status_of(cluster, budget, &mut Caveats::default()).allowed() == 0;
            !pod.spec.tolerations.is_empty()
                || (loses_disks && !pod.extras().claims.is_empty())
                || cluster.budgets_of(id).iter().any(is_strict)
        })
    }

    pub(super) fn cluster(&self) -> Cluster {
        let rng = &mut Rng::with_seed(self.seed ^ 0x01d5);
        let may_block = rng.u8(..4) == 0;
        let mut clusters = std::iter::repeat_with(|| random_cluster_with_pinned_sets(rng.u64(..)));
        let mut objects = clusters.find(|cluster| may_block || !self.is_blocked(cluster)).unwrap().to_inventory();
        let old_mark = match rng.u8(..3) {
            0 => RollMark { roll: ALL.into(), began: START - Duration::from_hours(42 * 24), ..RollMark::default() },
            1 => RollMark { roll: ALL.into(), began: START, until: "version=1.33".into(), ..RollMark::default() },
            _ => RollMark { roll: "abc".into(), began: START, of: "0".into(), ..RollMark::default() },
        };
        for (number, node) in objects.nodes.iter_mut().enumerate() {
            (node.marks.boot, node.marks.machine, node.marks.kubelet_version) =
                ("b".into(), "m".into(), "v1.33.0".into());
            node.marks.heartbeat = Some(START);
            node.created = Some(Time::default());
            if self.has_control_plane && number % 2 == 0 {
                node.labels = Shared::new(node.labels.with([("node-role.kubernetes.io/control-plane", "")]));
            }
            // One is left to do, but of a roll over other nodes only some that are done are marked.
            let stage = if number == 0 && old_mark.roll == ALL { RollStage::Waiting } else { RollStage::Done };
            node.marks.roll =
                (self.has_old_marks && number < 4).then(|| Box::new(RollMark { stage, ..old_mark.clone() }));
        }
        for workload in objects.workloads.iter_mut().filter(|workload| workload.kind == Kind::Deployment) {
            workload.min_ready_seconds = if rng.u8(..4) == 0 { 20 } else { 0 };
        }
        Cluster::new(objects)
    }
}

fn respelt(nodes: &[&str], was_named: bool) -> Selection {
    match was_named {
        true => Selection::Selected(format!("host in ({},{})", nodes[1], nodes[0]).parse().unwrap()),
        false => Selection::named(nodes),
    }
}

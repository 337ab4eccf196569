//! A roll's promises, each checked at the moment when an action takes effect.
//!
//! A roll cannot know what has only just happened. So what the API shows counts against it only after a moment, and what
//! the roll has done itself counts at once.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::machines::Machines;
use super::scenario::{NEW_VERSION, Patch, Run};
use crate::Text;
use crate::api::roll_marks::RollStage;
use crate::api::time::Time;
use crate::api::{Node, Pod, Readiness};
use crate::ops::roll::{Goal, NodePhase, Proof, RollStatus};
use crate::ops::{NodeChange, NodePatch};
use crate::state::{Cluster, FamilyId, PodId};

const MOMENT: Duration = Duration::from_secs(5);
/// The marks are taken off between a roll's last look and its end.
const TIME_TO_END: Duration = Duration::from_secs(15);

/// A promise that is broken, by its number.
pub(super) type Verdict = Result<(), String>;

fn promise(number: u8, holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(format!("promise {number}: {}", otherwise())) }
}

#[derive(Default)]
pub(super) struct Audit {
    /// When each was last seen so.
    cordoned: HashMap<Text, Time>,
    in_order: HashMap<Text, Time>,
    available: HashMap<PodId, Time>,
    /// When each pod was first seen on its node.
    bound: HashMap<PodId, Time>,
    evicted: HashSet<PodId>,
    /// The nodes on which each run has begun its command.
    commanded: HashMap<usize, BTreeSet<Text>>,
    /// The nodes that a run has marked as done.
    done: BTreeSet<Text>,
    /// The nodes that somebody else has meddled with, or that have died.
    pub(super) disturbed: BTreeSet<Text>,
    pub(super) has_lost_marks: bool,
    pub(super) has_rival: bool,
}

/// One run, at the moment of an action.
pub(super) struct Moment<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) machines: &'a Machines,
    pub(super) now: Time,
    pub(super) number: usize,
    pub(super) run: &'a Run,
}

fn is_in_order(node: &Node) -> bool {
    node.readiness == Readiness::Ready && !node.has_taint_key("karpenter.sh/disrupted")
}

fn is_recent<K: std::hash::Hash + Eq>(times: &HashMap<K, Time>, key: &K, now: Time, within: Duration) -> bool {
    times.get(key).is_some_and(|&time| now.since(time) <= within)
}

impl Audit {
    pub(super) fn observe(&mut self, cluster: &Cluster, now: Time) {
        for (id, node) in cluster.fleet.iter() {
            if node.unschedulable {
                self.cordoned.insert(node.name().into(), now);
            }
            if is_in_order(node) {
                self.in_order.insert(node.name().into(), now);
            }
            for &pod in cluster.pods_on(id) {
                self.bound.entry(pod).or_insert(now);
                if is_in_order(node) && cluster.is_available(pod, now) {
                    self.available.insert(pod, now);
                }
            }
        }
    }

    pub(super) fn is_calm(&self) -> bool {
        self.disturbed.is_empty()
    }

    fn available_replicas(&self, at: &Moment<'_>, family: FamilyId, within: Duration) -> u32 {
        let is_available =
            |pod: &&PodId| is_recent(&self.available, *pod, at.now, within) && !self.evicted.contains(*pod);
        at.cluster[family].pods.iter().filter(is_available).count() as u32
    }

    pub(super) fn command(&mut self, at: &Moment<'_>, name: &Text) -> Verdict {
        let Moment { cluster, machines, now, run, .. } = *at;
        let machine = &machines.by_name[name];
        let Some(id) = cluster.fleet.find(name) else { return Ok(()) };
        promise(1, is_recent(&self.cordoned, name, now, MOMENT), || format!("{name} is in service"))?;
        let has_stayed = |pod: &&PodId| {
            !cluster[**pod].is_daemon() && cluster[**pod].is_active() && !is_recent(&self.bound, *pod, now, MOMENT)
        };
        promise(1, !cluster.pods_on(id).iter().any(|pod| has_stayed(&pod)), || format!("{name} has pods"))?;
        // A mark that is gone cannot tell of its command.
        promise(1, !machine.is_command_running(now) || self.has_lost_marks, || {
            format!("{name} has a command running")
        })?;

        let is_down = |node: &Node| !is_recent(&self.in_order, &node.name().into(), now, MOMENT);
        let is_maintained =
            |node: &Node| machines.by_name[node.name()].is_in_maintenance && !self.disturbed.contains(node.name());
        let out = Vec::from_iter(
            cluster.fleet.nodes().filter(|node| node.name() != name && (is_down(node) || is_maintained(node))),
        );
        let is_alone = !cluster.fleet[id].is_control_plane() || !out.iter().any(|node| node.is_control_plane());
        promise(1, is_alone || self.has_early_proof(at), || {
            format!("{name} is not the only control-plane node that is out")
        })?;
        let members = out.iter().filter(|node| {
            node.marks.roll.as_ref().zip(cluster.fleet[id].marks.roll.as_ref()).is_some_and(|(a, b)| a.roll == b.roll)
        });
        let has_slot =
            members.count() < run.options.most_unavailable(0) || cluster.fleet[id].readiness != Readiness::Ready;
        promise(1, has_slot || self.has_early_proof(at), || format!("{name} is one too many"))?;

        promise(7, !self.done.contains(name) || self.has_lost_marks || !self.is_calm(), || format!("{name} was done"))?;
        let may_be_unproved = run.options.goal == Goal::Maintain(Proof::Exited) && !run.is_on_same_machine;
        promise(5, machine.patches == 0 || may_be_unproved || !self.is_calm(), || {
            format!("{name} has had its command")
        })?;

        let commanded = self.commanded.entry(at.number).or_default();
        commanded.insert(name.clone());
        if run.options.canary == 1 && commanded.len() == 2 && self.is_calm() {
            let shows_at_once =
                matches!(run.patch, Patch::Fails | Patch::Hangs | Patch::BreaksKubelet | Patch::BreaksAgents);
            promise(3, !shows_at_once, || format!("{name} gets a patch that {:?}", run.patch))?;
            let is_stuck = |&(pod, it): &(PodId, &Pod)| {
                let has_flaw = it.node_name().is_some_and(|node| machines.by_name[node].flaw.is_some());
                has_flaw
                    && it.is_active()
                    && !self.available.contains_key(&pod)
                    && !is_recent(&self.bound, &pod, now, MOMENT)
            };
            promise(3, self.has_rival || !cluster.pods().any(|pod| is_stuck(&pod)), || {
                format!("{name} follows a canary whose pods fail")
            })?;
        }
        Ok(())
    }

    /// On another machine, a reboot during a command cannot be told from the command's own.
    fn has_early_proof(&self, at: &Moment<'_>) -> bool {
        !at.run.is_on_same_machine && at.machines.has_had_other_reboot
    }

    pub(super) fn eviction(&mut self, at: &Moment<'_>, pod: PodId) -> Verdict {
        let cluster = at.cluster;
        let is_new = self.evicted.insert(pod);
        let (family, scale) = (cluster.family_id(pod), cluster.scale_of(cluster.family_id(pod)));
        let has_only_just_started =
            !is_recent(&self.available, &pod, at.now, Duration::ZERO) || cluster.is_simulated(pod) && !self.is_calm();
        if !is_new || !cluster[pod].is_healthy() || !cluster[pod].is_replica() || scale < 2 || has_only_just_started {
            return Ok(());
        }
        let (others, name) = (self.available_replicas(at, family, MOMENT), cluster.name_of(family));
        promise(4, others >= 1, || format!("{name} loses its last replica"))?;
        // No workload here may have more than one replica unavailable. A rerun cannot know what was broken before it.
        let is_paced = cluster.budgets_of(pod).is_empty() && self.is_calm() && at.number == 0 && !self.has_rival;
        promise(4, !is_paced || others + 1 >= scale, || format!("{name} falls to {others} of {scale}"))
    }

    /// The API server has not taken the eviction.
    pub(super) fn forget_refused(&mut self, cluster: &Cluster) {
        self.evicted.retain(|&pod| !cluster.has_pod(pod) || cluster[pod].is_terminating());
    }

    pub(super) fn node_patch(&mut self, at: &Moment<'_>, patch: &NodePatch) -> Verdict {
        let (name, machine) = (&patch.node, &at.machines.by_name[&patch.node]);
        let Some(node) = at.cluster.fleet.find(name).map(|id| &at.cluster.fleet[id]) else { return Ok(()) };
        if patch.version.as_ref() != Some(&node.marks.version) || self.has_early_proof(at) {
            return Ok(());
        }
        if patch.changes.contains(&NodeChange::Unschedulable(false)) && !self.disturbed.contains(name) {
            let has_proof = node.marks.kubelet_version == NEW_VERSION || node.marks.boot != "b";
            promise(1, !machine.is_command_running(at.now) || has_proof, || {
                format!("{name} is uncordoned under its command")
            })?;
        }
        if at.run.options.goal == Goal::Undo && machine.is_in_maintenance {
            // The user has had it put back, whatever its command has done to it.
            self.disturbed.insert(name.clone());
        }
        let was_back = node.marks.roll.as_ref().is_some_and(|mark| mark.stage == RollStage::Back);
        let is_done =
            |change: &NodeChange| matches!(change, NodeChange::RollMark(Some(mark)) if mark.stage == RollStage::Done);
        if was_back && patch.changes.iter().any(is_done) {
            self.done.insert(name.clone());
            let is_calm = !self.disturbed.contains(name);
            promise(2, !machine.is_in_maintenance || !is_calm, || format!("{name} is released before it is back"))?;
            let awaits_agents = node.marks.roll.as_ref().is_some_and(|mark| !mark.awaited.is_empty());
            promise(2, machine.flaw != Some(Patch::BreaksAgents) || !awaits_agents || !is_calm, || {
                format!("{name} is released with its agent dead")
            })?;
        }
        Ok(())
    }

    pub(super) fn success(&self, at: &Moment<'_>, status: &RollStatus) -> Verdict {
        let Moment { cluster, machines, now, run, .. } = *at;
        let selected = cluster.fleet.iter().filter(|(_, node)| run.options.selection.includes(node));
        for (id, node) in selected.filter(|_| run.options.goal != Goal::Undo) {
            let (name, machine) = (&Text::from(node.name()), &machines.by_name[node.name()]);
            if run.options.goal == Goal::Retire {
                let is_empty = cluster.pods_on(id).iter().all(|pod| {
                    cluster[*pod].is_daemon()
                        || !cluster[*pod].is_active()
                        || is_recent(&self.bound, pod, now, TIME_TO_END)
                });
                promise(5, is_empty && is_recent(&self.cordoned, name, now, TIME_TO_END), || {
                    format!("{name} is in use")
                })?;
                continue;
            }
            // A reboot by somebody else can pass for that of a command which was cut off.
            let is_excused = self.disturbed.contains(name) || self.has_early_proof(at);
            promise(5, machine.patches > 0 || is_excused, || format!("{name} has not had its command"))?;
            let is_member = status.nodes.iter().any(|it| it.name == *name && it.phase != NodePhase::NotNeeded);
            let is_ready = node.readiness == Readiness::Ready || is_recent(&self.in_order, name, now, TIME_TO_END);
            promise(5, !is_member || is_ready || node.has_taint_key("karpenter.sh/disrupted"), || {
                format!("{name} is not Ready")
            })?;
            promise(5, !node.unschedulable || (self.has_lost_marks && at.number > 0), || {
                format!("{name} is cordoned")
            })?;
        }
        let is_checked =
            self.is_calm() && !self.has_rival && run.options.goal != Goal::Undo && status.left_alone.is_empty();
        for (id, workload) in cluster.workloads().filter(|(_, workload)| is_checked && !workload.is_daemon()) {
            let available = self.available_replicas(at, cluster.family_id_around(id), Duration::from_secs(1));
            promise(5, available >= workload.scale(), || format!("{} has {available} replicas", workload.as_ref()))?;
        }
        Ok(())
    }
}

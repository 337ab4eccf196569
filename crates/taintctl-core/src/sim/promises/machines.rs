//! The machines behind the nodes. What is true of them reaches the API late, as it does from real kubelets.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use hashbrown::HashMap;

use super::scenario::{Disturbance, NEW_VERSION, Patch};
use crate::Text;
use crate::api::intern::Shared;
use crate::api::taint::{Effect, Taint};
use crate::api::time::Time;
use crate::api::{ContainersHash, Kind, Meta, Node, NodeMarks, Phase, Pod};
use crate::kube::{Cause, ControlPlane};
use crate::ops::Exit;
use crate::ops::roll::{Goal, Proof, RollOptions};
use crate::state::{Cluster, NodeId, PodId};

const MONITOR_GRACE: Duration = Duration::from_secs(50);
const RENEWAL_SECONDS: i64 = 10;

#[derive(Default)]
pub(super) struct Machine {
    /// Since when its kubelet has been silent.
    silent_since: Option<Time>,
    boots: u32,
    /// Until then its pods keep the statuses that they had before the boot.
    stale_until: Time,
    /// What the last patch has broken.
    pub(super) flaw: Option<Patch>,
    /// When its last command ends and how, and which run has begun it.
    pub(super) command: Option<(Time, Exit, usize)>,
    /// Whether a command has begun whose work is not over: it runs, or the machine has yet to come up from its reboot.
    pub(super) is_in_maintenance: bool,
    /// How often a command has done all its work.
    pub(super) patches: usize,
    refusals: usize,
}

impl Machine {
    pub(super) fn is_command_running(&self, now: Time) -> bool {
        self.command.as_ref().is_some_and(|&(end, ..)| now < end)
    }

    pub(super) fn lease_renewal(&self, now: Time) -> Text {
        (self.silent_since.unwrap_or(now).millis() / 1000 / RENEWAL_SECONDS).to_string().into()
    }
}

#[derive(Debug)]
enum Happening {
    Stop,
    Boot,
    /// The machine is another, under its own name or a new one.
    Replace(Option<Text>),
    RestartKubelet,
    RestartAgents,
    StartAgents,
    /// The command has done all its work, and broken this.
    Patched(Option<Patch>),
    Abandoned,
    EvictAll,
}

pub(super) struct Machines {
    rng: Rng,
    pub(super) by_name: BTreeMap<Text, Machine>,
    pub(super) has_had_other_reboot: bool,
    due: BTreeMap<(Time, usize), (Text, Happening)>,
    happenings: usize,
    ready_since: HashMap<PodId, Time>,
}

impl Machines {
    pub(super) fn new(seed: u64, cluster: &Cluster) -> Self {
        let by_name = cluster.fleet.nodes().map(|node| (node.name().into(), Machine::default())).collect();
        Self {
            rng: Rng::with_seed(seed ^ 0x3ac4),
            by_name,
            has_had_other_reboot: false,
            due: BTreeMap::new(),
            happenings: 0,
            ready_since: HashMap::new(),
        }
    }

    fn millis(&mut self, range: std::ops::Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }

    fn at(&mut self, time: Time, node: &Text, happening: Happening) {
        self.happenings += 1;
        self.due.insert((time, self.happenings), (node.clone(), happening));
    }

    /// Returns when it ends, and how.
    pub(super) fn begin_command(
        &mut self,
        node: &Text,
        now: Time,
        (run, options, patch): (usize, &RollOptions, Patch),
    ) -> (Time, Exit) {
        let Goal::Maintain(proof) = &options.goal else { panic!("only maintenance has a command") };
        let mut end = now + self.millis(200..20_000);
        self.has_had_other_reboot |= matches!(patch, Patch::GoodAfterOtherReboot | Patch::Fails);
        let exit = match patch {
            Patch::Fails => {
                self.at(end, node, Happening::Abandoned);
                self.at(end + Duration::from_secs(3), node, Happening::Stop);
                self.at(end + Duration::from_secs(8), node, Happening::Boot);
                Exit::Code(100)
            }
            Patch::Hangs => {
                end = now + options.exec_timeout;
                self.at(end, node, Happening::Abandoned);
                Exit::TimedOut(options.exec_timeout)
            }
            _ => {
                if patch == Patch::GoodAfterOtherReboot {
                    self.at(now + Duration::from_secs(1), node, Happening::Stop);
                    self.at(now + Duration::from_secs(6), node, Happening::Boot);
                    end = end + Duration::from_secs(20);
                }
                self.do_work(node, end, proof, patch)
            }
        };
        let machine = self.by_name.get_mut(node).unwrap();
        (machine.command, machine.is_in_maintenance) = (Some((end, exit.clone(), run)), true);
        (end, exit)
    }

    /// `reboot` returns before the machine goes down, unless ssh is cut off first.
    fn do_work(&mut self, node: &Text, end: Time, proof: &Proof, patch: Patch) -> Exit {
        let flaw = Some(patch).filter(|patch| !matches!(patch, Patch::Good | Patch::GoodAfterOtherReboot));
        let reboots = matches!(proof, Proof::Rebooted | Proof::Replaced) || self.rng.bool();
        let is_cut_off = reboots && *proof != Proof::Exited && self.rng.bool();
        if matches!(proof, Proof::Version(_)) {
            self.at(end - Duration::from_millis(100), node, Happening::RestartKubelet);
        }
        let down = if is_cut_off || !reboots { end } else { end + self.millis(0..5000) };
        let up = if reboots { down + self.millis(2000..70_000) } else { end };
        if reboots || patch == Patch::BreaksKubelet {
            self.at(down, node, Happening::Stop);
        }
        if patch != Patch::BreaksKubelet {
            self.at(up, node, Happening::Patched(flaw));
            match proof {
                Proof::Replaced => {
                    let name = self.rng.bool().then(|| format!("{node}{node}").into());
                    self.at(up, node, Happening::Replace(name));
                }
                _ if reboots => self.at(up, node, Happening::Boot),
                _ => {}
            }
        }
        Exit::Code(if is_cut_off { 255 } else { 0 })
    }

    /// Returns the node that it has hit.
    pub(super) fn disturb(&mut self, plane: &mut ControlPlane<'_>, disturbance: Disturbance) -> Option<Text> {
        let api = &mut plane.api;
        let is_fit = |node: &Node| match disturbance {
            Disturbance::Uncordon | Disturbance::PodIsBound => node.unschedulable,
            Disturbance::MarkIsStripped => node.marks.roll.is_some(),
            Disturbance::NodeDies(_) | Disturbance::NodeIsRemoved => !self.by_name[node.name()].is_in_maintenance,
        };
        let id = self.rng.choice(Vec::from_iter(api.cluster.fleet.filter(is_fit).iter()))?;
        let name = Text::from(api.cluster.fleet[id].name());
        match disturbance {
            Disturbance::NodeDies(time) => {
                self.at(api.now, &name, Happening::Stop);
                self.at(api.now + time, &name, Happening::Boot);
            }
            Disturbance::NodeIsRemoved => {
                api.update_node(id, |node| {
                    node.add_taint(Taint::valueless("karpenter.sh/disrupted", Effect::NoSchedule))
                });
                let wait = self.millis(1000..40_000);
                self.at(api.now + wait, &name, Happening::EvictAll);
            }
            Disturbance::Uncordon => api.update_node(id, |node| node.set_unschedulable(false)),
            Disturbance::MarkIsStripped => api.update_node(id, |node| node.marks.roll = None),
            Disturbance::PodIsBound => {
                let (model, pod) = api
                    .cluster
                    .pods()
                    .find(|(_, pod)| pod.is_active() && pod.owner_kind() == Some(Kind::ReplicaSet))?;
                let pod =
                    Pod { uid: None, node: None, ready: false, phase: Phase::Pending, arrived: api.now, ..pod.clone() };
                let new = api.cluster.create_pod(pod, api.cluster.family_id(model), api.cluster.maker(model));
                api.cluster.bind_pod(new, id);
                api.put_pod(new, api.cluster[new].clone());
            }
        }
        Some(name)
    }

    pub(super) fn is_due_to_boot(&self, node: &Text) -> bool {
        self.due.values().any(|(name, happening)| name == node && matches!(happening, Happening::Boot))
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.due.keys().next().map(|&(time, _)| time)
    }

    /// Returns what has happened, for the log.
    pub(super) fn advance(&mut self, plane: &mut ControlPlane<'_>) -> Vec<String> {
        let (now, mut log) = (plane.api.now, Vec::new());
        while let Some(entry) = self.due.first_entry().filter(|entry| entry.key().0 <= now) {
            let (name, happening) = entry.remove();
            log.push(format!("{name}: {happening:?}"));
            if let Some(node) = plane.api.cluster.fleet.find(&name) {
                self.happen(plane, &name, node, happening);
            }
        }
        for (name, machine) in
            self.by_name.iter_mut().filter(|(_, it)| it.silent_since.is_none() && it.stale_until <= now)
        {
            let Some(node) = plane.api.cluster.fleet.find(name) else { continue };
            for pod in plane.api.cluster.pods_on(node).to_vec() {
                report_on_pod(plane, machine, pod, &mut self.ready_since);
            }
        }
        log
    }

    fn happen(&mut self, plane: &mut ControlPlane<'_>, name: &Text, node: NodeId, happening: Happening) {
        let now = plane.api.now;
        let machine = self.by_name.get_mut(name).unwrap();
        let agents = Vec::from_iter(
            plane.api.cluster.pods_on(node).iter().copied().filter(|&pod| plane.api.cluster[pod].is_daemon()),
        );
        match happening {
            Happening::Stop if machine.silent_since.is_none() => {
                machine.silent_since = Some(now);
                plane.stop_kubelets(&plane.api.cluster.fleet.set_of([node]), MONITOR_GRACE);
            }
            Happening::Stop => {}
            Happening::Boot => {
                let lag = Duration::from_millis(self.rng.u64(500..6000));
                (machine.silent_since, machine.boots, machine.stale_until) = (None, machine.boots + 1, now + lag);
                plane.api.update_node(node, |node| {
                    (node.marks.boot, node.marks.heartbeat) = (format!("{}b", node.marks.boot).into(), Some(now))
                });
                plane.start_kubelet(node);
                self.at(now + lag, name, Happening::RestartAgents);
                self.at(now + lag + Duration::from_secs(1), name, Happening::StartAgents);
            }
            Happening::Replace(None) => {
                plane.api.update_node(node, |node| node.marks.machine.push('m'));
                self.happen(plane, name, node, Happening::Boot);
            }
            Happening::Replace(Some(new)) => {
                let old = plane.api.cluster.fleet[node].clone();
                let successor = Machine { flaw: machine.flaw, patches: machine.patches, ..Machine::default() };
                self.by_name.insert(new.clone(), successor);
                plane.api.remove_node(node);
                plane.api.put_node(Node {
                    meta: Meta::named("", &new),
                    labels: Shared::new(old.labels.with([("host", new.as_str())])),
                    allocatable: old.allocatable,
                    created: Some(now),
                    marks: NodeMarks {
                        boot: "b".into(),
                        machine: "new".into(),
                        heartbeat: Some(now),
                        ..NodeMarks::default()
                    },
                    ..Node::default()
                });
            }
            Happening::RestartKubelet => {
                plane.api.update_node(node, |node| node.marks.kubelet_version = NEW_VERSION.into())
            }
            Happening::RestartAgents => agents.into_iter().for_each(|agent| plane.api.set_pod_ready(agent, false)),
            // One that is broken is ready for a moment too.
            Happening::StartAgents if machine.silent_since.is_none() => {
                agents.into_iter().for_each(|agent| plane.api.set_pod_ready(agent, true))
            }
            Happening::StartAgents => {}
            Happening::Patched(flaw) => {
                (machine.flaw, machine.patches, machine.is_in_maintenance) = (flaw, machine.patches + 1, false)
            }
            Happening::Abandoned => machine.is_in_maintenance = false,
            Happening::EvictAll => {
                let pods =
                    Vec::from_iter(plane.api.cluster.pods_on(node).iter().copied().filter(|pod| !agents.contains(pod)));
                pods.iter().for_each(|&pod| _ = plane.api.evict_pod(pod, None));
                match pods.is_empty() {
                    true => plane.api.remove_node(node),
                    false => self.at(now + Duration::from_secs(10), name, Happening::EvictAll),
                }
            }
        }
    }
}

/// What a kubelet that is alive makes of one pod.
fn report_on_pod(
    plane: &mut ControlPlane<'_>,
    machine: &mut Machine,
    id: PodId,
    ready_since: &mut HashMap<PodId, Time>,
) {
    const MOST_REFUSALS: usize = 12;
    let api = &mut plane.api;
    let pod = &api.cluster[id];
    if pod.is_daemon() {
        let containers = ContainersHash::new(machine.boots + 1);
        if pod.containers != containers {
            api.put_pod(id, Pod { containers, ..pod.clone() });
        } else if machine.flaw == Some(Patch::BreaksAgents)
            && pod.ready
            && has_lasted(ready_since, id, api.now, Duration::from_secs(1))
        {
            api.set_pod_ready(id, false);
        }
        return;
    }
    match machine.flaw {
        Some(Patch::RefusesPods) if pod.is_active() && machine.refusals < MOST_REFUSALS => {
            machine.refusals += 1;
            api.delete_pod(id, Cause::DrainByDeletion, None);
        }
        // The simulated controllers replace only a pod that is deleted, so it fails after that.
        Some(Patch::RefusesPods) if pod.is_terminating() && pod.phase == Phase::Pending && !pod.is_stateful() => {
            let mut failed = Pod { phase: Phase::Finished, ..pod.clone() };
            failed.extras_mut().refusal = Some("NodeAffinity".into());
            api.put_pod(id, failed);
        }
        Some(Patch::RefusesPods | Patch::CrashesPods)
            if pod.ready && has_lasted(ready_since, id, api.now, api.cluster.min_ready_of(id) / 2) =>
        {
            api.set_pod_ready(id, false);
        }
        _ => {}
    }
}

fn has_lasted(ready_since: &mut HashMap<PodId, Time>, pod: PodId, now: Time, time: Duration) -> bool {
    let has_lasted = now.since(*ready_since.entry(pod).or_insert(now)) >= time;
    if has_lasted {
        ready_since.remove(&pod);
    }
    has_lasted
}

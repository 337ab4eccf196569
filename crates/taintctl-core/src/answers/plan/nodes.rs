//! Forecasts for changes to nodes: `taint`, `cordon` and `uncordon`.

use std::time::Duration;

use super::world::World;
use super::{Assumptions, Cause, Plan, gaps};
use crate::api::caveats::Caveats;
use crate::api::taint::{self, Effect, Taint};
use crate::api::taint_edit::{EditRefused, TaintEdit};
use crate::api::{Node, Pod, Readiness};
use crate::kube::daemonset::{Daemon, Decision};
use crate::kube::scheduler::{Candidate, open_to};
use crate::kube::taint_eviction::{Deadline, EvictionMachine};
use crate::policy::PoolNodes;
use crate::state::{Cluster, Fleet, NodeId, NodeSet, PodId};

/// Like kubectl, this leaves a node that refuses the edit alone and goes on with the others.
pub fn taint<'a>(
    cluster: &'a Cluster,
    targets: &NodeSet,
    edit: &TaintEdit,
    assumptions: Assumptions,
) -> (Plan<'a>, Vec<(NodeId, EditRefused)>) {
    let mut refusals = Vec::new();
    let fleet = cluster.fleet.changed(targets, |id, node| match edit.apply(node.name(), &node.taints) {
        Ok(taints) => node.taints = taints,
        Err(refused) => refusals.push((id, refused)),
    });
    let changed = targets.clone().without(&fleet.set_of(refusals.iter().map(|&(id, _)| id)));
    let mut plan = change_nodes(cluster, &fleet, &changed, assumptions);
    for node in changed.iter() {
        note_owned_taints(&cluster.fleet[node], &fleet[node], &mut plan.caveats);
        let carries = |fleet: &Fleet, taint| fleet[node].taints().any(|it| it == taint);
        for PoolNodes { pool, .. } in cluster.pool_nodes().filter(|it| it.nodes.contains(node)) {
            if carries(&cluster.fleet, &pool.taint) && !carries(&fleet, &pool.taint) {
                let doubt = "only a dedicated pool's admins may remove its taint, and the controller puts it back";
                plan.caveats.add_about(doubt, pool.name());
            }
        }
    }
    (plan, refusals)
}

pub fn cordon<'a>(cluster: &'a Cluster, targets: &NodeSet, assumptions: Assumptions) -> Plan<'a> {
    change_nodes(cluster, &cluster.fleet.changed(targets, |_, node| node.set_unschedulable(true)), targets, assumptions)
}

pub fn uncordon<'a>(cluster: &'a Cluster, targets: &NodeSet, assumptions: Assumptions) -> Plan<'a> {
    let fleet = cluster.fleet.changed(targets, |_, node| {
        node.set_unschedulable(false);
        node.taints.retain(|carried| carried.taint.key != taint::DRAINED);
    });
    change_nodes(cluster, &fleet, targets, assumptions)
}

fn change_nodes<'a>(cluster: &'a Cluster, fleet: &Fleet, targets: &NodeSet, assumptions: Assumptions) -> Plan<'a> {
    let mut world = World::new(cluster, fleet, newly_evicting(&cluster.fleet, fleet), assumptions);
    let change = Change { before: cluster, after: cluster, fleet, assumptions };
    let spared = change.play(&mut world, targets);
    note_stranded(cluster, fleet, targets, &mut world.caveats);
    Plan { spared, gaps: gaps::opened(cluster, cluster, fleet), ..world.conclude(targets.clone()) }
}

/// Workloads whose pods stay for now, and could not be replaced.
fn note_stranded(cluster: &Cluster, fleet: &Fleet, targets: &NodeSet, caveats: &mut Caveats) {
    let is_on_target =
        |&pod: &PodId| cluster[pod].is_active() && cluster.node_of(pod).is_some_and(|it| targets.contains(it));
    for family in cluster.families().iter().filter(|family| family.pods.iter().any(is_on_target)) {
        let Some(head) = family.head.map(|head| &cluster[head]).filter(|head| !head.is_daemon()) else { continue };
        let spec = cluster.admit_replica(head, &mut Caveats::default()).spec;
        if open_to(fleet, &spec).is_empty()
            && !open_to(&cluster.fleet, &spec).is_empty()
            && !cluster.objects().is_partial
        {
            caveats.add_about("no node is left that would take a new pod of", head.as_ref());
        }
    }
}

/// The nodes of `after` that have a NoExecute taint which they did not have `before`.
pub(super) fn newly_evicting(before: &Fleet, after: &Fleet) -> NodeSet {
    after.filter(|node| {
        let is_new =
            |taint: &Taint| before.find(node.name()).is_some_and(|old| !before[old].taints().any(|it| it == taint));
        node.taints().any(|taint| taint.effect == Effect::NoExecute && is_new(taint))
    })
}

/// The step from one state of the cluster to the next. `fleet` is the nodes of `after`, or a changed copy of them.
pub(super) struct Change<'a, 'b> {
    pub(super) before: &'b Cluster,
    pub(super) after: &'a Cluster,
    pub(super) fleet: &'b Fleet,
    pub(super) assumptions: Assumptions,
}

impl<'a: 'b, 'b> Change<'a, 'b> {
    /// Sets off what the controllers do about `nodes`, and returns the pods whose countdowns end without an eviction.
    pub(super) fn play(&self, world: &mut World<'a, 'b>, nodes: &NodeSet) -> Vec<PodId> {
        let mut spared = Vec::new();
        for node in nodes.iter() {
            for (pod, deadline) in self.moved_deadlines(node, Duration::ZERO, &mut world.caveats) {
                match deadline {
                    Some(Deadline { at, reason }) => {
                        world.delete(pod, at.since(self.assumptions.now), Cause::Taint(reason))
                    }
                    None => spared.push(pod),
                }
            }
        }
        self.sync_daemon_sets(world, nodes);
        world.queue_pending(|pod| self.has_new_chance(pod));
        spared.sort();
        spared
    }

    fn node_before(&self, node: NodeId) -> Option<&Node> {
        self.before.fleet.find(self.fleet[node].name()).map(|old| &self.before.fleet[old])
    }

    /// The node's pods whose deadline is another once the change has reached it, `delay` from now.
    pub(super) fn moved_deadlines(
        &self,
        id: NodeId,
        delay: Duration,
        caveats: &mut Caveats,
    ) -> Vec<(PodId, Option<Deadline>)> {
        let (node, Assumptions { now, evictor, .. }) = (&self.fleet[id], self.assumptions);
        let pods =
            || self.after.pods_on(id).iter().map(|&id| (id, &self.after[id])).filter(|it| !it.1.is_terminating());
        let as_it_was = |pod: &Pod| Some(&self.before[self.before.find_pod(&pod.meta.namespace, &pod.meta.name)?]);
        let earlier = pods().filter_map(|(id, pod)| Some((id, as_it_was(pod)?)));
        let old_node = self.node_before(id).unwrap_or(node);
        let mut machine = EvictionMachine::replay(evictor, old_node, earlier, now);
        let running: Vec<_> = pods().map(|(id, _)| machine.deadline(&id).cloned()).collect();

        machine.set_taints(node.name(), node.taints(), now + delay);
        for (id, pod) in pods() {
            pod.node.iter().for_each(|name| machine.set_pod(id, name, &pod.spec.tolerations, now, now + delay));
        }
        let mut moved = Vec::new();
        for ((id, pod), old) in pods().zip(running) {
            let new = machine.deadline(&id);
            // A deadline that has passed is as good as now.
            if old.as_ref().map(|old| old.at.max(now)) != new.map(|new| new.at.max(now)) {
                moved.push((id, new.cloned()));
            } else if old.is_some() {
                caveats.add_about("countdowns that are already running go on, and are not listed", &pod.meta);
            }
        }
        moved
    }

    fn sync_daemon_sets(&self, world: &mut World<'a, 'b>, nodes: &NodeSet) {
        let (before, after) = (self.before, self.after);
        for (id, workload) in after.daemon_sets() {
            let new = Daemon::new(&workload.template.spec);
            let old = before.find_workload(workload.kind, &workload.meta.namespace, &workload.meta.name);
            let old = old.map(|id| Daemon::new(&before[id].template.spec));
            let was = |node| {
                old.as_ref().zip(self.node_before(node)).map_or(Decision::Remove, |(old, node)| old.decide(node))
            };

            let mut served = self.fleet.none();
            for &pod in after.family_around(id).pods.iter().filter(|&&pod| after[pod].is_active()) {
                let Some(node) = after.node_of(pod).filter(|&node| nodes.contains(node)) else { continue };
                served.insert(node);
                if new.decide(&self.fleet[node]) == Decision::Remove && was(node) != Decision::Remove {
                    world.delete(pod, Duration::ZERO, Cause::DaemonSet);
                }
            }
            let unserved = nodes.clone().without(&served);
            let mut gained = unserved
                .iter()
                .filter(|&it| new.decide(&self.fleet[it]) == Decision::Run && was(it) != Decision::Run)
                .peekable();
            if gained.peek().is_some() {
                let pod = Candidate::replica(after, id, &mut world.caveats);
                gained
                    .for_each(|node| world.start(Candidate { target: Some(after.fleet[node].name()), ..pod.clone() }));
            }
        }
    }

    fn has_new_chance(&self, id: PodId) -> bool {
        let pod = &self.after[id];
        self.before.find_pod(&pod.meta.namespace, &pod.meta.name).is_none()
            || (!pod.is_daemon() && open_to(self.fleet, &pod.spec).len() > open_to(&self.before.fleet, &pod.spec).len())
    }
}

/// The node lifecycle controller undoes a change to the taints that it keeps in step with a node's state.
fn note_owned_taints(old: &Node, new: &Node, caveats: &mut Caveats) {
    let is_owned = |taint: &&Taint| {
        let conditions =
            [taint::MEMORY_PRESSURE, taint::DISK_PRESSURE, taint::PID_PRESSURE, taint::NETWORK_UNAVAILABLE];
        let follows_state = conditions.contains(&taint.key.as_str()) || taint.key == taint::UNSCHEDULABLE;
        (taint.is_node_down() && taint.effect.repels()) || (follows_state && taint.effect == Effect::NoSchedule)
    };
    let differs = |taint: &&Taint| old.taints().any(|it| it == *taint) != new.taints().any(|it| it == *taint);
    for taint in old.taints().chain(new.taints()).filter(is_owned).filter(differs) {
        caveats.add_about("Kubernetes manages these taints itself, and will undo the change within seconds", taint);
    }
    if new.has_taint_key(taint::OUT_OF_SERVICE) && new.readiness == Readiness::Ready {
        caveats.add_about("out-of-service is meant for machines that are powered off, and these are Ready", new.name());
    }
}

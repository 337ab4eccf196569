//! The forecast for nodes, pools and workloads that are added or changed.

use std::time::Duration;

use super::nodes::{Change, newly_evicting};
use super::world::World;
use super::{Assumptions, Cause, Plan, gaps};
use crate::cluster::{Cluster, NodeSet, WorkloadId, find};
use crate::daemonset::{Daemon, Decision};
use crate::model::{Kind, Node, PodSpec};
use crate::schedule::{Candidate, obstacles_at};
use crate::taint::Effect;
use crate::toleration::Stay;

/// No cluster runs more pods than this, so a larger `replicas` adds nothing to the forecast but time.
const MOST_PODS: u32 = 150_000;

/// `after` is `before.with(changes)`.
pub fn apply<'a>(before: &Cluster, after: &'a Cluster, assumptions: Assumptions) -> Plan<'a> {
    let fleet = &after.fleet;
    let mut world = World::new(after, fleet, newly_evicting(&before.fleet, fleet), assumptions);
    let changed: Vec<_> =
        after.workloads().map(|(id, _)| id).filter(|&id| has_new_template(before, after, id)).collect();
    world.owners.renewed.extend(&changed);

    let spared = Change { before, after, fleet, assumptions }.play(&mut world, &fleet.all());
    changed.iter().for_each(|&id| roll_out(after, id, &mut world));
    for (id, workload) in after.workloads().filter(|(_, it)| !matches!(it.kind, Kind::DaemonSet | Kind::CronJob)) {
        let old = before.find_workload(workload.kind, &workload.meta.namespace, &workload.meta.name);
        let old_scale = old.map_or(0, |old| before[old].scale());
        if workload.scale() > old_scale {
            let pod = Candidate::replica(after, id, &mut world.caveats);
            (old_scale..workload.scale().min(MOST_PODS)).for_each(|_| world.start(pod.clone()));
        } else if workload.scale() < old_scale {
            world.caveats.add_about("which pods a lower replica count removes is not forecast for", workload.as_ref());
        }
    }
    for pool in &after.objects().node_pools {
        if find(&before.objects().node_pools, |it| &it.meta, "", &pool.meta.name)
            .is_some_and(|old| old.taints != pool.taints)
        {
            let doubt = "Karpenter replaces the nodes of a pool whose taints change, and that is not forecast for";
            world.caveats.add_about(doubt, pool.stand_in());
        }
    }
    Plan { spared, gaps: gaps::opened(before, after, fleet), ..world.conclude(changed_nodes(before, after)) }
}

fn has_new_template(before: &Cluster, after: &Cluster, id: WorkloadId) -> bool {
    let new = &after[id];
    before
        .find_workload(new.kind, &new.meta.namespace, &new.meta.name)
        .is_some_and(|old| before[old].template != new.template)
}

fn changed_nodes(before: &Cluster, after: &Cluster) -> NodeSet {
    let is_same = |old: &Node, new: &Node| {
        (&old.labels, &old.taints, old.unschedulable) == (&new.labels, &new.taints, new.unschedulable)
    };
    after.fleet.filter(|new| !before.fleet.find(new.name()).is_some_and(|old| is_same(&before.fleet[old], new)))
}

/// A rollout replaces every pod. Only those whose node the new template cannot stay on count as removed.
fn roll_out<'a: 'f, 'f>(cluster: &'a Cluster, id: WorkloadId, world: &mut World<'a, 'f>) {
    let workload = &cluster[id];
    if !workload.rolls_out {
        return;
    }
    let admitted = cluster.admit_replica(workload, &mut world.caveats).spec;
    let daemon = workload.is_daemon().then(|| Daemon::new(&workload.template.spec));
    for &pod in cluster.family_around(id).pods.iter().filter(|&&pod| cluster[pod].is_active()) {
        let doubt = "a rollout also replaces the pods that are not listed, a few at a time, and stalls if new ones do not start";
        world.caveats.add_about(doubt, workload.as_ref());
        let Some(node) = cluster.home(pod).map(|node| &cluster.fleet[node]) else { continue };
        let is_taken = match &daemon {
            Some(daemon) => daemon.decide(node) == Decision::Run,
            None => obstacles_at(node, &admitted).is_empty(),
        };
        if !is_taken || is_evicted_from(node, &admitted) {
            world.delete(pod, Duration::ZERO, Cause::Rollout);
        }
    }
}

fn is_evicted_from(node: &Node, spec: &PodSpec) -> bool {
    node.taints().any(|taint| taint.effect == Effect::NoExecute && spec.tolerations.stay(taint) != Stay::ForEver)
}

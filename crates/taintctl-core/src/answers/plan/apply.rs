//! The forecast for nodes, pools and workloads that are added or changed.

use std::collections::VecDeque;
use std::time::Duration;

use super::nodes::{Change, newly_evicting};
use super::world::World;
use super::{Assumptions, Cause, Plan, gaps};
use crate::api::caveats::Caveats;
use crate::api::{Amount, Kind, Node, ObjectRef, PodSpec, Rollout};
use crate::kube::daemonset::{Daemon, Decision};
use crate::kube::scheduler::{Candidate, obstacles_at};
use crate::policy::{self, REFUSED_DAEMON};
use crate::state::{Cluster, NodeSet, WorkloadId, find};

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
    let stranded = stranded_by_pools(before, after, &mut world.caveats);
    Plan { spared, stranded, gaps: gaps::opened(before, after, fleet), ..world.conclude(changed_nodes(before, after)) }
}

/// A pool leaves running pods alone, so what it does to workloads shows only when they next make a pod.
fn stranded_by_pools<'a>(before: &Cluster, after: &'a Cluster, caveats: &mut Caveats) -> Vec<(ObjectRef<'a>, String)> {
    let mut stranded = Vec::new();
    let heads = after.families().iter().filter_map(|family| Some(&after[family.head?]));
    for workload in heads.filter(|it| !it.is_over && !after.objects().pools.is_empty()) {
        if workload.is_daemon() {
            let shut_out = after.pool_nodes().filter_map(|it| Some((it.pool, after.shuts_out(it, workload)?)));
            for (pool, _) in shut_out.filter(|(_, it)| it.is_outsider && !it.lacks_toleration) {
                let doubt = match pool.is_enforced {
                    true => format!("{REFUSED_DAEMON}; dedicated pool {} refuses those of", pool.name()),
                    false => format!("with mode: Enforce, dedicated pool {} would be closed to", pool.name()),
                };
                caveats.add_about(doubt, workload.as_ref());
            }
            continue;
        }
        let [old, new] = [before, after].map(|cluster| cluster.admit_replica(workload, &mut Caveats::default()));
        if let Some(why) = new.refusal.filter(|_| old.refusal.is_none()) {
            stranded.push((workload.as_ref(), why));
        } else if new.spec.choice != old.spec.choice && after.fleet.selected_by(&new.spec).is_empty() {
            let homes = policy::names(&after.member_pools(&workload.meta.namespace));
            stranded
                .push((workload.as_ref(), format!("it must run on dedicated pool {homes}, and selects no node there")));
        } else if new.spec.choice != old.spec.choice {
            caveats.add_about("running pods stay, and the webhook would steer the next pods of", workload.as_ref());
        }
    }
    stranded.sort();
    stranded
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
    let running: Vec<_> =
        cluster.family_around(id).pods.iter().copied().filter(|&pod| cluster[pod].is_active()).collect();
    let (at_once, from_ordinal) = match workload.rollout {
        Rollout::Never => return,
        Rollout::AllAtOnce => (running.len(), 0),
        // A Deployment rounds a percentage down, and the others round it up.
        Rollout::Rolling { unavailable: Amount::Percent(percent), .. } if workload.kind == Kind::Deployment => {
            (running.len() * percent as usize / 100, 0)
        }
        Rollout::Rolling { unavailable, from_ordinal } => (unavailable.of(running.len() as u32) as usize, from_ordinal),
    };
    let new = Candidate::replica(cluster, id, &mut world.caveats);
    if new.admitted.refusal.is_some() {
        return world.start(new);
    }
    let daemon = workload.is_daemon().then(|| Daemon::new(&workload.template.spec));
    let mut moving = VecDeque::new();
    for &pod in running.iter().rev().filter(|&&pod| cluster[pod].ordinal() >= from_ordinal) {
        world
            .caveats
            .add_about("a rollout also replaces the pods that could stay, which are not listed, for", new.subject);
        let Some(home) = cluster.node_of(pod) else { continue };
        let (node, old) = (&cluster.fleet[home], &cluster[pod].spec);
        let has_room = old.resources == new.spec().resources || world.scheduler.fits_without(&new, home, &[old]);
        if daemon.as_ref().is_some_and(|daemon| daemon.decide(node) != Decision::Run) {
            // No new pod is waited for there.
            world.delete(pod, Duration::ZERO, Cause::Rollout);
        } else if !has_room || is_evicted_from(node, new.spec()) || !obstacles_at(node, new.spec()).is_empty() {
            moving.push_back(pod);
        }
    }
    if at_once == 0 && !moving.is_empty() {
        let fits = world
            .scheduler
            .survey(&new)
            .iter()
            .fold(cluster.fleet.all(), |set, exclusion| set.without(&exclusion.nodes));
        if fits.is_empty() {
            return world.start(new);
        }
        moving.iter().for_each(|&pod| world.make_seamless(pod));
    }
    world.roll(moving, at_once.max(1));
}

fn is_evicted_from(node: &Node, spec: &PodSpec) -> bool {
    node.taints().any(|taint| spec.tolerations.end_stay_under(taint))
}

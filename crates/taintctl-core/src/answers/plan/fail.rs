//! The forecast for nodes that stop reporting.

use std::time::Duration;

use super::nodes::Change;
use super::world::World;
use super::{Assumptions, Cause, Plan};
use crate::api::Readiness;
use crate::api::caveats::Caveats;
use crate::api::taint::{Effect, NOT_READY, Taint, UNREACHABLE};
use crate::api::toleration::Stay;
use crate::kube::node_lifecycle::{Pace, Zone, zones_after};
use crate::kube::taint_eviction::Deadline;
use crate::state::{Cluster, NodeSet};

/// Times count from the nodes' last heartbeat.
pub fn fail<'a>(cluster: &'a Cluster, targets: &NodeSet, grace: Duration, assumptions: Assumptions) -> Plan<'a> {
    let evicting = Taint::valueless(UNREACHABLE, Effect::NoExecute);
    // A node that is already tainted as down has its taint swapped without waiting its turn.
    let is_down = |taints: &[Taint]| taints.iter().any(|it| it.is_node_down() && it.effect == Effect::NoExecute);
    let already_down = cluster.fleet.by_taints(is_down).within(targets);
    let zones = zones_after(&cluster.fleet, &targets.clone().without(&already_down));
    let queued = zones.iter().flat_map(|zone| zone.tainted.iter().copied());
    let tainted: Vec<_> = queued.chain(already_down.iter().map(|node| (node, Duration::ZERO))).collect();

    let evicting_nodes = cluster.fleet.set_of(tainted.iter().map(|&(node, _)| node));
    let fleet = cluster.fleet.changed(targets, |id, node| {
        node.readiness = Readiness::Unknown;
        node.taints.retain(|carried| carried.taint.key != NOT_READY);
        node.add_taint(Taint::valueless(UNREACHABLE, Effect::NoSchedule));
        if evicting_nodes.contains(id) {
            node.add_taint(evicting.clone());
        }
    });
    let mut world = World::new(cluster, &fleet, targets.clone(), assumptions);
    for &id in targets.iter().flat_map(|node| cluster.pods_on(node)) {
        let pod = &cluster[id];
        world.mark_unready(id, grace);
        if pod
            .extras()
            .claims
            .iter()
            .filter_map(|name| cluster.claim(&pod.meta.namespace, name))
            .any(|it| it.single_node)
        {
            let doubt =
                "unless the node is tainted out-of-service, a ReadWriteOnce volume takes 6 minutes more to detach from";
            world.caveats.add_about(doubt, &pod.meta);
        }
        if pod.is_active() && !pod.is_daemon() && !pod.mirror && pod.spec.tolerations.stay(&evicting) == Stay::ForEver {
            let doubt = "pods that tolerate unreachable nodes for ever are neither evicted nor replaced";
            world.caveats.add_about(doubt, &pod.meta);
        }
    }
    world.queue_pending(|_| false);
    let change = Change { before: cluster, after: cluster, fleet: &fleet, assumptions };
    for (node, turn) in tainted {
        for (pod, deadline) in change.moved_deadlines(node, grace + turn, &mut world.caveats) {
            let Some(Deadline { at, reason }) = deadline else { continue };
            world.delete(pod, at.since(assumptions.now), Cause::Taint(reason));
        }
    }
    zones.iter().for_each(|zone| note_pace(zone, &mut world.caveats));
    world.conclude(targets.clone())
}

fn note_pace(zone: &Zone, caveats: &mut Caveats) {
    if zone.tainted.len() > 1 {
        caveats.add("a zone's nodes are tainted one after another in no fixed order; the times go by name");
    }
    match zone.pace {
        Pace::Normal => {}
        Pace::Slow => caveats
            .add_about("Kubernetes taints only one node in 100s where most nodes are down, as in zone", &zone.name),
        Pace::Stopped => caveats
            .add_about("Kubernetes evicts nothing where most of at most 50 nodes are down, as in zone", &zone.name),
        Pace::Blackout => caveats.add("no node would be ready, so Kubernetes suspects itself and evicts nothing"),
    }
}

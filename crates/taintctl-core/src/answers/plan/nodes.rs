//! Forecasts for changes to nodes: `taint`, `cordon` and `uncordon`.

use std::collections::BTreeSet;

use super::draws::{Thoroughness, worst_of};
use super::forecast::Plan;
use super::gaps::ShutOut;
use super::left_behind::note_local_traffic;
use super::outcome::Background;
use crate::api::caveats::Caveats;
use crate::api::taint::{self, Effect, Taint};
use crate::api::taint_edit::{EditRefused, TaintEdit};
use crate::api::{Node, Readiness};
use crate::kube::Assumptions;
use crate::kube::operators::ManagedBudget;
use crate::kube::scheduler::open_to;
use crate::ops::cordon::{self, Direction};
use crate::ops::drain::DrainOptions;
use crate::policy::PoolNodes;
use crate::sim::Step;
use crate::state::{Cluster, NodeId, NodeSet, WorkloadId};

/// Like kubectl, this leaves a node that refuses the edit alone and goes on with the others.
pub fn taint<'a>(
    cluster: &'a mut Cluster,
    targets: &NodeSet,
    edit: &TaintEdit,
    assumptions: Assumptions,
) -> (Plan<'a>, Vec<(NodeId, EditRefused)>) {
    let mut refusals = Vec::new();
    let mut changed = cluster.fleet.none();
    let mut leaving = cluster.fleet.none();
    let mut caveats = Caveats::default();
    for id in targets.iter() {
        let old = &cluster.fleet[id];
        match edit.apply(old.name(), &old.taints) {
            Ok(taints) => {
                let new = Node { taints, ..old.clone() };
                changed.insert(id);
                leaving.set(id, begins_to_evict(old, &new));
                note_owned_taints(old, &new, &mut caveats);
                note_pool_taints(cluster, id, &new, &mut caveats);
            }
            Err(refused) => refusals.push((id, refused)),
        }
    }
    let steps = || vec![Step::MarkLeaving(leaving.clone()), Step::Taint(changed.clone(), edit.clone())];
    let mut plan = change_nodes(cluster, changed.clone(), steps, Assumptions { is_race: true, ..assumptions });
    plan.caveats.merge(&caveats);
    (plan, refusals)
}

pub fn cordon<'a>(
    cluster: &'a mut Cluster,
    targets: &NodeSet,
    direction: Direction,
    assumptions: Assumptions,
) -> Plan<'a> {
    let nodes = Vec::from_iter(targets.iter().map(|node| cluster.fleet[node].clone()));
    let steps = || vec![Step::run(cordon::cordon(nodes.clone(), direction, false))];
    let mut plan = change_nodes(cluster, targets.clone(), steps, assumptions);
    if direction == Direction::Cordon {
        note_switchovers(&mut plan);
    }
    plan
}

fn note_switchovers(plan: &mut Plan<'_>) {
    let cluster = plan.cluster;
    for &pod in plan.targets.clone().without(cluster.fleet.cordoned()).iter().flat_map(|node| cluster.pods_on(node)) {
        let managed = cluster.budgets_of(pod).into_iter().filter_map(|budget| ManagedBudget::of(cluster, budget));
        for operator in managed.filter(ManagedBudget::switches_over).map(|it| it.lifter()) {
            plan.caveats.add_about(
                format!("{} acts on the cordon itself, and {}", operator.name, operator.action),
                &cluster[pod].meta,
            );
        }
    }
}

fn change_nodes(
    cluster: &mut Cluster,
    targets: NodeSet,
    steps: impl Fn() -> Vec<Step>,
    assumptions: Assumptions,
) -> Plan<'_> {
    let shut_out = ShutOut::in_cluster(cluster, &cluster.fleet);
    let residents = workloads_on(cluster, &targets);
    let look = |after: &Cluster| (shut_out.gaps_opened_in(after), without_nodes(after, residents.clone()));
    let background = Background::of(cluster, assumptions);
    let mut play = |draw| background.play(cluster, draw, steps(), &mut |_, _| (), look);
    let (outcome, (gaps, homeless)) = worst_of(play(0), Thoroughness::Full, play);
    let cluster = &*cluster;
    let mut plan = outcome.into_plan(cluster, targets);
    plan.gaps = gaps;
    note_local_traffic(&mut plan);
    if !cluster.objects().is_partial {
        for &workload in homeless.difference(&without_nodes(cluster, homeless.clone())) {
            plan.caveats.add_about("no node is left that would take a new pod of", cluster[workload].as_ref());
        }
    }
    plan.beside_leaving_nodes().judged(&DrainOptions::default())
}

fn workloads_on(cluster: &Cluster, nodes: &NodeSet) -> BTreeSet<WorkloadId> {
    let active = nodes.iter().flat_map(|node| cluster.pods_on(node)).filter(|&&pod| cluster[pod].is_active());
    active.filter_map(|&pod| cluster.family_of(pod).head).filter(|&head| !cluster[head].is_daemon()).collect()
}

/// Those of `workloads` whose next pod no node would take, however much room it had.
fn without_nodes(cluster: &Cluster, mut workloads: BTreeSet<WorkloadId>) -> BTreeSet<WorkloadId> {
    workloads.retain(|&id| {
        open_to(&cluster.fleet, &cluster.admit_replica(&cluster[id], &mut Caveats::default()).spec).is_empty()
    });
    workloads
}

/// Whether the node gains a NoExecute taint.
pub(super) fn begins_to_evict(old: &Node, new: &Node) -> bool {
    new.taints().any(|taint| taint.effect == Effect::NoExecute && !old.taints().any(|it| it == taint))
}

fn note_pool_taints(cluster: &Cluster, id: NodeId, new: &Node, caveats: &mut Caveats) {
    for PoolNodes { pool, .. } in cluster.pool_nodes().filter(|it| it.nodes.contains(id)) {
        let has_taint = |node: &Node| node.taints().any(|taint| *taint == pool.taint);
        if has_taint(&cluster.fleet[id]) && !has_taint(new) {
            caveats.add_about(
                "only a dedicated pool's admins may remove its taint, and the controller puts it back",
                pool.name(),
            );
        }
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

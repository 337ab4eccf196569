//! For each thing that is stuck, what it waits for.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::change::Change;
use super::inquiry::{Blockage, Inquiry};
use super::step::{Step, Symptom};
use super::workloads::Stall;
use super::{failing, nodes, workloads};
use crate::answers::closest::{by_distance, deciding};
use crate::answers::plan::Blocker;
use crate::api::caveats::Caveats;
use crate::api::known_taints::meaning;
use crate::api::prose::{count, list, span};
use crate::api::taint::Taint;
use crate::api::{BudgetStatus, Kind, Readiness, Rollout};
use crate::kube::disruption::status_of;
use crate::kube::scheduler::{Candidate, Exclusion, Obstacle, fits_if_taints_honoured, survey};
use crate::kube::{Hold, Lingering};
use crate::sim::NotStarted;
use crate::state::{BudgetId, Cluster, NodeId, PodId, WorkloadId};

/// Changes are tried on this many of the nodes that come closest to taking a pod.
const CLOSEST_NODES: usize = 3;

pub(super) fn step(inquiry: &mut Inquiry<'_>, symptom: &Symptom) -> Step {
    match *symptom {
        Symptom::Pod(pod) => of_pod(inquiry, pod),
        Symptom::Replacement(pod, node) => of_replacement(inquiry, pod, node),
        Symptom::Rollout(workload) => of_rollout(inquiry, workload),
        Symptom::Budget(budget, node) => of_budget(inquiry, budget, node),
        Symptom::Cordoned(node) => {
            let uncordon = inquiry.cluster.fleet[node].unschedulable.then_some(Change::Uncordon(node));
            of_cordoned(inquiry, node).trying(uncordon)
        }
        Symptom::OutOfService(node) => nodes::out_of_service(inquiry.cluster, node),
        Symptom::Drifted(node) => Step::last(nodes::drift(inquiry, node).unwrap_or_default()),
        Symptom::Tainted(_, ref taint) => {
            let meaning = meaning(&taint.key).map(|it| format!(" ({it})")).unwrap_or_default();
            Step::last(format!("it has the taint {taint}{meaning}"))
        }
        Symptom::Down(node) => nodes::down(inquiry, node),
    }
}

fn of_cordoned(inquiry: &mut Inquiry<'_>, node: NodeId) -> Step {
    let state = nodes::emptying(&inquiry.cluster.fleet[node], inquiry.assumptions.now);
    let Some(blockage) = inquiry.blockage(node) else {
        let kept = nodes::kept_by(inquiry.cluster, node).map(|why| format!(", and waits as {why}"));
        return Step::last(state + &kept.unwrap_or_default());
    };
    let (cluster, (id, blocker)) = (&*inquiry.cluster, &blockage.pods[0]);
    let others = BTreeSet::from_iter(blockage.pods.iter().map(|&(other, _)| other)).len() - 1;
    let more = if others > 0 { format!(" and {others} more") } else { String::new() };
    let lead = format!("{state}, and pod {}{more} cannot leave", cluster[*id].meta);
    let holding = blockage.budgets(cluster);
    let (all_budgets, more_changes) =
        (list(holding.iter().map(|&it| &cluster[it].meta.name)), for_all_budgets(cluster, &holding, node));
    let budgets = cluster.budgets_of(*id);
    match (blocker, &budgets[..]) {
        (Blocker::Budget { name, .. } | Blocker::ExtraReplica { budget: name, .. }, &[budget]) => {
            let unready = (!cluster[*id].ready).then_some(Change::AllowUnready(budget));
            let awaited = if holding.len() > 1 { format!("PDBs {all_budgets}") } else { format!("PDB {name}") };
            Step::to(Symptom::Budget(budget, node), format!("{lead}: it waits for {awaited}"))
                .trying(unready)
                .trying(more_changes)
        }
        (Blocker::Lingering(_), _) if cluster[*id].is_terminating() => Step::to(Symptom::Pod(*id), lead),
        (Blocker::Lingering(Lingering::Unreachable), _) => Step::to(Symptom::Down(node), lead),
        (Blocker::OverlappingBudgets(_), _) => {
            Step::last(format!("{lead}: {blocker}")).trying(budgets.into_iter().map(Change::DeleteBudget))
        }
        _ => Step::last(format!("{lead}: {blocker}")),
    }
}

/// The `maxUnavailable` that lets one more pod go, and the one that lets all those of the node go.
fn relaxations(cluster: &Cluster, id: BudgetId, node: NodeId) -> [Change; 2] {
    let BudgetStatus { expected, healthy, .. } = status_of(cluster, id, &mut Caveats::default());
    let here = cluster
        .pods_under(id)
        .into_iter()
        .filter(|&pod| cluster[pod].is_healthy() && cluster.node_of(pod) == Some(node))
        .count();
    let down = expected.saturating_sub(healthy);
    [down + 1, down + here as u32].map(|most| Change::Relax(id, most))
}

/// Where several budgets hold a node, a change to one of them frees nothing.
fn for_all_budgets(cluster: &Cluster, budgets: &[BudgetId], node: NodeId) -> Vec<Change> {
    if budgets.len() < 2 {
        return Vec::new();
    }
    let (least, most) = budgets
        .iter()
        .map(|&budget| relaxations(cluster, budget, node).into())
        .unzip::<_, _, Vec<Change>, Vec<Change>>();
    vec![Change::Surge(node), Change::Together(least), Change::Together(most)]
}

fn of_budget(inquiry: &mut Inquiry<'_>, id: BudgetId, node: NodeId) -> Step {
    let blockage = inquiry.blockage(node);
    let (cluster, budget) = (&*inquiry.cluster, &inquiry.cluster[id]);
    let BudgetStatus { expected, desired, healthy, sync_failed } = status_of(cluster, id, &mut Caveats::default());
    let pods = cluster.pods_under(id);
    let unreplaced = blockage.iter().flat_map(|it: &Rc<Blockage>| &it.unreplaced).map(|&(pod, _)| pod);
    let unreplaced: Vec<_> = unreplaced.filter(|pod| pods.contains(pod)).collect();
    let (down, relaxed) = (expected.saturating_sub(healthy), relaxations(cluster, id, node));
    let lead = format!(
        "with {} it wants {desired} of {} ready, and has {healthy}",
        budget.rule,
        count(expected as usize, "pod")
    );
    let unhealthy = || pods.iter().copied().filter(|&pod| cluster[pod].takes_room() && !cluster[pod].is_healthy());
    let culprit = unhealthy()
        .find(|&pod| inquiry.is_pending(pod) || (cluster[pod].is_stateful() && inquiry.is_terminating(pod)))
        .or_else(|| unhealthy().find(|&pod| cluster[pod].is_active()));
    let short_family = pods.first().filter(|_| down > 0).map(|&pod| cluster.family_of(pod));
    let is_unselected = |&pod: &PodId| cluster[pod].is_healthy() && !cluster.budgets_of(pod).contains(&id);
    let step = if sync_failed {
        return Step::last("it allows nothing, as the owner of its pods has no scale".to_owned())
            .trying([Change::DeleteBudget(id)]);
    } else if desired >= expected {
        Step::last(format!("with {} it allows no eviction, even with every pod ready", budget.rule))
            .trying([Change::Surge(node)])
    } else if let Some(pod) = culprit {
        Step::to(Symptom::Pod(pod), format!("{lead}: it waits for pod {}", cluster[pod].meta.name))
    } else if let Some(&pod) = unreplaced.first() {
        let name = &cluster[pod].meta.name;
        Step::to(
            Symptom::Replacement(pod, node),
            format!("{lead}: once pod {name} has gone, it waits for its replacement"),
        )
    } else if let Some(pod) = short_family.and_then(|family| family.pods.iter().copied().find(is_unselected)) {
        let name = &cluster[pod].meta.name;
        Step::last(format!(
            "{lead}: it expects all the workload's replicas, and its selector does not match pod {name}"
        ))
    } else if let Some(head) = short_family.and_then(|family| family.head) {
        Step::to(Symptom::Rollout(head), format!("{lead}: it waits for {}", cluster[head].as_ref()))
    } else {
        Step::last(lead)
    };
    step.trying(relaxed)
}

fn of_rollout(inquiry: &mut Inquiry<'_>, id: WorkloadId) -> Step {
    let stall = workloads::stall(inquiry, id);
    let cluster = &*inquiry.cluster;
    let ready = cluster.family_around(id).pods.iter().filter(|&&pod| cluster[pod].is_healthy()).count();
    let lead = match cluster[id].is_mid_rollout {
        true => "its rollout has stalled".to_owned(),
        false => format!(
            "it has {ready} of {} ready",
            count(workloads::wanted(cluster, id), if cluster[id].is_daemon() { "pod" } else { "replica" })
        ),
    };
    match stall {
        Some(Stall::Pod(pod)) => {
            Step::to(Symptom::Pod(pod), format!("{lead}: it waits for pod {}", cluster[pod].meta.name))
        }
        Some(Stall::Refused(why)) => Step::last(format!("{lead}: {}", NotStarted::Refused(why))),
        Some(Stall::Reported(why)) => Step::last(format!("{lead}: its controller reports {why}")),
        Some(Stall::Unexplained) if cluster[id].kind == Kind::Deployment && cluster[id].rollout == Rollout::Never => {
            Step::last(format!("{lead}: it is paused"))
        }
        Some(Stall::Unexplained) | None => {
            Step::last(format!("{lead}, and the input does not show why: see its events"))
        }
    }
}

fn of_pod(inquiry: &mut Inquiry<'_>, id: PodId) -> Step {
    let (cluster, pod) = (&*inquiry.cluster, &inquiry.cluster[id]);
    if let Some(end) = pod.extras().deleted {
        return match (inquiry.lingering(id), cluster.node_of(id)) {
            (Some(Lingering::Finalizer(_)), _) => {
                let finalizers = list(&pod.extras().finalizers);
                Step::last(format!("it is Terminating, until a controller takes off the finalizer {finalizers}"))
                    .trying([Change::DropFinalizers(id)])
            }
            (Some(Lingering::Unreachable), Some(node)) => {
                Step::to(Symptom::Down(node), "it is Terminating, and only its kubelet can finish that".to_owned())
            }
            _ => Step::last(format!(
                "it is still Terminating {} after its grace period: see its events and its kubelet's log",
                span(inquiry.assumptions.now.since(end))
            )),
        };
    }
    let is_node_down = cluster.node_of(id).is_some_and(|node| cluster.fleet[node].readiness != Readiness::Ready);
    let is_held_by_pod =
        matches!(inquiry.never_start.get(&id).map(|why| &**why), Some(NotStarted::Held(Hold::MultiAttach { .. })));
    if let Some(failure) = failing::failure(inquiry, id).filter(|_| !is_node_down && !is_held_by_pod) {
        let cause = Some(format!("{} {}", cluster.family_name(id), failure.reason));
        return Step { cause, ..Step::last(failure.message) };
    }
    match (inquiry.never_start.get(&id).map(|why| &**why), cluster.node_of(id)) {
        (Some(why @ NotStarted::Held(Hold::MultiAttach { claim, node, .. })), _) => {
            let neighbours = cluster.fleet.find(node).into_iter().flat_map(|node| cluster.pods_on(node)).copied();
            let user = neighbours.filter(|&other| cluster[other].meta.namespace == pod.meta.namespace);
            let mut user = user.filter(|&other| cluster[other].extras().claims.contains(claim));
            let next = user.find(|&other| cluster[other].is_terminating()).map(Symptom::Pod);
            Step { next, ..Step::last(format!("it cannot start: {why}")) }
        }
        (Some(NotStarted::Unschedulable(_)), _) => {
            unschedulable(cluster, id, &Candidate::waiting(cluster, id), "it is Pending")
        }
        (Some(NotStarted::NoNewNode(_, refusals)), _) => {
            let step = unschedulable(cluster, id, &Candidate::waiting(cluster, id), "it is Pending");
            Step { message: format!("{}; {refusals}", step.message), ..step }
        }
        (Some(why @ NotStarted::Held(Hold::Dependency(_))), _) => Step::last(format!("it cannot start: {why}")),
        (_, Some(node)) if is_node_down => {
            Step::to(Symptom::Down(node), "it is not ready, as its node is down".to_owned())
        }
        (Some(why), _) => Step::last(format!("it is Pending: {why}")),
        (None, None) => {
            let said = failing::last_warning(inquiry, id)
                .map_or("see its events".to_owned(), |event| failing::quoted(&event.message));
            Step::last(format!("it is Pending though it seems to fit, or an autoscaler should bring it a node: {said}"))
        }
        (None, Some(_)) => Step {
            cause: Some(cluster.family_name(id).to_string()),
            ..Step::last("it has a node, and does not get ready: see its events and logs".to_owned())
        },
    }
}

fn of_replacement(inquiry: &mut Inquiry<'_>, id: PodId, node: NodeId) -> Step {
    const LEAD: &str = "its replacement would be Pending";
    let blockage = inquiry.blockage(node);
    let why = blockage.iter().flat_map(|it| &it.unreplaced).find(|&&(pod, _)| pod == id).map(|(_, why)| why);
    let mut cluster = inquiry.cluster.checkpoint();
    cluster.set_pod_presence(id, false);
    let step = unschedulable(&cluster, id, &Candidate::waiting(&cluster, id), LEAD);
    match why.map(|why| &**why) {
        Some(NotStarted::Unschedulable(_)) if step.next.as_ref().is_some_and(|it| *it != Symptom::Cordoned(node)) => {
            step
        }
        // That it cannot go back is no cause, and the other pods of the node may be what takes its room.
        Some(why) => Step { message: format!("its replacement would never start: {why}"), next: None, ..step }.trying(
            [1, 2]
                .map(|count| Change::AddNodes(node, count))
                .into_iter()
                .filter(|_| !nodes::would_pass_on_its_fault(&cluster.fleet[node])),
        ),
        None => step,
    }
}

/// Goes by the nodes that come closest to taking it.
fn unschedulable(cluster: &Cluster, id: PodId, pod: &Candidate<'_>, lead: &str) -> Step {
    let exclusions = survey(cluster, pod, &mut Caveats::default());
    let Some((place, nodes)) = deciding(cluster, &exclusions) else {
        return Step::last(format!("{lead}: no node has room for it"));
    };
    let (obstacle, first) = (&exclusions[place].obstacle, nodes.iter().next());
    let named = cluster.fleet.describe(&nodes);
    // A cordon hides that the other nodes are full.
    let uncordoned = exclusions
        .iter()
        .map(|it| Exclusion::new(it.obstacle.clone(), it.nodes.clone().without(cluster.fleet.cordoned())));
    let uncordoned: Vec<_> = uncordoned.collect();
    let elsewhere = match deciding(cluster, &uncordoned).map(|(place, nodes)| (&uncordoned[place].obstacle, nodes)) {
        Some((other, nodes)) if !other.is_selection() => format!("on {}, {other}", cluster.fleet.describe(&nodes)),
        _ => "it can use no other node".to_owned(),
    };
    let step = match (obstacle, first) {
        _ if fits_if_taints_honoured(cluster, pod) && !matches!(obstacle, Obstacle::Cordoned) => {
            Step::last(format!("{lead}: its topology spread counts nodes whose taints or cordons keep it off"))
        }
        (Obstacle::Cordoned, Some(node)) => {
            Step::to(Symptom::Cordoned(node), format!("{lead}: a cordon keeps it off {named}, and {elsewhere}"))
        }
        (Obstacle::Taint(taint), Some(node)) => Step::to(
            nodes::behind_taint(cluster, node, taint),
            format!("{lead}: a taint keeps it off {named}, and no other node fits"),
        ),
        _ if obstacle.is_selection() => Step::last(format!("{lead}: it selects no node, as {obstacle}")),
        _ => Step::last(format!("{lead}: on {named}, {obstacle}, and no other node comes as close")),
    };
    let honour = fits_if_taints_honoured(cluster, pod).then_some(Change::HonourTaints(cluster.family_id(id)));
    step.trying(honour).trying(openings(cluster, id, &exclusions))
}

/// What could open the closest nodes.
fn openings(cluster: &Cluster, pod: PodId, exclusions: &[Exclusion]) -> Vec<Change> {
    let closest = by_distance(cluster, exclusions);
    let Some(&(least, model)) = closest.first() else { return Vec::new() };
    let siblings =
        cluster.family_of(pod).pods.iter().filter(|&&it| cluster[it].node.is_none() && cluster[it].is_active());
    let most = siblings.count().max(1) as u32;
    let counts = (1..most).take(4).chain([most]).filter(|_| !nodes::would_pass_on_its_fault(&cluster.fleet[model]));
    let mut changes = Vec::from_iter(counts.map(|count| Change::AddNodes(model, count)));
    for &(distance, node) in closest.iter().take(CLOSEST_NODES) {
        for exclusion in exclusions.iter().filter(|it| it.nodes.contains(node)) {
            match &exclusion.obstacle {
                Obstacle::Cordoned => changes.push(Change::Uncordon(node)),
                // A taint that is not the cause keeps the pod from a node that is not meant for it.
                Obstacle::Taint(taint) if distance == least && is_a_users_own(cluster, taint) => {
                    changes.push(Change::Untaint(node, taint.clone()));
                    changes.push(Change::Tolerate(cluster.family_id(pod), taint.clone()));
                }
                _ => {}
            }
        }
    }
    changes
}

/// The others would come back, or guard the cluster itself.
fn is_a_users_own(cluster: &Cluster, taint: &Taint) -> bool {
    let reserved = ["node.kubernetes.io/", "node-role.kubernetes.io/", "CriticalAddonsOnly"];
    !reserved.iter().any(|start| taint.key.starts_with(start)) && !cluster.taint_roles().is_transient(taint)
}

//! Nodes that are down, out of service, being emptied or drifted.

use std::collections::BTreeSet;
use std::time::Duration;

use super::change::Change;
use super::failing::quoted;
use super::inquiry::{Inquiry, is_joining};
use super::step::{Step, Symptom};
use crate::api::prose::{sample, span};
use crate::api::taint::{NOT_READY, OUT_OF_SERVICE, Taint, UNREACHABLE};
use crate::api::time::Time;
use crate::api::{Node, NodePool, Readiness};
use crate::kube::autoscaler::{asks_to_stay, hold_on_drifted};
use crate::kube::scheduler::obstacles_at;
use crate::state::{Cluster, NodeId, PodId};

const NAMES: usize = 3;

pub(super) fn is_down(node: &Node, now: Time) -> bool {
    node.readiness != Readiness::Ready && !is_joining(node, now)
}

pub(super) fn is_left_out_of_service(node: &Node) -> bool {
    node.readiness == Readiness::Ready && node.has_taint_key(OUT_OF_SERVICE)
}

/// Whether another like it would most likely fail in the same way, as for want of a network plugin.
pub(super) fn would_pass_on_its_fault(node: &Node) -> bool {
    let has_never_come_up =
        |taint: &Taint| ["not-ready", "network-unavailable", "uninitialized"].iter().any(|it| taint.key.ends_with(it));
    node.readiness == Readiness::NotReady
        || (node.readiness == Readiness::Ready && node.taints().any(has_never_come_up))
}

/// The state of the node that the taint stands for, if it stands for one.
pub(super) fn behind_taint(cluster: &Cluster, id: NodeId, taint: &Taint) -> Symptom {
    let node = &cluster.fleet[id];
    match taint.key.as_str() {
        NOT_READY | UNREACHABLE | OUT_OF_SERVICE if node.readiness != Readiness::Ready => Symptom::Down(id),
        OUT_OF_SERVICE => Symptom::OutOfService(id),
        _ => Symptom::Tainted(id, taint.clone()),
    }
}

pub(super) fn down(inquiry: &Inquiry<'_>, id: NodeId) -> Step {
    let (cluster, node) = (&*inquiry.cluster, &inquiry.cluster.fleet[id]);
    let state = match node.marks.why_not_ready.as_deref().filter(|why| !why.is_empty()) {
        _ if node.is_unreachable() => "its kubelet has stopped reporting".to_owned(),
        Some(why) => format!("it is not Ready: {}", quoted(why)),
        None => "it is not Ready".to_owned(),
    };
    let selects_it = |pod: &&PodId| obstacles_at(node, &cluster[**pod].spec).iter().all(|it| !it.is_selection());
    let pending = inquiry.never_start.keys().filter(|&&pod| cluster[pod].node.is_none()).filter(selects_it);
    let own = cluster.pods_on(id).iter().filter(|&&pod| cluster[pod].takes_room() && cluster[pod].own_node().is_none());
    let waiting = BTreeSet::from_iter(pending.chain(own).map(|&pod| cluster.family_name(pod)));
    let message = match waiting.len() {
        0 => state,
        _ => format!("{state}; pods of {} wait for it", sample(waiting, NAMES)),
    };
    Step::last(message).trying(node.is_unreachable().then_some(Change::OutOfService(id)))
}

pub(super) fn out_of_service(cluster: &Cluster, id: NodeId) -> Step {
    let taints = cluster.fleet[id].taints().filter(|taint| taint.key == OUT_OF_SERVICE);
    Step::last(format!("it is Ready again, and still has the taint {OUT_OF_SERVICE}, which keeps pods off it"))
        .trying(taints.map(|taint| Change::Untaint(id, taint.clone())))
}

/// A clause about "it".
pub(super) fn emptying(node: &Node, now: Time) -> String {
    let by = |prefix: &str| node.taints.iter().find(|it| it.taint.key.starts_with(prefix));
    let (who, taint) = match (by("karpenter.sh/disrupt"), by("ToBeDeletedByClusterAutoscaler")) {
        (Some(taint), _) => ("Karpenter", taint),
        (_, Some(taint)) => ("cluster-autoscaler", taint),
        _ if node.unschedulable => return "it is cordoned".to_owned(),
        _ => return "it is being taken away".to_owned(),
    };
    // cluster-autoscaler's taint has the time as its value.
    match taint.added.or(taint.taint.value.parse().ok().map(|seconds: u32| Time::from_seconds(seconds.into()))) {
        Some(since) => format!("{who} has been emptying it for {}", span(now.since(since))),
        None => format!("{who} is emptying it"),
    }
}

/// The pod that Karpenter waits for, although a drain would evict it.
pub(super) fn kept_by(cluster: &Cluster, id: NodeId) -> Option<String> {
    let node = Some(&cluster.fleet[id]).filter(|node| node.is_being_removed())?;
    node.labels.get(NodePool::LABEL)?;
    let pool = cluster.objects().node_pools.iter().find(|pool| pool.has(node));
    let kept =
        cluster.pods_on(id).iter().map(|&pod| &cluster[pod]).find(|pod| pod.is_active() && asks_to_stay(pod, pool))?;
    Some(format!("pod {} has do-not-disrupt", kept.meta))
}

/// Why a drifted node is not replaced. One that only waits for its turn is not stuck.
pub(super) fn drift(inquiry: &Inquiry<'_>, id: NodeId) -> Option<String> {
    /// No schedule of a budget is longer.
    const WEEK: Duration = Duration::from_hours(7 * 24);
    let (cluster, node) = (&*inquiry.cluster, &inquiry.cluster.fleet[id]);
    let waited = inquiry
        .assumptions
        .now
        .since(inquiry.evidence.drifted_since(node.name()).filter(|_| !node.is_being_removed())?);
    let pool = cluster.objects().node_pools.iter().find(|pool| pool.has(node))?;
    let by_schedule = pool.disruption.budgets.iter().any(|it| it.is_scheduled && it.nodes.of(1) == 0);
    let never_open =
        || (by_schedule && waited > WEEK).then(|| "the pool's disruption budgets have allowed none so far".to_owned());
    let why = hold_on_drifted(cluster, id, pool).or_else(never_open)?;
    Some(format!(
        "it drifted from {} {} ago, and is not replaced while {why}",
        pool.meta.as_ref(pool.kind),
        span(waited)
    ))
}

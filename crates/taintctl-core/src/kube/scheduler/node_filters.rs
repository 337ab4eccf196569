//! The filters that read only the node: `NodeUnschedulable`, `NodeName`, `TaintToleration` and `NodeAffinity`.

use super::obstacle::Obstacle;
use crate::api::taint::{Effect, Taint, UNSCHEDULABLE};
use crate::api::{Node, PodSpec};
use crate::state::{Fleet, NodeSet};

/// The nodes that a pod with this spec can be bound to, going by their names, labels, taints and cordons alone.
pub(crate) fn open_to(fleet: &Fleet, spec: &PodSpec) -> NodeSet {
    let open = fleet.selected_by(spec).without(&fleet.untolerated(&spec.tolerations, effects_on(spec)));
    if passes_cordons(spec) { open } else { open.without(fleet.cordoned()) }
}

/// What [`open_to`] holds against one node.
pub(crate) fn obstacles_at(node: &Node, spec: &PodSpec) -> Vec<Obstacle> {
    let cordoned = (node.unschedulable && !passes_cordons(spec)).then_some(Obstacle::Cordoned);
    let other = spec.node_name.clone().filter(|name| name != node.name()).map(Obstacle::NamesOtherNode);
    let taints = node.taints().filter(|taint| stops(spec, taint)).cloned().map(Obstacle::Taint);
    let unmet = spec.choice.unmet(node.name(), &node.labels).into_iter().map(Obstacle::Unmet);
    cordoned.into_iter().chain(other).chain(taints).chain(unmet).collect()
}

/// A pod with `nodeName` never meets the scheduler, and the kubelet minds only NoExecute.
fn effects_on(spec: &PodSpec) -> &'static [Effect] {
    if spec.node_name.is_some() { &[Effect::NoExecute] } else { &[Effect::NoSchedule, Effect::NoExecute] }
}

fn stops(spec: &PodSpec, taint: &Taint) -> bool {
    effects_on(spec).contains(&taint.effect) && !spec.tolerations.tolerate(taint)
}

pub(crate) fn passes_cordons(spec: &PodSpec) -> bool {
    spec.node_name.is_some() || spec.tolerations.tolerate(&Taint::valueless(UNSCHEDULABLE, Effect::NoSchedule))
}

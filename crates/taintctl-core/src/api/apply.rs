//! What applying a manifest does to the object of that name. The table of kinds names one of these for each type.

use super::default_tolerations::with_default_tolerations;
use super::intern::Shared;
use super::{Budget, Mutations, Node, NodePool, Pod, PodSpec, Workload};

pub(super) fn replace<T>(old: &mut T, new: T) {
    *old = new;
}

/// For a kind of which the rules read only what is fixed, or what a controller writes.
pub(super) fn keep<T>(_old: &mut T, _new: T) {}

/// A node's manifest seldom holds all that the kubelet and the controllers have added to it.
pub(super) fn change_node(old: &mut Node, new: Node) {
    let is_whole_copy = new.allocatable.is_some() || new.created.is_some();
    old.labels = if is_whole_copy { new.labels } else { Shared::new(old.labels.with(new.labels.iter())) };
    if is_whole_copy || new.states_taints {
        let dated = |carried| old.taints.iter().find(|it| it.taint == carried).cloned().unwrap_or(carried.into());
        old.taints = new.taints.into_iter().map(|carried| dated(carried.taint)).collect();
    }
    old.set_unschedulable(if new.states_cordon { new.unschedulable } else { old.unschedulable });
    old.allocatable = new.allocatable.or(old.allocatable.take());
    old.capacity = new.capacity.or(old.capacity.take());
    old.meta = new.meta;
}

pub(super) fn change_node_pool(old: &mut NodePool, new: NodePool) {
    *old = NodePool { status: old.status.take().or(new.status), ..new };
}

/// Of what the rules read, only a running pod's tolerations and labels can change.
pub(super) fn change_pod(old: &mut Pod, new: Pod) {
    let tolerations = with_default_tolerations(&new.spec.tolerations);
    old.spec = Shared::new(PodSpec { tolerations: Shared::new(tolerations), ..(*old.spec).clone() });
    old.labels = new.labels;
    old.meta = new.meta;
}

pub(super) fn change_workload(old: &mut Workload, new: Workload) {
    let mutations = old.mutations.take().filter(|_| Mutations::carry_over(&old.template.spec, &new.template.spec));
    let is_rolled_out = old.is_rolled_out && old.template.spec == new.template.spec;
    let has_lost_tolerations =
        old.template.spec.tolerations.iter().any(|it| !new.template.spec.tolerations.contains(it));
    *old = Workload {
        has_lost_tolerations,
        replicas: new.replicas.or(old.replicas),
        owner: old.owner.take(),
        mutations,
        is_rolled_out,
        ..new
    };
}

pub(super) fn change_budget(old: &mut Budget, new: Budget) {
    let status = old.status.filter(|_| (old.rule, &old.selector) == (new.rule, &new.selector));
    *old = Budget { status, ..new };
}

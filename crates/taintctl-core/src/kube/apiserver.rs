//! A simulated cluster's API server (`pkg/registry/core`). Every write goes through it, and becomes an event.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use super::admission::QuotaUsage;
use super::assumptions::Assumptions;
use super::devices::bind_with_devices;
use super::disruption::DisruptionController;
use super::event::{Cause, Event, Timer};
use super::operators::Operators;
use crate::api::caveats::Caveats;
use crate::api::taint_edit::TaintEdit;
use crate::api::time::Time;
use crate::api::{Autoscaler, BudgetStatus, Node, Phase, Pod, PodSpec, Workload};
use crate::state::{BudgetId, Cluster, FamilyId, NodeId, PodId, WorkloadId};

pub(crate) struct ApiServer<'c> {
    pub(crate) cluster: &'c mut Cluster,
    pub(crate) now: Time,
    pub(crate) assumptions: Assumptions,
    pub(crate) caveats: Caveats,
    /// How far the budgets' stored statuses are behind their pods.
    pub(crate) budget_lag: Duration,
    pub(super) quotas: QuotaUsage,
    pub(super) disruption: DisruptionController,
    pub(super) operators: Operators,
    events: VecDeque<Event>,
    timers: BinaryHeap<Reverse<(Time, Timer)>>,
    writes: u64,
    is_stopped: bool,
}

impl<'c> ApiServer<'c> {
    pub(super) fn new(cluster: &'c mut Cluster, assumptions: Assumptions) -> Self {
        Self {
            cluster,
            now: assumptions.now,
            assumptions,
            caveats: Caveats::default(),
            budget_lag: Duration::ZERO,
            quotas: QuotaUsage::default(),
            disruption: DisruptionController::default(),
            operators: Operators::default(),
            events: VecDeque::new(),
            timers: BinaryHeap::new(),
            writes: 0,
            is_stopped: false,
        }
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }

    pub(super) fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub(super) fn set_timer(&mut self, at: Time, timer: Timer) {
        if !self.is_stopped {
            self.timers.push(Reverse((at, timer)));
        }
    }

    pub(super) fn stop_timers(&mut self) {
        self.is_stopped = true;
        self.timers.clear();
    }

    pub(crate) fn next_timer(&self) -> Option<Time> {
        self.timers.peek().map(|&Reverse((at, _))| at)
    }

    pub(super) fn due_timer(&mut self) -> Option<Timer> {
        self.next_timer().filter(|&at| at <= self.now)?;
        self.timers.pop().map(|Reverse((_, timer))| timer)
    }

    /// Longer than any real version, and so later.
    fn next_version(&mut self) -> String {
        self.writes += 1;
        format!("simulated-{:014}", self.writes)
    }

    /// Adds the node, or replaces the one of its name.
    pub(crate) fn put_node(&mut self, mut node: Node) {
        let fleet = &self.cluster.fleet;
        let before = fleet.find(node.name()).map(|id| Box::new(fleet[id].clone()));
        node.marks.version = self.next_version().into();
        let node = self.cluster.put_node(node);
        self.emit(Event::NodeChanged { node, before });
    }

    /// Does nothing to a node that has been removed.
    pub(crate) fn update_node(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        if self.cluster.fleet.contains(id) {
            let mut node = self.cluster.fleet[id].clone();
            change(&mut node);
            self.put_node(node);
        }
    }

    /// A node that refuses the edit is left alone.
    pub(crate) fn edit_taints(&mut self, id: NodeId, edit: &TaintEdit) {
        let node = &self.cluster.fleet[id];
        if let Ok(taints) = edit.apply(node.name(), &node.taints) {
            self.update_node(id, |node| node.taints = taints);
        }
    }

    pub(crate) fn remove_node(&mut self, id: NodeId) {
        self.cluster.remove_node(id);
        self.emit(Event::NodeRemoved(id));
    }

    pub(crate) fn update_workload(&mut self, id: WorkloadId, mut new: Workload) {
        let family = &self.cluster[self.cluster.family_id_around(id)];
        let member = family.pods.iter().find(|&&pod| self.cluster[pod].is_active());
        let growth = i64::from(new.scale()) - i64::from(self.cluster[id].scale());
        if let Some(&member) = member.filter(|_| growth != 0 && family.head == Some(id)) {
            for budget in self.cluster.budgets_of(member) {
                self.disruption.rescale(self.cluster, budget, growth);
                self.publish_soon(budget);
            }
        }
        new.version = self.next_version().into();
        let before = Box::new(self.cluster.update_workload(id, new));
        self.emit(Event::WorkloadChanged { workload: id, before });
    }

    pub(crate) fn update_autoscaler(&mut self, mut new: Autoscaler) {
        new.version = self.next_version().into();
        self.cluster.update_autoscaler(new);
    }

    pub(super) fn create_pod(
        &mut self,
        pod: Pod,
        family: FamilyId,
        maker: Option<WorkloadId>,
        replaces: Option<PodId>,
    ) -> PodId {
        self.quotas.charge(self.cluster, &pod.meta.namespace, &pod.spec);
        let new = Pod { arrived: self.now, phase: Phase::Pending, ready: false, ..pod };
        let pod = self.cluster.create_pod(new, family, maker);
        self.emit(Event::PodCreated { pod, replaces });
        pod
    }

    /// Changes a pod, or brings back one that was removed.
    pub(crate) fn put_pod(&mut self, id: PodId, new: Pod) {
        let was_present = self.cluster.has_pod(id);
        let old = self.cluster.update_pod(id, new);
        self.cluster.set_pod_presence(id, true);
        self.emit(Event::PodChanged { pod: id, before: was_present.then(|| Box::new(old)) });
    }

    /// `node` is `None` where the input has only some of the nodes, and the pod is taken to fit on another.
    pub(super) fn bind_pod(&mut self, pod: PodId, node: Option<NodeId>, may_return: bool) {
        if self.cluster[pod].arrived != self.now {
            self.cluster.update_pod(pod, Pod { arrived: self.now, ..self.cluster[pod].clone() });
        }
        if let Some(node) = node {
            bind_with_devices(self.cluster, pod, node, self.assumptions.draw);
        }
        self.emit(Event::PodScheduled { pod, may_return });
    }

    pub(crate) fn set_pod_ready(&mut self, pod: PodId, ready: bool) {
        if self.cluster[pod].is_active() && self.cluster[pod].ready != ready {
            self.count_health(pod, ready);
            if ready && !self.cluster.min_ready_of(pod).is_zero() {
                self.cluster.update_pod(pod, Pod { ready_since: self.now, ..self.cluster[pod].clone() });
            }
            self.cluster.set_pod_ready(pod, ready);
        }
    }

    /// Begins a pod's deletion, unless it has begun. `grace_seconds` replaces the pod's own.
    pub(crate) fn delete_pod(&mut self, id: PodId, cause: Cause, grace_seconds: Option<u32>) {
        let pod = &self.cluster[id];
        if pod.is_terminating() {
            return;
        }
        let deletion_timestamp = self.now + grace_period(pod, grace_seconds);
        if pod.is_healthy() {
            self.count_health(id, false);
        }
        self.cluster.terminate_pod(id, deletion_timestamp);
        self.emit(Event::PodDeleted { pod: id, cause });
    }

    /// Ends the deletion of a terminating pod.
    pub(super) fn remove_pod(&mut self, pod: PodId) {
        if self.cluster.has_pod(pod) {
            self.quotas.release(self.cluster, pod);
            self.cluster.set_pod_presence(pod, false);
            self.emit(Event::PodRemoved(pod));
            // An operator may have been waiting for its volumes to be detached.
            let waiting = self.operators.not_lifted.iter().filter(|_| !self.cluster[pod].extras().claims.is_empty());
            self.events.extend(waiting.map(|&budget| Event::BudgetChanged(budget)));
        }
    }

    /// The stored status.
    pub(crate) fn budget_status(&mut self, budget: BudgetId) -> BudgetStatus {
        self.disruption.stored_status(self.cluster, budget)
    }

    /// To be called before the pod changes, as a budget's pods are counted when it is first needed.
    fn count_health(&mut self, pod: PodId, is_healthy: bool) {
        for budget in self.cluster.budgets_of(pod) {
            self.disruption.note_doubts(self.cluster, budget, &mut self.caveats);
            let status = self.disruption.count(self.cluster, budget, is_healthy);
            if !is_healthy && status.is_broken() && !self.operators.excused.contains(&pod) {
                self.emit(Event::BudgetBreached { budget, pod, desired: status.desired, healthy: status.healthy });
            }
            self.publish_soon(budget);
        }
        self.emit(Event::PodHealth { pod, is_healthy });
        if is_healthy {
            // The pod may be the standby that an operator waits for.
            let is_near =
                |&&budget: &&BudgetId| self.cluster[budget].meta.namespace == self.cluster[pod].meta.namespace;
            self.events
                .extend(self.operators.not_lifted.iter().filter(is_near).map(|&budget| Event::BudgetChanged(budget)));
        }
    }

    pub(crate) fn healthy_under(&self, budget: BudgetId) -> Option<u32> {
        self.disruption.healthy(budget)
    }

    fn publish_soon(&mut self, budget: BudgetId) {
        if self.budget_lag.is_zero() {
            self.publish(budget);
        } else {
            self.set_timer(self.now + self.budget_lag, Timer::SyncBudget(budget));
        }
    }

    pub(super) fn publish(&mut self, budget: BudgetId) {
        self.disruption.store(self.cluster, budget);
        self.emit(Event::BudgetChanged(budget));
    }
}

/// A pod that runs nowhere has none.
pub(crate) fn grace_period(pod: &Pod, instead: Option<u32>) -> Duration {
    if pod.phase == Phase::Finished || (pod.node.is_none() && pod.phase == Phase::Pending) {
        return Duration::ZERO;
    }
    Duration::from_secs(instead.or(pod.spec.grace_seconds).unwrap_or(PodSpec::DEFAULT_GRACE_SECONDS).into())
}

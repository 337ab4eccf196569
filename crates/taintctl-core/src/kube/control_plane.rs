//! A simulated control plane with its kubelets: the API server, and all that reacts to it.

use std::sync::Arc;
use std::time::Duration;

use super::admission::QuotaUsage;
use super::apiserver::ApiServer;
use super::assumptions::Assumptions;
use super::autoscaler::ScaleUp;
use super::controllers::device_taint_eviction::DeviceTaintEvictionController;
use super::controllers::node_lifecycle::NodeLifecycleController;
use super::controllers::pod_control::HeldPod;
use super::controllers::taint_eviction::TaintEvictionController;
use super::controllers::workloads::WorkloadControllers;
use super::controllers::{attach_detach, podgc, resource_quota};
use super::event::{Event, Timer};
use super::kubelet::{Kubelets, StartTimes};
use super::scheduler::SchedulingQueue;
use crate::api::Pod;
use crate::api::taint::OUT_OF_SERVICE;
use crate::state::{Cluster, Devices, FamilyId, NodeId, NodeSet, PodId, WorkloadId};

pub(crate) struct ControlPlane<'c> {
    pub(crate) api: ApiServer<'c>,
    pub(crate) queue: SchedulingQueue,
    pub(crate) kubelets: Kubelets,
    pub(crate) scale_up: ScaleUp,
    /// The pods of other schedulers, where those are not relied on.
    pub(crate) left_to_others: Vec<PodId>,
    node_lifecycle: NodeLifecycleController,
    taint_eviction: TaintEvictionController,
    device_taint_eviction: DeviceTaintEvictionController,
    workloads: WorkloadControllers,
}

/// What a control plane has to take over. Finding it takes a look at every object, so many simulations can share it.
pub(crate) struct UnderWay {
    pods: Vec<PodId>,
    daemon_sets: Vec<WorkloadId>,
    counting_down: Vec<NodeId>,
    quotas: QuotaUsage,
    start_times: StartTimes,
}

impl UnderWay {
    pub(crate) fn in_cluster(cluster: &Cluster) -> Self {
        Self {
            pods: cluster.pods_in_motion().map(|(id, _)| id).collect(),
            daemon_sets: cluster.workloads().filter(|(_, it)| it.is_daemon()).map(|(id, _)| id).collect(),
            counting_down: TaintEvictionController::counting_down(cluster),
            quotas: QuotaUsage::default(),
            start_times: StartTimes::default(),
        }
    }
}

impl<'c> ControlPlane<'c> {
    pub(crate) fn new(cluster: &'c mut Cluster, under_way: &UnderWay, assumptions: Assumptions) -> Self {
        let mut plane = Self {
            queue: SchedulingQueue::new(assumptions.draw),
            kubelets: Kubelets::new(under_way.start_times.clone()),
            scale_up: ScaleUp::new(cluster),
            left_to_others: Vec::new(),
            node_lifecycle: NodeLifecycleController::default(),
            taint_eviction: TaintEvictionController::new(&under_way.counting_down),
            device_taint_eviction: DeviceTaintEvictionController::default(),
            workloads: WorkloadControllers::new(under_way.daemon_sets.clone()),
            api: ApiServer::new(cluster, assumptions),
        };
        plane.api.quotas = under_way.quotas.afresh();
        under_way.pods.iter().for_each(|&pod| plane.adopt(pod));
        plane.device_taint_eviction.sync(&mut plane.api);
        plane
    }

    pub(crate) fn put_devices(&mut self, devices: Arc<Devices>) {
        self.api.cluster.put_devices(devices);
        self.device_taint_eviction.sync(&mut self.api);
        self.queue.on_devices_changed();
    }

    fn adopt(&mut self, id: PodId) {
        let api = &mut self.api;
        self.kubelets.adopt(api, id);
        let pod = &api.cluster[id];
        if pod.is_terminating() {
            self.workloads.adopt(api, id);
        } else if pod.node.is_none() && pod.is_active() {
            // A pod from a manifest has yet to pass admission.
            let admitted = api.cluster.admit_copy(pod, &mut api.caveats);
            if let Some(why) = admitted.refusal {
                return api.emit(Event::PodRefused { family: api.cluster.family_id(id), replaces: Some(id), why });
            }
            if admitted.spec != pod.spec {
                api.cluster.update_pod(id, Pod { spec: admitted.spec, ..pod.clone() });
            }
            self.enqueue(id);
        }
    }

    fn enqueue(&mut self, pod: PodId) {
        if self.api.assumptions.absent_scheduler(&self.api.cluster[pod].spec).is_some() {
            return self.left_to_others.push(pod);
        }
        self.queue.add(self.api.cluster, pod);
        self.scale_up.on_pod_queued(pod);
    }

    /// The nodes send their last heartbeat now. The control plane waits `grace` for another.
    pub(crate) fn stop_kubelets(&mut self, nodes: &NodeSet, grace: Duration) {
        self.kubelets.stopped.add_all(nodes);
        self.node_lifecycle.on_last_heartbeat(&mut self.api, nodes, grace);
    }

    /// The nodes stop, and the control plane with them. Their pods are down, and nothing is evicted, made or started any more.
    pub(crate) fn stop_with(&mut self, nodes: &NodeSet) {
        for node in nodes.iter() {
            self.api.cluster.pods_on(node).to_vec().into_iter().for_each(|pod| self.api.set_pod_ready(pod, false));
        }
        self.kubelets.stopped.add_all(nodes);
        self.api.stop_timers();
    }

    pub(crate) fn start_kubelet(&mut self, node: NodeId) {
        self.kubelets.stopped.remove(node);
        let mut to_start = self.node_lifecycle.on_heartbeat(&mut self.api, node);
        to_start.extend(self.api.cluster.pods_on(node).iter().filter(|&&pod| self.api.cluster.is_simulated(pod)));
        to_start.into_iter().for_each(|pod| self.kubelets.start_pod(&mut self.api, pod));
        self.kubelets.resume_deletions(&mut self.api, node);
    }

    /// A family for each new replica that waits for those before it.
    pub(crate) fn replicas_not_made(&self) -> impl Iterator<Item = FamilyId> {
        self.workloads.replicas_not_made()
    }

    /// The pods that a quota or a webhook still refuses.
    pub(crate) fn held_pods(&self) -> impl Iterator<Item = &HeldPod> {
        self.workloads.held_pods()
    }

    /// Lets every part react to the writes so far, and returns each event once they have. `None` when all is calm.
    pub(crate) fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.api.next_event() {
                self.handle(&event);
                return Some(event);
            }
            if !self.taint_eviction.sync_next(&mut self.api) && !self.workloads.sync(&mut self.api) {
                return None;
            }
        }
    }

    /// Returns whether a timer was due.
    pub(crate) fn fire_timer(&mut self) -> bool {
        let api = &mut self.api;
        let Some(timer) = api.due_timer() else { return false };
        match timer {
            Timer::PodReady(pod) => self.kubelets.report_ready(api, pod),
            Timer::RetryHeldPods => api.emit(Event::RetryHeldPods),
            Timer::PodAvailable(pod) => api.emit(Event::PodAvailable(pod)),
            Timer::MonitorNodes => self.node_lifecycle.monitor_nodes(api),
            Timer::TaintUnreachable(node) => self.node_lifecycle.taint_unreachable(api, node),
            Timer::TaintEviction(node) => self.taint_eviction.on_timer(node),
            Timer::DeviceTaintEviction(pod) => self.device_taint_eviction.on_timer(api, pod),
            Timer::CollectOrphans(node) => podgc::collect_orphans(api, node),
            Timer::PodStopped(pod) => self.kubelets.report_stopped(api, pod),
            Timer::SyncBudget(budget) => api.publish(budget),
            Timer::ExpireQuota(pod) => resource_quota::expire(api, pod),
            Timer::ScaleUp => self.scale_up.add_nodes(api, &mut self.queue),
        }
        true
    }

    pub(crate) fn schedule(&mut self) {
        self.queue.schedule(&mut self.api);
        self.scale_up.after_scheduling(&mut self.api);
    }

    fn handle(&mut self, event: &Event) {
        self.workloads.handle(&mut self.api, event);
        let api = &mut self.api;
        match *event {
            Event::NodeChanged { node, ref before } => {
                let (before, after) = (before.as_deref(), &api.cluster.fleet[node]);
                self.taint_eviction.on_node_changed(node, before);
                self.queue.on_node_changed(before, Some(after));
                let is_cordoned_now = after.unschedulable && before.is_some_and(|before| !before.unschedulable);
                if after.has_taint_key(OUT_OF_SERVICE) {
                    self.kubelets.resume_deletions(api, node);
                }
                if is_cordoned_now {
                    api.tell_operators_of_cordon(node);
                }
            }
            Event::NodeRemoved(node) => {
                self.queue.on_node_changed(Some(&api.cluster.fleet[node]), None);
                podgc::on_node_removed(api, node);
            }
            Event::PodCreated { pod, .. } => self.enqueue(pod),
            Event::PodChanged { pod, ref before } => {
                if let Some(node) = api.cluster.node_of(pod) {
                    self.taint_eviction.on_pod_changed(node, pod, before.as_deref());
                } else if before.is_none() {
                    self.adopt(pod);
                }
            }
            Event::PodNominated { pod, ref victims } => self.kubelets.holds.on_pod_nominated(pod, victims),
            Event::PodHealth { is_healthy: true, .. } => self.kubelets.on_pod_ready(api),
            Event::PodScheduled { pod, .. } => self.kubelets.start_pod(api, pod),
            Event::PodDeleted { pod, .. } => {
                let grace = api.cluster[pod].extras().deleted.map(|end| end.since(api.now)).unwrap_or_default();
                self.kubelets.stop_pod(api, pod, grace);
                resource_quota::on_pod_deleted(api, pod);
            }
            Event::PodRemoved(pod) => {
                self.kubelets.on_pod_removed(api, pod);
                if !api.cluster[pod].extras().allocations.is_empty() {
                    self.queue.on_devices_changed();
                }
                if let Some(node) = api.cluster.node_of(pod) {
                    self.queue.on_pod_removed(node);
                    self.scale_up.on_pod_removed();
                    attach_detach::on_pod_removed(api, pod, node);
                }
            }
            _ => {}
        }
    }
}

//! Hands each event to the workload controller that it is for.

use hashbrown::HashSet;

use super::daemonset::{DaemonSetController, wants_replacement};
use super::job::JobController;
use super::loss::plain_loss;
use super::other_owners::OtherOwners;
use super::pod_control::{HeldPod, PodControl};
use super::replicaset;
use super::rollout::Rollouts;
use super::statefulset::StatefulSetController;
use crate::api::{Kind, Replacing, Workload};
use crate::kube::apiserver::ApiServer;
use crate::kube::event::{Cause, Event, Loss};
use crate::state::{FamilyId, PodId, WorkloadId};

/// No cluster runs more pods than this, so a larger `replicas` adds nothing to a forecast but time.
const MOST_PODS: u32 = 150_000;

pub(in crate::kube) struct WorkloadControllers {
    pods: PodControl,
    daemon_sets: DaemonSetController,
    stateful_sets: StatefulSetController,
    jobs: JobController,
    rollouts: Rollouts,
    to_roll_out: Vec<WorkloadId>,
    /// The pods that are replaced as soon as they are gone.
    awaited: HashSet<PodId>,
    other_owners: OtherOwners,
}

impl WorkloadControllers {
    pub(in crate::kube) fn new(daemon_sets: Vec<WorkloadId>) -> Self {
        Self {
            pods: PodControl::default(),
            daemon_sets: DaemonSetController::new(daemon_sets),
            stateful_sets: StatefulSetController::default(),
            jobs: JobController::default(),
            rollouts: Rollouts::default(),
            to_roll_out: Vec::new(),
            awaited: HashSet::new(),
            other_owners: OtherOwners::default(),
        }
    }

    /// Takes over a pod that is terminating in the input. Only a StatefulSet has yet to replace it.
    pub(in crate::kube) fn adopt(&mut self, api: &mut ApiServer<'_>, pod: PodId) {
        if api.cluster[pod].is_stateful() {
            self.on_pod_deleted(api, pod);
        }
    }

    pub(in crate::kube) fn handle(&mut self, api: &mut ApiServer<'_>, event: &Event) {
        match *event {
            Event::NodeChanged { node, ref before } => {
                self.daemon_sets.on_node_changed(node, before.as_deref(), &api.cluster.fleet[node]);
                self.other_owners.on_node_changed(api, &mut self.pods, node, before.as_deref());
            }
            Event::WorkloadChanged { workload, ref before } => self.on_workload_changed(api, workload, before),
            Event::PodCreated { pod, replaces } => {
                self.stateful_sets.on_pod_created(api.cluster, pod);
                self.rollouts.on_pod_created(pod, replaces);
                self.jobs.on_pod_created(pod, replaces);
            }
            Event::PodDeleted { cause: Cause::ScaleDown, .. } => {}
            Event::PodDeleted { pod, ref cause } => {
                self.jobs.on_pod_deleted(api.cluster, pod, cause);
                self.other_owners.on_pod_deleted(api, pod, cause);
                self.on_pod_deleted(api, pod);
            }
            Event::PodHealth { pod, is_healthy } => {
                // The deletion, which follows, has not been heard of yet.
                if !api.cluster[pod].is_terminating() {
                    self.stateful_sets.on_pod_changed(api, &mut self.pods, pod);
                }
                if is_healthy {
                    self.pods.retry_at_gates(api);
                    self.rollouts.on_pod_ready(api, &mut self.pods, pod);
                }
            }
            Event::RetryHeldPods => self.pods.retry_at_gates(api),
            Event::PodAvailable(pod) => {
                self.stateful_sets.on_pod_changed(api, &mut self.pods, pod);
                self.rollouts.on_timer(api, &mut self.pods, pod);
            }
            Event::PodRemoved(pod) => {
                if self.awaited.remove(&pod) {
                    self.replace(api, pod);
                }
                self.stateful_sets.on_pod_changed(api, &mut self.pods, pod);
                self.pods.retry_held(api, pod);
            }
            Event::QuotaExpired(pod) => self.pods.retry_held(api, pod),
            _ => {}
        }
    }

    /// Does what waits until an instant's changes are all in. Returns whether there was anything.
    pub(in crate::kube) fn sync(&mut self, api: &mut ApiServer<'_>) -> bool {
        let has_synced = self.daemon_sets.sync(api, &mut self.pods);
        let to_roll_out = std::mem::take(&mut self.to_roll_out);
        to_roll_out.iter().for_each(|&workload| self.rollouts.start(api, &mut self.pods, workload));
        has_synced || !to_roll_out.is_empty()
    }

    /// A family for each new replica that waits for those before it.
    pub(in crate::kube) fn replicas_not_made(&self) -> impl Iterator<Item = FamilyId> {
        self.stateful_sets.replicas_not_made()
    }

    pub(in crate::kube) fn held_pods(&self) -> impl Iterator<Item = &HeldPod> {
        self.pods.held()
    }

    fn on_workload_changed(&mut self, api: &mut ApiServer<'_>, id: WorkloadId, before: &Workload) {
        let workload = &api.cluster[id];
        if workload.template != before.template {
            self.pods.on_template_changed(id);
            self.to_roll_out.push(id);
        }
        let from = before.scale().min(MOST_PODS);
        let to = workload.scale().min(MOST_PODS);
        if workload.is_daemon() {
            self.daemon_sets.on_daemon_set_changed(id, before);
        } else if workload.kind.is_stateful_set() && workload.replacing == Replacing::InOrder {
            self.stateful_sets.scale_up(api, &mut self.pods, id, from, to);
        } else if workload.kind.is_stateful_set() {
            (from..to).for_each(|ordinal| self.pods.add_replica(api, id, Some(ordinal)));
        } else if workload.kind != Kind::CronJob {
            replicaset::scale(api, &mut self.pods, id, from, to);
        }
    }

    fn on_pod_deleted(&mut self, api: &mut ApiServer<'_>, pod: PodId) {
        if self.rollouts.has_replaced(pod) {
            return;
        }
        match self.replacing(api, pod) {
            Err(loss) => api.emit(Event::PodNotReplaced { pod, loss }),
            Ok(Replacing::AtOnce) => self.replace(api, pod),
            Ok(Replacing::OnceGone) => _ = self.awaited.insert(pod),
            Ok(Replacing::InOrder) => self.stateful_sets.on_pod_deleted(api.cluster, pod),
        }
    }

    /// A Job counts the old pod as failed only now.
    fn replace(&mut self, api: &mut ApiServer<'_>, pod: PodId) {
        match self.jobs.count_failure(api, &mut self.pods, pod) {
            Ok(()) => self.pods.replace(api, pod),
            Err(loss) => api.emit(Event::PodNotReplaced { pod, loss }),
        }
    }

    /// How the pod's controller takes its deletion.
    fn replacing(&mut self, api: &mut ApiServer<'_>, id: PodId) -> Result<Replacing, Loss> {
        let cluster = &*api.cluster;
        let pod = &cluster[id];
        let maker = self.pods.maker(cluster, id);
        if let Some(loss) = plain_loss(cluster, id, maker).or(self.other_owners.loss_of(id)) {
            return Err(loss);
        } else if pod.mirror {
            return Ok(Replacing::OnceGone);
        }
        if pod.is_daemon() {
            return if wants_replacement(cluster, id, maker) {
                Ok(Replacing::OnceGone)
            } else {
                Err(Loss::DaemonUnwanted)
            };
        }
        let Some(maker) = maker else {
            let doubt = match pod.owner_kind() {
                Some(_) => "owners that are not in the input are taken to make copies of their pods",
                None => "unknown controllers are taken to make copies of their pods at once",
            };
            if !cluster.objects().is_partial {
                api.caveats.add_about(doubt, cluster.family_name(id));
            }
            return Ok(if pod.is_stateful() { Replacing::InOrder } else { Replacing::AtOnce });
        };
        self.jobs.end(cluster, id).map_or(Ok(cluster[maker].replacing), Err)
    }
}

//! The changes to a cluster. Each is logged, so that going back costs only what was changed.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::cluster::Cluster;
use super::devices::Devices;
use super::ids::{CountsId, FamilyId, NodeId, PodId, WorkloadId};
use super::occupancy::Occupancy;
use super::undo::Undo;
use crate::api::time::Time;
use crate::api::{Autoscaler, Node, Phase, Pod, PodExtras, Uid, Workload};

/// A cluster to try things on. When this is dropped, the cluster is as it was.
pub(crate) struct Checkpoint<'a> {
    cluster: &'a mut Cluster,
    log_length: usize,
}

impl Checkpoint<'_> {
    /// The changes stay, until a checkpoint around this one is dropped.
    pub(crate) fn keep(mut self) {
        self.log_length = self.cluster.undo_log.len();
    }
}

impl Deref for Checkpoint<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl DerefMut for Checkpoint<'_> {
    fn deref_mut(&mut self) -> &mut Cluster {
        self.cluster
    }
}

impl Drop for Checkpoint<'_> {
    fn drop(&mut self) {
        for undo in self.cluster.undo_log.split_off(self.log_length).into_iter().rev() {
            self.cluster.take_back(undo);
        }
        self.cluster.take_changed_counts();
    }
}

impl Cluster {
    pub(crate) fn checkpoint(&mut self) -> Checkpoint<'_> {
        Checkpoint { log_length: self.undo_log.len(), cluster: self }
    }

    /// Adds the node, or replaces the one of its name. A node that was removed gets its id back.
    pub(crate) fn put_node(&mut self, node: Node) -> NodeId {
        let id = match self.fleet.id_of(node.name()) {
            Some(id) => {
                let old = self.fleet.replace(id, node);
                self.undo_log.push(Undo::NodeChanged(id, Box::new(old)));
                id
            }
            None => {
                self.pods_of_node.push(Vec::new());
                self.undo_log.push(Undo::NodePushed);
                self.fleet.push(node)
            }
        };
        self.restore_node(id);
        id
    }

    /// Its pods stay bound to it.
    pub(crate) fn remove_node(&mut self, id: NodeId) {
        self.set_node_presence(id, false);
        self.index_node(id);
    }

    /// Removes a node and its pods, as if they had never been there. It is not for a checkpoint.
    pub(crate) fn set_aside(&mut self, id: NodeId) {
        self.pods_on(id).to_vec().into_iter().for_each(|pod| self.set_pod_presence(pod, false));
        self.remove_node(id);
        self.fleet.spares.insert(id);
    }

    /// Takes back `remove_node`.
    pub(crate) fn restore_node(&mut self, id: NodeId) {
        self.set_node_presence(id, true);
        self.index_node(id);
    }

    fn set_node_presence(&mut self, node: NodeId, is_present: bool) {
        if self.fleet.contains(node) != is_present {
            self.fleet.set_present(node, is_present);
            self.undo_log.push(Undo::NodePresence { node, was_present: !is_present });
        }
    }

    fn index_node(&mut self, id: NodeId) {
        let node = &self.fleet[id];
        for (pool, nodes) in self.objects.pools.iter().zip(&mut self.dedicated) {
            nodes.set(id, self.fleet.contains(id) && pool.nodes.matches(&node.labels));
        }
        if let Some(occupancy) = built(&mut self.occupancy) {
            occupancy.resize(&self.objects, id, node);
        }
    }

    /// Adds a pod that has no node yet.
    pub(crate) fn create_pod(&mut self, pod: Pod, family: FamilyId, maker: Option<WorkloadId>) -> PodId {
        let id = PodId::at(self.objects.pods.len());
        self.by_label.get_mut().unwrap_or_else(PoisonError::into_inner).push(id, &pod);
        self.objects.pods.push(Pod { uid: Some(Uid::Simulated(id.index() as u32)), node: None, ..pod });
        self.node_of_pod.push(None);
        self.lineage.families[family.index()].pods.push(id);
        self.lineage.family_of_pod.push(family);
        self.lineage.makers.push(maker);
        self.count_pod(id, 1);
        self.compare_budgets(id);
        self.undo_log.push(Undo::PodCreated);
        id
    }

    pub(crate) fn bind_pod(&mut self, id: PodId, node: NodeId) {
        // The pods of a node share its name.
        let neighbour = self.pods_on(node).first().and_then(|&other| self[other].node.clone());
        let name = neighbour.unwrap_or_else(|| self.fleet[node].name().into());
        self.recount_pod(id, |pod| pod.node = Some(name));
        self.node_of_pod[id.index()] = Some(node);
        self.index_pod(id, true);
        self.undo_log.push(Undo::PodBound(id));
    }

    /// Not for a pod that has finished, or finishes.
    pub(crate) fn set_pod_ready(&mut self, id: PodId, ready: bool) {
        let phase = self[id].phase;
        self.undo_log.push(Undo::PodStatus { pod: id, phase, ready: self[id].ready });
        self.recount_pod(id, |pod| (pod.phase, pod.ready) = (if ready { Phase::Running } else { phase }, ready));
    }

    /// Sets the `deletionTimestamp` of a pod that has none.
    pub(crate) fn terminate_pod(&mut self, id: PodId, deletion_timestamp: Time) {
        self.edit_pod(id, |pod| pod.extras_mut().deleted = Some(deletion_timestamp));
        self.undo_log.push(Undo::PodTerminating(id));
    }

    /// Returns what the pod was. Its name and its node must stay the same.
    pub(crate) fn update_pod(&mut self, id: PodId, new: Pod) -> Pod {
        let old = self.replace_pod(id, new);
        self.undo_log.push(Undo::PodChanged(id, Box::new(old.clone())));
        old
    }

    /// Removes a pod, or brings one back.
    pub(crate) fn set_pod_presence(&mut self, pod: PodId, is_present: bool) {
        if self.has_pod(pod) != is_present {
            self.mark_present(pod, is_present);
            self.undo_log.push(Undo::PodPresence { pod, was_present: !is_present });
        }
    }

    /// Returns what the workload was. Its name and its owner must stay the same.
    pub(crate) fn update_workload(&mut self, id: WorkloadId, new: Workload) -> Workload {
        let old = self.replace_workload(id, new);
        self.undo_log.push(Undo::WorkloadChanged(id, Box::new(old.clone())));
        old
    }

    /// Replaces the autoscaler of the same kind and name, if there is one.
    pub(crate) fn update_autoscaler(&mut self, new: Autoscaler) {
        let autoscalers = &mut self.objects.autoscalers;
        if let Ok(place) = autoscalers.binary_search_by(|it| (it.meta.key(), it.kind).cmp(&(new.meta.key(), new.kind)))
        {
            let old = std::mem::replace(&mut autoscalers[place], new);
            self.undo_log.push(Undo::AutoscalerChanged(place as u32, Box::new(old)));
        }
    }

    /// Replaces the published devices, their classes and their taints.
    pub(crate) fn put_devices(&mut self, devices: Arc<Devices>) {
        let old = self.replace_devices(devices);
        self.undo_log.push(Undo::DevicesChanged(old));
    }

    fn replace_devices(&mut self, devices: Arc<Devices>) -> Arc<Devices> {
        let old = std::mem::replace(&mut self.devices, devices);
        let mut in_use = self.unused_devices();
        let bound = self.pods_of_node.iter().flatten().map(|&pod| &self[pod]);
        bound.filter(|pod| pod.takes_room()).for_each(|pod| in_use.add(pod, 1));
        if let Some(occupancy) = built(&mut self.occupancy) {
            occupancy.devices = in_use;
        }
        old
    }

    /// The pod counts that have changed since this was last called.
    pub(crate) fn take_changed_counts(&mut self) -> Vec<CountsId> {
        built(&mut self.occupancy).map_or_else(Vec::new, |occupancy| occupancy.pods.take_changed())
    }

    fn take_back(&mut self, undo: Undo) {
        match undo {
            Undo::NodePushed => {
                self.fleet.pop();
                self.pods_of_node.pop();
            }
            Undo::NodeChanged(id, old) => {
                self.fleet.replace(id, *old);
                self.index_node(id);
            }
            Undo::NodePresence { node, was_present } => {
                self.fleet.set_present(node, was_present);
                self.index_node(node);
            }
            Undo::PodCreated => {
                self.count_pod(PodId::at(self.objects.pods.len() - 1), -1);
                let (Some(pod), Some(family)) = (self.objects.pods.pop(), self.lineage.family_of_pod.pop()) else {
                    unreachable!("the log has an entry for each created pod");
                };
                self.by_label.get_mut().unwrap_or_else(PoisonError::into_inner).pop(&pod);
                self.lineage.families[family.index()].pods.pop();
                self.lineage.makers.pop();
                self.node_of_pod.pop();
            }
            Undo::PodBound(id) => {
                self.index_pod(id, false);
                self.node_of_pod[id.index()] = None;
                self.recount_pod(id, |pod| pod.node = None);
            }
            Undo::PodStatus { pod, phase, ready } => {
                self.recount_pod(pod, |pod| (pod.phase, pod.ready) = (phase, ready))
            }
            Undo::PodTerminating(id) => self.edit_pod(id, |pod| {
                pod.extras_mut().deleted = None;
                pod.extras.take_if(|extras| **extras == PodExtras::NONE);
            }),
            Undo::PodChanged(id, old) => _ = self.replace_pod(id, *old),
            Undo::PodPresence { pod, was_present } => self.mark_present(pod, was_present),
            Undo::DevicesChanged(old) => _ = self.replace_devices(old),
            Undo::WorkloadChanged(id, old) => _ = self.replace_workload(id, *old),
            Undo::AutoscalerChanged(place, old) => self.objects.autoscalers[place as usize] = *old,
        }
    }

    fn replace_pod(&mut self, id: PodId, new: Pod) -> Pod {
        if self[id].labels != new.labels {
            self.by_label.get_mut().unwrap_or_else(PoisonError::into_inner).forget_labels();
        }
        let old = self.edit_pod(id, |pod| std::mem::replace(pod, new));
        self.compare_budgets(id);
        old
    }

    /// For a pod that is new, or may have other labels now.
    fn compare_budgets(&self, pod: PodId) {
        self.common_budgets.compare(self.family_id(pod), || self.budgets_of(pod));
    }

    fn replace_workload(&mut self, id: WorkloadId, new: Workload) -> Workload {
        let old = std::mem::replace(&mut self.objects.workloads[id.index()], new);
        if old.min_ready() != self[id].min_ready() {
            self.family_around(id).pods.clone().into_iter().for_each(|pod| self.recount_pod(pod, |_| ()));
        }
        old
    }

    fn edit_pod<T>(&mut self, id: PodId, edit: impl FnOnce(&mut Pod) -> T) -> T {
        let is_present = self.has_pod(id);
        if is_present {
            self.index_pod(id, false);
        }
        let result = self.recount_pod(id, edit);
        if is_present {
            self.index_pod(id, true);
        }
        result
    }

    /// For an edit that leaves alone what the pod means to its neighbours.
    fn recount_pod<T>(&mut self, id: PodId, edit: impl FnOnce(&mut Pod) -> T) -> T {
        self.count_pod(id, -1);
        let result = edit(&mut self.objects.pods[id.index()]);
        self.count_pod(id, 1);
        result
    }

    fn mark_present(&mut self, id: PodId, is_present: bool) {
        self.count_pod(id, -1);
        self.removed_pods.grow(id.index() + 1);
        self.removed_pods.set(id.index(), !is_present);
        self.count_pod(id, 1);
        self.index_pod(id, is_present);
    }

    /// Enters a pod under its node, or takes it out again.
    fn index_pod(&mut self, id: PodId, is_entering: bool) {
        let Some(node) = self.node_of(id) else { return };
        let neighbours = &mut self.pods_of_node[node.index()];
        let place = neighbours.partition_point(|&other| other < id);
        if is_entering {
            neighbours.insert(place, id);
        } else {
            neighbours.remove(place);
        }
        if let Some(occupancy) = built(&mut self.occupancy) {
            occupancy.add(
                &self.objects,
                &self.fleet,
                node,
                &self.objects.pods[id.index()],
                if is_entering { 1 } else { -1 },
            );
        }
    }
}

fn built(occupancy: &mut OnceLock<Mutex<Occupancy>>) -> Option<&mut Occupancy> {
    Some(occupancy.get_mut()?.get_mut().unwrap_or_else(PoisonError::into_inner))
}

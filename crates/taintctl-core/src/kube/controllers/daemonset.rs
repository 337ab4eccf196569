//! The DaemonSet controller (`pkg/controller/daemon`): it adds and removes pods where its decision about a node changes.

use std::collections::BTreeMap;

use super::pod_control::PodControl;
use crate::api::intern::Shared;
use crate::api::{Node, PodSpec, Workload};
use crate::kube::apiserver::ApiServer;
use crate::kube::daemonset::{Daemon, Decision};
use crate::kube::event::Cause;
use crate::state::{Cluster, NodeId, PodId, WorkloadId};

/// It takes all the changes of one instant at once. `None` stands for an object that is new.
pub(super) struct DaemonSetController {
    daemon_sets: Vec<WorkloadId>,
    nodes_before: BTreeMap<NodeId, Option<Node>>,
    templates_before: BTreeMap<WorkloadId, Option<Shared<PodSpec>>>,
}

impl DaemonSetController {
    pub(super) fn new(daemon_sets: Vec<WorkloadId>) -> Self {
        Self { daemon_sets, nodes_before: BTreeMap::new(), templates_before: BTreeMap::new() }
    }

    pub(super) fn on_node_changed(&mut self, id: NodeId, before: Option<&Node>, after: &Node) {
        if before.is_none_or(|before| before.labels != after.labels || before.taints != after.taints) {
            self.nodes_before.entry(id).or_insert_with(|| before.cloned());
        }
    }

    pub(super) fn on_daemon_set_changed(&mut self, id: WorkloadId, before: &Workload) {
        self.templates_before.entry(id).or_insert_with(|| (!before.is_over).then(|| before.template.spec.clone()));
    }

    /// Returns whether anything had changed.
    pub(super) fn sync(&mut self, api: &mut ApiServer<'_>, pods: &mut PodControl) -> bool {
        if self.nodes_before.is_empty() && self.templates_before.is_empty() {
            return false;
        }
        for &id in &self.daemon_sets {
            if !api.cluster[id].is_over {
                self.sync_one(api, pods, id);
            }
        }
        self.nodes_before.clear();
        self.templates_before.clear();
        true
    }

    fn sync_one(&self, api: &mut ApiServer<'_>, pods: &mut PodControl, id: WorkloadId) {
        let template = api.cluster[id].template.spec.clone();
        let new = Daemon::new(&template);
        let changed = self.templates_before.get(&id).map(|before| before.as_deref().map(Daemon::new));
        let old = changed.as_ref().map_or(Some(&new), Option::as_ref);
        let mut nodes = api.cluster.fleet.all();
        if changed.is_none() {
            nodes = nodes.within(&api.cluster.fleet.set_of(self.nodes_before.keys().copied()));
        }
        for node in nodes.iter() {
            let cluster = &*api.cluster;
            let node_before = self.nodes_before.get(&node).map_or(Some(&cluster.fleet[node]), Option::as_ref);
            let before = old.zip(node_before).map_or(Decision::Remove, |(old, node)| old.decide(node));
            let after = new.decide(&cluster.fleet[node]);
            if after == before {
                continue;
            }
            let is_own =
                |pod: &PodId| cluster.family_id(*pod) == cluster.family_id_around(id) && cluster[*pod].is_active();
            let running: Vec<_> = cluster.pods_on(node).iter().copied().filter(is_own).collect();
            match after {
                Decision::Remove => running.into_iter().for_each(|pod| api.delete_pod(pod, Cause::DaemonSet, None)),
                Decision::Run if running.is_empty() => pods.add_daemon_pod(api, id, node),
                Decision::Run | Decision::Keep => {}
            }
        }
    }
}

/// Whether the controller would make a new pod where this one was.
pub(super) fn wants_replacement(cluster: &Cluster, pod: PodId, maker: Option<WorkloadId>) -> bool {
    let template = maker.map_or(&cluster[pod].spec, |maker| &cluster[maker].template.spec);
    let node = cluster.node_of(pod).filter(|&node| cluster.fleet.contains(node));
    node.is_some_and(|node| Daemon::new(template).decide(&cluster.fleet[node]) == Decision::Run)
}

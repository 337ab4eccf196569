//! The taint eviction controller (`pkg/controller/tainteviction`), or taintctl's in its place.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use crate::api::taint::Effect;
use crate::api::toleration::Stay;
use crate::api::{Node, Pod};
use crate::kube::apiserver::ApiServer;
use crate::kube::event::{Cause, Timer};
use crate::kube::taint_eviction::EvictionMachine;
use crate::state::{Cluster, NodeId, PodId};

/// What a node and its pods were before this instant, where they have changed.
#[derive(Default)]
struct Before {
    node: Option<Node>,
    /// `None` for a pod that is new.
    pods: HashMap<PodId, Option<Pod>>,
}

#[derive(Default)]
pub(in crate::kube) struct TaintEvictionController {
    /// Only for nodes with running countdowns.
    machines: HashMap<NodeId, EvictionMachine<PodId>>,
    to_sync: BTreeMap<NodeId, Before>,
}

impl TaintEvictionController {
    /// The nodes on which some pod's countdown is running.
    pub(in crate::kube) fn counting_down(cluster: &Cluster) -> Vec<NodeId> {
        let has_countdown = |&node: &NodeId| {
            let mut pods = cluster.pods_on(node).iter().map(|&pod| &cluster[pod]);
            let evicting = || cluster.fleet[node].taints().filter(|taint| taint.effect == Effect::NoExecute);
            pods.any(|pod| evicting().any(|taint| pod.spec.tolerations.stay(taint) != Stay::ForEver))
        };
        cluster.fleet.untolerated(&[], &[Effect::NoExecute]).iter().filter(has_countdown).collect()
    }

    /// Takes over the countdowns on these nodes.
    pub(in crate::kube) fn new(nodes: &[NodeId]) -> Self {
        Self { machines: HashMap::new(), to_sync: nodes.iter().map(|&node| (node, Before::default())).collect() }
    }

    pub(in crate::kube) fn on_node_changed(&mut self, node: NodeId, before: Option<&Node>) {
        let known = self.to_sync.entry(node).or_default();
        known.node = known.node.take().or_else(|| before.cloned());
    }

    pub(in crate::kube) fn on_pod_changed(&mut self, node: NodeId, pod: PodId, before: Option<&Pod>) {
        self.to_sync.entry(node).or_default().pods.entry(pod).or_insert_with(|| before.cloned());
    }

    pub(in crate::kube) fn on_timer(&mut self, node: NodeId) {
        if self.machines.contains_key(&node) {
            self.to_sync.entry(node).or_default();
        }
    }

    /// Takes all the changes of one instant to a node at once. Returns whether there was a node to do.
    pub(in crate::kube) fn sync_next(&mut self, api: &mut ApiServer<'_>) -> bool {
        let Some((id, before)) = self.to_sync.pop_first() else { return false };
        let cluster = &*api.cluster;
        let node = &cluster.fleet[id];
        let running = self.machines.remove(&id);
        if !cluster.fleet.contains(id) || !node.taints().any(|taint| taint.effect == Effect::NoExecute) {
            return true;
        }
        let pods =
            || cluster.pods_on(id).iter().map(|&pod| (pod, &cluster[pod])).filter(|(_, it)| !it.is_terminating());
        let is_timer = running.is_some() && before.node.is_none() && before.pods.is_empty();
        let mut machine = running.unwrap_or_else(|| {
            let earlier =
                pods().filter_map(|(id, pod)| Some((id, before.pods.get(&id).map_or(Some(pod), Option::as_ref)?)));
            EvictionMachine::replay(api.assumptions.evictor, before.node.as_ref().unwrap_or(node), earlier, api.now)
        });
        // A replacement that lands under a taint which it tolerates for a time is not timed, as that would never end.
        if !is_timer {
            machine.set_taints(node.name(), node.taints(), api.now);
            for (id, pod) in pods() {
                pod.node.iter().for_each(|name| machine.set_pod(id, name, &pod.spec.tolerations, api.now, api.now));
            }
        }

        let due: Vec<_> = machine.deadlines().take_while(|&(at, _)| at <= api.now).map(|(_, &pod)| pod).collect();
        for pod in due {
            if let Some(deadline) = machine.deadline(&pod) {
                api.delete_pod(pod, Cause::Taint(Box::new(deadline.reason.clone())), None);
            }
            machine.remove_pod(&pod);
        }
        let next = machine.deadlines().next().map(|(at, _)| at);
        if let Some(next) = next {
            api.set_timer(next, Timer::TaintEviction(id));
            self.machines.insert(id, machine);
        }
        true
    }
}

//! The autoscalers in a simulation. A pod that has waited as long as a node takes to start gets one, if a pool can.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashMap;

use super::copies::renamed;
use super::offer::{Offer, UNNAMED};
use super::pools::Pools;
use super::refusal::{Reason, Refusal, Refusals};
use super::spread::too_skewed;
use crate::api::time::Time;
use crate::api::{Node, Pod};
use crate::kube::apiserver::ApiServer;
use crate::kube::event::{Event, Timer};
use crate::kube::scheduler::{Obstacle, SchedulingQueue, first_fit};
use crate::state::{Cluster, NodeId, NodeSet, PodId};

#[derive(Default)]
pub(crate) struct ScaleUp {
    has_autoscaler: bool,
    /// Worked out when a pod first needs them.
    pools: Option<Pools>,
    /// The pods that have been queued since the scheduler last ran.
    queued: Vec<PodId>,
    refusals: HashMap<PodId, Rc<Refusals>>,
    /// Whether the going of a pod could end a refusal, and whether one has gone since.
    waits_for_pods: bool,
    should_retry: bool,
    added: NodeSet,
    /// Whether a topology spread has kept a pod off one of them.
    is_spread_capped: bool,
}

impl ScaleUp {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let objects = cluster.objects();
        let has_groups = objects.autoscaler_statuses.iter().any(|status| !status.groups.is_empty());
        Self { has_autoscaler: has_groups || !objects.node_pools.is_empty(), ..Self::default() }
    }

    pub(crate) fn on_pod_queued(&mut self, pod: PodId) {
        if self.has_autoscaler {
            self.queued.push(pod);
        }
    }

    pub(crate) fn on_pod_removed(&mut self) {
        self.should_retry |= std::mem::take(&mut self.waits_for_pods);
    }

    /// Starts the clock for the pods that have just found no node.
    pub(crate) fn after_scheduling(&mut self, api: &mut ApiServer<'_>) {
        let has_new = self.queued.drain(..).any(|pod| needs_node(&api.cluster[pod]));
        if std::mem::take(&mut self.should_retry) || has_new {
            api.set_timer(api.now + wait(api), Timer::ScaleUp);
        }
    }

    pub(crate) fn refusals_of(&self, pod: PodId) -> Option<Rc<Refusals>> {
        self.refusals.get(&pod).cloned()
    }

    pub(crate) fn add_nodes(&mut self, api: &mut ApiServer<'_>, queue: &mut SchedulingQueue) {
        let mut pools = self.pools.take().unwrap_or_else(|| Pools::of(api.cluster, api.assumptions.now));
        pools.note_unready_nodes(api.cluster);
        pools.reclaim_empty_nodes(api.cluster);
        let is_due = |pod: &PodId| needs_node(&api.cluster[*pod]) && waiting_since(api, *pod) + wait(api) <= api.now;
        let due = |(pods, _): (&VecDeque<PodId>, _)| pods.iter().copied().filter(is_due).collect();
        let waiting: Vec<Vec<PodId>> = queue.unschedulable(api.cluster).map(due).collect();

        let mut has_bound = false;
        for equivalent in waiting {
            for (place, &pod) in equivalent.iter().enumerate() {
                let node = match self.node_for(api, &mut pools, pod) {
                    Ok(node) => node,
                    Err(refusals) => {
                        self.waits_for_pods |= refusals.may_pass();
                        self.refusals.extend(equivalent[place..].iter().map(|&pod| (pod, Rc::clone(&refusals))));
                        break;
                    }
                };
                let tolerations = &api.cluster[pod].spec.tolerations;
                let is_evicted_again = tolerations.evicted_by(api.cluster.fleet[node].taints()).is_some();
                api.bind_pod(pod, Some(node), is_evicted_again);
                has_bound = true;
            }
        }
        if has_bound {
            queue.on_nodes_provisioned(&self.added, self.is_spread_capped);
            // A pod that has its node may be what another was waiting for.
            self.should_retry |= std::mem::take(&mut self.waits_for_pods);
        }
        self.pools = Some(pools);
    }

    /// Room on the nodes that have been added is used first.
    fn node_for(&mut self, api: &mut ApiServer<'_>, pools: &mut Pools, pod: PodId) -> Result<NodeId, Rc<Refusals>> {
        if let Some(lasting) = self.refusals_of(pod).filter(|refusals| !refusals.may_pass()) {
            return Err(lasting);
        }
        // Karpenter makes a node only large enough for the pods that it counts on putting there.
        let (cluster, mut added) = (&*api.cluster, self.added.clone());
        for node in self.added.iter().filter(|_| !cluster[pod].spec.topology.spread.is_empty()) {
            added.set(node, too_skewed(cluster, &cluster[pod], &cluster.fleet[node].labels).is_none());
        }
        self.is_spread_capped |= added != self.added;
        if let Ok(node) = first_fit(api.cluster, pod, &added) {
            return Ok(node);
        }
        // No node's name has a space, so this one is free.
        let name = format!("new node {}", self.added.len() + 1);
        let mut refusals = Vec::new();
        for place in pools.places() {
            let offers = pools.offers(place, api.cluster, pod);
            let reason =
                match offers.and_then(|it| pools.choose(place, it, |node| try_node(api.cluster, node, &name, pod))) {
                    Ok(offer) if api.assumptions.relies_on_others => {
                        pools.count_in(place, &offer.node);
                        let node = add_node(api.cluster, offer, &name, api.now);
                        self.added.insert(node);
                        api.emit(Event::NodeProvisioned { node, pool: Rc::clone(pools.name(place)) });
                        return Ok(node);
                    }
                    Ok(_) => Reason::NotReliedOn,
                    Err(reason) => reason,
                };
            refusals.push(Refusal { reason, pool: Rc::clone(pools.name(place)) });
        }
        Err(Rc::new(Refusals::new(refusals)))
    }
}

fn needs_node(pod: &Pod) -> bool {
    pod.node.is_none() && pod.is_active() && pod.own_node().is_none()
}

/// Pools that are not relied on are asked only for the message, which must take no time.
fn wait(api: &ApiServer<'_>) -> Duration {
    if api.assumptions.relies_on_others { api.assumptions.node_start } else { Duration::ZERO }
}

/// Nothing shows how far along a node is that was asked for earlier, so the wait of a pod of the input begins anew.
fn waiting_since(api: &ApiServer<'_>, pod: PodId) -> Time {
    if api.cluster.is_simulated(pod) { api.cluster[pod].arrived } else { api.assumptions.now }
}

/// Asks the scheduler's filters about a node that is in the cluster only meanwhile. A checkpoint would lose the changed
/// pod counts that the queue has yet to hear of.
fn try_node(cluster: &mut Cluster, node: &Node, name: &str, pod: PodId) -> Result<(), Option<Obstacle>> {
    let id = cluster.put_node(renamed(node, UNNAMED, name));
    let fit = first_fit(cluster, pod, &cluster.fleet.set_of([id]));
    cluster.remove_node(id);
    fit.map(drop)
}

/// The agents come with the node, and raise no events: they take up room, and are no part of what a change does.
fn add_node(cluster: &mut Cluster, offer: Offer, name: &str, now: Time) -> NodeId {
    let node = cluster.put_node(Node { created: Some(now), ..renamed(&offer.node, UNNAMED, name) });
    for agent in offer.agents {
        let pod = cluster.create_pod(Pod { ready: false, ..agent.pod }, agent.family, agent.maker);
        cluster.bind_pod(pod, node);
    }
    node
}

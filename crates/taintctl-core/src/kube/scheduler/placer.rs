//! The scheduler for one who tries out changes on a cluster, without a clock or a queue.

use super::candidate::Candidate;
use super::contest::Contest;
use super::diagnosis::Diagnosis;
use super::filter::by_other_objects;
use super::node_filters::open_to;
use super::preemption::Preemption;
use super::queue::may_preempt;
use super::schedule_one::Scheduler;
use crate::api::caveats::Caveats;
use crate::api::known_taints::Role;
use crate::api::{BudgetStatus, Node, PodSpec};
use crate::kube::dependencies::Unmet;
use crate::kube::devices::bind_with_devices;
use crate::kube::disruption::status_of;
use crate::state::{Cluster, NodeId, NodeSet, PodId};

pub(crate) enum Placed {
    /// With the expendable pods that make way for it, which their budgets allow.
    On(NodeId, Vec<PodId>),
    /// It would preempt this pod, which is not expendable, or whose budget allows none to go.
    AtCostOf(PodId),
    Nowhere,
}

#[derive(Default)]
pub(crate) struct Placer {
    scheduler: Scheduler,
}

impl Placer {
    /// Does with a waiting pod what the scheduler would, unless that costs a pod which matters. It is ready at once.
    pub(crate) fn bind(&mut self, cluster: &mut Cluster, pod: PodId) -> Placed {
        let placed = self.place(cluster, pod);
        if let Placed::On(node, victims) = &placed {
            victims.iter().for_each(|&victim| cluster.set_pod_presence(victim, false));
            bind_with_devices(cluster, pod, *node, 0);
            cluster.set_pod_ready(pod, true);
        }
        placed
    }

    fn place(&mut self, cluster: &Cluster, id: PodId) -> Placed {
        let (pod, caveats) = (Candidate::waiting(cluster, id), &mut Caveats::default());
        if let Ok(placement) = self.scheduler.select_node(cluster, &pod, caveats) {
            return Placed::On(placement.node, Vec::new());
        }
        if !may_preempt(cluster, &cluster[id]) {
            return Placed::Nowhere;
        }
        // A stored status does not know of the pods that have been preempted here.
        let mut allowed = |budget| {
            let healthy = cluster.tally(budget).healthy;
            BudgetStatus { healthy, ..status_of(cluster, budget, &mut Caveats::default()) }.allowed()
        };
        match Preemption::default().choose(cluster, &pod, &NodeSet::default(), &mut allowed, caveats) {
            None => Placed::Nowhere,
            Some(victims) if victims.violations > 0 || !cluster[victims.pods[0]].is_expendable() => {
                Placed::AtCostOf(victims.pods[0])
            }
            Some(victims) => Placed::On(victims.node, victims.pods),
        }
    }

    /// What one of the pods that have been placed since the last call would lack, if the scheduler chose another node.
    pub(crate) fn take_trap(&mut self) -> Option<Unmet> {
        self.scheduler.contest.trap.take()
    }

    /// Of the pods that have been placed since this was last called.
    pub(crate) fn take_contest(&mut self) -> Contest {
        std::mem::take(&mut self.scheduler.contest)
    }

    /// `None` if it fits.
    pub(crate) fn diagnose(cluster: &Cluster, id: PodId) -> Option<Diagnosis> {
        let pod = Candidate::waiting(cluster, id);
        let failure = Scheduler::default().select_node(cluster, &pod, &mut Caveats::default()).err()?;
        Some(Diagnosis::of(cluster, &pod, &failure))
    }
}

/// Whether `home` is the only node that could take the pod, however much room the others had. The pod must not be on it
/// now. The nodes in `returning` count as they will be once they are back in service.
pub(crate) fn is_pinned(cluster: &Cluster, id: PodId, home: NodeId, returning: &NodeSet) -> bool {
    let (fleet, pod) = (&cluster.fleet, Candidate::waiting(cluster, id));
    let spec = pod.spec();
    let occupancy = &mut *cluster.occupancy();
    let open = open_to(fleet, spec);
    let mut hosts = fleet.selected_by(spec).within(returning);
    hosts.add_all(&open);
    for exclusion in by_other_objects(cluster, occupancy, &pod, &mut Caveats::default()) {
        hosts.remove_all(&exclusion.nodes);
    }
    let requests = spec.resources.total();
    let could_host = |node: NodeId| {
        let size = fleet[node].allocatable.as_deref();
        let is_large =
            size.is_none_or(|size| requests.iter().all(|(name, amount)| size.get(name).unwrap_or_default() >= amount));
        let has_ports = !spec.host_ports.iter().any(|port| occupancy.resources.is_taken(node, port));
        is_large && has_ports && (open.contains(node) || tolerates_lasting_taints(spec, &fleet[node]))
    };
    !hosts.iter().any(|node| node != home && could_host(node)) && hosts.contains(home) && could_host(home)
}

fn tolerates_lasting_taints(spec: &PodSpec, node: &Node) -> bool {
    spec.tolerations.repelled_by(node.taints()).all(|taint| Role::of(taint).is_transient())
}

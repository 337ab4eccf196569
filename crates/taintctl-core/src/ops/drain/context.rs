//! What the drains of several nodes share.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::budgets::{Budgets, Slot};
use super::options::{DrainOptions, Mode};
use super::replicas::{Replicas, WorkloadKey};
use super::report::Report;
use super::surge_plan::Surge;
use crate::Text;
use crate::api::Pod;
use crate::ops::client::Client;
use crate::ops::operation::RequestId;
use crate::ops::surge::Leftovers;

/// Each request in flight takes a connection of its own.
const CONCURRENT_EVICTIONS: usize = 16;

pub(super) struct Context {
    pub(super) options: DrainOptions,
    pub(super) mode: Mode,
    pub(super) client: Client,
    pub(super) reports: Vec<Report>,
    pub(super) budgets: Budgets,
    pub(super) replicas: Replicas,
    pub(super) surges: Vec<Surge>,
    pub(super) leftovers: Leftovers,
    /// For a namespace and the name of a pod's owner, the place among `surges`.
    surge_of_owner: HashMap<(Text, Text), usize>,
    /// The surges that some node is using. Nodes that drain at once take turns with each Deployment.
    pub(super) surges_in_use: BTreeSet<usize>,
    /// The node whose DaemonSet pods are being evicted. Those of two nodes may share a budget.
    pub(super) evicting_agents: Option<Text>,
    /// The most ready pods counted for each workload, as another node's drain may have evicted some since.
    pub(super) ready_before: HashMap<WorkloadKey, usize>,
    pub(super) evictions_in_flight: Vec<(RequestId, Option<Slot>)>,
    /// Whether the plan expects pods to come back.
    pub(super) expects_returns: bool,
}

impl Context {
    pub(super) fn new(options: DrainOptions, mode: Mode, surges: Vec<Surge>) -> Self {
        let mut client = Client::default();
        let mut surge_of_owner = HashMap::new();
        for (place, surge) in surges.iter().enumerate() {
            surge_of_owner
                .extend(surge.owners.iter().map(|name| ((surge.deployment.namespace.clone(), name.clone()), place)));
        }
        Self {
            options,
            mode,
            budgets: Budgets::start(&mut client),
            client,
            reports: Vec::new(),
            replicas: Replicas::default(),
            surges,
            leftovers: Leftovers::default(),
            surge_of_owner,
            surges_in_use: BTreeSet::new(),
            evicting_agents: None,
            ready_before: HashMap::new(),
            evictions_in_flight: Vec::new(),
            expects_returns: false,
        }
    }

    pub(super) fn surge_for(&self, pod: &Pod) -> Option<usize> {
        self.surge_of_owner.get(&(pod.meta.namespace.as_str().into(), pod.owner.as_ref()?.name.clone())).copied()
    }

    /// Evictions under one budget conflict in the server, which then makes each loser sleep for half a second.
    pub(super) fn may_send_eviction(&mut self, budget: Option<Slot>) -> bool {
        self.evictions_in_flight.retain(|&(request, _)| self.client.is_in_flight(request));
        self.evictions_in_flight.len() < CONCURRENT_EVICTIONS
            && (budget.is_none() || self.evictions_in_flight.iter().all(|&(_, other)| other != budget))
    }

    /// Lets the nodes that have had their turn see what has just changed.
    pub(super) fn wake_others(&mut self) {
        self.client.wake_at(self.client.now);
    }
}

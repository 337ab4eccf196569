//! What the drains of several nodes share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;

use super::budgets::{Budgets, WatchedBudget};
use super::leaving::LeavingNodes;
use super::options::{DrainOptions, Mode};
use super::replicas::{Replicas, WorkloadKey};
use super::report::Report;
use super::surge_plan::Surge;
use crate::Text;
use crate::api::Pod;
use crate::ops::client::Client;
use crate::ops::keys::ObjectKey;
use crate::ops::runtime::{Permit, Runtime, Semaphore};
use crate::ops::surge::Leftovers;

/// Each request in flight takes a connection of its own.
const CONCURRENT_EVICTIONS: usize = 16;

pub(in crate::ops) struct Context {
    pub(super) client: Client,
    pub(in crate::ops) options: DrainOptions,
    pub(super) mode: Mode,
    report: Box<dyn Fn(Report)>,
    pub(super) budgets: Budgets,
    pub(super) replicas: Replicas,
    pub(in crate::ops) leaving: LeavingNodes,
    pub(in crate::ops) leftovers: Leftovers,
    /// The pods whose eviction has been asked for and not refused.
    pub(in crate::ops) evictions: Cell<usize>,
    surges: RefCell<HashMap<ObjectKey, Rc<PlannedSurge>>>,
    /// For a namespace and the name of a pod's owner.
    surge_of_owner: RefCell<HashMap<(Text, Text), Rc<PlannedSurge>>>,
    /// One node at a time evicts its DaemonSet pods, as those of two nodes may share a budget.
    pub(super) evicting_agents: Semaphore,
    evictions_in_flight: Semaphore,
    /// Held while a pod moves into contested room.
    pub(super) moving: Semaphore,
    /// All the nodes of a drain whose pods compete for room. Empty if they do not, and in a roll.
    pub(super) emptying: RefCell<Vec<Text>>,
    /// The most ready pods counted for each workload, as another node's drain may have evicted some since.
    pub(super) ready_before: RefCell<HashMap<WorkloadKey, usize>>,
    /// Whether the plan expects pods to come back.
    pub(super) expects_returns: Cell<bool>,
}

pub(super) struct PlannedSurge {
    pub(super) plan: RefCell<Surge>,
    /// Nodes that drain at once take turns with each Deployment.
    pub(super) turn: Semaphore,
}

impl Context {
    pub(in crate::ops) fn new(
        client: Client,
        options: DrainOptions,
        mode: Mode,
        report: impl Fn(Report) + 'static,
    ) -> Self {
        Self {
            budgets: Budgets::start(&client),
            replicas: Replicas::new(&client, mode),
            leaving: LeavingNodes::new(&client),
            evictions: Cell::new(0),
            client,
            options,
            mode,
            report: Box::new(report),
            leftovers: Leftovers::default(),
            surges: RefCell::default(),
            surge_of_owner: RefCell::default(),
            evicting_agents: Semaphore::default(),
            evictions_in_flight: Semaphore::default(),
            moving: Semaphore::default(),
            emptying: RefCell::default(),
            ready_before: RefCell::default(),
            expects_returns: Cell::new(false),
        }
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.client.runtime
    }

    pub(in crate::ops) fn report(&self, report: Report) {
        (self.report)(report);
    }

    /// To be run beside the drains. It never ends.
    pub(in crate::ops) async fn upkeep(&self) {
        self.budgets.stop_if_forbidden().await;
        std::future::pending().await
    }

    /// It takes the place of an earlier plan for its Deployment, unless that one is in use.
    pub(in crate::ops) fn add_surge(&self, surge: Surge) {
        let new = || Rc::new(PlannedSurge { plan: RefCell::new(surge.clone()), turn: Semaphore::default() });
        let planned = Rc::clone(self.surges.borrow_mut().entry(surge.deployment.clone()).or_insert_with(new));
        for owner in &surge.owners {
            let key = (surge.deployment.namespace.clone(), owner.clone());
            self.surge_of_owner.borrow_mut().insert(key, Rc::clone(&planned));
        }
        if planned.turn.is_idle() {
            planned.plan.replace(surge);
        }
    }

    pub(super) fn surge_for(&self, pod: &Pod) -> Option<Rc<PlannedSurge>> {
        let key = (pod.meta.namespace.as_str().into(), pod.owner.as_ref()?.name.clone());
        self.surge_of_owner.borrow().get(&key).cloned()
    }

    /// The permits for one more request, if there is room for it now.
    pub(super) fn eviction_slot(&self, budget: Option<&WatchedBudget>) -> Option<Vec<Permit>> {
        // A forecast has no connections, and would only take more turns.
        let has_connection = self.mode == Mode::Forecast || self.evictions_in_flight.in_use() < CONCURRENT_EVICTIONS;
        // Evictions under one budget conflict in the server, which then makes each loser sleep for half a second.
        if !has_connection || budget.is_some_and(|budget| !budget.evicting.is_idle()) {
            return None;
        }
        Some(
            budget
                .map(|budget| budget.evicting.permit())
                .into_iter()
                .chain([self.evictions_in_flight.permit()])
                .collect(),
        )
    }
}

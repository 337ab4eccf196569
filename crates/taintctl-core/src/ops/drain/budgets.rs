//! The cluster's disruption budgets, kept current, so that a refused eviction is tried again the moment it can pass.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;

use crate::api::{Budget, Kind, Pod};
use crate::kube::disruption::{Verdict, judge};
use crate::ops::client::Client;
use crate::ops::failure::Failure;
use crate::ops::keys::ObjectKey;
use crate::ops::request::Query;
use crate::ops::runtime::Semaphore;
use crate::ops::runtime::Signal;
use crate::ops::store::{Index, Stored};
use crate::ops::watch::Watch;
use crate::state::{PodQuery, QueryIndex};

/// Stands for the budget of one name, for as long as the drain runs.
#[derive(Default)]
pub(super) struct WatchedBudget {
    /// `None` once it is deleted.
    budget: RefCell<Option<Budget>>,
    pub(super) changes: Cell<u64>,
    pub(super) changed: Signal,
    pub(super) evicting: Semaphore,
}

#[derive(Default)]
struct ByPod {
    all: Vec<Rc<WatchedBudget>>,
    numbers: HashMap<ObjectKey, usize>,
    candidates: QueryIndex<usize>,
}

impl Index<Budget> for ByPod {
    fn update(&mut self, old: Option<&Budget>, new: Option<&Budget>) {
        let Some(key) = old.or(new).map(Stored::key) else { return };
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.all.push(Rc::default());
            self.all.len() - 1
        });
        if let Some(new) = new.filter(|new| old.is_none_or(|old| old.selector != new.selector)) {
            PodQuery::of_budget(new).inspect(|query| self.candidates.insert(query, number));
        }
        self.all[number].budget.replace(new.cloned());
        self.all[number].changes.update(|changes| changes + 1);
        self.all[number].changed.raise();
    }
}

/// Where RBAC hides the budgets, none is ever known, and refused evictions are simply repeated.
pub(super) struct Budgets {
    client: Client,
    watch: Watch<Budget, ByPod>,
}

impl Budgets {
    pub(super) fn start(client: &Client) -> Self {
        Self { client: client.clone(), watch: Watch::start(client, Query::all(Kind::Budget)) }
    }

    /// The executor would otherwise keep asking.
    pub(super) async fn stop_if_forbidden(&self) {
        self.client.runtime.until(|| self.watch.store().failure().is_some_and(Failure::is_forbidden)).await;
        self.watch.stop();
    }

    pub(super) fn fresh(&self) -> impl Future<Output = Result<(), Failure>> {
        self.watch.fresh()
    }

    pub(super) fn of(&self, pod: &Pod) -> Vec<Rc<WatchedBudget>> {
        let ByPod { all, candidates, .. } = &self.watch.store().index;
        let selects = |budget: &Budget| budget.meta.namespace == pod.meta.namespace && budget.selects(&pod.labels);
        let watched = candidates.candidates(&pod.meta.namespace, &pod.labels).into_iter().map(|number| &all[number]);
        watched.filter(|watched| watched.budget.borrow().as_ref().is_some_and(selects)).cloned().collect()
    }

    /// Copies of the pod's budgets as they are now.
    pub(super) fn stored_of(&self, pod: &Pod) -> Vec<Budget> {
        self.of(pod).iter().filter_map(|watched| watched.budget.borrow().clone()).collect()
    }

    /// A number that changes whenever the pod's budgets do.
    pub(super) fn revision_for(&self, pod: &Pod) -> u64 {
        self.of(pod).iter().map(|watched| watched.changes.get()).sum()
    }

    /// Whether the pod's budgets have changed since that revision of theirs, and now allow its eviction.
    pub(super) fn allow_since(&self, revision: u64, pod: &Pod) -> bool {
        if self.revision_for(pod) == revision {
            return false;
        }
        let budgets = self.stored_of(pod);
        let current: Option<Vec<_>> = budgets.iter().map(|budget| Some((budget, budget.status?))).collect();
        current.is_some_and(|current| judge(pod, &current) == Verdict::Allowed)
    }
}

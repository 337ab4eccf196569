//! The cluster's disruption budgets, kept current, so that a refused eviction is tried again the moment it can pass.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use taintctl_core::api::intern::Interner;
use taintctl_core::api::{Budget, Kind, Pod};
use taintctl_core::kube::disruption::{Verdict, judge};
use tokio::sync::watch;

use crate::api::{Api, Query};
use crate::watch::{Event, Watch};

/// By namespace, then by name.
type Known = BTreeMap<String, BTreeMap<Box<str>, Budget>>;

#[derive(Default)]
pub(super) struct Budgets(watch::Sender<Known>);

impl Budgets {
    /// Where RBAC hides the budgets, none is ever known, and refused evictions are simply repeated.
    pub(super) async fn follow(&self, api: &Api, interner: &Arc<Interner>) -> Infallible {
        let mut budgets = Watch::<Budget>::start(api, Query::all(Kind::Budget), interner);
        let put = |known: &mut Known, budget: Budget| {
            known.entry(budget.meta.namespace.to_string()).or_default().insert(budget.meta.name.clone(), budget);
        };
        loop {
            match budgets.next().await {
                Event::Listed(all) => self.0.send_modify(|known| {
                    known.clear();
                    all.into_iter().for_each(|budget| put(known, budget));
                }),
                Event::Changed(budget) => self.0.send_modify(|known| put(known, budget)),
                Event::Removed(Budget { meta, .. }) => {
                    self.0.send_modify(|known| {
                        _ = known.get_mut(meta.namespace.as_str()).map(|it| it.remove(&meta.name))
                    });
                }
                Event::Lost(error) if error.status() == Some(403) => break,
                Event::Lost(_) => {}
            }
        }
        drop(budgets);
        std::future::pending().await
    }

    pub(super) fn changes(&self) -> watch::Receiver<Known> {
        self.0.subscribe()
    }

    pub(super) fn of(&self, pod: &Pod) -> Vec<Budget> {
        let known = self.0.borrow();
        let nearby = known.get(pod.meta.namespace.as_str()).into_iter().flat_map(BTreeMap::values);
        nearby.filter(|budget| budget.selects(&pod.labels)).cloned().collect()
    }

    pub(super) fn allow(&self, pod: &Pod) -> bool {
        let budgets = self.of(pod);
        let current: Option<Vec<_>> = budgets.iter().map(|budget| Some((budget, budget.status?))).collect();
        current.is_some_and(|current| judge(pod, &current) == Verdict::Allowed)
    }
}

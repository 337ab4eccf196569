//! Turns the simulated cluster's events into those of an operation's watches.

use hashbrown::HashMap;

use super::lists::{list, stored_budget};
use super::refusals::refused;
use crate::api::{Kind, Object, Pod};
use crate::kube::Event;
use crate::kube::apiserver::ApiServer;
use crate::ops::{ObjectKey, Observation, Query, Refusal, Scope, WatchEvent, WatchId};

/// One operation's watches.
#[derive(Default)]
pub(super) struct Watches {
    by_query: HashMap<Query, Vec<WatchId>>,
    queries: HashMap<WatchId, Query>,
}

impl Watches {
    pub(super) fn start(&mut self, api: &mut ApiServer<'_>, id: WatchId, query: Query) -> Observation {
        let has_events = match (query.kind, &query.scope) {
            (Kind::Pod, Scope::OnNode(_) | Scope::Namespace(_)) | (Kind::Node | Kind::Budget, Scope::All) => true,
            (kind, scope) => kind.is_workload() && matches!(scope, Scope::Named { .. }),
        };
        assert!(has_events, "the simulator cannot watch {query:?}");
        let listed = match api.cluster.objects().forbidden.contains(&query.kind) && query.kind == Kind::Budget {
            true => WatchEvent::Lost(refused(Refusal::FORBIDDEN, "RBAC forbids it")),
            false => WatchEvent::Listed(list(api, &query)),
        };
        self.by_query.entry(query.clone()).or_default().push(id);
        self.queries.insert(id, query);
        Observation::Watch(id, listed)
    }

    pub(super) fn stop(&mut self, id: WatchId) {
        if let Some(ids) = self.queries.remove(&id).and_then(|query| self.by_query.get_mut(&query)) {
            ids.retain(|&other| other != id);
        }
    }

    /// Calls `notify` for each watch that the event concerns.
    pub(super) fn deliver(&self, api: &mut ApiServer<'_>, event: &Event, mut notify: impl FnMut(Observation)) {
        let mut send = |query: Query, event: &mut dyn FnMut() -> WatchEvent| {
            self.by_query.get(&query).into_iter().flatten().for_each(|&id| notify(Observation::Watch(id, event())));
        };
        match *event {
            Event::PodCreated { pod: id, .. }
            | Event::PodChanged { pod: id, .. }
            | Event::PodScheduled { pod: id, .. }
            | Event::PodHealth { pod: id, .. }
            | Event::PodDeleted { pod: id, .. }
            | Event::PodRemoved(id) => {
                let pod: &Pod = &api.cluster[id];
                let wrap = if api.cluster.has_pod(id) { WatchEvent::Changed } else { WatchEvent::Removed };
                let queries = pod.node_name().map(Query::pods_on).into_iter();
                for query in queries.chain([Query::in_namespace(Kind::Pod, &pod.meta.namespace)]) {
                    send(query, &mut || wrap(Box::new(Object::Pod(pod.clone()))));
                }
            }
            Event::WorkloadChanged { workload, .. } => {
                let workload = &api.cluster[workload];
                let query = Query::only(ObjectKey::of(workload.kind, &workload.meta));
                send(query, &mut || WatchEvent::Changed(Box::new(Object::Workload(workload.clone()))));
            }
            Event::NodeChanged { node, .. } | Event::NodeRemoved(node) => {
                let fleet = &api.cluster.fleet;
                let wrap = if fleet.contains(node) { WatchEvent::Changed } else { WatchEvent::Removed };
                send(Query::all(Kind::Node), &mut || wrap(Box::new(Object::Node(fleet[node].clone()))));
            }
            Event::BudgetChanged(id) => {
                send(Query::all(Kind::Budget), &mut || WatchEvent::Changed(Box::new(stored_budget(api, id))));
            }
            _ => {}
        }
    }
}

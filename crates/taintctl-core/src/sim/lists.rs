//! The simulated API server's lists.

use crate::api::surge_marks::SURGED_FOR;
use crate::api::{Budget, Kind, Object, Pod};
use crate::kube::apiserver::ApiServer;
use crate::ops::{Query, Scope};
use crate::state::{BudgetId, Namespaces, PodId, PodQuery};

/// It panics for a query that it cannot answer, since an empty list would pass for the truth.
pub(super) fn list(api: &mut ApiServer<'_>, query: &Query) -> Vec<Object> {
    let cluster = &*api.cluster;
    let pods = |ids: &[PodId]| copies::<Pod>(ids.iter().map(|&pod| &cluster[pod]));
    let autoscalers_in = |namespace| cluster.autoscalers_in(namespace).iter().filter(|it| it.kind == query.kind);
    match (query.kind, &query.scope) {
        (Kind::Pod, Scope::OnNode(name)) => {
            cluster.fleet.find(name).map_or_else(Vec::new, |node| pods(cluster.pods_on(node)))
        }
        (Kind::Pod, Scope::Namespace(name)) => {
            pods(&cluster.pods_matching(&PodQuery { namespaces: Namespaces::only(name), selector: Default::default() }))
        }
        (Kind::Node, Scope::All) => copies(cluster.fleet.nodes()),
        (Kind::Node, Scope::Named { name, .. }) => copies(cluster.fleet.find(name).map(|node| &cluster.fleet[node])),
        (Kind::Node, Scope::Labelled(key)) => {
            copies(cluster.fleet.nodes().filter(|node| node.labels.get(key).is_some()))
        }
        (Kind::Budget, Scope::All) => stored_budgets(cluster.budgets().map(|(id, _)| id).collect(), api),
        (Kind::Budget, Scope::Namespace(name)) => stored_budgets(cluster.budgets_in(name).collect(), api),
        (Kind::Budget, Scope::Named { namespace, name }) => {
            stored_budgets(Vec::from_iter(cluster.find_budget(namespace, name)), api)
        }
        (Kind::Autoscaler | Kind::ScaledObject, Scope::Namespace(name)) => copies(autoscalers_in(name)),
        (Kind::Autoscaler | Kind::ScaledObject, Scope::Named { namespace, name }) => {
            copies(autoscalers_in(namespace).filter(|it| *it.meta.name == **name))
        }
        (Kind::Deployment, Scope::Labelled(SURGED_FOR)) => {
            copies(cluster.workloads().map(|(_, workload)| workload).filter(|workload| workload.surge.is_some()))
        }
        (kind, Scope::Named { namespace, name }) if kind.is_workload() => {
            copies(cluster.find_workload(kind, namespace, name).map(|workload| &cluster[workload]))
        }
        _ => panic!("the simulator cannot list {query:?}"),
    }
}

fn copies<'a, T: Clone + Into<Object> + 'a>(objects: impl IntoIterator<Item = &'a T>) -> Vec<Object> {
    objects.into_iter().cloned().map(Into::into).collect()
}

fn stored_budgets(ids: Vec<BudgetId>, api: &mut ApiServer<'_>) -> Vec<Object> {
    ids.into_iter().map(|id| stored_budget(api, id)).collect()
}

pub(super) fn stored_budget(api: &mut ApiServer<'_>, id: BudgetId) -> Object {
    Object::Budget(Budget { status: Some(api.shown_budget_status(id)), ..api.cluster[id].clone() })
}

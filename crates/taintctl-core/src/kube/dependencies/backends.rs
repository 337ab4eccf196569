//! Whether a Service has an endpoint (`pkg/controller/endpointslice`).

use crate::api::labels::Labels;
use crate::api::{Kind, Service};
use crate::state::{Cluster, Namespaces, PodId, PodQuery, in_namespace};

pub(crate) fn is_backend(service: &Service, namespace: &str, labels: &Labels) -> bool {
    *service.meta.namespace == namespace && service.selector.as_ref().is_some_and(|it| it.matches(labels))
}

/// Ready or not.
pub(crate) fn backends_of(cluster: &Cluster, service: &Service) -> Vec<PodId> {
    let query = |selector| PodQuery { namespaces: Namespaces::only(&service.meta.namespace), selector };
    service.selector.clone().map_or(Vec::new(), |selector| cluster.pods_matching(&query(selector)))
}

/// Whether the input shows that it has none. `serves` says which of its pods count.
pub(super) fn is_down(cluster: &Cluster, service: &Service, serves: &dyn Fn(PodId) -> bool) -> bool {
    let (namespace, objects) = (service.meta.namespace.as_str(), cluster.objects());
    if service.selector.is_none() || backends_of(cluster, service).into_iter().any(serves) {
        return false;
    }
    // Manifests without pods say nothing of what runs, and some pods say nothing of the workloads beside them.
    let mut workloads = in_namespace(&objects.workloads, |it| &it.meta, namespace).iter();
    cluster.has_all(Kind::Pod)
        || in_namespace(cluster.input_pods(), |it| &it.meta, namespace)
            .iter()
            .any(|it| is_backend(service, namespace, &it.labels))
        || (!cluster.input_pods().is_empty() && workloads.any(|it| is_backend(service, namespace, &it.template.labels)))
}

//! The webhooks that fail closed on the creation of a pod.

use super::backends::{is_backend, is_down};
use super::unmet::Unmet;
use crate::api::labels::Labels;
use crate::api::{Kind, Service, Webhook};
use crate::kube::webhooks::is_asked_about_pod;
use crate::state::{Cluster, PodId};

/// Those whose Services are in the input.
pub(crate) fn gates(cluster: &Cluster) -> impl Iterator<Item = (&Webhook, &Service)> {
    cluster.objects().all_webhooks().filter_map(|webhook| {
        let name = webhook.gates_pods.as_ref()?;
        Some((webhook, cluster.service(&name.namespace, &name.name)?))
    })
}

/// What would refuse a new pod. `serves` says which pods count as backends.
pub(crate) fn unmet_to_create(
    cluster: &Cluster,
    namespace: &str,
    labels: &Labels,
    serves: &dyn Fn(PodId) -> bool,
) -> Option<Unmet> {
    cluster.objects().all_webhooks().find_map(|webhook| {
        let name = webhook.gates_pods.as_ref()?;
        let is_down = match cluster.service(&name.namespace, &name.name) {
            Some(service) => is_down(cluster, service, serves),
            None => cluster.has_all(Kind::Service),
        };
        (is_down && is_asked_about_pod(cluster, webhook, namespace, labels))
            .then(|| Unmet::Webhook { name: webhook.name.clone(), service: name.to_string() })
    })
}

/// The webhook that such pods serve, and that must also admit them.
pub(crate) fn own_gate<'a>(
    cluster: &'a Cluster,
    namespace: &str,
    labels: &Labels,
) -> Option<(&'a Webhook, &'a Service)> {
    gates(cluster).find(|(webhook, service)| {
        is_backend(service, namespace, labels) && is_asked_about_pod(cluster, webhook, namespace, labels)
    })
}

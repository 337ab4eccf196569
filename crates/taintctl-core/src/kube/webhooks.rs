//! Which requests an admission webhook is asked about (`staging/src/k8s.io/apiserver/pkg/admission/plugin/webhook`).
//!
//! A match condition that cannot be evaluated is taken to hold.

use std::cell::LazyCell;

use crate::api::cel::Facts;
use crate::api::labels::Labels;
use crate::api::{Pod, Webhook};
use crate::state::Cluster;

pub(crate) fn is_asked_about_pod(cluster: &Cluster, webhook: &Webhook, namespace: &str, labels: &Labels) -> bool {
    let facts = || {
        let mut facts = request(namespace, "", "Pod");
        facts.set_labels("object.metadata.labels", labels);
        facts
    };
    webhook.objects.matches(labels) && matches(cluster, webhook, namespace, facts)
}

/// The object is the Eviction, which has the pod's name and no labels.
pub(crate) fn is_asked_about_eviction(cluster: &Cluster, webhook: &Webhook, pod: &Pod) -> bool {
    let facts = || {
        let mut facts = request(&pod.meta.namespace, "eviction", "Eviction");
        facts.set_text("request.name", &pod.meta.name);
        facts.set_text("object.metadata.name", &pod.meta.name);
        facts
    };
    webhook.objects.matches(&Labels::default()) && matches(cluster, webhook, &pod.meta.namespace, facts)
}

fn matches(cluster: &Cluster, webhook: &Webhook, namespace: &str, facts: impl FnOnce() -> Facts) -> bool {
    let known = cluster.namespace(namespace).map_or_else(Labels::default, |it| it.labels.clone());
    if !webhook.namespaces.matches(&known.with([("kubernetes.io/metadata.name", namespace)])) {
        return false;
    }
    let facts = LazyCell::new(facts);
    webhook.conditions.iter().all(|condition| condition.evaluate(&facts) != Some(false))
}

fn request(namespace: &str, subresource: &str, kind: &str) -> Facts {
    let mut facts = Facts::default();
    let known = [
        ("request.operation", "CREATE"),
        ("request.namespace", namespace),
        ("request.kind.kind", kind),
        ("request.resource.group", ""),
        ("request.resource.resource", "pods"),
        ("object.metadata.namespace", namespace),
    ];
    known.into_iter().for_each(|(path, text)| facts.set_text(path, text));
    // An empty one is absent from the request.
    if !subresource.is_empty() {
        facts.set_text("request.subResource", subresource);
    }
    facts
}

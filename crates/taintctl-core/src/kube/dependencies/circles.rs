//! Backends that depend on themselves, directly or through others. Once all of a circle are gone, none comes back.

use super::backends::{backends_of, is_backend};
use super::to_create::gates;
use super::to_start::registries_of;
use crate::api::{Pod, Service};
use crate::kube::webhooks::is_asked_about_pod;
use crate::state::Cluster;

/// The Services that must be up for the pod to be replaced.
fn needs<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Service> {
    let asked =
        gates(cluster).filter(|(webhook, _)| is_asked_about_pod(cluster, webhook, &pod.meta.namespace, &pod.labels));
    asked.map(|(_, service)| service).chain(registries_of(cluster, pod))
}

pub(crate) fn is_in_circle(cluster: &Cluster, pod: &Pod) -> bool {
    let serves = |service: &Service| is_backend(service, &pod.meta.namespace, &pod.labels);
    // This spares nearly every pod the search.
    let is_registry = || {
        gates(cluster)
            .flat_map(|(_, gate)| backends_of(cluster, gate))
            .any(|it| registries_of(cluster, &cluster[it]).any(serves))
    };
    if pod.spec.local_images.is_empty() && !gates(cluster).any(|(_, service)| serves(service)) && !is_registry() {
        return false;
    }
    let (mut found, mut next): (Vec<&Service>, usize) = (needs(cluster, pod).collect(), 0);
    while let Some(&service) = found.get(next) {
        if serves(service) {
            return true;
        }
        let backends = backends_of(cluster, service);
        for further in backends.iter().flat_map(|&backend| needs(cluster, &cluster[backend])) {
            if found.iter().all(|it| it.meta.key() != further.meta.key()) {
                found.push(further);
            }
        }
        next += 1;
    }
    false
}

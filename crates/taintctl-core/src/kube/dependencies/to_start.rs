//! What a kubelet needs before it can start a pod: the drivers of its volumes, and its images.

use super::backends::{is_backend, is_down};
use super::unmet::Unmet;
use crate::Text;
use crate::api::{LocalImage, Pod, PodSpec, Service};
use crate::state::{Cluster, NodeId, PodId, find};

/// For a pod that has a node. `serves` says which pods count as backends.
pub(crate) fn unmet_to_start(cluster: &Cluster, id: PodId, serves: &dyn Fn(PodId) -> bool) -> Option<Unmet> {
    let (pod, node) = (&cluster[id], cluster.node_of(id)?);
    // A pod that has run on the node is the only sign that the image is there.
    let is_cached = || {
        let has_run_here =
            |&other: &PodId| other != id && !cluster.is_simulated(other) && cluster.node_of(other) == Some(node);
        cluster.family_of(id).pods.iter().any(has_run_here)
    };
    let unpulled = |image: &LocalImage| {
        let service = registry_of(cluster, image).filter(|service| is_down(cluster, service, serves))?;
        (image.is_always_pulled || !is_cached())
            .then(|| Unmet::Registry { address: image.registry.clone(), service: service.meta.to_string() })
    };
    lacks_driver(cluster, &pod.meta.namespace, &pod.spec, &pod.extras().claims, node)
        .or_else(|| pod.spec.local_images.iter().find_map(unpulled))
}

/// The scheduler does not look for the driver. One that no node lists may not need to register.
pub(crate) fn lacks_driver(
    cluster: &Cluster,
    namespace: &str,
    spec: &PodSpec,
    claims: &[Text],
    node: NodeId,
) -> Option<Unmet> {
    let (csi_nodes, node) = (&cluster.objects().csi_nodes, cluster.fleet[node].name());
    let of_claims =
        claims.iter().filter_map(|claim| cluster.volume_of(cluster.claim(namespace, claim)?)?.driver.as_ref());
    of_claims.chain(&spec.inline_drivers).find_map(|driver| {
        let is_missing = !find(csi_nodes, |it| &it.meta, "", node)?.has_driver(driver)
            && csi_nodes.iter().any(|it| it.has_driver(driver));
        is_missing.then(|| Unmet::Driver { name: driver.clone(), node: node.into() })
    })
}

/// Whether the pod serves the registry that its own image comes from.
pub(super) fn pulls_from_itself(cluster: &Cluster, pod: &Pod) -> bool {
    registries_of(cluster, pod).any(|service| is_backend(service, &pod.meta.namespace, &pod.labels))
}

pub(super) fn registries_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a Service> {
    pod.spec.local_images.iter().filter_map(|image| registry_of(cluster, image))
}

fn registry_of<'a>(cluster: &'a Cluster, image: &LocalImage) -> Option<&'a Service> {
    let (host, port) = image.registry.split_once(':').unwrap_or((&image.registry, ""));
    match Vec::from_iter(host.split('.'))[..] {
        [name, namespace, "svc", ..] => cluster.service(namespace, name),
        ["localhost"] | ["127", ..] => cluster.service_at(port),
        _ => cluster.service_at(host),
    }
}

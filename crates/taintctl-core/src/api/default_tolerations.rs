//! The tolerations that Kubernetes adds to pods by itself.

use hashbrown::HashMap;

use super::intern::Shared;
use super::quantity::is_extended;
use super::taint::{self, Effect, NODE_DOWN, Taint};
use super::toleration::{Toleration, Tolerations};
use super::{Pod, PodResources, PodSpec};

/// How long a pod stays on a node that is down, unless it or the API server's flags say otherwise.
pub(crate) const DEFAULT_TOLERATION_SECONDS: i64 = 300;

/// Adds the five minutes on a node that is down. Any toleration aimed at the taint stops that, even with a wrong value.
pub(crate) fn with_default_tolerations(written: &Tolerations) -> Tolerations {
    let is_missing = |key: &&str| !written.iter().any(|it| it.aims_at(&Taint::valueless(key, Effect::NoExecute)));
    written.iter().cloned().chain(NODE_DOWN.into_iter().filter(is_missing).map(default_toleration)).collect()
}

pub(crate) fn default_toleration(key: &str) -> Toleration {
    Toleration { seconds: Some(DEFAULT_TOLERATION_SECONDS), ..Toleration::exists(key, Effect::NoExecute) }
}

/// The template's tolerations, with those that the DaemonSet controller adds to each pod.
pub(crate) fn daemon_pod_tolerations(template: &PodSpec) -> Tolerations {
    let while_down = taint::NODE_DOWN.map(|key| Toleration::exists(key, Effect::NoExecute));
    let conditions = [taint::DISK_PRESSURE, taint::MEMORY_PRESSURE, taint::PID_PRESSURE, taint::UNSCHEDULABLE];
    let network = template.host_network.then_some(taint::NETWORK_UNAVAILABLE);
    let while_troubled = conditions.into_iter().chain(network).map(|key| Toleration::exists(key, Effect::NoSchedule));
    template.tolerations.with_each(while_down.into_iter().chain(while_troubled))
}

/// What the ExtendedResourceToleration admission plugin adds.
pub(crate) fn extended_resource_tolerations(resources: &PodResources) -> impl Iterator<Item = Toleration> {
    let requested = resources.containers.iter().flat_map(|container| container.requests.iter());
    requested.filter(|(name, _)| is_extended(name)).map(|(name, _)| Toleration::exists(name, Effect::NoSchedule))
}

/// Gives pods that come from manifests the tolerations that they would have in a cluster.
pub(crate) fn complete_unstored_pods(pods: &mut [Pod]) {
    let mut completed = HashMap::new();
    for pod in pods.iter_mut().filter(|pod| pod.uid.is_none()) {
        let complete = || {
            let written = if pod.is_daemon() { &daemon_pod_tolerations(&pod.spec) } else { &*pod.spec.tolerations };
            Shared::new(PodSpec { tolerations: Shared::new(with_default_tolerations(written)), ..(*pod.spec).clone() })
        };
        pod.spec = completed.entry((pod.spec.by_address(), pod.is_daemon())).or_insert_with(complete).clone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::tolerations;

    #[test]
    fn a_toleration_with_a_wrong_value_suppresses_the_default() {
        let wrong = "node.kubernetes.io/not-ready=oops:NoExecute";
        let expected = tolerations(&format!("{wrong} node.kubernetes.io/unreachable:NoExecute:300"));
        assert_eq!(with_default_tolerations(&tolerations(wrong)), expected);
    }
}

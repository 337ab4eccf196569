//! What admission has done to a workload's running pods, as far as their difference from its template shows.

use super::PodSpec;
use super::labels::Labels;
use super::pod_security::SecurityBreaches;
use super::toleration::Tolerations;

#[derive(Clone, Debug, PartialEq)]
pub struct Mutations {
    pub tolerations: Tolerations,
    pub node_selector: Labels,
    /// That of the pods. A webhook can tighten a `securityContext`, or inject a container that needs more.
    pub security: SecurityBreaches,
}

impl Mutations {
    /// What all of `pods` have and `template` lacks. `None` if there is nothing.
    pub(crate) fn between(template: &PodSpec, pods: &[&PodSpec]) -> Option<Self> {
        let (first, others) = pods.split_first()?;
        // Kubernetes adds the tolerations of its own taints by rules that are known.
        let tolerations = first.tolerations.iter().filter(|it| {
            !it.key.starts_with("node.kubernetes.io/")
                && !template.tolerations.contains(it)
                && others.iter().all(|other| other.tolerations.contains(it))
        });
        let node_selector = first.choice.selector.iter().filter(|&(key, value)| {
            template.choice.selector.get(key).is_none()
                && others.iter().all(|other| other.choice.selector.get(key) == Some(value))
        });
        let is_security_shared = others.iter().all(|other| other.security == first.security);
        let found = Self {
            tolerations: tolerations.cloned().collect(),
            node_selector: node_selector.collect(),
            security: if is_security_shared { first.security } else { template.security },
        };
        let is_empty = found.tolerations.is_empty() && found.node_selector.is_empty();
        (!is_empty || found.security != template.security).then_some(found)
    }

    /// Whether admission can be expected to treat pods of the two templates alike.
    pub(crate) fn carry_over(old: &PodSpec, new: &PodSpec) -> bool {
        old.choice == new.choice && old.security == new.security
    }
}

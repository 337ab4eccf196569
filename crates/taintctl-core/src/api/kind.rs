use std::fmt;

/// The kinds that taintctl reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Node,
    Pod,
    DaemonSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    CronJob,
    Budget,
    Namespace,
    LimitRange,
    RuntimeClass,
    Claim,
    Volume,
    Autoscaler,
    ScaledObject,
    NodePool,
    DedicatedPool,
}

struct Names {
    kind: Kind,
    name: &'static str,
    resource: &'static str,
    short: &'static str,
    api_version: &'static str,
}

const fn names(
    kind: Kind,
    name: &'static str,
    resource: &'static str,
    short: &'static str,
    api_version: &'static str,
) -> Names {
    Names { kind, name, resource, short, api_version }
}

/// In the order of the enum.
const NAMES: [Names; 19] = [
    names(Kind::Node, "Node", "nodes", "no", "v1"),
    names(Kind::Pod, "Pod", "pods", "po", "v1"),
    names(Kind::DaemonSet, "DaemonSet", "daemonsets", "ds", "apps/v1"),
    names(Kind::Deployment, "Deployment", "deployments", "deploy", "apps/v1"),
    names(Kind::ReplicaSet, "ReplicaSet", "replicasets", "rs", "apps/v1"),
    names(Kind::ReplicationController, "ReplicationController", "replicationcontrollers", "rc", "v1"),
    names(Kind::StatefulSet, "StatefulSet", "statefulsets", "sts", "apps/v1"),
    names(Kind::Job, "Job", "jobs", "job", "batch/v1"),
    names(Kind::CronJob, "CronJob", "cronjobs", "cj", "batch/v1"),
    names(Kind::Budget, "PodDisruptionBudget", "poddisruptionbudgets", "pdb", "policy/v1"),
    names(Kind::Namespace, "Namespace", "namespaces", "ns", "v1"),
    names(Kind::LimitRange, "LimitRange", "limitranges", "limits", "v1"),
    names(Kind::RuntimeClass, "RuntimeClass", "runtimeclasses", "runtimeclass", "node.k8s.io/v1"),
    names(Kind::Claim, "PersistentVolumeClaim", "persistentvolumeclaims", "pvc", "v1"),
    names(Kind::Volume, "PersistentVolume", "persistentvolumes", "pv", "v1"),
    names(Kind::Autoscaler, "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", "autoscaling/v1"),
    names(Kind::ScaledObject, "ScaledObject", "scaledobjects", "so", "keda.sh/v1alpha1"),
    names(Kind::NodePool, "NodePool", "nodepools", "nodepool", "karpenter.sh/v1"),
    names(Kind::DedicatedPool, "DedicatedPool", "dedicatedpools", "dpool", "taintctl.dev/v1alpha1"),
];

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.iter().map(|names| names.kind)
    }

    /// Goes by group and name, so another project's `Node` is no node. Any version will do.
    pub fn of(api_version: &str, name: &str) -> Option<Self> {
        let kind = Self::all().find(|kind| kind.name() == name)?;
        let was_an_extension = matches!(kind, Self::DaemonSet | Self::Deployment | Self::ReplicaSet | Self::Job);
        let group = group_of(api_version);
        (group == group_of(kind.api_version()) || (group == "extensions" && was_an_extension)).then_some(kind)
    }

    /// Takes the spellings that kubectl takes: `DaemonSet`, `daemonsets`, `ds`, `daemonsets.apps`.
    pub fn spelled(word: &str) -> Option<Self> {
        let (word, suffix) = word.split_once('.').unwrap_or((word, ""));
        let spells = |names: &&Names| {
            let (group, version) = names.api_version.split_once('/').unwrap_or(("", names.api_version));
            [names.name, names.resource, names.short].iter().any(|name| name.eq_ignore_ascii_case(word))
                && ["", group, &format!("{version}.{group}")].contains(&suffix)
        };
        NAMES.iter().find(spells).map(|names| names.kind)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].name
    }

    /// The plural that URLs and RBAC rules use.
    pub fn resource(self) -> &'static str {
        NAMES[self as usize].resource
    }

    pub fn api_version(self) -> &'static str {
        NAMES[self as usize].api_version
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Node | Self::Namespace | Self::RuntimeClass | Self::Volume | Self::NodePool | Self::DedicatedPool
        )
    }

    /// Whether it comes from a CRD, which most clusters lack.
    pub fn is_custom(self) -> bool {
        matches!(self, Self::ScaledObject | Self::NodePool | Self::DedicatedPool)
    }

    /// Whether it has a pod template.
    pub fn is_workload(self) -> bool {
        (Self::DaemonSet..=Self::CronJob).contains(&self)
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_found_by_its_own_names() {
        for kind in Kind::all() {
            assert_eq!(Kind::of(kind.api_version(), kind.name()), Some(kind));
            assert_eq!(Kind::spelled(kind.resource()), Some(kind));
        }
    }

    #[test]
    fn groups_tell_kinds_apart() {
        assert_eq!(Kind::of("extensions/v1beta1", "DaemonSet"), Some(Kind::DaemonSet));
        assert_eq!(Kind::of("longhorn.io/v1beta2", "Node"), None);
        assert_eq!(Kind::spelled("deployments.v1.apps"), Some(Kind::Deployment));
        assert_eq!(Kind::spelled("nodes.longhorn.io"), None);
    }
}

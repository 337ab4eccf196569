//! The kinds by which admission changes or refuses a pod.

use super::Meta;
use crate::Text;
use crate::api::labels::Labels;
use crate::api::pod_security::SecurityLevel;
use crate::api::quantity::Resources;
use crate::api::toleration::Tolerations;

#[derive(Clone, Debug)]
pub struct Namespace {
    pub meta: Meta,
    pub labels: Labels,
    /// Whether its annotations ask optional admission plugins for a node selector or tolerations.
    pub has_scheduling_defaults: bool,
    /// OpenShift's `openshift.io/node-selector`.
    pub project_selector: Labels,
    /// The seconds that its pods stay on a node that is down, or the text that should have given them.
    pub forgiveness: Option<Result<i64, Text>>,
}

impl Namespace {
    /// The minor version of the standards that it is pinned to.
    pub(crate) fn enforced_version(&self) -> Option<u32> {
        self.labels.get("pod-security.kubernetes.io/enforce-version")?.strip_prefix("v1.")?.parse().ok()
    }

    pub(crate) fn enforced_security(&self) -> Option<SecurityLevel> {
        SecurityLevel::named(self.labels.get("pod-security.kubernetes.io/enforce")?)
    }
}

/// One item of a LimitRange.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub min: Resources,
    pub max: Resources,
    pub max_ratio: Resources,
    pub default_limits: Resources,
    pub default_requests: Resources,
}

#[derive(Clone, Debug)]
pub struct LimitRange {
    pub meta: Meta,
    pub containers: Box<[Limits]>,
    pub pods: Box<[Limits]>,
}

#[derive(Clone, Debug)]
pub struct PriorityClass {
    pub meta: Meta,
    pub value: i32,
    pub is_global_default: bool,
    pub never_preempts: bool,
    /// Whether it comes from a cluster, and not from a manifest.
    pub is_stored: bool,
}

impl PriorityClass {
    /// Every cluster has these.
    pub const SYSTEM: [(&str, i32); 2] =
        [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
}

#[derive(Clone, Debug)]
pub struct RuntimeClass {
    pub meta: Meta,
    pub node_selector: Labels,
    pub tolerations: Tolerations,
    pub overhead: Resources,
    /// Whether it comes from a cluster, and not from a manifest.
    pub is_stored: bool,
}

//! What the taints of Kubernetes, the clouds and the usual add-ons are for. The roles are model-labelled.

use std::collections::BTreeSet;

use crate::api::roll_marks::ROLL;
use crate::api::taint::{self, Effect, Taint};
use crate::api::{DedicatedPool, NodePool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Comes and goes with a node's health or its removal.
    Transient,
    /// Holds pods back from a new node until one of these DaemonSets, or something else, clears it.
    Startup(&'static [&'static str]),
    ControlPlane,
    /// Reserves nodes for the cluster's own add-ons.
    SystemPool,
    /// No machine stands behind the node, so it takes no DaemonSets.
    Virtual,
    /// Keeps images built for another system or processor away.
    Platform,
    /// Reserves a pool. Any taint that is not known counts as this.
    Pool,
}

impl Role {
    pub fn of(taint: &Taint) -> Self {
        find(&taint.key).map_or(Self::Pool, |&(_, role, _)| role)
    }

    pub fn is_transient(self) -> bool {
        matches!(self, Self::Transient | Self::Startup(_))
    }
}

/// The roles of taints in one cluster, whose node pools may have startup taints of their own.
pub(crate) struct Roles<'a> {
    /// By key and effect, as Karpenter matches them.
    startup: BTreeSet<(&'a str, Effect)>,
}

impl<'a> Roles<'a> {
    pub(crate) fn new(node_pools: &'a [NodePool], dedicated: &'a [DedicatedPool]) -> Self {
        let name = |taint: &'a Taint| (taint.key.as_str(), taint.effect);
        let mut startup: BTreeSet<_> = node_pools.iter().flat_map(|pool| &pool.startup_taints).map(name).collect();
        // What one pool sheds, another may keep.
        for lasting in node_pools.iter().flat_map(|pool| &pool.taints).chain(dedicated.iter().map(|pool| &pool.taint)) {
            startup.remove(&name(lasting));
        }
        Self { startup }
    }

    pub(crate) fn of(&self, taint: &Taint) -> Role {
        match Role::of(taint) {
            known if known.is_transient() => known,
            _ if self.startup.contains(&(taint.key.as_str(), taint.effect)) => Startup(&[]),
            known => known,
        }
    }

    pub(crate) fn is_transient(&self, taint: &Taint) -> bool {
        self.of(taint).is_transient()
    }
}

/// What a well-known key means, in a few words.
pub fn meaning(key: &str) -> Option<&'static str> {
    find(key).map(|&(_, _, meaning)| meaning)
}

fn find(key: &str) -> Option<&'static (&'static str, Role, &'static str)> {
    let matches = |known: &str| known == key || (known.ends_with('/') && key.starts_with(known));
    KNOWN.iter().find(|(known, ..)| matches(known))
}

use Role::{ControlPlane, Platform, Pool, Startup, SystemPool, Transient, Virtual};

/// A key that ends in `/` stands for every key with that prefix.
const KNOWN: &[(&str, Role, &str)] = &[
    // Kubernetes and kubeadm
    (taint::NOT_READY, Transient, "node not ready"),
    (taint::UNREACHABLE, Transient, "node not reporting"),
    (taint::UNSCHEDULABLE, Transient, "cordoned"),
    (taint::MEMORY_PRESSURE, Transient, "low on memory"),
    (taint::DISK_PRESSURE, Transient, "low on disk"),
    (taint::PID_PRESSURE, Transient, "low on process ids"),
    (taint::NETWORK_UNAVAILABLE, Transient, "no pod network yet"),
    (taint::OUT_OF_SERVICE, Transient, "declared powered off"),
    ("node.kubernetes.io/memory-contention-pressure", Transient, "stalling on memory"),
    ("node.kubernetes.io/cpu-contention-pressure", Transient, "stalling on CPU"),
    ("node.kubernetes.io/disk-contention-pressure", Transient, "stalling on I/O"),
    ("node.cloudprovider.kubernetes.io/uninitialized", Startup(&[]), "waiting for the cloud controller"),
    ("node.cloudprovider.kubernetes.io/shutdown", Transient, "machine stopped"),
    (taint::CONTROL_PLANE, ControlPlane, "control plane"),
    (taint::MASTER, ControlPlane, "control plane, old key"),
    ("CriticalAddonsOnly", SystemPool, "system pool"),
    ("node.kubernetes.io/os", Platform, "another operating system"),
    ("os", Platform, "another operating system"),
    ("kubernetes.io/arch", Platform, "another processor"),
    // Rancher and OpenShift
    ("node-role.kubernetes.io/controlplane", ControlPlane, "RKE control plane"),
    ("node-role.kubernetes.io/etcd", ControlPlane, "etcd"),
    ("cattle.io/os", Platform, "Linux workers of a mixed cluster"),
    ("node-role.kubernetes.io/infra", Pool, "OpenShift infrastructure"),
    ("node.ocs.openshift.io/storage", Pool, "OpenShift storage"),
    ("UpdateInProgress", Transient, "OpenShift update"),
    // AKS
    ("kubernetes.azure.com/scalesetpriority", Pool, "AKS spot pool"),
    ("remediator.kubernetes.azure.com/unschedulable", Transient, "under repair by AKS"),
    ("remediator.aks.microsoft.com/unschedulable", Transient, "under repair by AKS"),
    // GKE
    ("cloud.google.com/gke-spot", Pool, "GKE spot pool"),
    ("cloud.google.com/compute-class", Pool, "GKE compute class"),
    ("cloud.google.com/impending-node-termination", Transient, "GKE host maintenance"),
    ("sandbox.gke.io/runtime", Pool, "GKE sandbox pool"),
    ("google.com/tpu", Pool, "TPU pool"),
    // EKS
    ("eks.amazonaws.com/compute-type", Virtual, "Fargate"),
    ("aws.amazon.com/neuron", Pool, "Inferentia or Trainium pool"),
    ("aws-node-termination-handler/", Transient, "EC2 is taking the machine away"),
    ("NodeWithImpairedVolumes", Transient, "volumes stuck attaching"),
    // Autoscalers and upgrade tools
    ("karpenter.sh/disrupted", Transient, "being removed by Karpenter"),
    ("karpenter.sh/disruption", Transient, "being removed by Karpenter"),
    ("karpenter.sh/unregistered", Startup(&[]), "waiting for Karpenter"),
    ("ToBeDeletedByClusterAutoscaler", Transient, "being scaled away"),
    ("DeletionCandidateOfClusterAutoscaler", Transient, "may be scaled away"),
    ("startup-taint.cluster-autoscaler.kubernetes.io/", Startup(&[]), "still starting"),
    ("ignore-taint.cluster-autoscaler.kubernetes.io/", Startup(&[]), "still starting"),
    ("status-taint.cluster-autoscaler.kubernetes.io/", Transient, "a transient state"),
    ("node.cluster.x-k8s.io/uninitialized", Startup(&[]), "waiting for Cluster API"),
    ("node.cluster.x-k8s.io/outdated-revision", Transient, "due for replacement"),
    ("decommission-pending", Transient, "due for replacement"),
    (taint::DRAINED, Transient, "drained by taintctl"),
    (ROLL, Transient, "still to be rolled by taintctl"),
    ("medik8s.io/drain", Transient, "in maintenance"),
    ("weave.works/kured-node-reboot", Transient, "due for a reboot"),
    // Agents that must be up before other pods
    ("node.cilium.io/agent-not-ready", Startup(&["cilium", "anetd"]), "waiting for Cilium"),
    ("cni.istio.io/not-ready", Startup(&["istio-cni-node"]), "waiting for Istio's CNI agent"),
    ("aci-containers-host/unavailable", Startup(&["aci-containers-host"]), "waiting for the ACI agent"),
    ("ebs.csi.aws.com/agent-not-ready", Startup(&["ebs-csi-node", "ebs-csi-node-windows"]), "waiting for EBS"),
    ("efs.csi.aws.com/agent-not-ready", Startup(&["efs-csi-node"]), "waiting for EFS"),
    (
        "disk.csi.azure.com/agent-not-ready",
        Startup(&["csi-azuredisk-node", "csi-azuredisk-node-win"]),
        "waiting for Azure Disk",
    ),
    ("azurelustre.csi.azure.com/agent-not-ready", Startup(&["csi-azurelustre-node"]), "waiting for Lustre"),
    ("secrets-store.csi.k8s.io/agent-not-ready", Startup(&["csi-secrets-store"]), "waiting for the secrets driver"),
    ("agent.datadoghq.com/not-ready", Startup(&["datadog-agent", "datadog"]), "waiting for Datadog"),
    ("readiness.k8s.io/", Startup(&[]), "waiting for a readiness rule"),
    (NIDHOGG, Startup(&[]), "waiting for the DaemonSet in the key"),
    // Others
    ("nvidia.com/gpu", Pool, "GPU pool"),
    ("virtual-kubelet.io/provider", Virtual, "virtual node"),
    ("kwok.x-k8s.io/node", Virtual, "simulated node"),
];

/// Its keys go on with `NAMESPACE.DAEMONSET`.
const NIDHOGG: &str = "nidhogg.uswitch.com/";

/// Whether the DaemonSet with this name is the one that a startup taint waits for.
pub(crate) fn is_cleared_by(taint: &Taint, namespace: &str, name: &str) -> bool {
    match taint.key.strip_prefix(NIDHOGG) {
        Some(agent) => agent.split_once('.') == Some((namespace, name)),
        None => matches!(Role::of(taint), Startup(agents) if agents.contains(&name)),
    }
}

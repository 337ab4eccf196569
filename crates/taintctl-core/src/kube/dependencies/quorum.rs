//! The control plane itself: etcd's majority, and an API server. A cloud's has no nodes in the cluster.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::Readiness;
use crate::state::{Cluster, NodeId, NodeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuorumLoss {
    Etcd { members: usize, left: usize },
    ApiServers(usize),
}

impl QuorumLoss {
    /// Whether the control plane has only this one node, so that no order of maintenance could spare it.
    pub(crate) fn is_of_only_node(self) -> bool {
        matches!(self, Self::Etcd { members: 1, .. } | Self::ApiServers(1))
    }
}

impl fmt::Display for QuorumLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Etcd { members: 1, .. } => f.write_str("the only etcd member stops"),
            Self::Etcd { members, left } => {
                write!(f, "etcd is left with {left} of {members} members, which is no majority")
            }
            Self::ApiServers(_) => f.write_str("the last API server stops"),
        }
    }
}

/// What the control plane loses if these nodes stop.
pub(crate) fn quorum_loss(cluster: &Cluster, stopping: &NodeSet) -> Option<QuorumLoss> {
    // This spares a look at every node for each worker.
    if !stopping.iter().any(|node| cluster.fleet[node].is_control_plane() || has_static_pods(cluster, node)) {
        return None;
    }
    let etcd = Members::of(cluster, "etcd", &["etcd"]);
    let servers = Members::of(cluster, "kube-apiserver", &["control-plane", "controlplane", "master"]);
    let members = etcd.all.len();
    let of_etcd = etcd.too_few_left(stopping, members / 2 + 1).map(|left| QuorumLoss::Etcd { members, left });
    of_etcd.or(servers.too_few_left(stopping, 1).map(|_| QuorumLoss::ApiServers(servers.all.len())))
}

fn has_static_pods(cluster: &Cluster, node: NodeId) -> bool {
    cluster.pods_on(node).iter().any(|&pod| {
        cluster[pod].mirror && ["etcd", "kube-apiserver"].iter().any(|it| is_component(&cluster[pod].meta.name, it))
    })
}

fn is_component(pod: &str, component: &str) -> bool {
    pod.strip_prefix(component).is_some_and(|rest| rest.starts_with('-') && !rest.starts_with("-proxy"))
}

/// The nodes that run one component.
#[derive(Default)]
struct Members {
    all: NodeSet,
    up: NodeSet,
}

impl Members {
    /// By its static pods. k3s has none, and gives the nodes roles.
    fn of(cluster: &Cluster, component: &str, roles: &[&str]) -> Self {
        let (fleet, mut members) = (&cluster.fleet, Self::default());
        let system = crate::state::in_namespace(cluster.input_pods(), |it| &it.meta, "kube-system");
        for pod in system.iter().filter(|pod| pod.mirror && is_component(&pod.meta.name, component)) {
            let Some(node) = pod.node_name().and_then(|name| fleet.find(name)) else { continue };
            members.all.insert(node);
            members.up.set(node, pod.ready);
        }
        if members.all.is_empty() {
            let labels = roles.iter().map(|role| fleet.domains(&format!("node-role.kubernetes.io/{role}")));
            labels.for_each(|label| members.all.add_all(&label.labelled.clone().within(&fleet.all())));
            members.up = members.all.clone().within(&fleet.filter(|node| node.readiness == Readiness::Ready));
        }
        members.up = fleet.set_of(members.up.iter().filter(|&node| !fleet[node].is_unreachable()));
        members
    }

    fn too_few_left(&self, stopping: &NodeSet, needed: usize) -> Option<usize> {
        // The input was read from the API, so enough of them were up, whatever their statuses say.
        let up = if self.up.len() >= needed { &self.up } else { &self.all };
        Some(up.clone().without(stopping).len()).filter(|&left| left < needed && up.meets(stopping))
    }
}

//! What cluster-autoscaler reports about itself.

use super::meta::Meta;
use crate::Text;
use crate::api::time::Time;

/// The only ConfigMap that is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AutoscalerStatus {
    pub meta: Meta,
    /// `None` if the status cannot be understood.
    pub updated: Option<Time>,
    /// Whether it is running, and finds the cluster healthy enough to act.
    pub is_healthy: bool,
    pub groups: Vec<NodeGroup>,
}

impl AutoscalerStatus {
    /// It is written to the namespace that cluster-autoscaler is given, which is most often this.
    pub const USUAL_NAMESPACE: &str = "kube-system";
    pub const NAME: &str = "cluster-autoscaler-status";
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeGroup {
    /// The cloud's name for it, which is seldom that of the pool.
    pub name: Text,
    pub is_healthy: bool,
    /// Whether it is left alone for a while, after a scale-up that failed.
    pub is_backed_off: bool,
    /// How many nodes the cloud has been asked for.
    pub target: u32,
    pub max_size: u32,
}

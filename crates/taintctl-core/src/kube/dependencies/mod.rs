//! What must be up for a pod to be made, and for one that has a node to start.
//!
//! Every answer asks these same questions: the simulated controllers and kubelets, a roll's trial, and `check`.

mod backends;
mod circles;
mod quorum;
mod to_create;
mod to_start;
mod unmet;

pub(crate) use backends::{backends_of, is_backend};
pub(crate) use circles::is_in_circle;
pub use quorum::QuorumLoss;
pub(crate) use quorum::quorum_loss;
pub(crate) use to_create::{gates, own_gate, unmet_to_create};
pub(crate) use to_start::{lacks_driver, unmet_to_start};
pub use unmet::Unmet;

use crate::api::Pod;
use crate::state::Cluster;

/// Whether another replica must be up for this pod to be replaced.
pub(crate) fn depends_on_itself(cluster: &Cluster, pod: &Pod) -> bool {
    own_gate(cluster, &pod.meta.namespace, &pod.labels).is_some() || to_start::pulls_from_itself(cluster, pod)
}

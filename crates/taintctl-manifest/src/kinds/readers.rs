//! Which reader each kind has.

use taintctl_core::api::Kind;

use super::decoded::{Taken, take};
use super::workload::Controller;
use super::{budget, dedicated_pool, node, node_pool, pod, support, workload};

/// Decodes the object at the start of `text` as this kind, and gives the length of its text.
pub(crate) fn decode(kind: Kind, text: &str) -> Taken<'_> {
    let workload = |controller| take(text, move |converter, wire| workload::convert(converter, wire, controller));
    match kind {
        Kind::Node => take(text, node::convert),
        Kind::Pod => take(text, pod::convert),
        Kind::DaemonSet => workload(Controller::DaemonSet),
        Kind::Deployment => workload(Controller::Deployment),
        Kind::ReplicaSet => workload(Controller::ReplicaSet),
        Kind::ReplicationController => workload(Controller::ReplicationController),
        Kind::StatefulSet => workload(Controller::StatefulSet),
        Kind::Job => workload(Controller::Job),
        Kind::CronJob => workload(Controller::CronJob),
        Kind::Budget => take(text, budget::convert),
        Kind::Namespace => take(text, support::namespace),
        Kind::LimitRange => take(text, support::limit_range),
        Kind::RuntimeClass => take(text, support::runtime_class),
        Kind::Claim => take(text, support::claim),
        Kind::Volume => take(text, support::volume),
        Kind::Autoscaler => take(text, support::autoscaler),
        Kind::ScaledObject => take(text, support::scaled_object),
        Kind::NodePool => take(text, node_pool::convert),
        Kind::DedicatedPool => take(text, dedicated_pool::convert),
    }
}

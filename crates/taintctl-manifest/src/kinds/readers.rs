//! Which reader each kind has.

use taintctl_core::api::Kind;

use super::decoded::{Taken, take};
use super::workload::WorkloadKind;
use super::{
    admission, autoscaler, autoscaler_status, budget, cluster_config, dedicated_pool, device, leader_worker_set, node,
    node_pool, pod, resource_claim, service, storage, webhook, workload,
};
use crate::wire::{Encoded, Encoding, Form};

/// Decodes the object at the start of `text` as this kind, and gives the length of its text.
pub(crate) fn decode(kind: Kind, text: &str) -> Taken<'_> {
    let workload = |kind| take(text, move |converter, wire| workload::convert(converter, wire, kind));
    match kind {
        Kind::Node => take(text, node::convert),
        Kind::Pod => take(text, pod::convert),
        Kind::DaemonSet | Kind::KruiseDaemonSet => workload(WorkloadKind::DaemonSet),
        Kind::Deployment => workload(WorkloadKind::Deployment),
        Kind::ReplicaSet => workload(WorkloadKind::ReplicaSet),
        Kind::ReplicationController => workload(WorkloadKind::ReplicationController),
        Kind::StatefulSet | Kind::KruiseStatefulSet => workload(WorkloadKind::StatefulSet),
        Kind::Job => workload(WorkloadKind::Job),
        Kind::CronJob => workload(WorkloadKind::CronJob),
        Kind::ArgoRollout => workload(WorkloadKind::ArgoRollout),
        Kind::CloneSet => workload(WorkloadKind::CloneSet),
        Kind::Budget => take(text, budget::convert),
        Kind::Namespace => take(text, admission::namespace),
        Kind::LimitRange => take(text, admission::limit_range),
        Kind::ResourceQuota => take(text, admission::resource_quota),
        Kind::PriorityClass => take(text, admission::priority_class),
        Kind::RuntimeClass => take(text, admission::runtime_class),
        Kind::ValidatingWebhook | Kind::MutatingWebhook => take(text, webhook::convert),
        Kind::Claim => take(text, storage::claim),
        Kind::Volume => take(text, storage::volume),
        Kind::CsiNode => take(text, storage::csi_node),
        Kind::CsiDriver => take(text, storage::csi_driver),
        Kind::Service => take(text, service::convert),
        Kind::DeviceTaintRule => take(text, device::taint_rule),
        Kind::ResourceSlice => take(text, device::slice),
        Kind::DeviceClass => take(text, device::class),
        Kind::ResourceClaim => take(text, resource_claim::claim),
        Kind::ResourceClaimTemplate => take(text, resource_claim::template),
        Kind::LeaderWorkerSet => take(text, leader_worker_set::convert),
        Kind::Autoscaler => take(text, autoscaler::autoscaler),
        Kind::ScaledObject => take(text, autoscaler::scaled_object),
        Kind::NodePool => take(text, node_pool::convert),
        Kind::Provisioner => take(text, node_pool::provisioner),
        Kind::ClusterConfig => take(text, cluster_config::convert),
        Kind::AutoscalerStatus => take(text, autoscaler_status::convert),
        Kind::DedicatedPool => take(text, dedicated_pool::convert),
    }
}

/// The built-in kinds that are many and large. The others come as JSON.
pub(crate) fn protobuf_form(kind: Kind) -> Option<(Encoding, Form)> {
    match kind {
        Kind::Pod => Some((pod::Pod::ENCODING, Form::Pod)),
        Kind::Node => Some((node::Node::ENCODING, Form::Node)),
        Kind::Deployment => Some((workload::Workload::ENCODING, Form::Deployment)),
        Kind::ReplicaSet => Some((workload::Workload::ENCODING, Form::ReplicaSet)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use taintctl_core::api::Object;

    use super::*;
    use crate::decode_proposal;

    #[test]
    fn the_kinds_with_a_pod_template_are_read_as_workloads_from_where_the_table_says() {
        for kind in Kind::all() {
            let template = json!({"spec": {"tolerations": [{"key": "found"}]}});
            let path = kind.template_path().unwrap_or_default();
            let object = path.iter().rfold(template, |inner, key| json!({*key: inner}));
            let read = match decode_proposal(kind, "default", &object.to_string()) {
                Ok(Object::Workload(it)) => Some((it.kind, it.template.spec.tolerations.len())),
                _ => None,
            };
            assert_eq!(read, kind.is_workload().then_some((kind, 1)));
        }
    }
}

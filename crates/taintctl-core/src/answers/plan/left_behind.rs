//! What stays with a node when its pods move: their data, and their traffic.

use std::collections::BTreeSet;

use super::forecast::Plan;
use super::verdict::Subject;
use crate::api::Kind;
use crate::kube::Cause;
use crate::kube::dependencies::is_backend;
use crate::sim::Replacement;
use crate::state::{PodId, in_namespace};

/// The pods whose replacements run on another node.
fn moved(plan: &Plan<'_>) -> impl Iterator<Item = PodId> {
    let moving =
        plan.evictions.iter().filter(|it| matches!(it.replacement, Replacement::Placed | Replacement::NewNode(_)));
    moving.map(|it| it.pod).filter(|&pod| plan.cluster[pod].own_node().is_none())
}

pub(super) fn note_what_stays_behind(plan: &mut Plan<'_>) {
    let cluster = plan.cluster;
    let keeps_data = |&pod: &PodId| {
        cluster[pod].spec.keeps_data_on_host || cluster.volumes_of(&cluster[pod]).any(|it| it.is_loose_host_path)
    };
    let workloads = BTreeSet::from_iter(moved(plan).filter(keeps_data).map(|pod| cluster.family_name(pod)));
    for workload in &workloads {
        plan.caveats
            .add_about("what is in a hostPath stays on the old node, and the new pod starts without it, for", workload);
    }
    plan.left_on_host = workloads.into_iter().map(Subject::from).collect();
}

/// For an upgrade that, unlike a drain, does not ask first.
pub(super) fn note_empty_dirs(plan: &mut Plan<'_>) {
    let cluster = plan.cluster;
    for pod in Vec::from_iter(moved(plan).filter(|&pod| cluster[pod].spec.has_empty_dir)) {
        plan.caveats.add_about("what is in an emptyDir is deleted without a question, for", cluster.family_name(pod));
    }
}

/// A balancer sends such a Service's requests to a node until its health check fails, and the node drops them.
pub(super) fn note_local_traffic(plan: &mut Plan<'_>) {
    const DOUBT: &str = "with externalTrafficPolicy: Local, requests fail on an emptied node until the load balancer \
                         notices; `taintctl roll --leave-load-balancers` takes the node out first, and a preStop sleep bridges \
                         the time, for";
    /// A balancer's health check takes about this long to fail.
    const SECONDS_TO_NOTICE: u32 = 20;
    let cluster = plan.cluster;
    for pod in plan.evictions.iter().filter(|it| *it.cause != Cause::NodeDeleted).map(|it| &cluster[it.pod]) {
        let services = in_namespace(&cluster.objects().services, |it| &it.meta, &pod.meta.namespace).iter();
        let local = services
            .filter(|it| it.keeps_traffic_on_node && pod.ready && pod.spec.pre_stop_seconds < SECONDS_TO_NOTICE);
        for service in local.filter(|it| is_backend(it, &pod.meta.namespace, &pod.labels)) {
            plan.caveats.add_about(DOUBT, service.meta.as_ref(Kind::Service));
        }
    }
}

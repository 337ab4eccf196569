//! What keeps a workload from the pods that it asks for.

use super::failing::{is_failing, quoted};
use super::inquiry::{Inquiry, PROGRESS_DEADLINE};
use crate::api::{Kind, Phase, Pod, Replacing, Rollout};
use crate::kube::daemonset::{Daemon, Decision};
use crate::kube::dependencies::unmet_to_create;
use crate::state::{Cluster, PodId, WorkloadId, in_namespace};

pub(super) enum Stall {
    Pod(PodId),
    /// By the rules of admission.
    Refused(String),
    /// In its controller's own words.
    Reported(String),
    Unexplained,
}

/// A DaemonSet wants one for each node that it runs on.
pub(super) fn wanted(cluster: &Cluster, id: WorkloadId) -> usize {
    let workload = &cluster[id];
    if !workload.is_daemon() {
        return cluster.replicas_of(workload) as usize;
    }
    let daemon = Daemon::new(&workload.template.spec);
    cluster.fleet.nodes().filter(|node| daemon.decide(node) == Decision::Run).count()
}

pub(super) fn stall(inquiry: &mut Inquiry<'_>, id: WorkloadId) -> Option<Stall> {
    let (cluster, workload) = (&*inquiry.cluster, &inquiry.cluster[id]);
    let family = cluster.family_around(id);
    if family.head != Some(id) || workload.is_history() || workload.kind == Kind::CronJob {
        return None;
    } else if workload.kind == Kind::Job {
        let is_idle = workload.scale() > 0 && family.pods.iter().all(|&pod| !cluster[pod].is_active());
        return reported(inquiry, id).filter(|_| is_idle).map(Stall::Reported);
    }
    let own = || family.pods.iter().map(|&pod| &cluster[pod]).filter(|pod| pod.is_active());
    // Files may have some of a workload's pods, or none.
    let is_surely_known = cluster.has_all(Kind::Pod) || workload.lacks_pods;
    let is_known = is_surely_known || workload.failure.is_some() || !family.pods.is_empty();
    let (wanted, is_stateful) = (wanted(cluster, id), workload.kind.is_stateful_set());
    let is_short = is_known && own().count() < wanted;
    let is_whole = own().filter(|pod| pod.ready).count() >= wanted;

    let is_refused_lately =
        |&pod: &PodId| cluster[pod].extras().refusal.is_some() && !inquiry.has_waited(&cluster[pod], PROGRESS_DEADLINE);
    let refusals = Vec::from_iter(family.pods.iter().copied().filter(|_| !is_whole).filter(is_refused_lately));
    // One refusal, for which a pod has been made since, is no pattern.
    let refused =
        refusals.iter().copied().max_by_key(|&pod| cluster[pod].arrived).filter(|_| is_short || refusals.len() > 1);
    // A first rollout has no old pods to show that it is under way.
    let has_never_run = own().any(|pod| pod.node.is_some() && pod.phase == Phase::Pending);
    let has_none_ready = own().next().is_some() && own().all(|pod| pod.node.is_some() && !pod.ready);
    let is_rolling =
        workload.is_mid_rollout || (is_stateful && !workload.is_rolled_out && own().all(|it| it.node.is_some()));
    if !(is_rolling || is_short || has_never_run || has_none_ready || refused.is_some()) {
        return None;
    }
    let mut pods = family.pods.iter().copied();
    let is_awaited = |pod: PodId| (is_stateful || workload.is_daemon() || is_short) && inquiry.is_terminating(pod);
    let culprit = pods
        .clone()
        .find(|&pod| inquiry.is_pending(pod))
        .or_else(|| pods.clone().find(|&pod| is_failing(inquiry, pod)));
    let culprit = culprit.or(refused);
    if culprit.is_some() || !(workload.is_mid_rollout || is_short) {
        return culprit.map(Stall::Pod);
    }
    let lingering = pods.find(|&pod| is_awaited(pod)).map(Stall::Pod);
    let has_no_stand_in = workload.replacing != Replacing::AtOnce || workload.rollout == Rollout::AllAtOnce;
    if lingering.is_some() && has_no_stand_in {
        return lingering;
    }
    // While a pod is starting or stopping, the next may not be due yet.
    let is_due = |pod: &Pod| {
        pod.is_available(workload.min_ready(), inquiry.assumptions.now)
            || !pod.takes_room()
            || (pod.is_terminating() && !has_no_stand_in)
    };
    let is_moving = family.pods.iter().any(|&pod| !is_due(&cluster[pod]));
    if is_moving && (has_no_stand_in || !is_short) {
        return None;
    }
    let reported = reported(inquiry, id).filter(|_| !inquiry.is_hypothetical);
    let (cluster, workload) = (&*inquiry.cluster, &inquiry.cluster[id]);
    let admitted = cluster.admit_replica(workload, &mut inquiry.caveats);
    let quota = inquiry.quotas.check(cluster, &workload.meta.namespace, &admitted.spec).err().map(|it| it.to_string());
    let webhook = || {
        unmet_to_create(cluster, &workload.meta.namespace, &workload.template.labels, &|pod| cluster[pod].is_healthy())
    };
    let refusal = admitted.refusal.or(quota).or_else(|| Some(webhook()?.to_string()));
    let unexplained = (is_short && is_surely_known && !inquiry.is_hypothetical && !workload.is_scaling_down)
        .then_some(Stall::Unexplained);
    refusal.map(Stall::Refused).or(reported.map(Stall::Reported)).or(unexplained)
}

/// Its condition `ReplicaFailure`, or that of a ReplicaSet of it. DaemonSets and StatefulSets have only Events.
fn reported(inquiry: &Inquiry<'_>, id: WorkloadId) -> Option<String> {
    let (cluster, head) = (&*inquiry.cluster, &inquiry.cluster[id]);
    let neighbours = in_namespace(&cluster.objects().workloads, |it| &it.meta, &head.meta.namespace).iter();
    let revisions = neighbours.filter(|it| {
        !it.is_history()
            && it.owner.as_ref().is_some_and(|owner| *owner.name == *head.meta.name && owner.kind == Some(head.kind))
    });
    [head].into_iter().chain(revisions).find_map(|workload| {
        let events = inquiry.evidence.events_of(workload.as_ref(), workload.uid.as_ref());
        let of_event = || {
            events
                .iter()
                .max_by_key(|it| (it.last_seen, it.is_warning))
                .filter(|it| it.is_warning)
                .map(|it| format!("{}: {}", it.reason, it.message))
        };
        workload.failure.as_deref().map(str::to_owned).or_else(of_event).map(|text| quoted(&text))
    })
}

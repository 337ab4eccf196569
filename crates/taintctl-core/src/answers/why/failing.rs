//! Why a pod that has a node does not run, by what its kubelet has reported.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::inquiry::{Inquiry, PROGRESS_DEADLINE};
use crate::Text;
use crate::api::evidence::{ContainerState, Event};
use crate::api::prose::{count, span};
use crate::api::{Kind, ObjectRef, Phase, Workload};
use crate::kube::{StartSource, StartTime};
use crate::state::{Inventory, PodId};

/// Kubernetes' own patience with a probe: three tries, 10 seconds apart.
const FAILURES: u32 = 3;
const TIME_TO_FAIL: Duration = Duration::from_secs(30);
const ENDED_BY_REBOOT: &str = "Unknown";
const LONGEST_QUOTE: usize = 400;

pub(super) struct Failure {
    /// The same for pods that fail in one way.
    pub(super) reason: Text,
    /// A sentence about "it".
    pub(super) message: String,
}

fn failure_of(reason: &str, message: String) -> Option<Failure> {
    Some(Failure { reason: reason.into(), message })
}

/// The objects whose Events are worth reading. Every owner's first pod comes before any second one.
pub fn may_be_explained(objects: &Inventory) -> Vec<ObjectRef<'_>> {
    let mut seen = BTreeMap::new();
    let mut pods = Vec::new();
    for pod in objects.pods.iter().filter(|pod| !pod.ready && pod.is_active()) {
        let siblings = seen.entry((&pod.meta.namespace, pod.owner.as_ref().map(|it| &it.name))).or_insert(0_usize);
        *siblings += 1;
        pods.push((*siblings, pod.meta.as_ref(Kind::Pod)));
    }
    pods.sort();
    let owners = BTreeSet::from_iter(objects.pods.iter().filter(|pod| pod.is_active()).filter_map(|pod| {
        Some((pod.meta.namespace.as_str(), &*pod.owner.as_ref().filter(|it| it.kind == Some(Kind::Job))?.name))
    }));
    let is_idle_job =
        |it: &Workload| it.kind == Kind::Job && !it.is_over && it.scale() > 0 && !owners.contains(&it.meta.key());
    let workloads = objects.workloads.iter().filter(|it| (it.lacks_pods && it.failure.is_none()) || is_idle_job(it));
    workloads.map(|it| it.as_ref()).chain(pods.into_iter().map(|(_, pod)| pod)).collect()
}

/// Somebody else's text, on one line and of a bounded length.
pub(super) fn quoted(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    match line.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

fn with_detail(lead: String, detail: &str) -> String {
    if detail.is_empty() { lead } else { format!("{lead}: {}", quoted(detail)) }
}

fn events<'e>(inquiry: &Inquiry<'e>, id: PodId) -> impl Iterator<Item = &'e Event> + use<'e> {
    let pod = &inquiry.cluster[id];
    inquiry.evidence.events_of(pod.meta.as_ref(Kind::Pod), pod.uid.as_ref()).into_iter()
}

/// Unless the pod has got further since. A kubelet's timeout says less than the error that has led to it.
pub(super) fn last_warning<'e>(inquiry: &Inquiry<'e>, id: PodId) -> Option<&'e Event> {
    let is_bound = inquiry.cluster[id].node.is_some();
    let progress = events(inquiry, id).filter(|it| !it.is_warning).map(|it| it.last_seen).max().unwrap_or_default();
    let warnings = events(inquiry, id)
        .filter(|it| it.is_warning && it.last_seen >= progress && !(is_bound && it.reason == "FailedScheduling"));
    warnings.max_by_key(|it| (!it.message.contains("timed out waiting"), it.last_seen))
}

/// Whether its containers fail, or it has long been unready. A change leaves no pod as it was that has yet to run.
pub(super) fn is_failing(inquiry: &Inquiry<'_>, id: PodId) -> bool {
    let pod = &inquiry.cluster[id];
    let is_starting =
        pod.extras().trouble.iter().flat_map(|it| &it.containers).any(|it| it.is_starting && it.restarts == 0);
    let has_run = pod.node.is_some() && !(inquiry.is_hypothetical && pod.phase == Phase::Pending);
    let is_overdue = pod.is_active()
        && has_run
        && !pod.ready
        && !pod.runs_to_completion()
        && !is_starting
        && inquiry.has_waited(pod, PROGRESS_DEADLINE)
        && unready_for(inquiry, id) >= PROGRESS_DEADLINE;
    // A refused pod stays for a long time after its owner has made up for it.
    let is_made_up_for = pod.extras().refusal.is_some() && pod.owner.is_some();
    is_overdue || (!is_made_up_for && failure(inquiry, id).is_some())
}

pub(super) fn failure(inquiry: &Inquiry<'_>, id: PodId) -> Option<Failure> {
    let pod = &inquiry.cluster[id];
    let trouble = pod.extras().trouble.as_deref();
    if let Some(reason) = &pod.extras().refusal {
        let lead = format!("the kubelet of {} refuses it, with {reason}", pod.node_name()?);
        return failure_of(reason, with_detail(lead, trouble.map_or("", |it| &it.message)));
    } else if pod.ready || !pod.is_active() || pod.node.is_none() {
        return None;
    }
    let containers = trouble.map_or(&[][..], |it| &it.containers);
    let has_begun =
        pod.phase != Phase::Pending || containers.iter().any(|it| it.running_since.is_some() || it.last_exit.is_some());
    let before_containers =
        || if has_begun { None } else { held_volume(inquiry, id).or_else(|| without_sandbox(inquiry, id)) };
    containers.iter().find_map(|container| of_container(inquiry, id, container)).or_else(before_containers)
}

fn unready_for(inquiry: &Inquiry<'_>, id: PodId) -> Duration {
    let since = inquiry.cluster[id].extras().trouble.as_ref().map(|it| it.unready_since);
    inquiry.assumptions.now.since(since.unwrap_or_default())
}

fn of_container(inquiry: &Inquiry<'_>, id: PodId, container: &ContainerState) -> Option<Failure> {
    let ContainerState { name, image, restarts, .. } = container;
    let (reason, detail) = container.waiting.as_ref().map_or(("", ""), |(reason, message)| (reason, message));
    let has_failed = container.last_exit.as_ref().is_some_and(|exit| exit.code != 0 && exit.reason != ENDED_BY_REBOOT);
    let is_down = container.running_since.is_none() && !container.is_starting;
    match reason {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" | "RegistryUnavailable" => {
            failure_of("image", with_detail(format!("the image {image} of container {name} cannot be had"), detail))
        }
        "CrashLoopBackOff" => crash_loop(inquiry, id, container),
        "" if has_failed && (*restarts > 1 || (*restarts > 0 && is_down)) => crash_loop(inquiry, id, container),
        "" => failing_probe(inquiry, id, container),
        "ContainerCreating" | "PodInitializing" => None,
        _ => failure_of(reason, with_detail(format!("container {name} cannot start, with {reason}"), detail)),
    }
}

fn crash_loop(inquiry: &Inquiry<'_>, id: PodId, container: &ContainerState) -> Option<Failure> {
    let (name, restarts) = (&container.name, count(container.restarts as usize, "restart"));
    let probes = events(inquiry, id)
        .filter(|it| ["Liveness probe", "Startup probe"].iter().any(|probe| it.message.starts_with(probe)));
    match (&container.last_exit, probes.max_by_key(|it| it.last_seen)) {
        (Some(exit), _) if exit.reason == "OOMKilled" => failure_of(
            "OOMKilled",
            format!("container {name} keeps running out of memory (OOMKilled), after {restarts}"),
        ),
        (_, Some(probe)) => failure_of(
            "liveness",
            with_detail(format!("container {name} keeps being restarted by its probe"), &probe.message),
        ),
        (Some(exit), None) => failure_of(
            &format!("exit {}", exit.code),
            format!("container {name} is in a crash loop: it has ended with exit code {}, after {restarts}", exit.code),
        ),
        (None, None) => failure_of("crash", format!("container {name} is in a crash loop, after {restarts}")),
    }
}

/// A probe may fail while its container warms up, so this waits for longer than the workload's pods are known to take.
fn failing_probe(inquiry: &Inquiry<'_>, id: PodId, container: &ContainerState) -> Option<Failure> {
    let (cluster, spec) = (&*inquiry.cluster, &inquiry.cluster[id].spec);
    let running = inquiry
        .assumptions
        .now
        .since(container.running_since.filter(|_| spec.has_probe && cluster[id].phase == Phase::Running)?);
    let event =
        events(inquiry, id).filter(|it| it.message.starts_with("Readiness probe")).max_by_key(|it| it.last_seen);
    let has_failed = event.is_some_and(|it| it.count >= FAILURES)
        || running.min(unready_for(inquiry, id))
            > Duration::from_secs(spec.probe_delay_seconds.into()) + TIME_TO_FAIL * 2;
    if !has_failed {
        return None;
    }
    let usual = StartTime::of(cluster, cluster.family_id(id), &inquiry.assumptions);
    if usual.source == StartSource::Pods && running < usual.duration * 2 {
        return None;
    }
    let lead = format!("container {} has run for {}, and its readiness probe fails", container.name, span(running));
    failure_of(
        "readiness",
        with_detail(lead, event.map_or("", |it| it.message.trim_start_matches("Readiness probe failed:"))),
    )
}

/// Whether a pod that is stopping in good time has one of its claims, which is how every such pod moves.
fn awaits_handover(inquiry: &Inquiry<'_>, id: PodId) -> bool {
    let (cluster, claims) = (&*inquiry.cluster, &inquiry.cluster[id].extras().claims);
    let is_stopping = |&other: &PodId| cluster[other].is_terminating() && !inquiry.is_terminating(other);
    cluster
        .family_of(id)
        .pods
        .iter()
        .any(|other| is_stopping(other) && cluster[*other].extras().claims.iter().any(|it| claims.contains(it)))
}

fn is_new(inquiry: &Inquiry<'_>, id: PodId) -> bool {
    inquiry.assumptions.now.since(inquiry.cluster[id].arrived) < TIME_TO_FAIL
}

fn held_volume(inquiry: &Inquiry<'_>, id: PodId) -> Option<Failure> {
    let (cluster, pod) = (&*inquiry.cluster, &inquiry.cluster[id]);
    let mut volumes = cluster.volumes_of(pod).filter(|volume| !volume.is_shareable && !awaits_handover(inquiry, id));
    let (volume, node) = volumes.find_map(|volume| {
        let other = inquiry
            .evidence
            .nodes_holding(&volume.meta.name)
            .iter()
            .find(|node| Some(node.as_str()) != pod.node_name());
        Some((&volume.meta.name, other?))
    })?;
    let is_in_cluster = cluster.fleet.find(node).is_some();
    // A volume takes a moment to be detached.
    if is_in_cluster && is_new(inquiry, id) {
        return None;
    }
    let gone = if is_in_cluster { "" } else { ", which is no longer in the cluster" };
    failure_of(
        "attachment",
        format!("its volume {volume} is still attached to node {node}{gone}, as a VolumeAttachment says"),
    )
}

/// Only Events show what keeps a kubelet from mounting a pod's volumes or giving it an address.
fn without_sandbox(inquiry: &Inquiry<'_>, id: PodId) -> Option<Failure> {
    // A first try often fails, as for a cache that is not filled yet.
    let is_lasting = |event: &&Event| event.count >= FAILURES || !is_new(inquiry, id);
    let event = last_warning(inquiry, id).filter(is_lasting).filter(|_| !awaits_handover(inquiry, id))?;
    let lead = match event.reason.as_str() {
        "FailedCreatePodSandBox" | "NetworkNotReady" => "it gets no sandbox, and so no address".to_owned(),
        "FailedMount" | "FailedMapVolume" => "a volume of it cannot be mounted".to_owned(),
        "FailedAttachVolume" => "a volume of it cannot be attached".to_owned(),
        other => format!("it cannot start, with {other}"),
    };
    failure_of(&event.reason, with_detail(lead, &event.message))
}

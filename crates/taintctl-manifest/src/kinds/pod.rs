//! Pods.

use taintctl_core::Text;
use taintctl_core::api::evidence::{self, ContainerExit, PodTrouble};
use taintctl_core::api::labels::Test;
use taintctl_core::api::names::short_hash;
use taintctl_core::api::node_choice::NodeChoice;
use taintctl_core::api::surge_marks::DeletionCost;
use taintctl_core::api::time::Time;
use taintctl_core::api::{
    self, ContainerRole, ContainersHash, KeepMark, Kind, Phase, PodExtras, PodResources, PodSpec, Remarks, Uid,
};

use crate::convert::{
    Converter, Result, claims, condition, containers, has_reason, holds, non_empty, parse_time, texts,
};
use crate::wire::{self, Annotations, Condition, Loose, Pairs, Resources, Str, object, wire};
use crate::wire::{Int, forget_messages};

object! {
    Pod (pruned by prune) {
        "spec" [2] => spec: wire::PodSpec<'a>,
        "status" [3] => status: PodStatus<'a>,
    }
}

wire! {
    PodStatus {
        "phase" [1] => phase: Str<'a>,
        "reason" [4] => reason: Loose<'a>,
        "message" [3] => message: Loose<'a>,
        "conditions" [2] => conditions: Vec<Condition<'a>>,
        "initContainerStatuses" [10] => init_containers: Vec<ContainerStatus<'a>>,
        "containerStatuses" [8] => containers: Vec<ContainerStatus<'a>>,
    }

    ContainerStatus {
        "name" [1] => name: Loose<'a>,
        "containerID" [8] => id: Loose<'a>,
        "restartCount" [5 as Int] => restarts: Loose<'a>,
        "ready" [4 as Bool] => ready: Loose<'a>,
        "started" [9 as Bool] => started: Loose<'a>,
        "state" [2] => state: ContainerState<'a>,
        "lastState" [3] => last_state: ContainerState<'a>,
        "allocatedResources" [10 as Quantities] => allocated: Pairs<'a>,
        "resources" [11] => resources: Resources<'a>,
    }

    ContainerState {
        "running" [2] => running: Running<'a>,
        "waiting" [1] => waiting: Option<Box<Waiting<'a>>>,
        "terminated" [3] => terminated: Option<Box<Terminated<'a>>>,
    }

    Waiting {
        "reason" [1] => reason: Loose<'a>,
        "message" [2] => message: Loose<'a>,
    }

    Terminated {
        "exitCode" [1 as Int] => code: Loose<'a>,
        "reason" [3] => reason: Loose<'a>,
    }

    Running {
        "startedAt" [1 as Time] => since: Loose<'a>,
    }
}

/// `managedFields` is kept only where it shows that the tolerations were changed.
fn prune(pod: &mut Pod<'_>) {
    let is_changed = pod.metadata.toleration_changes().next().is_some();
    pod.metadata.managers.retain(|manager| is_changed && manager.fields.has_tolerations());
    pod.spec.prune();
    // A message can quote a command or an address.
    pod.status.message = Loose::Null;
    forget_messages(&mut pod.status.conditions);
    let statuses = pod.status.containers.iter_mut().chain(&mut pod.status.init_containers);
    statuses
        .flat_map(|it| [&mut it.state.waiting, &mut it.last_state.waiting])
        .flatten()
        .for_each(|it| it.message = Loose::Null);
    // Only a live roll compares the IDs of running containers.
    if &*pod.status.phase != "Failed" {
        pod.status.containers.iter_mut().chain(&mut pod.status.init_containers).for_each(|it| it.id = Loose::Null);
    }
}

pub(super) fn convert(converter: &Converter<'_>, wire: &Pod<'_>) -> Result<api::Pod> {
    let (metadata, conditions) = (&wire.metadata, &wire.status.conditions);
    let owner = converter.controller(metadata);
    let node = non_empty(&wire.spec.node_name).map(|name| converter.interner.names.share(name));

    let mut choice = converter.choice(&wire.spec)?;
    let is_daemon = owner.as_ref().is_some_and(|owner| owner.kind.is_some_and(Kind::is_daemon_set));
    let target = is_daemon.then(|| take_target(&mut choice)).flatten().filter(|_| node.is_none());
    let spec = PodSpec { node_name: None, ..converter.spec(&wire.spec, choice, held_resources(converter, wire)?)? };

    let extras = PodExtras {
        claims: claims(&wire.spec),
        allocations: Vec::new(),
        finalizers: texts(&metadata.finalizers).into(),
        deleted: converter.time(&metadata.deleted)?,
        target,
        deletion_cost: deletion_cost(&metadata.annotations),
        index_failures: metadata.annotations.index_failures.text().parse().unwrap_or(0),
        refusal: refusal(&wire.status),
        trouble: trouble(wire).map(Box::new),
        is_fault_tolerant: metadata.annotations.ray_fault_tolerance.text() == "true",
        tolerations_changed: metadata.toleration_changes().filter_map(|time| parse_time(time).ok()).max(),
    };
    // Findings on a pod with an owner go on that owner, and 150,000 lists of lines would add up.
    let remarks = match owner {
        None => converter.remarks(metadata, &wire.spec),
        Some(_) => Remarks { alpha: converter.alpha_tolerations(metadata), ..Remarks::NONE },
    };
    let bound = condition(conditions, "PodScheduled").filter(|it| !it.since.is_empty());
    let arrived = converter.time(bound.map_or(&metadata.created, |bound| &bound.since))?;
    // After a restart, the condition no longer shows when the pod first became ready.
    let has_restarted = wire.status.containers.iter().any(|status| status.restarts.whole() > Some(0));
    let ready = condition(conditions, "Ready").filter(|it| &*it.status == "True");
    let ready_since = ready.and_then(|ready| parse_time(&ready.since).ok());
    let first_ready = ready_since.filter(|_| bound.is_some() && !has_restarted);
    let seconds_until = |time: Option<Time>| time?.since(arrived?).as_secs().try_into().ok();
    let is_mirror = metadata.annotations.mirror.is_some();
    Ok(api::Pod {
        meta: converter.meta(metadata, remarks),
        uid: (!metadata.uid.is_empty()).then(|| Uid::new(&metadata.uid)),
        labels: converter.shared_labels(&metadata.labels)?,
        spec: converter.interner.specs.share(spec),
        arrived: arrived.unwrap_or_default(),
        ready_since: ready_since.unwrap_or_default(),
        has_restarted,
        containers: (is_daemon || is_mirror).then(|| containers_hash(&wire.status)).flatten(),
        seconds_to_ready: seconds_until(first_ready),
        seconds_to_run: seconds_until(first_ready.and_then(|_| last_start(&wire.status))),
        phase: match &*wire.status.phase {
            "Succeeded" | "Failed" => Phase::Finished,
            "Pending" => Phase::Pending,
            _ if node.is_none() => Phase::Pending,
            _ => Phase::Running,
        },
        // A pod that was written by hand, with a node and no status, is meant to be running there.
        ready: holds(conditions, "Ready") || (node.is_some() && wire.status == PodStatus::default()),
        is_marked_by_other_evictor: condition(conditions, "DisruptionTarget").is_some_and(is_other_evictors),
        mirror: is_mirror,
        keep_mark: keep_mark(&metadata.annotations),
        extras: (extras != PodExtras::NONE).then(|| Box::new(extras)),
        owner,
        node,
    })
}

fn trouble(wire: &Pod<'_>) -> Option<PodTrouble> {
    let status = &wire.status;
    if holds(&status.conditions, "Ready") || &*status.phase == "Succeeded" {
        return None;
    }
    let state = |it: &ContainerStatus<'_>| {
        let written = containers(&wire.spec).find(|(_, written)| written.name == it.name);
        let exit = it.state.terminated.as_ref().or(it.last_state.terminated.as_ref());
        evidence::ContainerState {
            name: it.name.text().into(),
            image: written.map_or("", |(_, written)| written.image.text()).into(),
            waiting: it.state.waiting.as_ref().map(|it| (it.reason.text().into(), it.message.text().into())),
            running_since: parse_time(it.state.running.since.text())
                .ok()
                .filter(|_| it.started.boolean() != Some(false)),
            is_starting: !it.state.running.since.text().is_empty() && it.started.boolean() == Some(false),
            last_exit: exit
                .map(|it| ContainerExit { code: it.code.whole().unwrap_or(0), reason: it.reason.text().into() }),
            restarts: it.restarts.whole().map_or(0, |number| Int(number).count()),
        }
    };
    let unready = status.init_containers.iter().chain(&status.containers).filter(|it| !it.ready.is_true());
    let unready_since =
        condition(&status.conditions, "Ready").and_then(|it| parse_time(&it.since).ok()).unwrap_or_default();
    let trouble =
        PodTrouble { unready_since, containers: unready.map(state).collect(), message: status.message.text().into() };
    (trouble != PodTrouble::default()).then_some(trouble)
}

fn last_start(status: &PodStatus<'_>) -> Option<Time> {
    // Times of one form sort as text.
    parse_time(status.containers.iter().map(|container| container.state.running.since.text()).max()?).ok()
}

fn containers_hash(status: &PodStatus<'_>) -> Option<ContainersHash> {
    let ids = String::from_iter(status.containers.iter().map(|container| container.id.text()));
    // A mark keeps it, so it must be the same in every build.
    let hash = (!ids.is_empty()).then(|| short_hash(&ids))?;
    ContainersHash::new(u32::from_str_radix(&hash, 16).ok()?)
}

/// A kubelet gives a reason for the whole pod if it refuses it, and also if it stops one that had containers.
fn refusal(status: &PodStatus<'_>) -> Option<Text> {
    const LATER: [&str; 3] = ["", "DeadlineExceeded", "Terminated"];
    let has_run = status.containers.iter().any(|container| !container.id.text().is_empty());
    (&*status.phase == "Failed" && !has_run && !LATER.contains(&status.reason.text()))
        .then(|| status.reason.text().into())
}

/// taintctl's controller sets `lastProbeTime`, which Kubernetes' clears.
fn is_other_evictors(mark: &Condition<'_>) -> bool {
    &*mark.status == "True" && has_reason(mark, "DeletionByTaintManager") && mark.probed == Loose::Null
}

/// While a pod is resized in place, the scheduler counts the larger of what it asks for and what it has.
fn held_resources(converter: &Converter<'_>, wire: &Pod<'_>) -> Result<PodResources> {
    let mut resources = converter.pod_resources(&wire.spec)?;
    let is_infeasible =
        condition(&wire.status.conditions, "PodResizePending").is_some_and(|it| has_reason(it, "Infeasible"));
    let statuses = || wire.status.containers.iter().chain(&wire.status.init_containers);
    for (container, (role, written)) in resources.containers.iter_mut().zip(containers(&wire.spec)) {
        let Some(status) = statuses().find(|status| status.name == written.name && role != ContainerRole::Init) else {
            continue;
        };
        if is_infeasible && !status.resources.requests.0.is_empty() {
            container.requests = Default::default();
        }
        for held in [&status.resources.requests, &status.allocated] {
            if is_infeasible || *held != written.resources.requests {
                container.requests.raise_to(&converter.resources(held)?);
            }
        }
    }
    Ok(resources)
}

fn keep_mark(annotations: &Annotations<'_>) -> Option<KeepMark> {
    let is = |value: &Loose<'_>, word: &str| matches!(value, Loose::Text(text) if **text == *word);
    let is_duration = |text: &str| text.parse::<jiff::SignedDuration>().is_ok_and(|it| it.is_positive());
    match &annotations.do_not_disrupt {
        Loose::Text(text) if &**text == "true" || is_duration(text) => Some(KeepMark::DoNotDisrupt),
        _ if is(&annotations.do_not_evict, "true") => Some(KeepMark::DoNotEvict),
        _ if is(&annotations.safe_to_evict, "false") => Some(KeepMark::NotSafeToEvict),
        _ => None,
    }
}

fn deletion_cost(annotations: &Annotations<'_>) -> Option<Box<DeletionCost>> {
    let current = match &annotations.deletion_cost {
        Loose::Text(cost) => Some((**cost).into()),
        _ => None,
    };
    let cost = DeletionCost { current, before: annotations.deletion_cost_before.as_deref().map(Text::from) };
    (cost != DeletionCost::default()).then(|| Box::new(cost))
}

/// Takes out the affinity that ties a DaemonSet's pod to its node, so that all its pods share one spec.
fn take_target(choice: &mut NodeChoice) -> Option<Text> {
    let [term] = choice.required.as_deref()? else { return None };
    let [only] = &*term.names else { return None };
    let [name] = &*only.values else { return None };
    let name = (term.labels.is_empty() && only.test == Test::In).then(|| name.clone())?;
    choice.required = None;
    Some(name)
}

//! Why a roll skips a node or waits, as a reason and a sentence.

use std::collections::BTreeMap;

use super::blocked::Blocker;
use super::verdict::HazardReason;
use crate::Text;
use crate::api::prose::{agree, count, list, sample, span};
use crate::kube::scheduler::{Diagnosis, Remedy};
use crate::ops::drain::{DrainError, Wait};
use crate::ops::roll::{Ailment, Hindrance, Hold, Obstacle, Skip};
use crate::ops::{Exit, PodKey, Question};
use crate::sim::NotStarted;

/// What `plan drain` would call it, if it stops the drain itself.
pub(super) fn as_blocker(hindrance: &Hindrance) -> Option<Blocker> {
    Some(match hindrance.cause().clone() {
        Hindrance::Objection(objection) => Blocker::Objection(objection),
        Hindrance::Lingering(lingering) => Blocker::Lingering(lingering),
        Hindrance::OverlappingBudgets(names) => Blocker::OverlappingBudgets(names),
        Hindrance::Budget { name, rule, status } => Blocker::Budget { name, rule, status },
        Hindrance::Operator { budget, operator, why } => Blocker::Operator { budget, operator, why },
        _ => return None,
    })
}

/// The hazard, and its sentence.
fn of_hindrance(hindrance: &Hindrance) -> (HazardReason, String) {
    let never_starts = |why: NotStarted| (HazardReason::Pending, format!("its replacement never starts: {why}"));
    match hindrance {
        Hindrance::LastReplica => (HazardReason::Outage, "its workload would be left with no ready replica".to_owned()),
        Hindrance::Pace { workload, floor } => (
            HazardReason::Refused,
            format!("{workload} has no PDB and must keep {floor} replicas available, and some of its others are down"),
        ),
        Hindrance::AsksToStay(annotation) => {
            (HazardReason::Lost, format!("it asks to stay with {annotation}: pass --force to evict it all the same"))
        }
        Hindrance::Unfinished(cause, waited) => {
            let (hazard, sentence) = of_hindrance(cause);
            let lead = match waited {
                None => "it runs to completion, so --wait-for-jobs would let it end; otherwise".to_owned(),
                Some(time) => format!("it has not ended in the {} of --wait-for-jobs, and", span(*time)),
            };
            (hazard, format!("{lead} {sentence}"))
        }
        Hindrance::Surge(why) => (HazardReason::Refused, format!("its Deployment cannot be surged: {why}")),
        Hindrance::Lost(loss) => (HazardReason::Lost, format!("{loss}: pass --force to evict it all the same")),
        Hindrance::Refused(why) => (HazardReason::Pending, NotStarted::Refused(why.clone()).to_string()),
        Hindrance::Unschedulable(why) => never_starts(NotStarted::Unschedulable(why.clone())),
        Hindrance::Preempts(victim) => {
            let victim =
                if victim.name.is_empty() { "a pod that has been moved".to_owned() } else { format!("pod {victim}") };
            (HazardReason::Pending, format!("its replacement has room only if it preempts {victim}"))
        }
        Hindrance::NoNewNode(why, refusals) => (HazardReason::Pending, format!("{}; {refusals}", of_hindrance(why).1)),
        Hindrance::OtherScheduler(name) => never_starts(NotStarted::OtherScheduler(name.clone())),
        Hindrance::Held(hold) => never_starts(NotStarted::Held(hold.clone())),
        Hindrance::EarlierReplicasUnready => never_starts(NotStarted::EarlierReplicasUnready),
        Hindrance::NoReturn(why) => (HazardReason::Pending, format!("it can run only on this node, which {why}")),
        Hindrance::Returns => {
            let cause = "it tolerates the cordon or names its node, and may come back";
            (HazardReason::Returns, format!("{cause}: pass --ignore-returning to evict it only once"))
        }
        Hindrance::EvictedAgain(taint) => (
            HazardReason::Returns,
            format!("its replacement has room only under the taint {taint}, which would evict it again"),
        ),
        blocker => (HazardReason::Blocked, list(as_blocker(blocker))),
    }
}

fn name_of(node: &Option<Text>) -> &str {
    node.as_deref().unwrap_or("(deleted by an earlier run)")
}

/// The sentence leaves the pod out.
fn of_obstacle(obstacle: &Obstacle) -> (HazardReason, String) {
    let refused = match obstacle {
        Obstacle::Pod(_, hindrance) => return of_hindrance(hindrance),
        Obstacle::NodesDown { down, most } => {
            let verb = agree(down.len(), "is", "are");
            let names = Vec::from_iter(down.iter().map(name_of));
            format!("{} {verb} down, and --max-unavailable is {most}", sample(&names, 3))
        }
        Obstacle::ControlPlaneOlder(node) => {
            format!("control-plane node {node} is not upgraded, and no kubelet may be newer")
        }
        Obstacle::ControlPlaneDown(node) => {
            format!("control-plane node {} is down, and etcd may have no member to spare", name_of(node))
        }
        Obstacle::ServerOlder(minor) => {
            format!(
                "the API server has version 1.{minor}, and no kubelet may be newer: upgrade the control plane first"
            )
        }
        Obstacle::NodeNewer(version) => {
            format!("its kubelet has the newer version {version}: to take it back, pass --until rebooted or exited")
        }
        Obstacle::Quorum(loss) => {
            return (HazardReason::Quorum, format!("without it {loss}: add a member, or pass --force"));
        }
        Obstacle::LastBackend { webhook, .. } => {
            return (
                HazardReason::Outage,
                format!("it has the last ready backend of webhook {webhook}, which new pods depend on"),
            );
        }
        Obstacle::RunsRoll => "the roll runs on it, and no pod would carry on: run the roll elsewhere, or as a Job \
                               that has retries left and tolerates the cordon"
            .to_owned(),
        Obstacle::RoomContested => "its pods would compete for room with those that are moving".to_owned(),
        Obstacle::BeingRemoved => "an autoscaler or the cloud is taking it away".to_owned(),
    };
    (HazardReason::Refused, refused)
}

fn of_drain_error(error: &DrainError) -> (HazardReason, Option<&'static str>) {
    match error {
        DrainError::Objections(all) => {
            (HazardReason::Blocked, all.keys().next().map(|&it| Blocker::Objection(it).name()))
        }
        DrainError::KeepsReturning(_) => (HazardReason::Returns, None),
        DrainError::TimedOut(..) | DrainError::Idle(..) => (HazardReason::Timeout, None),
        DrainError::Stalled(waits) => match waits.first() {
            Some(Wait::Retry(..)) => (HazardReason::Blocked, Some("budget")),
            Some(Wait::Stopping { finalizer: Some(_), .. }) => (HazardReason::Blocked, Some("finalizer")),
            Some(Wait::Stopping { .. }) => (HazardReason::Blocked, Some("unreachable")),
            Some(Wait::AnotherReplica(_)) => (HazardReason::Outage, None),
            Some(Wait::Replacements { .. } | Wait::Binding { .. } | Wait::Room(_)) => (HazardReason::Pending, None),
            _ => (HazardReason::Refused, None),
        },
        _ => (HazardReason::Refused, None),
    }
}

/// The hazard, and the name that JSON gives the reason.
pub(in crate::answers) fn reason_of(why: &Skip) -> (HazardReason, &'static str) {
    let (hazard, blocker) = match why {
        Skip::Obstacles(obstacles) => match &obstacles[0] {
            first @ Obstacle::Pod(_, hindrance) => (of_obstacle(first).0, as_blocker(hindrance).map(|it| it.name())),
            first => (of_obstacle(first).0, None),
        },
        Skip::KeepsFilling => (HazardReason::Returns, None),
        Skip::Drain(errors) => errors.first().map_or((HazardReason::Refused, None), of_drain_error),
        Skip::Volumes(_) => (HazardReason::Timeout, None),
        Skip::NeedUnknown(Some((Question::HostTrial, _))) => (HazardReason::Refused, Some("host-pod")),
        Skip::NeedUnknown(_) => (HazardReason::Refused, Some("only-if")),
    };
    (hazard, blocker.unwrap_or(hazard.name()))
}

/// One thing that keeps a node from being done.
#[derive(Clone, Debug)]
pub struct SkipCause {
    pub pod: Option<PodKey>,
    /// It is the same for any pod and node with this cause.
    pub sentence: String,
}

impl SkipCause {
    pub(super) fn plain(sentence: impl Into<String>) -> Self {
        Self { pod: None, sentence: sentence.into() }
    }
}

pub struct CauseGroup<'a> {
    pub nodes: Vec<&'a Text>,
    pub pods: Vec<&'a PodKey>,
    pub message: String,
}

pub fn causes_of(why: &Skip) -> Vec<SkipCause> {
    let of_one = |obstacle: &Obstacle| {
        let pod = if let Obstacle::Pod(pod, _) = obstacle { Some(pod.clone()) } else { None };
        SkipCause { pod, sentence: of_obstacle(obstacle).1 }
    };
    let sentence = match why {
        Skip::Obstacles(obstacles) => return obstacles.iter().map(of_one).collect(),
        Skip::Drain(errors) => {
            format!("its drain fails: {}", Vec::from_iter(errors.iter().map(ToString::to_string)).join("; "))
        }
        Skip::Volumes(names) => format!("it is empty, but still has {}", Wait::Volumes(names.clone())),
        Skip::NeedUnknown(Some((question, exit @ Exit::NotBegun(_)))) => format!("{question} {exit}"),
        Skip::NeedUnknown(Some((question, exit))) => format!("{question} {exit}, which is neither yes (0) nor no (1)"),
        Skip::NeedUnknown(None) => "another run had it when the nodes were asked".to_owned(),
        Skip::KeepsFilling => "pods keep coming to it after its drain".to_owned(),
    };
    vec![SkipCause::plain(sentence)]
}

/// Each cause once, with its nodes. Those that few nodes share come first, as the others tend to follow from them.
pub fn group_by_cause<'a>(nodes: impl Iterator<Item = (&'a Text, &'a [SkipCause])>) -> Vec<CauseGroup<'a>> {
    const NAMED_PODS: usize = 3;
    let mut groups: BTreeMap<&str, (Vec<&Text>, Vec<&PodKey>)> = BTreeMap::new();
    for (node, cause) in nodes.flat_map(|(node, causes)| causes.iter().map(move |cause| (node, cause))) {
        let (nodes, pods) = groups.entry(&cause.sentence).or_default();
        nodes.extend((nodes.last() != Some(&node)).then_some(node));
        pods.extend(&cause.pod);
    }
    let described = groups.into_iter().map(|(sentence, (nodes, pods))| {
        let message = match pods.len() {
            0 => sentence.to_owned(),
            number => format!("{} {}: {sentence}", agree(number, "pod", "each of pods"), sample(&pods, NAMED_PODS)),
        };
        CauseGroup { nodes, pods, message }
    });
    let mut described = Vec::from_iter(described);
    described.sort_by_key(|it| (it.nodes.len(), it.nodes[0]));
    described
}

pub fn describe_skip(why: &Skip) -> String {
    let (node, causes) = (Text::default(), causes_of(why));
    let groups = group_by_cause(std::iter::once((&node, &causes[..])));
    let first = &causes[0].sentence;
    let (leading, others): (Vec<_>, Vec<_>) =
        groups.into_iter().map(|group| group.message).partition(|text| text.ends_with(first));
    [leading, others].concat().join("; ")
}

pub fn describe_hold(hold: &Hold) -> String {
    match hold {
        Hold::MaxUnavailable(1) => "--max-unavailable allows one node at a time".to_owned(),
        Hold::MaxUnavailable(most) => format!("--max-unavailable allows {} at a time", count(*most, "node")),
        Hold::Canary(1) => "--canary lets one node finish before any other starts".to_owned(),
        Hold::Canary(nodes) => format!("--canary lets {nodes} nodes finish before any other starts"),
        Hold::EarlierRun => "the nodes that an earlier run has left in maintenance come first".to_owned(),
        Hold::ControlPlane => "control-plane nodes go one at a time".to_owned(),
        Hold::OneAtATime(name) => format!("{name} allows one node at a time"),
        Hold::Backlog(name) => format!("{name} has many pods waiting to be evicted already"),
        Hold::Group { label, value } if value.is_empty() => format!("the nodes without {label} come first"),
        Hold::Group { label, value } => format!("the nodes with {label}={value} come first"),
        Hold::Unsettled { node, ailment } => match ailment {
            Ailment::PodUnavailable(pod) if pod.name.is_empty() => format!("a moved pod is not ready yet on {node}"),
            Ailment::PodUnavailable(pod) => format!("pod {pod} is not ready yet on {node}"),
            Ailment::PinnedPodMissing(workload) => format!("the pod of {workload} is not back yet on {node}"),
            Ailment::NotReady | Ailment::RefusesPods { .. } | Ailment::BackInUse | Ailment::Relapse(_) => {
                format!("finished node {node} is not Ready")
            }
        },
        Hold::Unbound(pod) => format!("moved pod {pod} has no node yet"),
        Hold::Unrecovered(shortfall) => shortfall.to_string(),
        Hold::Paused(pauses) => format!("the roll is paused {}", list(pauses)),
        Hold::Gate(gate) => gate.to_string(),
        Hold::OwnNode => "the node that the roll runs on comes last".to_owned(),
        Hold::Kured(holder) => format!("kured's lock is held for {holder}"),
        Hold::AfterHook(node) => format!("the --after of node {node} has not ended"),
        Hold::Soak { length, .. } => format!("--soak watches the canaries for {}", span(*length)),
        Hold::Obstacle(Obstacle::Pod(pod, hindrance)) => match hindrance.cause() {
            Hindrance::Budget { name, .. } | Hindrance::Operator { budget: name, .. } => {
                format!("PDB {}/{name} has no more pods to spare", pod.namespace)
            }
            Hindrance::Unschedulable(Diagnosis::Excluded(_, Some(Remedy::MoreNodes))) => {
                "the other nodes have no room for more pods".to_owned()
            }
            Hindrance::Pace { workload, .. } => format!("{workload} has no more replicas to spare"),
            Hindrance::AsksToStay(_) => format!("pod {pod} asks to stay until it has ended"),
            Hindrance::LastReplica => format!("pod {pod} has no other replica to serve in its place"),
            _ => format!("pod {pod} has no other node to go to"),
        },
        Hold::Obstacle(other) => of_obstacle(other).1,
    }
}

//! Why a roll skips a node or waits, as a reason and a sentence.

use super::blocked::Blocker;
use super::verdict::HazardReason;
use crate::Text;
use crate::api::prose::{agree, count, list, sample};
use crate::kube::scheduler::{Diagnosis, Remedy};
use crate::ops::drain::{DrainError, Wait};
use crate::ops::roll::{Hindrance, Hold, Obstacle, Skip};
use crate::sim::NotStarted;

/// What `plan drain` would call it, if it stops the drain itself.
pub(super) fn as_blocker(hindrance: &Hindrance) -> Option<Blocker> {
    Some(match hindrance.clone() {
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
        Hindrance::Surge(why) => (HazardReason::Refused, format!("its Deployment cannot be surged: {why}")),
        Hindrance::Lost(loss) => (HazardReason::Lost, format!("{loss}: let it end, or pass --force")),
        Hindrance::Refused(why) => (HazardReason::Pending, NotStarted::Refused(why.clone()).to_string()),
        Hindrance::Unschedulable(why) => never_starts(NotStarted::Unschedulable(why.clone())),
        Hindrance::OtherScheduler(name) => never_starts(NotStarted::OtherScheduler(name.clone())),
        Hindrance::Held(hold) => never_starts(NotStarted::Held(hold.clone())),
        Hindrance::EarlierReplicasUnready => never_starts(NotStarted::EarlierReplicasUnready),
        Hindrance::NoReturn(why) => (HazardReason::Pending, format!("it can run only on this node, which {why}")),
        Hindrance::Returns => (
            HazardReason::Returns,
            "it tolerates the cordon or names its node, and may come back: pass --ignore-returning to evict it only once"
                .to_owned(),
        ),
        blocker => (HazardReason::Blocked, list(as_blocker(blocker))),
    }
}

fn name_of(node: &Option<Text>) -> &str {
    node.as_deref().unwrap_or("(deleted by an earlier run)")
}

fn of_obstacle(obstacle: &Obstacle) -> (HazardReason, String) {
    match obstacle {
        Obstacle::Pod(pod, hindrance) => {
            let (hazard, sentence) = of_hindrance(hindrance);
            (hazard, format!("pod {pod}: {sentence}"))
        }
        Obstacle::NodesDown { down, most } => {
            let verb = agree(down.len(), "is", "are");
            let names = Vec::from_iter(down.iter().map(name_of));
            (HazardReason::Refused, format!("{} {verb} down, and --max-unavailable is {most}", sample(&names, 3)))
        }
        Obstacle::ControlPlaneOlder(node) => {
            (HazardReason::Refused, format!("control-plane node {node} is not upgraded, and no kubelet may be newer"))
        }
        Obstacle::ControlPlaneDown(node) => {
            let node = name_of(node);
            (HazardReason::Refused, format!("control-plane node {node} is down, and etcd may have no member to spare"))
        }
    }
}

fn of_drain_error(error: &DrainError) -> (HazardReason, Option<&'static str>) {
    match error {
        DrainError::Objections(all) => {
            (HazardReason::Blocked, all.keys().next().map(|&it| Blocker::Objection(it).name()))
        }
        DrainError::KeepsReturning(_) => (HazardReason::Returns, None),
        DrainError::TimedOut(..) => (HazardReason::Timeout, None),
        DrainError::Stalled(waits) => match waits.first() {
            Some(Wait::Retry(..)) => (HazardReason::Blocked, Some("budget")),
            Some(Wait::Stopping { finalizer: Some(_), .. }) => (HazardReason::Blocked, Some("finalizer")),
            Some(Wait::Stopping { .. }) => (HazardReason::Blocked, Some("unreachable")),
            Some(Wait::AnotherReplica(_)) => (HazardReason::Outage, None),
            Some(Wait::Replacements { .. }) => (HazardReason::Pending, None),
            _ => (HazardReason::Refused, None),
        },
        _ => (HazardReason::Refused, None),
    }
}

/// The hazard, and the name that JSON gives the reason.
pub(super) fn reason_of(why: &Skip) -> (HazardReason, &'static str) {
    let (hazard, blocker) = match why {
        Skip::Obstacle(obstacle @ Obstacle::Pod(_, it)) => {
            (of_obstacle(obstacle).0, as_blocker(it).map(|it| it.name()))
        }
        Skip::Obstacle(obstacle) => (of_obstacle(obstacle).0, None),
        Skip::Drain(errors) => errors.first().map_or((HazardReason::Refused, None), of_drain_error),
        Skip::Volumes(_) => (HazardReason::Timeout, None),
    };
    (hazard, blocker.unwrap_or(hazard.name()))
}

pub fn describe_skip(why: &Skip) -> String {
    match why {
        Skip::Obstacle(obstacle) => of_obstacle(obstacle).1,
        Skip::Drain(errors) => {
            format!("its drain fails: {}", Vec::from_iter(errors.iter().map(ToString::to_string)).join("; "))
        }
        Skip::Volumes(names) => format!("it is empty, but still has {}", Wait::Volumes(names.clone())),
    }
}

pub fn describe_hold(hold: &Hold) -> String {
    match hold {
        Hold::MaxUnavailable(1) => "--max-unavailable allows one node at a time".to_owned(),
        Hold::MaxUnavailable(most) => format!("--max-unavailable allows {} at a time", count(*most, "node")),
        Hold::ControlPlane => "control-plane nodes go one at a time".to_owned(),
        Hold::OneAtATime(name) => format!("{name} allows one node at a time"),
        Hold::Group { label, value } if value.is_empty() => format!("the nodes without {label} come first"),
        Hold::Group { label, value } => format!("the nodes with {label}={value} come first"),
        Hold::Starting { pod, node } if pod.name.is_empty() => format!("a moved pod is not ready yet on {node}"),
        Hold::Starting { pod, node } => format!("pod {pod} is not ready yet on {node}"),
        Hold::Obstacle(Obstacle::Pod(pod, hindrance)) => match hindrance {
            Hindrance::Budget { name, .. } | Hindrance::Operator { budget: name, .. } => {
                format!("PDB {}/{name} has no more pods to spare", pod.namespace)
            }
            Hindrance::Unschedulable(Diagnosis::Excluded(_, Some(Remedy::MoreNodes))) => {
                "the other nodes have no room for more pods".to_owned()
            }
            Hindrance::LastReplica => format!("pod {pod} has no other replica to serve in its place"),
            _ => format!("pod {pod} has no other node to go to"),
        },
        Hold::Obstacle(other) => of_obstacle(other).1,
    }
}

//! What a drain waits for, and why it fails.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use crate::api::prose::{count, sample, span};
use crate::ops::drain::{AccessMode, AgentsRefusal, DrainError, MOST_EVICTIONS, Objection, SurgeRefusal, Wait};
use crate::ops::{Leftover, PodKey};

impl Display for DrainError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objections(all) => f.write_str(&objections(all)),
            Self::Eviction { pod, reason } => {
                write!(f, "error when evicting pods/{:?} -n {:?}: {reason}", pod.name, pod.namespace)
            }
            Self::KeepsReturning(pod) => write!(
                f,
                "pod {pod} keeps coming back after {MOST_EVICTIONS} evictions, as it tolerates the cordon or sets \
                 nodeName (use --ignore-returning to leave it)"
            ),
            Self::Uncordoned => f.write_str("the node has been uncordoned meanwhile"),
            Self::Api(failure) => failure.fmt(f),
            Self::TimedOut(limit, waits) => {
                write!(f, "global timeout reached: {}{}", span(*limit), still_waiting(waits))
            }
            Self::Idle(limit, waits) => {
                write!(f, "no progress for {}, its --return-timeout{}", span(*limit), still_waiting(waits))
            }
            Self::Interrupted(waits) => write!(f, "interrupted; run it again to go on{}", still_waiting(waits)),
            Self::Stalled(waits) => write!(f, "it would never end{}", still_waiting(waits)),
            Self::Surge(deployment, failure) => write!(f, "cannot surge {deployment}: {failure}"),
            Self::SurgeUndone(deployment) => {
                write!(f, "something else scaled {deployment} back before its new pod was ready")
            }
            Self::Unsurge(failure) => write!(f, "cannot undo the surge, which running it again will do: {failure}"),
            Self::Agents(refusal) => write!(f, "its DaemonSet pods are not evicted, as {refusal}"),
            Self::Unsafe(hazards) => write!(f, "--safe refuses to go on: {hazards}"),
            Self::NotReady(node) => write!(f, "the replacements for node {node} are not ready"),
        }
    }
}

fn still_waiting(waits: &[Wait]) -> String {
    if waits.is_empty() { String::new() } else { format!("; still waiting for {}", sample(waits, 20)) }
}

/// Unlike kubectl, it names every objection at once.
fn objections(pods_by_objection: &BTreeMap<Objection, Vec<PodKey>>) -> String {
    let sentence = |(objection, pods): (&Objection, &Vec<PodKey>)| {
        let (what, verb) = match objection {
            Objection::DaemonSet => ("DaemonSet-managed Pods", "ignore"),
            Objection::Orphaned => ("Pods whose DaemonSet no longer exists", "override"),
            Objection::LocalStorage => ("Pods with local storage", "override"),
            Objection::NoController => ("Pods that declare no controller", "override"),
        };
        let names: Vec<_> = pods.iter().map(PodKey::to_string).collect();
        format!("cannot delete {what} (use {} to {verb}): {}", objection.flag(), names.join(", "))
    };
    pods_by_objection.iter().map(sentence).collect::<Vec<_>>().join("; ")
}

impl Objection {
    pub fn flag(self) -> &'static str {
        match self {
            Self::DaemonSet => "--ignore-daemonsets",
            Self::LocalStorage => "--delete-emptydir-data",
            Self::Orphaned | Self::NoController => "--force",
        }
    }
}

impl Display for Objection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (fact, effect) = match self {
            Self::DaemonSet => ("a DaemonSet manages it", "leave it running"),
            Self::Orphaned => ("its DaemonSet no longer exists", "delete it permanently"),
            Self::LocalStorage => ("it has an emptyDir volume", "discard that data"),
            Self::NoController => ("no controller would recreate it", "delete it permanently"),
        };
        write!(f, "{fact}: pass {} to {effect}", self.flag())
    }
}

impl Display for AgentsRefusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::VolumesAttached(names) => write!(f, "it still has {}", Wait::Volumes(names.clone())),
            Self::OtherPods(pods) => write!(f, "the taint would also evict {}", sample(pods, 20)),
            Self::BreaksBudget(name) => write!(f, "that would break PDB {name}"),
            Self::StaleBudget(name) => write!(f, "PDB {name} has no current status"),
            Self::TaintRemoved => f.write_str("somebody has taken the taint off"),
            Self::BudgetsUnread => f.write_str("poddisruptionbudgets could not be read"),
        }
    }
}

impl Display for Wait {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Server(failure) => failure.fmt(f),
            Self::Answer(pod) => write!(f, "{pod}: the API server's answer"),
            Self::Retry(pod, reason) => write!(f, "{pod}: {reason}"),
            Self::AnotherReplica(pod) => write!(f, "{pod}: another replica to be ready"),
            Self::Stopping { pod, finalizer: None } => write!(f, "{pod}: stopping"),
            Self::Stopping { pod, finalizer: Some(name) } => write!(f, "{pod}: stopping, with finalizer {name}"),
            Self::Binding { namespace, kind, name } => write!(f, "{kind} {namespace}/{name}: a node for its new pod"),
            Self::Room(pod) => write!(f, "{pod}: room on another node"),
            Self::SurgeForOtherNode(deployment) => write!(f, "{deployment}: its surge for another node"),
            Self::Replacements { namespace, kind, name, ready, wanted } => {
                write!(f, "{kind} {namespace}/{name}: {ready} of {wanted} ready")
            }
            Self::Lock(rival) => rival.fmt(f),
            Self::Volumes(names) => write!(f, "{} to detach ({})", count(names.len(), "volume"), sample(names, 3)),
        }
    }
}

impl Display for SurgeRefusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Recreate => f.write_str("its strategy is Recreate, so two copies may be unsafe"),
            Self::Claim(name, mode) => {
                let mode = match mode {
                    AccessMode::ReadWriteOnce => "ReadWriteOnce",
                    AccessMode::ReadWriteOncePod => "ReadWriteOncePod",
                };
                write!(f, "its claim {name} is {mode}, so two copies may be unsafe")
            }
            Self::UnknownClaim(name) => {
                write!(f, "its claim {name} cannot be read, and may be ReadWriteOnce, so two copies may be unsafe")
            }
            Self::Useless(name, rule) => {
                write!(f, "PDB {name} ({rule}) would allow nothing with one more replica either")
            }
            Self::MidRollout => f.write_str("its rollout is not finished"),
            Self::Autoscaled(autoscaler) => write!(
                f,
                "the autoscaler {} (a {}) would undo it; --no-downtime raises its bounds too",
                autoscaler.name, autoscaler.kind
            ),
            Self::Pinned(name) => write!(f, "KEDA holds it at a fixed count, through ScaledObject {name}"),
            Self::SeveralAutoscalers => f.write_str("it has more than one autoscaler"),
            Self::UnknownScaledObject => f.write_str("its ScaledObject cannot be read, and KEDA would undo it"),
            Self::UnknownAutoscalers => f.write_str("RBAC hides whether an autoscaler would undo it"),
        }
    }
}

impl Display for Leftover {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::TakenBack { deployment, replicas } => {
                let replicas = count(*replicas as usize, "replica");
                write!(f, "{deployment} is back at {replicas}, after an earlier drain's surge")
            }
            Self::Kept { deployment, replicas, budget } => {
                write!(
                    f,
                    "Warning: {deployment} keeps the {replicas} replicas of a surge, as PDB {budget} needs them now"
                )
            }
            Self::NotUndone { node, failure } => {
                write!(f, "Warning: cannot undo a surge that a drain may have left for node {node}: {failure}")
            }
        }
    }
}

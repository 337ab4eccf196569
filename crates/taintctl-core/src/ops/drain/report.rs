//! What a drain tells: its progress, what it waits for, and why it fails.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::filter::Objection;
use crate::Text;
use crate::api::Pod;
use crate::ops::cordon::Cordoned;
use crate::ops::failure::Failure;
use crate::ops::keys::{ObjectKey, PodKey};
use crate::ops::lock::Rival;
use crate::ops::surge::Leftover;

#[derive(Debug)]
pub enum Report {
    Cordoned(Cordoned),
    /// DaemonSet pods that stay.
    Ignoring(Vec<Pod>),
    /// Pods that go although no controller will recreate them.
    Unmanaged(Vec<PodKey>),
    /// Once for each pod, before the first request for it.
    Evicting(PodKey),
    Retrying {
        pod: PodKey,
        reason: String,
    },
    /// Its workload has no available replica to spare, so it waits for another.
    Pacing(PodKey),
    Gone(PodKey),
    NoLongerAwaited(PodKey),
    /// With `--ignore-returning`.
    CameBack {
        pod: PodKey,
        node: Text,
    },
    Surged {
        deployment: ObjectKey,
        replicas: u32,
        node: Text,
    },
    Leftover(Leftover),
    /// Its owner has made no new pod, so `--wait-ready` gives up on it.
    NotReplaced(Wait),
    AgentsTainted {
        node: Text,
    },
    ConditionsNotWritten {
        node: Text,
        failure: Failure,
    },
    /// With no errors, the node is drained.
    NodeEnded {
        node: Text,
        took: Duration,
        errors: Vec<DrainError>,
    },
    /// The nodes that have not begun are left as they are, cordoned.
    Stopped(DrainError),
    /// Only in a forecast: the pod needs a flag.
    Objected {
        pod: PodKey,
        objections: Vec<Objection>,
    },
    /// Only in a forecast: the drain would wait for the pod forever.
    Stuck(PodKey),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DrainError {
    Objections(BTreeMap<Objection, Vec<PodKey>>),
    Eviction {
        pod: PodKey,
        reason: String,
    },
    KeepsReturning(PodKey),
    Uncordoned,
    Api(Failure),
    TimedOut(Duration, Vec<Wait>),
    /// No pod has left for this long.
    Idle(Duration, Vec<Wait>),
    Interrupted(Vec<Wait>),
    /// Nothing is left that could let it end.
    Stalled(Vec<Wait>),
    Surge(ObjectKey, Failure),
    SurgeUndone(ObjectKey),
    Unsurge(Failure),
    Agents(AgentsRefusal),
    Unsafe(String),
    NotReady(Text),
}

impl From<Failure> for DrainError {
    fn from(failure: Failure) -> Self {
        Self::Api(failure)
    }
}

/// Why `--evict-daemonsets` does not evict them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AgentsRefusal {
    VolumesAttached(Vec<Text>),
    OtherPods(Vec<PodKey>),
    BreaksBudget(String),
    StaleBudget(String),
    BudgetsUnread,
    TaintRemoved,
}

/// One thing that a node's drain is waiting for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    Server(Failure),
    Answer(PodKey),
    Retry(PodKey, String),
    AnotherReplica(PodKey),
    Stopping {
        pod: PodKey,
        finalizer: Option<Text>,
    },
    SurgeForOtherNode(ObjectKey),
    Replacements {
        namespace: Text,
        kind: Text,
        name: Text,
        ready: usize,
        wanted: usize,
    },
    /// A node for a replacement of this workload.
    Binding {
        namespace: Text,
        kind: Text,
        name: Text,
    },
    /// Room for the replacement of a pod that has not been evicted.
    Room(PodKey),
    Volumes(Vec<Text>),
    Lock(Rival),
}

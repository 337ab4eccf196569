//! The one value that the text, the JSON, the report and `--safe` all go by.

use std::fmt;
use std::time::Duration;

use crate::api::ObjectRef;
use crate::api::prose::{agree, count, list, sample, span};
use crate::kube::autoscaler::PoolName;
use crate::kube::operators::Lifter;
use crate::ops::Confirmation;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HazardReason {
    Quorum,
    Outage,
    Lost,
    Budget,
    Pending,
    Returns,
    Blocked,
    Refused,
    Timeout,
    Unknown,
}

impl HazardReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Quorum => "quorum",
            Self::Outage => "outage",
            Self::Lost => "lost",
            Self::Budget => "budget",
            Self::Pending => "pending",
            Self::Returns => "returns",
            Self::Blocked => "blocked",
            Self::Refused => "refused",
            Self::Timeout => "timeout",
            Self::Unknown => "unknown",
        }
    }
}

/// The object that a hazard is about. The name is empty where it is about a whole kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub namespace: String,
    pub name: String,
    pub kind: String,
}

impl From<ObjectRef<'_>> for Subject {
    fn from(ObjectRef { namespace, name, kind }: ObjectRef<'_>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), kind: kind.into() }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ObjectRef { namespace: &self.namespace, name: &self.name, kind: &self.kind }.fmt(f)
    }
}

/// There is at most one for each reason and subject.
#[derive(Debug)]
pub struct Hazard {
    pub reason: HazardReason,
    pub subject: Subject,
    /// How many pods it stands for, where it is about pods. Otherwise 1.
    pub count: usize,
    pub message: String,
    /// Whether a roll avoids it, by skipping a node.
    pub is_avoided: bool,
    /// Whether it keeps a roll from beginning, even without `--safe`.
    pub refuses_roll: bool,
    /// Whether it comes about only in some of the orders that Kubernetes may take.
    pub is_by_chance: bool,
}

/// An action of somebody else's that the plan counts on.
#[derive(Clone, Debug)]
pub enum Reliance {
    Autoscaler {
        pool: PoolName,
        workloads: Vec<Subject>,
    },
    Operator {
        operator: Lifter,
        pods: Vec<Subject>,
    },
    Scheduler {
        name: String,
        workloads: Vec<Subject>,
    },
    Webhook {
        name: String,
        namespaces: Vec<String>,
    },
    /// A controller of a kind that is not known.
    Owner {
        kind: String,
        workloads: Vec<Subject>,
    },
    /// A webhook that new pods depend on, and whose Service was not read.
    Backend {
        webhook: String,
        service: String,
    },
    Gate(String),
    /// By its flag.
    Hook(&'static str),
    Jobs {
        pods: Vec<Subject>,
        limit: Duration,
    },
}

impl Reliance {
    pub fn what(&self) -> &'static str {
        match self {
            Self::Autoscaler { .. } => "autoscaler",
            Self::Scheduler { .. } => "scheduler",
            Self::Operator { .. } | Self::Owner { .. } => "operator",
            Self::Webhook { .. } | Self::Backend { .. } => "webhook",
            Self::Gate(_) => "gate",
            Self::Hook(_) => "hook",
            Self::Jobs { .. } => "job",
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Autoscaler { pool, .. } => &pool.name,
            Self::Operator { operator, .. } => &operator.name,
            Self::Owner { kind, .. } => kind,
            Self::Gate(name) => name,
            Self::Hook(flag) => flag,
            Self::Jobs { .. } => "--wait-for-jobs",
            Self::Scheduler { name, .. } | Self::Webhook { name, .. } | Self::Backend { webhook: name, .. } => name,
        }
    }
}

/// Reads on from "Safe if".
impl fmt::Display for Reliance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Autoscaler { pool, workloads } => {
                write!(f, "{} grows {pool} for {}", pool.autoscaler(), sample(workloads, 3))
            }
            Self::Operator { operator, pods } => write!(f, "{} {} {}", operator.name, operator.action, sample(pods, 3)),
            Self::Webhook { name, namespaces } => {
                write!(f, "webhook {name} admits the evictions in {}", sample(namespaces, 3))
            }
            Self::Gate(name) => write!(f, "{name} opens"),
            Self::Hook(flag) => write!(f, "{flag} succeeds"),
            Self::Jobs { pods, limit } => {
                write!(f, "{} {} within {}", sample(pods, 3), agree(pods.len(), "ends", "end"), span(*limit))
            }
            Self::Owner { workloads, .. } => write!(f, "the controller of {} makes new pods", sample(workloads, 3)),
            Self::Backend { webhook, service } => {
                write!(f, "webhook {webhook} keeps a backend behind its Service {service}, which was not read")
            }
            Self::Scheduler { name, workloads } => {
                let workloads = sample(workloads, 3);
                write!(f, "scheduler {name} places the new pods of {workloads} as the default one would")
            }
        }
    }
}

/// What `--safe` lets pass, and a person should still hear first. Each with how many there are, or which.
#[derive(Debug)]
pub enum Concern {
    ForcedLosses(usize),
    DaemonSetsShutOut(usize),
    Stranded(usize),
    FewerReplicas(Vec<Subject>),
    DownForATime(Vec<Subject>),
    MajorityLost(Vec<Subject>),
    Unpaced(Vec<String>),
    DataLeftBehind(Vec<Subject>),
    NodesNotReplaced(usize),
    NewPodsPending(usize),
    Returning(usize),
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (who, fate) = match self {
            Self::ForcedLosses(number) => (count(*number, "running pod"), "would be lost permanently under --force"),
            Self::DaemonSetsShutOut(number) => (count(*number, "DaemonSet"), "would be shut out of some nodes"),
            Self::Stranded(number) => (count(*number, "workload"), "could start no new pod"),
            Self::FewerReplicas(workloads) => (sample(workloads, 3), "would be left with fewer ready replicas"),
            Self::DownForATime(workloads) => (sample(workloads, 3), "would have no ready replica for a time"),
            Self::MajorityLost(sets) => (sample(sets, 3), "would be without a majority of ready replicas"),
            Self::Unpaced(workloads) => (sample(workloads, 3), "would lose several pinned replicas at once"),
            Self::DataLeftBehind(workloads) => (sample(workloads, 3), "would leave data behind in a hostPath"),
            Self::NodesNotReplaced(number) => (count(*number, "drifted node"), "would not be replaced"),
            Self::NewPodsPending(number) => (count(*number, "new pod"), "would not start"),
            Self::Returning(number) => (count(*number, "replacement"), "may come back and stay"),
        };
        write!(f, "{who} {fate}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    NotSafe,
    /// Its only hazards are `unknown`.
    NotKnown,
    TakeCare,
    SafeIf,
    Safe,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// Worst first.
    pub hazards: Vec<Hazard>,
    pub relies_on: Vec<Reliance>,
    pub concerns: Vec<Concern>,
    /// How many nodes a roll leaves undone.
    pub(super) skipped: usize,
}

impl Verdict {
    pub fn is_safe(&self) -> bool {
        self.hazards.is_empty()
    }

    /// Whether `--confirm` asks.
    pub fn needs_a_look(&self) -> bool {
        !self.is_safe() || !self.concerns.is_empty()
    }

    pub fn has(&self, reason: HazardReason) -> bool {
        self.hazards.iter().any(|hazard| hazard.reason == reason)
    }

    pub fn level(&self) -> Level {
        match self.hazards.first() {
            Some(worst) if worst.reason == HazardReason::Unknown => Level::NotKnown,
            Some(_) => Level::NotSafe,
            None if !self.concerns.is_empty() => Level::TakeCare,
            None if !self.relies_on.is_empty() => Level::SafeIf,
            None => Level::Safe,
        }
    }

    /// What `--safe` makes of it, when it judges the rest of a change again.
    pub fn confirmation(&self) -> Confirmation {
        if self.is_safe() { Confirmation::Safe } else { Confirmation::Unsafe(self.hazards_in_short()) }
    }

    /// The hazards in one sentence, worst first, without its full stop.
    pub fn hazards_in_short(&self) -> String {
        let harms = Vec::from_iter(self.hazards.iter().filter(|hazard| !hazard.is_avoided));
        let skips = (self.skipped > 0).then(|| match harms.is_empty() {
            true => format!("{} would be skipped, which is the only trouble", count(self.skipped, "node")),
            false => format!("{} would be skipped", count(self.skipped, "node")),
        });
        list(harms.chunk_by(|a, b| a.reason == b.reason).map(in_short).chain(skips))
    }
}

/// `hazards` have one reason.
fn in_short(hazards: &[&Hazard]) -> String {
    let first = &hazards[0];
    let number = hazards.iter().map(|hazard| hazard.count).sum();
    let who = |noun| if number == 1 { first.subject.to_string() } else { count(number, noun) };
    match first.reason {
        HazardReason::Quorum => first.message.clone(),
        HazardReason::Pending if hazards.iter().all(|it| it.is_by_chance) => {
            format!("{} may not fit", count(number, "new pod"))
        }
        HazardReason::Outage => format!("{} would have no ready replica", who("workload")),
        HazardReason::Lost => format!("{} would be lost permanently", count(number, "running pod")),
        HazardReason::Budget => format!("{} would be broken", count(number, "PodDisruptionBudget")),
        HazardReason::Pending => format!("{} would not start", count(number, "new pod")),
        HazardReason::Returns => format!("{} may be evicted again", count(number, "replacement")),
        HazardReason::Blocked => format!("{} would block the drain", count(number, "pod")),
        HazardReason::Refused => format!("the command would stop at {}", who("object")),
        HazardReason::Timeout => format!("time would run out for {}", who("node")),
        HazardReason::Unknown => sample(hazards.iter().map(|hazard| &hazard.message), 5),
    }
}

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ClaimSource, PodResources};
use crate::Text;
use crate::api::intern::Shared;
use crate::api::labels::Selector;
use crate::api::node_choice::NodeChoice;
use crate::api::pod_security::SecurityBreaches;
use crate::api::toleration::Tolerations;

/// What the replicas of a workload have in common. Anything that differs between them is on the `Pod`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSpec {
    pub tolerations: Shared<Tolerations>,
    pub choice: Shared<NodeChoice>,
    pub resources: Shared<PodResources>,
    pub topology: Topology,
    /// A template's `nodeName`. A pod's is its binding, and is not here.
    pub node_name: Option<Text>,
    pub runtime_class: Option<Text>,
    pub host_network: bool,
    pub host_ports: Box<[HostPort]>,
    pub has_empty_dir: bool,
    /// Whether it writes to a `hostPath` folder that is not one of the system's.
    pub keeps_data_on_host: bool,
    pub local_images: Box<[LocalImage]>,
    /// The CSI drivers of its inline volumes.
    pub inline_drivers: Box<[Text]>,
    pub resource_claims: Box<[ClaimSource]>,
    pub priority_class: Option<Text>,
    pub priority: i32,
    pub never_preempts: bool,
    /// `None` is the default, whether or not it is written out.
    pub grace_seconds: Option<u32>,
    /// The longest `initialDelaySeconds` of a startup or readiness probe.
    pub probe_delay_seconds: u32,
    /// Without a startup or readiness probe, a pod is ready as soon as its containers run.
    pub has_probe: bool,
    /// The longest sleep in a `preStop` hook.
    pub pre_stop_seconds: u32,
    /// Whether it has `activeDeadlineSeconds`.
    pub has_deadline: bool,
    /// Whether its `restartPolicy` lets it end.
    pub runs_to_completion: bool,
    /// What keeps it out of namespaces that enforce a Pod Security level.
    pub security: SecurityBreaches,
    pub unmodelled: Box<[Unmodelled]>,
}

impl PodSpec {
    pub const DEFAULT_GRACE_SECONDS: u32 = 30;

    pub(crate) fn other_scheduler(&self) -> Option<&Text> {
        self.unmodelled.iter().find_map(|it| if let Unmodelled::Scheduler(name) = it { Some(name) } else { None })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostPort {
    pub port: i32,
    pub protocol: Text,
    /// `None` is every address.
    pub address: Option<Text>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

/// An image from a registry that may run in the cluster itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LocalImage {
    /// `HOST` or `HOST:PORT`.
    pub registry: Text,
    pub is_always_pulled: bool,
}

/// The rules about where a pod may be in relation to other pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Topology {
    pub affinity: Box<[PodTerm]>,
    pub anti_affinity: Box<[PodTerm]>,
    pub spread: Box<[Spread]>,
    pub preferences: Box<[PodPreference]>,
    /// The constraints with `ScheduleAnyway`.
    pub soft_spread: Box<[Spread]>,
    /// Whether any affinity term, a preferred one too, reaches beyond the pod's namespace.
    pub crosses_namespaces: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodPreference {
    /// Negative for anti-affinity.
    pub weight: i32,
    pub term: PodTerm,
}

/// A pod affinity or anti-affinity term.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodTerm {
    /// `None` matches no pod.
    pub selector: Option<Selector>,
    pub namespaces: Box<[Text]>,
    pub namespace_selector: Option<Selector>,
    pub match_keys: Box<[Text]>,
    pub mismatch_keys: Box<[Text]>,
    pub key: Text,
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub selector: Option<Selector>,
    pub match_keys: Box<[Text]>,
    pub key: Text,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

/// Something that bears on placement and that taintctl cannot evaluate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unmodelled {
    Scheduler(Text),
    SchedulingGates,
    Gang,
    EphemeralVolume,
    InlineDisk,
    EvictionResponders,
}

impl fmt::Display for Unmodelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scheduler(name) => {
                write!(f, "scheduler {name} is not modelled; the default one's rules are used for")
            }
            Self::SchedulingGates => f.write_str("schedulingGates are taken as lifted for"),
            Self::Gang => f.write_str("gang scheduling is not modelled, so pods are placed one by one for"),
            Self::EphemeralVolume => f.write_str("ephemeral volumes are taken to be possible on any node for"),
            Self::InlineDisk => f.write_str("conflicts between inline disk volumes are not modelled for"),
            Self::EvictionResponders => f.write_str("the eviction API does not ask the evictionResponders of"),
        }
    }
}

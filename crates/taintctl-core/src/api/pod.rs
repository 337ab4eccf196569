use std::sync::Arc;
use std::time::Duration;

use super::Allocation;
use super::surge_marks::DeletionCost;
use super::{Kind, Meta, Owner, PodSpec, Uid};
use crate::Text;
use crate::api::evidence::PodTrouble;
use crate::api::intern::Shared;
use crate::api::labels::Labels;
use crate::api::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    Pending,
    #[default]
    Running,
    /// `Succeeded` or `Failed`.
    Finished,
}

/// An annotation that asks an autoscaler to leave a pod where it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeepMark {
    DoNotDisrupt,
    DoNotEvict,
    NotSafeToEvict,
}

impl KeepMark {
    pub(crate) fn annotation(self) -> &'static str {
        match self {
            Self::DoNotDisrupt => "karpenter.sh/do-not-disrupt",
            Self::DoNotEvict => "karpenter.sh/do-not-evict",
            Self::NotSafeToEvict => "cluster-autoscaler.kubernetes.io/safe-to-evict=false",
        }
    }
}

pub type ContainersHash = std::num::NonZeroU32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub meta: Meta,
    /// `None` for a pod that no API server has stored yet.
    pub uid: Option<Uid>,
    pub labels: Shared<Labels>,
    pub owner: Option<Shared<Owner>>,
    pub spec: Shared<PodSpec>,
    /// The node that it is bound to.
    pub node: Option<Shared<Text>>,
    /// When it was bound, or else created. The epoch where the input does not say.
    pub arrived: Time,
    pub phase: Phase,
    pub ready: bool,
    /// When it last became ready, by its node's clock. The epoch where the input does not say.
    pub ready_since: Time,
    pub has_restarted: bool,
    /// For a DaemonSet's or a static pod, a hash of its containers' IDs, which a reboot changes. `None` if it reports none.
    pub containers: Option<ContainersHash>,
    /// From being bound to last becoming ready, if its conditions show that and it is under 18 hours.
    pub seconds_to_ready: Option<u16>,
    /// The same until its last container began to run, which a kubelet's restart does not change.
    pub seconds_to_run: Option<u16>,
    /// Whether it only mirrors a kubelet's static pod.
    pub mirror: bool,
    /// Whether a taint eviction controller other than taintctl's has set its `DisruptionTarget` condition.
    pub is_marked_by_other_evictor: bool,
    pub keep_mark: Option<KeepMark>,
    pub extras: Option<Box<PodExtras>>,
}

/// What few pods have, kept apart so that the others stay small.
#[derive(Clone, Debug, PartialEq)]
pub struct PodExtras {
    pub claims: Vec<Text>,
    /// Those of its resource claims. A cluster fills them in from the claims that are reserved for it.
    pub allocations: Vec<Arc<Allocation>>,
    pub finalizers: Vec<Text>,
    /// `deletionTimestamp`: when its grace period ends.
    pub deleted: Option<Time>,
    /// The node that a DaemonSet made it for, while it is not bound.
    pub target: Option<Text>,
    /// By its `managedFields`, the latest that its tolerations can have changed after its creation.
    pub tolerations_changed: Option<Time>,
    pub deletion_cost: Option<Box<DeletionCost>>,
    /// How often the pod's index has failed before, in a Job with `backoffLimitPerIndex`.
    pub index_failures: u32,
    /// The reason for which its kubelet has failed it without starting it.
    pub refusal: Option<Text>,
    pub trouble: Option<Box<PodTrouble>>,
    /// Whether it is a Ray head whose state outlives it.
    pub is_fault_tolerant: bool,
}

impl PodExtras {
    pub const NONE: Self = Self {
        claims: Vec::new(),
        allocations: Vec::new(),
        finalizers: Vec::new(),
        deleted: None,
        target: None,
        tolerations_changed: None,
        deletion_cost: None,
        index_failures: 0,
        refusal: None,
        trouble: None,
        is_fault_tolerant: false,
    };
}

impl Pod {
    pub fn extras(&self) -> &PodExtras {
        static NONE: PodExtras = PodExtras::NONE;
        self.extras.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn extras_mut(&mut self) -> &mut PodExtras {
        self.extras.get_or_insert_with(|| Box::new(PodExtras::NONE))
    }

    pub fn node_name(&self) -> Option<&str> {
        self.node.as_deref().map(Text::as_str)
    }

    /// The one node that a DaemonSet's pod, or a kubelet's, is for.
    pub fn own_node(&self) -> Option<&str> {
        self.node_name().filter(|_| self.is_daemon() || self.mirror).or(self.extras().target.as_deref())
    }

    /// The node that it is on, or was made for.
    pub fn destination(&self) -> Option<&str> {
        self.node_name().or(self.extras().target.as_deref())
    }

    /// From when on it has surely been on its node with the tolerations that it has now. API times are rounded down.
    pub fn settled(&self) -> Time {
        self.extras().tolerations_changed.map_or(self.arrived, |changed| changed.max(self.arrived))
            + Duration::from_secs(1)
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.extras().deleted.is_some()
    }

    /// The Job controller takes its own finalizer off by itself.
    pub(crate) fn blocking_finalizer(&self) -> Option<&Text> {
        self.extras().finalizers.iter().find(|name| *name != "batch.kubernetes.io/job-tracking")
    }

    /// A terminating pod does, until it is gone.
    pub(crate) fn takes_room(&self) -> bool {
        self.phase != Phase::Finished
    }

    /// A placeholder, or other work that is there only while nothing else wants the room.
    pub fn is_expendable(&self) -> bool {
        self.spec.priority < 0
    }

    /// Neither finished nor on its way out.
    pub fn is_active(&self) -> bool {
        self.phase != Phase::Finished && !self.is_terminating()
    }

    /// Whether it counts for its budgets and its workload's ready replicas.
    pub fn is_healthy(&self) -> bool {
        self.ready && self.is_active()
    }

    /// Whether it has been ready for its workload's `minReadySeconds`.
    pub(crate) fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        self.is_healthy() && now.since(self.ready_since) >= min_ready
    }

    pub(crate) fn runs_to_completion(&self) -> bool {
        self.spec.runs_to_completion || self.owner_kind() == Some(Kind::Job)
    }

    /// Whether other pods of its owner serve in its place. A Job's pod may finish without ever being ready.
    pub(crate) fn is_replica(&self) -> bool {
        self.owner.is_some() && !self.mirror && !self.is_daemon() && self.owner_kind() != Some(Kind::Job)
    }

    pub(crate) fn owner_kind(&self) -> Option<Kind> {
        self.owner.as_ref()?.kind
    }

    /// The name of a Deployment's ReplicaSet gives the Deployment away.
    pub(crate) fn deployment_name(&self) -> Option<&str> {
        let owner = self.owner.as_ref().filter(|owner| owner.kind == Some(Kind::ReplicaSet))?;
        owner.name.strip_suffix(self.labels.get("pod-template-hash")?)?.strip_suffix('-')
    }

    /// Its place in a StatefulSet.
    pub(crate) fn ordinal(&self) -> u32 {
        self.meta.name.rsplit('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    pub fn is_daemon(&self) -> bool {
        self.owner_kind().is_some_and(Kind::is_daemon_set)
    }

    pub(crate) fn is_stateful(&self) -> bool {
        self.owner_kind().is_some_and(Kind::is_stateful_set)
    }
}

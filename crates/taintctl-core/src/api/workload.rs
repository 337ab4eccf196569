use std::time::Duration;

use super::surge_marks::SurgeMark;
use super::{Amount, JobPolicy, Kind, Meta, Mutations, ObjectRef, Owner, PodSpec, Rebooter, Uid};
use crate::Text;
use crate::api::intern::Shared;
use crate::api::labels::Labels;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub labels: Shared<Labels>,
    pub spec: Shared<PodSpec>,
    pub claims: Box<[Text]>,
    /// A hash of the containers' images, since most rollouts change nothing else.
    pub images: u64,
}

/// How a changed template replaces the running pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// Not until someone deletes them.
    Never,
    AllAtOnce,
    /// This many at a time. With none, each new pod is ready before an old one goes.
    Rolling {
        unavailable: Amount,
        /// How many more pods than replicas there may be meanwhile.
        surge: Amount,
        from_ordinal: u32,
    },
}

/// How a controller replaces a pod that is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replacing {
    /// As soon as the deletion begins.
    #[default]
    AtOnce,
    OnceGone,
    /// Once it is gone and every replica with a lower ordinal is ready.
    InOrder,
}

/// Anything with a pod template.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub kind: Kind,
    pub meta: Meta,
    pub uid: Option<Uid>,
    /// A Deployment's `resourceVersion`. No other kind is written to.
    pub version: Box<str>,
    pub owner: Option<Shared<Owner>>,
    pub template: Template,
    /// `replicas`, or a Job's `parallelism`.
    pub replicas: Option<u32>,
    pub replacing: Replacing,
    /// `None` for any other kind.
    pub job: Option<Box<JobPolicy>>,
    /// The names of a StatefulSet's `volumeClaimTemplates`.
    pub claim_templates: Box<[Text]>,
    pub rollout: Rollout,
    pub min_ready_seconds: u32,
    /// Whether a Deployment's status shows pods of another template, or another number than it asks for.
    pub is_mid_rollout: bool,
    /// Whether all its pods are known to be of its present template.
    pub is_rolled_out: bool,
    pub mutations: Option<Box<Mutations>>,
    /// Whether a manifest that was laid over it has taken a toleration away.
    pub has_lost_tolerations: bool,
    pub has_status: bool,
    /// Whether its status shows fewer ready pods than it wants.
    pub lacks_ready_pods: bool,
    /// Whether its status shows fewer pods than it wants.
    pub lacks_pods: bool,
    /// What its `ReplicaFailure` condition says, or `Progressing` once that is False.
    pub failure: Option<Box<str>>,
    /// Whether a Deployment's status is out of date, or shows more pods than it asks for.
    pub is_scaling_down: bool,
    /// Set while a drain has added a replica and not taken it back.
    pub surge: Option<Box<SurgeMark>>,
    /// Whether it makes no more pods: a finished Job, or anything that is being deleted.
    pub is_over: bool,
    /// Whether it lacks what the API server requires, as a Kustomize patch does.
    pub is_fragment: bool,
    pub rebooter: Option<Box<Rebooter>>,
}

impl Workload {
    pub fn new(kind: Kind, meta: Meta, template: Template) -> Self {
        Self {
            kind,
            meta,
            template,
            uid: None,
            version: Box::default(),
            owner: None,
            replicas: None,
            replacing: Replacing::default(),
            job: None,
            claim_templates: Box::default(),
            rollout: Rollout::Never,
            min_ready_seconds: 0,
            is_mid_rollout: false,
            is_rolled_out: false,
            mutations: None,
            has_lost_tolerations: false,
            lacks_pods: false,
            has_status: false,
            lacks_ready_pods: false,
            failure: None,
            is_scaling_down: false,
            surge: None,
            is_over: false,
            is_fragment: false,
            rebooter: None,
        }
    }

    pub fn as_ref(&self) -> ObjectRef<'_> {
        self.meta.as_ref(self.kind)
    }

    pub fn is_daemon(&self) -> bool {
        self.kind.is_daemon_set()
    }

    /// An old ReplicaSet without its Deployment is history, like a finished Job.
    pub(crate) fn is_history(&self) -> bool {
        self.is_over || (self.owner.is_some() && self.replicas == Some(0))
    }

    /// The claims that a StatefulSet makes for the pod with this ordinal.
    pub(crate) fn claims_of(&self, ordinal: u32) -> impl Iterator<Item = Text> {
        self.claim_templates.iter().map(move |template| format!("{template}-{}-{ordinal}", self.meta.name).into())
    }

    /// The count before a surge that still stands. One that somebody else has set since is theirs.
    pub(crate) fn surged_from(&self) -> Option<u32> {
        self.surge.as_ref()?.from.filter(|from| from.checked_add(1) == Some(self.scale()))
    }

    /// The lowest ordinal that gets a StatefulSet's present template.
    pub(crate) fn partition(&self) -> u32 {
        match self.rollout {
            Rollout::Rolling { from_ordinal, .. } if self.kind.is_stateful_set() => from_ordinal,
            _ => 0,
        }
    }

    pub(crate) fn min_ready(&self) -> Duration {
        Duration::from_secs(self.min_ready_seconds.into())
    }

    pub fn scale(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }
}

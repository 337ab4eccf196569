use taintctl_core::model::{Kind, Remarks, Replacing, Template, Workload};

use super::spec::claims;
use super::{Converter, Result, condition, holds};
use crate::wire::{self, Int, Loose};

const DEFAULT_BACKOFF_LIMIT: u32 = 6;

impl Converter<'_> {
    pub(super) fn workload(&self, kind: Kind, wire: &wire::Workload<'_>) -> Result<Workload> {
        let (metadata, spec) = (&wire.metadata, &wire.spec);
        let job = spec.job_template.as_deref().filter(|_| kind == Kind::CronJob);
        let written = job.map_or(&spec.template, |job| &job.spec.template);
        let pod = &written.spec;
        let template = Template {
            labels: self.shared_labels(&written.metadata.labels)?,
            spec: self.interner.specs.share(self.spec(pod, self.choice(pod)?, self.demand(pod)?)?),
            claims: claims(pod).into(),
        };
        let owner = self.controller(metadata);
        // Findings go on the Deployment, and a cluster has several ReplicaSets for each.
        let is_revision = kind == Kind::ReplicaSet && owner.is_some();
        let remarks = if is_revision { Remarks::NONE } else { self.remarks(&written.metadata, pod) };
        let remarks = Remarks { alpha: remarks.alpha.or_else(|| self.alpha_tolerations(metadata)), ..remarks };

        let is_job = kind == Kind::Job;
        let is_finished = is_job && ["Complete", "Failed"].iter().any(|end| holds(&wire.status.conditions, end));
        let lacks_selector = &*wire.api_version == "apps/v1" && spec.selector.is_none();
        Ok(Workload {
            owner,
            replicas: if is_job { spec.parallelism } else { spec.replicas }.map(Int::count),
            replacing: replacing(kind, spec),
            failures_left: is_job.then(|| failures_left(wire)).flatten(),
            claim_templates: spec.claim_templates.iter().map(|claim| (*claim.metadata.name).into()).collect(),
            rolls_out: matches!(kind, Kind::Deployment | Kind::DaemonSet | Kind::StatefulSet)
                && !spec.paused
                && &*spec.update_strategy.kind != "OnDelete",
            is_over: is_finished || self.time(&metadata.deleted)?.is_some(),
            is_fragment: lacks_selector || pod.containers.iter().all(|container| container.image == Loose::Null),
            ..Workload::new(kind, self.meta(kind, metadata, remarks), template)
        })
    }
}

fn replacing(kind: Kind, spec: &wire::WorkloadSpec<'_>) -> Replacing {
    match kind {
        Kind::StatefulSet if &*spec.pod_management != "Parallel" => Replacing::InOrder,
        Kind::StatefulSet | Kind::DaemonSet => Replacing::OnceGone,
        Kind::Job if spec.failure_policy.is_some() || &*spec.replacement_policy == "Failed" => Replacing::OnceGone,
        _ => Replacing::AtOnce,
    }
}

fn failures_left(job: &wire::Workload<'_>) -> Option<u32> {
    let mut rules = job.spec.failure_policy.iter().flat_map(|policy| &policy.rules);
    match rules.find(|rule| condition(&rule.conditions, "DisruptionTarget").is_some()).map(|rule| &*rule.action) {
        Some("Ignore") => None,
        Some("FailJob") => Some(0),
        _ => {
            let limit = job.spec.backoff_limit.map_or(DEFAULT_BACKOFF_LIMIT, Int::count);
            Some(limit.saturating_sub(job.status.failed.map_or(0, Int::count)))
        }
    }
}

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use taintctl_core::api::surge_marks::{SURGED_FOR, SURGED_FROM, SurgeMark};
use taintctl_core::api::{AlphaAnnotation, Amount, Kind, Remarks, Replacing, Rollout, Template, Uid, Workload};

use super::spec::{claims, containers};
use super::{Converter, Result, condition, holds, version};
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
            spec: self.interner.specs.share(self.spec(pod, self.choice(pod)?, self.pod_resources(pod)?)?),
            claims: claims(pod).into(),
            images: BuildHasherDefault::<DefaultHasher>::new()
                .hash_one(Vec::from_iter(containers(pod).map(|(_, it)| it.image.to_string()))),
        };
        let owner = self.controller(metadata);
        // Findings go on the Deployment, and a cluster has several ReplicaSets for each.
        let is_revision = kind == Kind::ReplicaSet && owner.is_some();
        let remarks = if is_revision { Remarks::NONE } else { self.remarks(&written.metadata, pod) };
        let remarks = Remarks { alpha: both(remarks.alpha, self.alpha_tolerations(metadata)), ..remarks };

        let is_job = kind == Kind::Job;
        let is_finished = is_job && ["Complete", "Failed"].iter().any(|end| holds(&wire.status.conditions, end));
        let lacks_required = (&*wire.api_version == "apps/v1" && spec.selector.is_none())
            || (kind == Kind::CronJob && spec.schedule == Loose::Null);
        Ok(Workload {
            uid: (!metadata.uid.is_empty()).then(|| Uid::new(&metadata.uid)),
            owner,
            replicas: if is_job { spec.suspended.then_some(Int(0)).or(spec.parallelism) } else { spec.replicas }
                .map(Int::count),
            replacing: replacing(kind, spec),
            failures_left: is_job.then(|| failures_left(wire)).flatten(),
            claim_templates: spec.claim_templates.iter().map(|claim| (*claim.metadata.name).into()).collect(),
            rollout: self.rollout(kind, spec)?,
            is_mid_rollout: kind == Kind::Deployment && is_mid_rollout(wire),
            is_scaling_down: kind == Kind::Deployment && is_scaling_down(wire),
            surge: surge_mark(metadata),
            version: if kind == Kind::Deployment { version(metadata).as_str().into() } else { Box::default() },
            is_over: is_finished || self.time(&metadata.deleted)?.is_some(),
            is_fragment: lacks_required || pod.containers.iter().all(|container| container.image == Loose::Null),
            ..Workload::new(kind, self.meta(kind, metadata, remarks), template)
        })
    }

    fn rollout(&self, kind: Kind, spec: &wire::WorkloadSpec<'_>) -> Result<Rollout> {
        let (strategy, usual) = match kind {
            Kind::Deployment => (&spec.strategy, Amount::Percent(25)),
            Kind::DaemonSet | Kind::StatefulSet => (&spec.update_strategy, Amount::Pods(1)),
            _ => return Ok(Rollout::Never),
        };
        Ok(match &*strategy.kind {
            "Recreate" => Rollout::AllAtOnce,
            kind if kind == "OnDelete" || spec.paused => Rollout::Never,
            _ => Rollout::Rolling {
                unavailable: self
                    .amount(strategy.rolling.notes.place, &strategy.rolling.max_unavailable)?
                    .unwrap_or(usual),
                from_ordinal: strategy.rolling.partition.map_or(0, Int::count),
            },
        })
    }
}

fn both(of_template: Option<AlphaAnnotation>, own: Option<AlphaAnnotation>) -> Option<AlphaAnnotation> {
    let Some(inner) = of_template else { return own };
    let (on_object, more) = (own.is_some(), own.map_or(Ok(Default::default()), |own| own.tolerations));
    let tolerations = inner
        .tolerations
        .and_then(|first| Ok(first.iter().chain(more?.iter().filter(|it| !first.contains(it))).cloned().collect()));
    Some(AlphaAnnotation { line: inner.line, tolerations, on_object, on_template: true })
}

fn replacing(kind: Kind, spec: &wire::WorkloadSpec<'_>) -> Replacing {
    match kind {
        Kind::StatefulSet if &*spec.pod_management != "Parallel" => Replacing::InOrder,
        Kind::StatefulSet | Kind::DaemonSet => Replacing::OnceGone,
        Kind::Job if spec.failure_policy.is_some() || &*spec.replacement_policy == "Failed" => Replacing::OnceGone,
        _ => Replacing::AtOnce,
    }
}

fn is_mid_rollout(deployment: &wire::Workload<'_>) -> bool {
    let (status, count) = (&deployment.status, |number: Option<Int>| number.map_or(0, Int::count));
    let wanted = deployment.spec.replicas.map_or(1, Int::count);
    count(status.observed_generation) < count(deployment.metadata.generation)
        || (status.observed_generation.is_some() && [status.replicas, status.updated].map(count) != [wanted; 2])
}

fn is_scaling_down(deployment: &wire::Workload<'_>) -> bool {
    let count = |number: Option<Int>| number.map_or(0, Int::count);
    count(deployment.status.observed_generation) < count(deployment.metadata.generation)
        || count(deployment.status.replicas) > deployment.spec.replicas.map_or(1, Int::count)
}

fn surge_mark(metadata: &wire::Metadata<'_>) -> Option<Box<SurgeMark>> {
    let label = |wanted: &str| match metadata.labels.0.iter().rfind(|(key, _)| **key == *wanted) {
        Some((_, Loose::Text(value))) => Some(&**value),
        _ => None,
    };
    let from = label(SURGED_FROM)?.parse().ok();
    Some(Box::new(SurgeMark { from, node: label(SURGED_FOR).unwrap_or_default().into() }))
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

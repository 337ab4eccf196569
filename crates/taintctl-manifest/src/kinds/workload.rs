//! The kinds with a pod template.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use taintctl_core::api::surge_marks::{SURGED_FOR, SURGED_FROM, SurgeMark};
use taintctl_core::api::{self, AlphaAnnotation, Amount, JobPolicy, Remarks, Replacing, Rollout, Template, Uid};

use super::rebooter;
use crate::convert::{Converter, Result, claims, condition, containers, count_indexes, failure_rule, holds, version};
use crate::wire::forget_messages;
use crate::wire::{self, Condition, Int, Loose, Metadata, Present, Str, object, wire};

const DEFAULT_BACKOFF_LIMIT: u32 = 6;

/// The kinds that this file reads. A new one has to say how it rolls out and how it replaces a pod.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorkloadKind {
    DaemonSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
    CronJob,
    ArgoRollout,
    CloneSet,
}

object! {
    Workload (pruned by prune) {
        "spec" [2] => spec: WorkloadSpec<'a>,
        "status" [3] => status: WorkloadStatus<'a>,
    }
}

wire! {
    WorkloadSpec {
        "replicas" [1] => replicas: Option<Int>,
        "selector" [2] => selector: Option<Present>,
        "template" [3] => template: wire::Template<'a>,
        "schedule" [] => schedule: Loose<'a>,
        "suspend" [] => suspended: bool,
        "strategy" [Deployment 4] => strategy: Strategy<'a>,
        "minReadySeconds" [Deployment 5 as NonZero, ReplicaSet 4 as NonZero] => min_ready: Option<Int>,
        "paused" [Deployment 7] => paused: bool,
        "updateStrategy" [] => update_strategy: Strategy<'a>,
        "podManagementPolicy" [] => pod_management: Str<'a>,
        "volumeClaimTemplates" [] => claim_templates: Vec<ClaimTemplate<'a>>,
        "jobTemplate" [] => job_template: Option<Box<JobTemplate<'a>>>,
        "parallelism" [] => parallelism: Option<Int>,
        "backoffLimit" [] => backoff_limit: Option<Int>,
        "backoffLimitPerIndex" [] => backoff_limit_per_index: Option<Int>,
        "maxFailedIndexes" [] => max_failed_indexes: Option<Int>,
        "podFailurePolicy" [] => failure_policy: Option<wire::FailurePolicy<'a>>,
        "podReplacementPolicy" [] => replacement_policy: Str<'a>,
    }

    Strategy {
        "type" [1] => kind: Str<'a>,
        "rollingUpdate" [2] => rolling: RollingUpdate<'a>,
        "maxUnavailable" [] => max_unavailable: Loose<'a>,
    }

    RollingUpdate {
        "maxUnavailable" [1 as IntOrString] => max_unavailable: Loose<'a>,
        "maxSurge" [2 as IntOrString] => max_surge: Loose<'a>,
        "partition" [] => partition: Option<Int>,
    }

    ClaimTemplate {
        "metadata" => metadata: Metadata<'a>,
    }

    JobTemplate {
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: JobTemplateSpec<'a>,
    }

    JobTemplateSpec {
        "template" => template: wire::Template<'a>,
    }

    WorkloadStatus {
        "observedGeneration" [Deployment 1 as NonZero, ReplicaSet 3 as NonZero] => observed_generation: Option<Int>,
        "replicas" [Deployment 2 as NonZero, ReplicaSet 1] => replicas: Option<Int>,
        "desiredNumberScheduled" [] => nodes_wanted: Option<Int>,
        "currentNumberScheduled" [] => nodes_served: Option<Int>,
        "readyReplicas" [Deployment 7 as NonZero, ReplicaSet 4 as NonZero] => ready: Option<Int>,
        "updatedReplicas" [Deployment 3 as NonZero] => updated: Option<Int>,
        "failed" [] => failed: Option<Int>,
        "uncountedTerminatedPods" [] => uncounted: UncountedPods<'a>,
        "failedIndexes" [] => failed_indexes: Str<'a>,
        "conditions" [6] => conditions: Vec<Condition<'a>>,
    }

    UncountedPods {
        "failed" => failed: Vec<Str<'a>>,
    }
}

fn prune(workload: &mut Workload<'_>) {
    workload.metadata.managers.clear();
    forget_messages(&mut workload.status.conditions);
    workload.spec.template.spec.prune();
    workload.spec.job_template.iter_mut().for_each(|job| job.spec.template.spec.prune());
}

pub(super) fn convert(converter: &Converter<'_>, wire: &Workload<'_>, kind: WorkloadKind) -> Result<api::Workload> {
    let (metadata, spec) = (&wire.metadata, &wire.spec);
    let job = spec.job_template.as_deref().filter(|_| kind == WorkloadKind::CronJob);
    let written = job.map_or(&spec.template, |job| &job.spec.template);
    let pod = &written.spec;
    let template = Template {
        labels: converter.shared_labels(&written.metadata.labels)?,
        spec: converter.interner.specs.share(converter.spec(
            pod,
            converter.choice(pod)?,
            converter.pod_resources(pod)?,
        )?),
        claims: claims(pod).into(),
        images: BuildHasherDefault::<DefaultHasher>::new()
            .hash_one(Vec::from_iter(containers(pod).map(|(_, it)| it.image.to_string()))),
    };
    let owner = converter.controller(metadata);
    // Findings go on the Deployment, and a cluster has several ReplicaSets for each.
    let is_revision = kind == WorkloadKind::ReplicaSet && owner.is_some();
    let remarks = if is_revision { Remarks::NONE } else { converter.remarks(&written.metadata, pod) };
    let remarks = Remarks { alpha: both(remarks.alpha, converter.alpha_tolerations(metadata)), ..remarks };

    let is_job = kind == WorkloadKind::Job;
    let is_finished =
        is_job && ["Complete", "Failed", "FailureTarget"].iter().any(|end| holds(&wire.status.conditions, end));
    let lacks_required = (&*wire.api_version == "apps/v1" && spec.selector.is_none())
        || (kind == WorkloadKind::CronJob && spec.schedule == Loose::Null);
    Ok(api::Workload {
        uid: (!metadata.uid.is_empty()).then(|| Uid::new(&metadata.uid)),
        owner,
        replicas: if is_job { spec.suspended.then_some(Int(0)).or(spec.parallelism) } else { spec.replicas }
            .map(Int::count),
        replacing: replacing(kind, spec),
        job: is_job.then(|| {
            Box::new(JobPolicy { created: converter.time(&metadata.created).ok().flatten(), ..job_policy(wire) })
        }),
        claim_templates: spec
            .claim_templates
            .iter()
            .filter(|_| kind == WorkloadKind::StatefulSet)
            .map(|claim| (*claim.metadata.name).into())
            .collect(),
        rollout: rollout(converter, kind, spec)?,
        min_ready_seconds: spec.min_ready.map_or(0, Int::count),
        is_mid_rollout: kind == WorkloadKind::Deployment && is_mid_rollout(wire),
        is_rolled_out: is_revision || is_job || is_rolled_out(wire),
        is_scaling_down: kind == WorkloadKind::Deployment && is_scaling_down(wire),
        lacks_pods: !is_job && lacks_pods(wire),
        has_status: wire.status != WorkloadStatus::default(),
        lacks_ready_pods: !is_job
            && wire.status.observed_generation.is_some()
            && wire.status.ready.map_or(0, Int::count) < spec.replicas.map_or(0, Int::count),
        failure: [("ReplicaFailure", "True"), ("Progressing", "False")]
            .into_iter()
            .find_map(|(kind, bad)| condition(&wire.status.conditions, kind).filter(|it| &*it.status == bad))
            .map(Condition::cause),
        surge: surge_mark(metadata),
        version: if kind == WorkloadKind::Deployment { version(metadata).as_str().into() } else { Box::default() },
        is_over: is_finished || converter.time(&metadata.deleted)?.is_some(),
        is_fragment: lacks_required || pod.containers.iter().all(|container| container.image == Loose::Null),
        rebooter: rebooter::recognize(containers(pod).map(|(_, it)| it.image.text()), kured_lock(metadata))
            .map(Box::new),
        ..api::Workload::new(converter.kind, converter.meta(metadata, remarks), template)
    })
}

fn kured_lock<'a>(metadata: &'a Metadata<'_>) -> &'a str {
    let locks = [&metadata.annotations.kured_lock, &metadata.annotations.renamed_kured_lock];
    locks.map(Loose::text).into_iter().find(|lock| !lock.is_empty()).unwrap_or_default()
}

fn rollout(converter: &Converter<'_>, kind: WorkloadKind, spec: &WorkloadSpec<'_>) -> Result<Rollout> {
    let (strategy, usual) = match kind {
        WorkloadKind::Deployment => (&spec.strategy, Amount::Percent(25)),
        WorkloadKind::DaemonSet | WorkloadKind::StatefulSet => (&spec.update_strategy, Amount::Pods(1)),
        // A canary's first pod and a preview both come before any old pod goes.
        WorkloadKind::ArgoRollout => (&spec.strategy, Amount::Pods(0)),
        WorkloadKind::CloneSet => {
            let most = converter.amount(spec.update_strategy.notes.place, &spec.update_strategy.max_unavailable)?;
            (&spec.update_strategy, most.unwrap_or(Amount::Percent(20)))
        }
        WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController | WorkloadKind::Job | WorkloadKind::CronJob => {
            return Ok(Rollout::Never);
        }
    };
    let usual_surge = match kind {
        WorkloadKind::Deployment => Amount::Percent(25),
        WorkloadKind::ArgoRollout => Amount::Pods(1),
        _ => Amount::Pods(0),
    };
    Ok(match &*strategy.kind {
        "Recreate" => Rollout::AllAtOnce,
        kind if kind == "OnDelete" || spec.paused => Rollout::Never,
        _ => Rollout::Rolling {
            unavailable: converter
                .amount(strategy.rolling.notes.place, &strategy.rolling.max_unavailable)?
                .unwrap_or(usual),
            surge: max_surge(&strategy.rolling.max_surge).unwrap_or(usual_surge),
            from_ordinal: strategy.rolling.partition.map_or(0, Int::count),
        },
    })
}

/// Unlike `maxUnavailable`, it can be over 100%.
fn max_surge(written: &Loose<'_>) -> Option<Amount> {
    let percent = || written.text().strip_suffix('%')?.parse().ok().map(Amount::Percent);
    written.whole().map(|pods| Amount::Pods(Int(pods).count())).or_else(percent)
}

fn both(of_template: Option<AlphaAnnotation>, own: Option<AlphaAnnotation>) -> Option<AlphaAnnotation> {
    let Some(inner) = of_template else { return own };
    let (on_object, more) = (own.is_some(), own.map_or(Ok(Default::default()), |own| own.tolerations));
    let tolerations = inner
        .tolerations
        .and_then(|first| Ok(first.iter().chain(more?.iter().filter(|it| !first.contains(it))).cloned().collect()));
    Some(AlphaAnnotation { line: inner.line, tolerations, on_object, on_template: true })
}

fn replacing(kind: WorkloadKind, spec: &WorkloadSpec<'_>) -> Replacing {
    match kind {
        WorkloadKind::StatefulSet if &*spec.pod_management != "Parallel" => Replacing::InOrder,
        WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => Replacing::OnceGone,
        WorkloadKind::Job if spec.failure_policy.is_some() || &*spec.replacement_policy == "Failed" => {
            Replacing::OnceGone
        }
        WorkloadKind::Deployment
        | WorkloadKind::ReplicaSet
        | WorkloadKind::ReplicationController
        | WorkloadKind::Job
        | WorkloadKind::CronJob
        | WorkloadKind::ArgoRollout
        | WorkloadKind::CloneSet => Replacing::AtOnce,
    }
}

fn is_mid_rollout(deployment: &Workload<'_>) -> bool {
    let (status, count) = (&deployment.status, |number: Option<Int>| number.map_or(0, Int::count));
    let wanted = deployment.spec.replicas.map_or(1, Int::count);
    count(status.observed_generation) < count(deployment.metadata.generation)
        || (status.observed_generation.is_some() && [status.replicas, status.updated].map(count) != [wanted; 2])
}

fn is_rolled_out(workload: &Workload<'_>) -> bool {
    let (status, count) = (&workload.status, |number: Option<Int>| number.map_or(0, Int::count));
    count(status.observed_generation) >= count(workload.metadata.generation)
        && status.updated.is_some()
        && status.updated == status.replicas
}

fn lacks_pods(workload: &Workload<'_>) -> bool {
    let (status, count) = (&workload.status, |number: Option<Int>| number.map_or(0, Int::count));
    count(status.nodes_served) < count(status.nodes_wanted)
        || (status.observed_generation.is_some() && count(status.replicas) < count(workload.spec.replicas))
}

fn is_scaling_down(deployment: &Workload<'_>) -> bool {
    let count = |number: Option<Int>| number.map_or(0, Int::count);
    count(deployment.status.observed_generation) < count(deployment.metadata.generation)
        || count(deployment.status.replicas) > deployment.spec.replicas.map_or(1, Int::count)
}

fn surge_mark(metadata: &Metadata<'_>) -> Option<Box<SurgeMark>> {
    let label = |wanted: &str| match metadata.labels.0.iter().rfind(|(key, _)| **key == *wanted) {
        Some((_, Loose::Text(value))) => Some(&**value),
        _ => None,
    };
    let from =
        label(SURGED_FROM)?.parse().ok().filter(|_| !metadata.is_set_by_other("replicas", &[["labels", SURGED_FROM]]));
    Some(Box::new(SurgeMark { from, node: label(SURGED_FOR).unwrap_or_default().into() }))
}

fn job_policy(Workload { spec, status, .. }: &Workload<'_>) -> JobPolicy {
    let usual_limit = if spec.backoff_limit_per_index.is_some() { u32::MAX } else { DEFAULT_BACKOFF_LIMIT };
    let failed_indexes = count_indexes(&status.failed_indexes);
    JobPolicy {
        rules: spec.failure_policy.iter().flat_map(|policy| &policy.rules).filter_map(failure_rule).collect(),
        failures_left: (spec.backoff_limit.map_or(usual_limit, Int::count))
            .saturating_sub(status.failed.map_or(0, Int::count))
            .saturating_sub(status.uncounted.failed.len() as u32),
        retries_per_index: spec.backoff_limit_per_index.map(Int::count),
        failed_indexes_left: spec.max_failed_indexes.map(|most| most.count().saturating_sub(failed_indexes)),
        created: None,
    }
}

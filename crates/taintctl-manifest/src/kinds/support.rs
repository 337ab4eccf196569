//! Small kinds that only bear on pods.

use taintctl_core::api::node_choice::{NodeChoice, Term};
use taintctl_core::api::surge_marks::{Bounds, RaisedBounds, SURGED_BOUNDS};
use taintctl_core::api::{
    Autoscaler, Claim, ContainerLimits, Kind, LimitRange, Namespace, Remarks, RuntimeClass, Volume,
};

use crate::convert::{Converter, Result, non_empty, reference, version};
use crate::wire::{Int, Loose, Metadata, NodeSelector, Pairs, Reference, Str, Toleration, object, wire};

object! {
    /// Their fields do not clash, so one struct serves them all.
    Support {
        "scheduling" => scheduling: Scheduling<'a>,
        "overhead" => overhead: Overhead<'a>,
        "spec" => spec: SupportSpec<'a>,
        "status" => status: SupportStatus<'a>,
    }
}

wire! {
    Scheduling {
        "nodeSelector" => node_selector: Pairs<'a>,
        "tolerations" => tolerations: Vec<Toleration<'a>>,
    }

    Overhead {
        "podFixed" => pod_fixed: Pairs<'a>,
    }

    SupportSpec {
        "limits" => limits: Vec<Limit<'a>>,
        "volumeName" => volume: Str<'a>,
        "accessModes" => access_modes: Vec<Str<'a>>,
        "nodeAffinity" => node_affinity: VolumeAffinity<'a>,
        "scaleTargetRef" => target: Reference<'a>,
        "minReplicas" => min_replicas: Option<Int>,
        "maxReplicas" => max_replicas: Loose<'a>,
        "minReplicaCount" => min_replica_count: Loose<'a>,
        "maxReplicaCount" => max_replica_count: Loose<'a>,
    }

    Limit {
        "type" => kind: Str<'a>,
        "min" => min: Pairs<'a>,
        "max" => max: Pairs<'a>,
        "default" => default_limits: Pairs<'a>,
        "defaultRequest" => default_requests: Pairs<'a>,
    }

    VolumeAffinity {
        "required" => required: Option<NodeSelector<'a>>,
    }

    SupportStatus {
        "phase" => phase: Str<'a>,
    }
}

pub(super) fn namespace(converter: &Converter<'_>, wire: &Support<'_>) -> Result<Namespace> {
    let annotations = &wire.metadata.annotations;
    Ok(Namespace {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        labels: converter.labels(&wire.metadata.labels)?,
        has_scheduling_defaults: !(annotations.default_selector.is_empty()
            && annotations.default_tolerations.is_empty()),
        forgiveness: (annotations.forgiveness.as_deref())
            .map(|text| text.parse().ok().filter(|&seconds| seconds >= 0).ok_or_else(|| text.into())),
    })
}

pub(super) fn limit_range(converter: &Converter<'_>, wire: &Support<'_>) -> Result<LimitRange> {
    let for_containers = wire.spec.limits.iter().filter(|limit| &*limit.kind == "Container");
    Ok(LimitRange {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        containers: for_containers.map(|it| limits(converter, it)).collect::<Result<_>>()?,
    })
}

fn limits(converter: &Converter<'_>, wire: &Limit<'_>) -> Result<ContainerLimits> {
    Ok(ContainerLimits {
        min: converter.resources(&wire.min)?,
        max: converter.resources(&wire.max)?,
        default_limits: converter.resources(&wire.default_limits)?,
        default_requests: converter.resources(&wire.default_requests)?,
    })
}

pub(super) fn runtime_class(converter: &Converter<'_>, wire: &Support<'_>) -> Result<RuntimeClass> {
    Ok(RuntimeClass {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        node_selector: converter.labels(&wire.scheduling.node_selector)?,
        tolerations: converter.tolerations(&wire.scheduling.tolerations)?,
        overhead: converter.resources(&wire.overhead.pod_fixed)?,
    })
}

pub(super) fn claim(converter: &Converter<'_>, wire: &Support<'_>) -> Result<Claim> {
    let has_mode = |mode: &str| wire.spec.access_modes.iter().any(|it| **it == *mode);
    Ok(Claim {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        volume: non_empty(&wire.spec.volume),
        is_unusable: &*wire.status.phase == "Lost" || converter.time(&wire.metadata.deleted)?.is_some(),
        single_pod: has_mode("ReadWriteOncePod"),
        single_node: has_mode("ReadWriteOnce") && !has_mode("ReadWriteMany"),
    })
}

pub(super) fn volume(converter: &Converter<'_>, wire: &Support<'_>) -> Result<Volume> {
    let terms = wire.spec.node_affinity.required.as_ref().map(|required| converter.terms(required)).transpose()?;
    let nodes = NodeChoice { required: terms.and_then(by_labels_alone), ..NodeChoice::default() };
    Ok(Volume {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        labels: converter.shared_labels(&wire.metadata.labels)?,
        nodes: converter.interner.choices.share(nodes),
    })
}

/// The scheduler ignores `matchFields` in a volume's affinity, so a term with nothing else allows every node.
fn by_labels_alone(terms: Box<[Term]>) -> Option<Box<[Term]>> {
    let allows_all = terms.iter().any(|term| term.labels.is_empty() && !term.names.is_empty());
    (!allows_all).then(|| terms.into_iter().map(|term| Term { names: Box::default(), ..term }).collect())
}

pub(super) fn autoscaler(converter: &Converter<'_>, wire: &Support<'_>) -> Result<Autoscaler> {
    let (metadata, spec) = (&wire.metadata, &wire.spec);
    let bounds = Bounds { min: spec.min_replicas.map(Int::count), max: count(&spec.max_replicas) };
    let is_kedas = metadata.owners.iter().any(|owner| *owner.kind == *Kind::ScaledObject.name())
        || metadata.labels.0.iter().any(|(key, _)| &**key == "scaledobject.keda.sh/name");
    Ok(Autoscaler { is_kedas, ..any_autoscaler(converter, wire, bounds) })
}

pub(super) fn scaled_object(converter: &Converter<'_>, wire: &Support<'_>) -> Result<Autoscaler> {
    let bounds = Bounds { min: count(&wire.spec.min_replica_count), max: count(&wire.spec.max_replica_count) };
    let mut scaled = any_autoscaler(converter, wire, bounds);
    // KEDA's default.
    if scaled.target.kind_name.is_empty() {
        scaled.target.kind = Some(Kind::Deployment);
        scaled.target.kind_name = Kind::Deployment.name().into();
    }
    Ok(scaled)
}

fn any_autoscaler(converter: &Converter<'_>, wire: &Support<'_>, bounds: Bounds) -> Autoscaler {
    let metadata = &wire.metadata;
    Autoscaler {
        kind: converter.kind,
        meta: converter.meta(metadata, Remarks::NONE),
        version: version(metadata),
        target: reference(&wire.spec.target),
        bounds,
        is_kedas: false,
        is_pinned: metadata.annotations.paused_replicas != Loose::Null,
        surge: raised_bounds(converter.kind, metadata, bounds),
    }
}

/// A bound that somebody else has set since the surge is the autoscaler's own.
fn raised_bounds(kind: Kind, metadata: &Metadata<'_>, now: Bounds) -> Option<RaisedBounds> {
    let mark = RaisedBounds::parse(&metadata.annotations.surged_bounds)?;
    let [is_min_set, is_max_set] =
        Bounds::fields(kind).map(|field| metadata.is_set_by_other(field, ["annotations", SURGED_BOUNDS]));
    let min = if is_min_set { now.min } else { mark.own.min };
    let max = if is_max_set { now.max } else { mark.own.max };
    Some(RaisedBounds { own: Bounds { min, max }, ..mark })
}

fn count(written: &Loose<'_>) -> Option<u32> {
    written.whole().map(|number| Int(number).count())
}

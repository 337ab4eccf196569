//! HorizontalPodAutoscalers, and KEDA's ScaledObjects.

use taintctl_core::api::surge_marks::{Bounds, RaisedBounds, SURGED_BOUNDS};
use taintctl_core::api::{Autoscaler, Kind, Remarks};

use crate::convert::{Converter, Result, reference, version};
use crate::wire::{Int, Loose, Metadata, Reference, object, wire};

object! {
    Scaler {
        "spec" => spec: ScalerSpec<'a>,
    }
}

wire! {
    ScalerSpec {
        "scaleTargetRef" => target: Reference<'a>,
        "minReplicas" => min_replicas: Option<Int>,
        "maxReplicas" => max_replicas: Loose<'a>,
        "minReplicaCount" => min_replica_count: Loose<'a>,
        "maxReplicaCount" => max_replica_count: Loose<'a>,
    }
}

pub(super) fn autoscaler(converter: &Converter<'_>, wire: &Scaler<'_>) -> Result<Autoscaler> {
    let (metadata, spec) = (&wire.metadata, &wire.spec);
    let bounds = Bounds { min: spec.min_replicas.map(Int::count), max: count(&spec.max_replicas) };
    let is_kedas = metadata.owners.iter().any(|owner| *owner.kind == *Kind::ScaledObject.name())
        || metadata.labels.0.iter().any(|(key, _)| &**key == "scaledobject.keda.sh/name");
    Ok(Autoscaler { is_kedas, ..any_autoscaler(converter, wire, bounds) })
}

pub(super) fn scaled_object(converter: &Converter<'_>, wire: &Scaler<'_>) -> Result<Autoscaler> {
    let bounds = Bounds { min: count(&wire.spec.min_replica_count), max: count(&wire.spec.max_replica_count) };
    let mut scaled = any_autoscaler(converter, wire, bounds);
    // KEDA's default.
    if scaled.target.kind_name.is_empty() {
        scaled.target.kind = Some(Kind::Deployment);
        scaled.target.kind_name = Kind::Deployment.name().into();
    }
    Ok(scaled)
}

fn any_autoscaler(converter: &Converter<'_>, wire: &Scaler<'_>, bounds: Bounds) -> Autoscaler {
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
        Bounds::fields(kind).map(|field| metadata.is_set_by_other(field, &[["annotations", SURGED_BOUNDS]]));
    let min = if is_min_set { now.min } else { mark.own.min };
    let max = if is_max_set { now.max } else { mark.own.max };
    Some(RaisedBounds { own: Bounds { min, max }, ..mark })
}

fn count(written: &Loose<'_>) -> Option<u32> {
    written.whole().map(|number| Int(number).count())
}

//! ResourceClaims and their templates, from `v1alpha3` to `v1`.

use std::sync::Arc;

use taintctl_core::Text;
use taintctl_core::api::{self, AllocatedDevice, DeviceName, DeviceRequest, MatchAttribute, Remarks};

use super::device::{CelSelector, expressions, node_choice};
use crate::convert::{Converter, Result, non_empty, texts};
use crate::wire::declare::Notes;
use crate::wire::{self, Int, NodeSelector, Present, Str, object, wire};

object! {
    ResourceClaim {
        "spec" => spec: ClaimSpec<'a>,
        "status" => status: ClaimStatus<'a>,
    }
}

object! {
    ResourceClaimTemplate {
        "spec" => spec: TemplateSpec<'a>,
    }
}

wire! {
    TemplateSpec {
        "metadata" => metadata: Option<Present>,
        "spec" => spec: ClaimSpec<'a>,
    }

    ClaimSpec {
        "devices" => devices: DeviceClaim<'a>,
        "controller" => controller: Str<'a>,
    }

    DeviceClaim {
        "requests" => requests: Vec<Request<'a>>,
        "constraints" => constraints: Vec<Constraint<'a>>,
        "config" => config: Vec<Present>,
    }

    /// Before `v1beta2` the fields of `exactly` stand in the request itself.
    Request (free_keys) {
        "name" => name: Str<'a>,
        "exactly" => exactly: Option<Box<Request<'a>>>,
        "firstAvailable" => alternatives: Vec<Request<'a>>,
        "deviceClassName" => class: Str<'a>,
        "selectors" => selectors: Vec<CelSelector<'a>>,
        "allocationMode" => mode: Str<'a>,
        "count" => count: Option<Int>,
        "adminAccess" => is_admin: bool,
        "tolerations" => tolerations: Vec<wire::Toleration<'a>>,
        "capacity" => capacity: Option<Present>,
    }

    Constraint {
        "requests" => requests: Vec<Str<'a>>,
        "matchAttribute" => attribute: Str<'a>,
    }

    ClaimStatus {
        "allocation" => allocation: Option<Allocation<'a>>,
        "reservedFor" => reserved_for: Vec<Consumer<'a>>,
    }

    Allocation {
        "devices" => devices: AllocatedDevices<'a>,
        "nodeSelector" => nodes: Option<NodeSelector<'a>>,
    }

    AllocatedDevices {
        "results" => results: Vec<Allocated<'a>>,
    }

    Allocated {
        "driver" => driver: Str<'a>,
        "pool" => pool: Str<'a>,
        "device" => device: Str<'a>,
        "adminAccess" => is_admin: bool,
        "tolerations" => tolerations: Vec<wire::Toleration<'a>>,
    }

    Consumer {
        "resource" => resource: Str<'a>,
        "name" => name: Str<'a>,
    }
}

pub(super) fn template(
    converter: &Converter<'_>,
    wire: &ResourceClaimTemplate<'_>,
) -> Result<api::ResourceClaimTemplate> {
    Ok(api::ResourceClaimTemplate {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        spec: spec(converter, &wire.spec.spec, &wire.spec.notes)?,
    })
}

pub(super) fn claim(converter: &Converter<'_>, wire: &ResourceClaim<'_>) -> Result<api::ResourceClaim> {
    let consumer = |it: &Consumer<'_>| non_empty(&it.name).filter(|_| &*it.resource == "pods");
    let allocation = wire.status.allocation.as_ref().map(|it| allocation(converter, &wire.metadata.name, it));
    Ok(api::ResourceClaim {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        spec: spec(converter, &wire.spec, &Notes::default())?,
        allocation: allocation.transpose()?,
        reserved_for: wire.status.reserved_for.iter().map(consumer).collect(),
        is_generated: wire.metadata.owners.iter().any(|owner| &*owner.kind == "Pod"),
        is_deleted: converter.time(&wire.metadata.deleted)?.is_some(),
    })
}

fn allocation(converter: &Converter<'_>, claim: &str, wire: &Allocation<'_>) -> Result<Arc<api::Allocation>> {
    let device = |it: &Allocated<'_>| {
        Ok(AllocatedDevice {
            name: DeviceName { driver: (*it.driver).into(), pool: (*it.pool).into(), device: (*it.device).into() },
            is_admin: it.is_admin,
            tolerations: converter.interner.tolerations.share(converter.tolerations(&it.tolerations)?),
        })
    };
    let devices = wire.devices.results.iter().map(device).collect::<Result<_>>()?;
    Ok(Arc::new(api::Allocation { claim: claim.into(), devices, nodes: node_choice(converter, wire.nodes.as_ref())? }))
}

/// `outer` are the notes of the template's spec, which holds this one.
fn spec(converter: &Converter<'_>, wire: &ClaimSpec<'_>, outer: &Notes<'_>) -> Result<Arc<api::ClaimSpec>> {
    let DeviceClaim { requests, constraints, .. } = &wire.devices;
    let each = || requests.iter().flat_map(alternatives).map(|(_, request)| request);
    let mut notes =
        [outer, &wire.notes, &wire.devices.notes].into_iter().chain(requests.iter().chain(each()).map(|it| &it.notes));
    let unmodelled = [
        (
            notes.any(|it| it.unknown_key.is_some()) || requests.iter().any(has_misplaced_field),
            "an unknown or misplaced field",
        ),
        (each().any(|it| it.count.is_some_and(|count| count.0 < 0)), "a negative count"),
        (!wire.controller.is_empty(), "a controller of their own"),
        (each().any(|it| it.capacity.is_some()), "a request for capacity"),
        (each().any(|it| !["", "ExactCount", "All"].contains(&&*it.mode)), "another allocationMode"),
        (constraints.iter().any(|it| it.attribute.is_empty()), "a constraint other than matchAttribute"),
    ];
    let request = |(name, wire): (Text, &Request<'_>)| {
        Ok(DeviceRequest {
            name,
            class: (*wire.class).into(),
            selectors: expressions(&wire.selectors),
            count: (&*wire.mode != "All").then(|| wire.count.map_or(1, Int::count).max(1) as usize),
            is_admin: wire.is_admin,
            tolerations: converter.interner.tolerations.share(converter.tolerations(&wire.tolerations)?),
        })
    };
    let constraint =
        |it: &Constraint<'_>| MatchAttribute { requests: texts(&it.requests), attribute: (*it.attribute).into() };
    Ok(Arc::new(api::ClaimSpec {
        requests: requests.iter().map(|it| alternatives(it).map(request).collect()).collect::<Result<_>>()?,
        constraints: constraints.iter().map(constraint).collect(),
        unmodelled: unmodelled.into_iter().find(|&(holds, _)| holds).map(|(_, what)| what),
    }))
}

fn has_misplaced_field(wire: &Request<'_>) -> bool {
    let (name, exactly, alternatives) = (wire.name.clone(), wire.exactly.clone(), wire.alternatives.clone());
    let is_wrapper = exactly.is_some() || !alternatives.is_empty();
    is_wrapper && *wire != Request { name, exactly, alternatives, ..Request::default() }
}

/// Each with its full name.
fn alternatives<'w, 'a>(wire: &'w Request<'a>) -> impl Iterator<Item = (Text, &'w Request<'a>)> {
    let only = wire.alternatives.is_empty().then(|| (Text::from(&*wire.name), wire.exactly.as_deref().unwrap_or(wire)));
    only.into_iter().chain(wire.alternatives.iter().map(|it| (format!("{}/{}", &*wire.name, &*it.name).into(), it)))
}

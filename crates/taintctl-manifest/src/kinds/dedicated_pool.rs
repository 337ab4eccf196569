//! DedicatedPools. What the CRD's schema refuses is refused here too.

use taintctl_core::api::taint::{Effect, Taint};
use taintctl_core::api::{self, Remarks, Uid};

use crate::convert::{Converter, Result, texts};
use crate::wire::{self, Int, Place, Selector, Str, object, wire};

object! {
    DedicatedPool {
        "spec" => spec: DedicatedPoolSpec<'a>,
    }
}

wire! {
    DedicatedPoolSpec (free_keys) {
        "nodeSelector" => nodes: Selector<'a>,
        "taint" => taint: wire::Taint<'a>,
        "members" => members: Audience<'a>,
        "visitors" => visitors: Audience<'a>,
        "admins" => admins: Admins<'a>,
        "mode" => mode: Str<'a>,
    }

    Audience {
        "namespaces" => namespaces: Vec<Str<'a>>,
        "namespaceSelector" => selector: Option<Selector<'a>>,
    }

    Admins {
        "users" => users: Vec<Str<'a>>,
        "groups" => groups: Vec<Str<'a>>,
    }
}

pub(super) fn convert(converter: &Converter<'_>, wire: &DedicatedPool<'_>) -> Result<api::DedicatedPool> {
    let (metadata, spec, admins) = (&wire.metadata, &wire.spec, &wire.spec.admins);
    let refused = |place: Place, cause: &str| Err(converter.fault(place.or(spec.notes.place), cause));
    let fields = "a pool has nodeSelector, taint, members, visitors, admins and mode";
    converter.refuse_unknown_key(spec.notes.unknown_key.as_ref(), fields)?;
    converter.refuse_unknown_key(admins.notes.unknown_key.as_ref(), "admins has users and groups")?;

    let (nodes, place) = (converter.selector(Some(&spec.nodes))?.unwrap_or_default(), spec.nodes.notes.place);
    if nodes.is_empty() {
        return refused(place, "its nodeSelector is empty, and would dedicate every node");
    } else if let Some(bad) = nodes.0.iter().find(|test| !test.is_well_formed() && !converter.is_from_api()) {
        return refused(place, &format!("its nodeSelector has {bad}, which is no valid requirement"));
    }
    let (written, place) = (&spec.taint, spec.taint.notes.place);
    converter.refuse_unknown_key(written.notes.unknown_key.as_ref(), "a pool's taint has key, value and effect")?;
    if !written.effect.is_empty() && Effect::named(&written.effect) != Some(Effect::NoSchedule) {
        return refused(place, "its taint's effect must be NoSchedule, as a pool never evicts");
    } else if written.key.starts_with(api::DedicatedPool::RESERVED_PREFIX) {
        return refused(place, "Kubernetes manages the taints under node.kubernetes.io, so no pool may use one");
    }
    let taint = match Taint::validated(&written.key, &written.value, Effect::NoSchedule.name()) {
        Ok(taint) => taint,
        Err(bad) => return refused(place, &format!("its taint's {bad}")),
    };
    if !matches!(&*spec.mode, "" | "Enforce" | "Warn") {
        return refused(spec.mode.place(), &format!("mode {:?} must be Enforce or Warn", &*spec.mode));
    }
    Ok(api::DedicatedPool {
        meta: converter.meta(metadata, Remarks::NONE),
        uid: (!metadata.uid.is_empty()).then(|| Uid::new(&metadata.uid)),
        generation: metadata.generation.map_or(0, Int::count),
        nodes,
        taint,
        members: audience(converter, &spec.members)?,
        visitors: audience(converter, &spec.visitors)?,
        admin_users: texts(&admins.users),
        admin_groups: texts(&admins.groups),
        is_enforced: &*spec.mode != "Warn",
    })
}

fn audience(converter: &Converter<'_>, wire: &Audience<'_>) -> Result<api::Audience> {
    let fields = "members and visitors have namespaces and namespaceSelector";
    converter.refuse_unknown_key(wire.notes.unknown_key.as_ref(), fields)?;
    Ok(api::Audience { namespaces: texts(&wire.namespaces), selector: converter.selector(wire.selector.as_ref())? })
}

//! Nodes.

use taintctl_core::api::names::short_hash;
use taintctl_core::api::roll_marks::{ROLL, RollMark, SCALE_DOWN_DISABLED, Setting};
use taintctl_core::api::{self, AlphaAnnotation, Maintenance, NodeMarks, Readiness, Remarks};

use crate::convert::{Converter, Result, condition, has_reason, holds, holds_entries, parse_time, version};
use crate::wire::{Condition, Loose, Metadata, Pairs, Str, Taint, object, wire};

object! {
    Node (pruned by prune) {
        "spec" [2] => spec: NodeSpec<'a>,
        "status" [3] => status: NodeStatus<'a>,
    }
}

wire! {
    NodeSpec {
        "unschedulable" [4] => unschedulable: Option<bool>,
        "providerID" [3] => provider: Loose<'a>,
        "taints" [5] => taints: Option<Vec<Taint<'a>>>,
    }

    NodeStatus {
        "capacity" [1 as Quantities] => capacity: Pairs<'a>,
        "allocatable" [2 as Quantities] => allocatable: Pairs<'a>,
        "conditions" [4] => conditions: Vec<Condition<'a>>,
        "volumesAttached" [10] => volumes_attached: Vec<AttachedVolume<'a>>,
        "declaredFeatures" [14] => declared_features: Vec<Loose<'a>>,
        "images" [8] => images: Vec<Image<'a>>,
        "nodeInfo" [7] => info: NodeInfo<'a>,
    }

    NodeInfo {
        "kubeletVersion" [7] => kubelet_version: Loose<'a>,
        "bootID" [3] => boot: Loose<'a>,
        "systemUUID" [2] => system: Loose<'a>,
    }

    Image {
        "sizeBytes" [2 as NonZero] => size: Loose<'a>,
    }

    AttachedVolume {
        "name" [1] => name: Str<'a>,
    }
}

fn prune(node: &mut Node<'_>) {
    node.metadata.managers.clear();
    node.status.images.truncate(1);
    // Only the message of a kubelet that is not ready is read.
    node.status
        .conditions
        .iter_mut()
        .filter(|it| &*it.kind != "Ready" || &*it.status == "True")
        .for_each(|it| it.message = Loose::Null);
}

pub(super) fn convert(converter: &Converter<'_>, wire: &Node<'_>) -> Result<api::Node> {
    let (metadata, status) = (&wire.metadata, &wire.status);
    let taints = wire.spec.taints.as_deref().unwrap_or_default();
    let alpha = &metadata.annotations.alpha_taints;
    let remarks = Remarks {
        alpha: holds_entries(alpha).then(|| AlphaAnnotation {
            line: converter.line(metadata.annotations.notes.place),
            tolerations: Ok(Default::default()),
            on_object: true,
            on_template: false,
        }),
        entries: taints.iter().filter_map(|taint| converter.origin(taint.notes.place)).collect(),
        ..Remarks::NONE
    };
    let heartbeat = condition(&status.conditions, "Ready").and_then(|ready| match &ready.heartbeat {
        Loose::Text(time) => Some(time),
        _ => None,
    });
    let size = [&status.allocatable, &status.capacity].into_iter().find(|size| !size.0.is_empty());
    Ok(api::Node {
        meta: converter.meta(metadata, remarks),
        labels: converter.shared_labels(&metadata.labels)?,
        taints: converter.taints(taints)?,
        unschedulable: wire.spec.unschedulable == Some(true),
        states_taints: wire.spec.taints.is_some(),
        states_cordon: wire.spec.unschedulable.is_some(),
        allocatable: size
            .map(|size| converter.resources(size))
            .transpose()?
            .map(|size| converter.interner.resources.share(size)),
        capacity: (converter.resources(&status.capacity).ok().filter(|size| !size.is_empty()))
            .map(|size| converter.interner.resources.share(size)),
        readiness: match condition(&status.conditions, "Ready").map(|ready| &*ready.status) {
            None | Some("True") => Readiness::Ready,
            Some("False") => Readiness::NotReady,
            Some(_) => Readiness::Unknown,
        },
        marks: NodeMarks {
            version: version(metadata),
            clocks: (*metadata.annotations.clocks).into(),
            condition_taints: (*metadata.annotations.condition_taints).into(),
            conditions: (status.conditions.iter().filter(|it| &*it.kind != "Ready" && &*it.status != "False"))
                .map(|it| ((*it.kind).into(), (&*it.status == "True").then_some(true)))
                .collect(),
            has_drain_conditions: [api::Node::DRAIN_IN_PROGRESS, api::Node::DRAINED]
                .iter()
                .any(|kind| condition(&status.conditions, kind).is_some()),
            maintenance: maintenance(&status.conditions),
            kubelet_version: status.info.kubelet_version.text().into(),
            boot: Some(status.info.boot.text()).filter(|id| !id.is_empty()).map(short_hash).unwrap_or_default().into(),
            machine: short_hash(&[&*metadata.uid, status.info.system.text(), wire.spec.provider.text()].join(" "))
                .into(),
            roll: roll_mark(metadata),
            scale_down_disabled: switch(&metadata.annotations.scale_down_disabled),
            do_not_disrupt: switch(&metadata.annotations.do_not_disrupt),
            heartbeat: heartbeat.and_then(|time| parse_time(time).ok()),
            is_deleted: !metadata.deleted.is_empty(),
            why_not_ready: condition(&status.conditions, "Ready")
                .filter(|it| &*it.status != "True")
                .map(Condition::cause),
            has_images: !status.images.is_empty(),
            declares_features: !status.declared_features.is_empty(),
            has_unknown_taint_fields: taints.iter().any(|taint| taint.notes.unknown_key.is_some()),
            volumes_attached: status.volumes_attached.iter().map(|volume| (*volume.name).into()).collect(),
        },
        created: converter.time(&metadata.created)?,
    })
}

fn maintenance(conditions: &[Condition<'_>]) -> Maintenance {
    let is_by_others = |kind| {
        condition(conditions, kind).is_some_and(|it| &*it.status == "True" && !has_reason(it, Maintenance::REASON))
    };
    if is_by_others(Maintenance::PLANNED) || is_by_others(Maintenance::IN_PROGRESS) {
        Maintenance::ByOthers
    } else if holds(conditions, Maintenance::IN_PROGRESS) {
        Maintenance::InProgress
    } else if holds(conditions, Maintenance::PLANNED) {
        Maintenance::Planned
    } else {
        Maintenance::None
    }
}

fn switch(annotation: &Loose<'_>) -> Option<bool> {
    (*annotation != Loose::Null).then(|| annotation.text() == "true")
}

/// A cordon that somebody else has set since is theirs, whatever the mark says.
fn roll_mark(metadata: &Metadata<'_>) -> Option<Box<RollMark>> {
    let mut mark = RollMark::parse(metadata.annotations.roll.text())?;
    let own = [["annotations", ROLL], ["annotations", SCALE_DOWN_DISABLED]];
    mark.set.retain(|&setting| setting != Setting::Cordon || !metadata.is_set_by_other("unschedulable", &own));
    Some(Box::new(mark))
}

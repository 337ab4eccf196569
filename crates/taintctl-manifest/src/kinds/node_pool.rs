//! Karpenter's NodePools, and the Provisioners that came before them.

use std::time::Duration;

use taintctl_core::Text;
use taintctl_core::api::labels::{Requirement, Test};
use taintctl_core::api::{self, Amount, NodePoolStatus, Remarks, taint};

use crate::convert::{Converter, Result, condition, non_empty, texts};
use crate::wire::{self, Condition, Int, Loose, Metadata, Pairs, Str, Taint, object, wire};

object! {
    NodePool {
        "spec" => spec: NodePoolSpec<'a>,
        "status" => status: Status<'a>,
    }
}

object! {
    Provisioner {
        "spec" => spec: ProvisionerSpec<'a>,
        "status" => status: Status<'a>,
    }
}

wire! {
    NodePoolSpec {
        "template" => template: NodeTemplate<'a>,
        "weight" => weight: Option<Int>,
        "limits" => limits: Pairs<'a>,
        "replicas" => replicas: Option<Int>,
        "disruption" => disruption: Disruption<'a>,
    }

    Disruption {
        "consolidateAfter" => consolidate_after: Loose<'a>,
        "budgets" => budgets: Vec<DisruptionBudget<'a>>,
    }

    DisruptionBudget {
        "nodes" => nodes: Loose<'a>,
        "reasons" => reasons: Vec<Str<'a>>,
        "schedule" => schedule: Loose<'a>,
    }

    NodeClassReference {
        "group" => group: Loose<'a>,
        "kind" => kind: Loose<'a>,
        "name" => name: Loose<'a>,
    }

    NodeTemplate {
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: NodeTemplateSpec<'a>,
    }

    NodeTemplateSpec {
        "nodeClassRef" => node_class: NodeClassReference<'a>,
        "expireAfter" => expire_after: Loose<'a>,
        "terminationGracePeriod" => grace: Loose<'a>,
        "requirements" => requirements: Vec<wire::Requirement<'a>>,
        "taints" => taints: Vec<Taint<'a>>,
        "startupTaints" => startup_taints: Vec<Taint<'a>>,
    }

    ProvisionerSpec {
        "labels" => labels: Pairs<'a>,
        "requirements" => requirements: Vec<wire::Requirement<'a>>,
        "taints" => taints: Vec<Taint<'a>>,
        "startupTaints" => startup_taints: Vec<Taint<'a>>,
        "weight" => weight: Option<Int>,
        "limits" => limits: ProvisionerLimits<'a>,
    }

    ProvisionerLimits {
        "resources" => resources: Pairs<'a>,
    }

    Status {
        "conditions" => conditions: Vec<Condition<'a>>,
        "resources" => resources: Pairs<'a>,
    }
}

pub(super) fn convert(converter: &Converter<'_>, wire: &NodePool<'_>) -> Result<api::NodePool> {
    let (spec, template) = (&wire.spec, &wire.spec.template);
    // From v1 on, Karpenter uses a pool only once it has marked it Ready.
    let needs_ready = !wire.api_version.contains("beta") && !wire.metadata.uid.is_empty();
    Ok(api::NodePool {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        kind: converter.kind,
        labels: converter.labels(&template.metadata.labels)?,
        requirements: requirements(converter, &template.spec.requirements),
        min_values: (template.spec.requirements.iter())
            .filter_map(|it| Some(((*it.key).into(), it.min_values.whole()?.try_into().ok()?)))
            .collect(),
        node_class: node_class(&template.spec.node_class),
        lifetimes: [
            duration(non_empty(template.spec.expire_after.text()).as_deref().unwrap_or("720h")),
            duration(template.spec.grace.text()),
        ],
        disruption: disruption(&spec.disruption),
        taints: taints(converter, &template.spec.taints)?,
        startup_taints: taints(converter, &template.spec.startup_taints)?,
        weight: spec.weight.map_or(0, |weight| weight.0),
        limits: converter.resources(&spec.limits)?,
        is_static: spec.replicas.is_some(),
        status: status(converter, &wire.metadata, &wire.status, needs_ready)?,
    })
}

pub(super) fn provisioner(converter: &Converter<'_>, wire: &Provisioner<'_>) -> Result<api::NodePool> {
    let spec = &wire.spec;
    Ok(api::NodePool {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        kind: converter.kind,
        labels: converter.labels(&spec.labels)?,
        requirements: requirements(converter, &spec.requirements),
        min_values: Box::default(),
        node_class: None,
        lifetimes: Default::default(),
        disruption: Default::default(),
        taints: taints(converter, &spec.taints)?,
        startup_taints: taints(converter, &spec.startup_taints)?,
        weight: spec.weight.map_or(0, |weight| weight.0),
        limits: converter.resources(&spec.limits.resources)?,
        is_static: false,
        status: status(converter, &wire.metadata, &wire.status, false)?,
    })
}

fn node_class(NodeClassReference { group, kind, name, .. }: &NodeClassReference<'_>) -> Option<(Text, Text)> {
    let label = format!("{}/{}", non_empty(group.text())?, kind.text().to_lowercase());
    Some((label.into(), name.text().into()))
}

/// `None` for `Never`.
fn duration(text: &str) -> Option<Duration> {
    text.parse::<jiff::SignedDuration>().ok().map(|time| time.unsigned_abs())
}

fn disruption(wire: &Disruption<'_>) -> api::Disruption {
    let budget = |budget: &DisruptionBudget<'_>| {
        let nodes = match budget.nodes.text().strip_suffix('%') {
            Some(percent) => Amount::Percent(percent.parse().ok()?),
            None => Amount::Pods(budget.nodes.text().parse().ok().or(budget.nodes.whole().map(|it| Int(it).count()))?),
        };
        Some(api::DisruptionBudget {
            nodes,
            reasons: texts(&budget.reasons),
            is_scheduled: budget.schedule != Loose::Null,
        })
    };

    api::Disruption {
        consolidate_after: duration(wire.consolidate_after.text()),
        budgets: wire.budgets.iter().filter_map(budget).collect(),
    }
}

pub(super) fn taints(converter: &Converter<'_>, written: &[Taint<'_>]) -> Result<Vec<taint::Taint>> {
    Ok(converter.taints(written)?.into_iter().map(|carried| carried.taint).collect())
}

/// Karpenter has operators of its own. One that is not known here is left out.
fn requirements(converter: &Converter<'_>, written: &[wire::Requirement<'_>]) -> Box<[Requirement]> {
    let requirement = |written: &wire::Requirement<'_>| {
        let (test, step) = match &*written.operator {
            "Gte" => (Test::Gt, -1),
            "Lte" => (Test::Lt, 1),
            _ => return converter.requirement(written).ok(),
        };
        let bound = written.values.first()?.as_deref()?.parse::<i64>().ok()?.saturating_add(step);
        Some(Requirement { key: (*written.key).into(), test, values: [bound.to_string().into()].into() })
    };
    written.iter().filter_map(requirement).collect()
}

fn status(
    converter: &Converter<'_>,
    metadata: &Metadata<'_>,
    status: &Status<'_>,
    needs_ready: bool,
) -> Result<Option<NodePoolStatus>> {
    let is_ready = condition(&status.conditions, "Ready").map_or(!needs_ready, |ready| &*ready.status == "True")
        && metadata.deleted.is_empty();
    if is_ready && *status == Status::default() {
        return Ok(None);
    }
    let do_nodes_register =
        condition(&status.conditions, "NodeRegistrationHealthy").is_none_or(|it| &*it.status != "False");
    Ok(Some(NodePoolStatus { is_ready, do_nodes_register, resources: converter.resources(&status.resources)? }))
}

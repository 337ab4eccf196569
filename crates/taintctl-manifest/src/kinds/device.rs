//! ResourceSlices, DeviceClasses and DeviceTaintRules, from `v1alpha3` to `v1`.

use std::sync::Arc;

use serde_json::Value;
use taintctl_core::Text;
use taintctl_core::api::cel::Expression;
use taintctl_core::api::intern::Shared;
use taintctl_core::api::node_choice::NodeChoice;
use taintctl_core::api::taint::{Effect, NodeTaint, Taint};
use taintctl_core::api::{self, Attribute, DeviceName, Reach, Remarks};

use crate::convert::{Converter, Result, non_empty};
use crate::wire::{self, Int, NodeSelector, Pairs, Present, Str, object, wire};

object! {
    ResourceSlice {
        "spec" => spec: SliceSpec<'a>,
    }
}

object! {
    DeviceClass {
        "spec" => spec: ClassSpec<'a>,
    }
}

object! {
    DeviceTaintRule {
        "spec" => spec: RuleSpec<'a>,
    }
}

wire! {
    SliceSpec (free_keys) {
        "driver" => driver: Str<'a>,
        "pool" => pool: Pool<'a>,
        "nodeName" => node: Str<'a>,
        "nodeSelector" => nodes: Option<NodeSelector<'a>>,
        "devices" => devices: Vec<Device<'a>>,
    }

    Pool {
        "name" => name: Str<'a>,
        "generation" => generation: Option<Int>,
        "resourceSliceCount" => slices: Option<Int>,
    }

    /// Before `v1beta2` all but its name is under `basic`.
    Device (free_keys) {
        "name" => name: Str<'a>,
        "basic" => basic: Option<Box<Device<'a>>>,
        "attributes" => attributes: Pairs<'a, AttributeValue<'a>>,
        "capacity" => capacity: Pairs<'a, Value>,
        "taints" => taints: Vec<wire::Taint<'a>>,
        "nodeName" => node: Str<'a>,
        "nodeSelector" => nodes: Option<NodeSelector<'a>>,
        "consumesCounters" => counters: Vec<Present>,
        "allowMultipleAllocations" => is_shareable: bool,
        "bindingConditions" => binding_conditions: Vec<Str<'a>>,
        "bindingFailureConditions" => failure_conditions: Vec<Str<'a>>,
        "bindsToNode" => binds_to_node: bool,
        "allNodes" => is_everywhere: bool,
    }

    AttributeValue (free_keys) {
        "int" => int: Option<Int>,
        "bool" => bool: Option<bool>,
        "string" => string: Option<Str<'a>>,
        "version" => version: Option<Str<'a>>,
    }

    ClassSpec (free_keys) {
        "selectors" => selectors: Vec<CelSelector<'a>>,
    }

    CelSelector {
        "cel" => cel: Cel<'a>,
    }

    Cel {
        "expression" => expression: Str<'a>,
    }

    RuleSpec (free_keys) {
        "deviceSelector" => selector: Option<RuleSelector<'a>>,
        "taint" => taint: wire::Taint<'a>,
    }

    RuleSelector (free_keys) {
        "driver" => driver: Option<Str<'a>>,
        "pool" => pool: Option<Str<'a>>,
        "device" => device: Option<Str<'a>>,
        "deviceClassName" => class: Option<Str<'a>>,
        "selectors" => selectors: Vec<CelSelector<'a>>,
    }
}

pub(super) fn expressions(selectors: &[CelSelector<'_>]) -> Box<[Expression]> {
    selectors.iter().map(|selector| Expression::new(&selector.cel.expression)).collect()
}

/// No selector is all nodes.
pub(super) fn node_choice(
    converter: &Converter<'_>,
    selector: Option<&NodeSelector<'_>>,
) -> Result<Shared<NodeChoice>> {
    let required = selector.map(|selector| converter.terms(selector)).transpose()?;
    Ok(converter.interner.choices.share(NodeChoice { required, ..NodeChoice::default() }))
}

/// Kubernetes takes an effect that it does not know for `None`.
fn taint(converter: &Converter<'_>, wire: &wire::Taint<'_>) -> Result<Option<NodeTaint>> {
    let Some(effect) = Effect::named(&wire.effect).filter(|effect| effect.repels()) else { return Ok(None) };
    let taint = Taint { key: (*wire.key).into(), value: (*wire.value).into(), effect };
    Ok(Some(NodeTaint { taint, added: converter.time(&wire.added)? }))
}

pub(super) fn slice(converter: &Converter<'_>, wire: &ResourceSlice<'_>) -> Result<api::ResourceSlice> {
    let spec = &wire.spec;
    Ok(api::ResourceSlice {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        driver: (*spec.driver).into(),
        pool: (*spec.pool.name).into(),
        generation: spec.pool.generation.map_or(0, |generation| generation.0),
        slices_in_pool: spec.pool.slices.map_or(1, Int::count) as usize,
        devices: spec.devices.iter().map(|it| device(converter, spec, it).map(Arc::new)).collect::<Result<_>>()?,
    })
}

fn device(converter: &Converter<'_>, slice: &SliceSpec<'_>, outer: &Device<'_>) -> Result<api::Device> {
    let wire = outer.basic.as_deref().unwrap_or(outer);
    let mut traits = Vec::with_capacity(wire.attributes.0.len() + wire.capacity.0.len());
    traits.extend(wire.attributes.0.iter().filter_map(|(name, value)| Some((Text::from(&**name), attribute(value)?))));
    for (name, written) in &wire.capacity.0 {
        // In `v1alpha3` the quantity stands alone.
        let amount = written.get("value").unwrap_or(written);
        let amount = amount.as_str().map_or_else(|| amount.to_string().parse(), str::parse);
        traits.push((
            (**name).into(),
            Attribute::Capacity(amount.map_err(|cause| converter.fault(name.place(), cause))?),
        ));
    }
    let unmodelled = [
        (!wire.counters.is_empty(), "a partition of a device"),
        (wire.is_shareable, "a device's shared capacity"),
        (!wire.binding_conditions.is_empty(), "a binding condition"),
        (wire.notes.unknown_key.is_some(), "an unknown field"),
    ];
    Ok(api::Device {
        name: DeviceName {
            driver: (*slice.driver).into(),
            pool: (*slice.pool.name).into(),
            device: (*outer.name).into(),
        },
        reach: match non_empty(&slice.node).or_else(|| non_empty(&wire.node)) {
            Some(node) => Reach::Node(node),
            None => Reach::Selected(node_choice(converter, slice.nodes.as_ref().or(wire.nodes.as_ref()))?),
        },
        traits: traits.into(),
        taints: wire.taints.iter().filter_map(|it| taint(converter, it).transpose()).collect::<Result<_>>()?,
        unmodelled: unmodelled.into_iter().find(|&(holds, _)| holds).map(|(_, what)| what),
    })
}

fn attribute(wire: &AttributeValue<'_>) -> Option<Attribute> {
    let text = |text: &Option<Str<'_>>| text.as_deref().map(Text::from);
    let scalar = wire.int.map(|number| Attribute::Int(number.0)).or(wire.bool.map(Attribute::Bool));
    scalar.or_else(|| text(&wire.string).map(Attribute::Text)).or_else(|| text(&wire.version).map(Attribute::Version))
}

pub(super) fn class(converter: &Converter<'_>, wire: &DeviceClass<'_>) -> Result<api::DeviceClass> {
    Ok(api::DeviceClass {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        selectors: expressions(&wire.spec.selectors),
    })
}

pub(super) fn taint_rule(converter: &Converter<'_>, wire: &DeviceTaintRule<'_>) -> Result<api::DeviceTaintRule> {
    let text = |text: &Option<Str<'_>>| text.as_deref().map(Text::from);
    // A mistyped field would widen the rule, and a mistyped effect would make it look harmless.
    let (selector, effect) = (wire.spec.selector.as_ref(), &wire.spec.taint.effect);
    if !converter.is_from_api() {
        if wire.metadata.name.is_empty() {
            return Err(converter.fault(wire.notes.place, "needs a `metadata.name`".to_owned()));
        }
        converter.refuse_unknown_key(wire.spec.notes.unknown_key.as_ref(), "deviceSelector or taint")?;
        converter
            .refuse_unknown_key(selector.and_then(|it| it.notes.unknown_key.as_ref()), "driver, pool or device")?;
        if !["NoSchedule", "NoExecute", "None"].contains(&&**effect) {
            let cause = format!("effect {:?} must be NoSchedule, NoExecute or None", &**effect);
            return Err(converter.fault(effect.place().or(wire.notes.place), cause));
        }
    }
    Ok(api::DeviceTaintRule {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        selector: selector.map(|it| api::DeviceSelector {
            driver: text(&it.driver),
            pool: text(&it.pool),
            device: text(&it.device),
            class: text(&it.class),
            selectors: expressions(&it.selectors),
        }),
        taint: taint(converter, &wire.spec.taint)?,
    })
}

//! The node groups in eksctl's ClusterConfig.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use taintctl_core::api::labels::{Requirement, Test};
use taintctl_core::api::quantity::Resources;
use taintctl_core::api::{self, Meta, NodePool, Remarks, taint};

use super::node_pool;
use crate::convert::{Converter, Result, texts};
use crate::wire::{Loose, Pairs, Str, Taint, object, wire};

object! {
    ClusterConfig {
        "nodeGroups" => unmanaged: Vec<NodeGroup<'a>>,
        "managedNodeGroups" => managed: Vec<NodeGroup<'a>>,
    }
}

wire! {
    NodeGroup {
        "name" => name: Str<'a>,
        "labels" => labels: Pairs<'a>,
        "taints" => taints: Option<Taints<'a>>,
        "amiFamily" => ami_family: Str<'a>,
        "instanceType" => instance_type: Str<'a>,
        "instanceTypes" => instance_types: Vec<Str<'a>>,
        "availabilityZones" => zones: Vec<Str<'a>>,
        "spot" => is_spot: bool,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Taints<'a> {
    List(Vec<Taint<'a>>),
    /// From each key to `VALUE:Effect`, or just `Effect`.
    Map(Pairs<'a>),
}

impl<'de> Deserialize<'de> for Taints<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct ListOrMap;

        impl<'de> Visitor<'de> for ListOrMap {
            type Value = Taints<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of taints, or a mapping from keys to VALUE:Effect")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> std::result::Result<Taints<'de>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(Taints::List)
            }

            fn visit_map<A: MapAccess<'de>>(self, members: A) -> std::result::Result<Taints<'de>, A::Error> {
                Pairs::deserialize(MapAccessDeserializer::new(members)).map(Taints::Map)
            }
        }

        deserializer.deserialize_any(ListOrMap)
    }
}

pub(super) fn convert(converter: &Converter<'_>, wire: &ClusterConfig<'_>) -> Result<api::ClusterConfig> {
    let meta = converter.meta(&wire.metadata, Remarks::NONE);
    let mut node_groups = Vec::new();
    for group in &wire.unmanaged {
        node_groups.push(node_group(converter, &meta, group, &[])?);
    }
    for group in &wire.managed {
        let capacity_type = if group.is_spot { "SPOT" } else { "ON_DEMAND" };
        let by_eks = [("eks.amazonaws.com/nodegroup", &*group.name), ("eks.amazonaws.com/capacityType", capacity_type)];
        node_groups.push(node_group(converter, &meta, group, &by_eks)?);
    }
    Ok(api::ClusterConfig { meta, node_groups })
}

fn node_group(
    converter: &Converter<'_>,
    config: &Meta,
    group: &NodeGroup<'_>,
    by_eks: &[(&str, &str)],
) -> Result<NodePool> {
    let os = if group.ami_family.starts_with("Windows") { "windows" } else { "linux" };
    let by_eksctl = [("kubernetes.io/os", os), ("alpha.eksctl.io/cluster-name", &*config.name)];
    let types = match &*group.instance_type {
        "" | "mixed" => &group.instance_types[..],
        _ => std::slice::from_ref(&group.instance_type),
    };
    let choices = [("node.kubernetes.io/instance-type", types), ("topology.kubernetes.io/zone", &group.zones)];
    let one_of =
        |(key, values): (&str, &[Str<'_>])| Requirement { key: key.into(), test: Test::In, values: texts(values) };
    Ok(NodePool {
        min_values: Box::default(),
        node_class: None,
        lifetimes: Default::default(),
        disruption: Default::default(),
        meta: Meta { name: (*group.name).into(), ..config.clone() },
        kind: converter.kind,
        labels: converter.labels(&group.labels)?.with(by_eksctl.into_iter().chain(by_eks.iter().copied())),
        requirements: choices.into_iter().filter(|(_, values)| !values.is_empty()).map(one_of).collect(),
        taints: match &group.taints {
            None => Vec::new(),
            Some(Taints::List(list)) => node_pool::taints(converter, list)?,
            Some(Taints::Map(map)) => {
                map.0.iter().map(|(key, rest)| taint(converter, key, rest)).collect::<Result<_>>()?
            }
        },
        startup_taints: Vec::new(),
        weight: 0,
        limits: Resources::default(),
        is_static: true,
        status: None,
    })
}

fn taint(converter: &Converter<'_>, key: &Str<'_>, rest: &Loose<'_>) -> Result<taint::Taint> {
    let Loose::Text(rest) = rest else {
        return Err(converter.fault(key.place(), format!("`{}`: found {rest}, expected VALUE:Effect", &**key)));
    };
    let (value, effect) = rest.split_once(':').unwrap_or(("", rest));
    taint::Taint::validated(key, value, effect)
        .map_err(|bad| converter.fault(key.place(), format!("the API server would refuse this taint: {bad}")))
}

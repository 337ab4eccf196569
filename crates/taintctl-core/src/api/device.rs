//! Dynamic resource allocation: the devices that drivers publish, their classes, and the rules that taint them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::Meta;
use super::cel::Expression;
use super::intern::Shared;
use super::node_choice::NodeChoice;
use super::quantity::Quantity;
use super::taint::NodeTaint;
use crate::Text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceName {
    pub driver: Text,
    pub pool: Text,
    pub device: Text,
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.driver, self.pool, self.device)
    }
}

/// The nodes from which a device can be used.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Node(Text),
    Selected(Shared<NodeChoice>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    Text(Text),
    Version(Text),
    Capacity(Quantity),
}

#[derive(Clone, Debug)]
pub struct Device {
    pub name: DeviceName,
    pub reach: Reach,
    /// Its attributes and capacities, each under its name as the slice has it.
    pub traits: Box<[(Text, Attribute)]>,
    pub taints: Box<[NodeTaint]>,
    /// What it has that bears on allocation, and that is not modelled.
    pub unmodelled: Option<&'static str>,
}

impl Device {
    /// Each with its domain, which is the driver's unless its name has one, and its bare name.
    pub(crate) fn qualified_traits(&self) -> impl Iterator<Item = ((&str, &str), &Attribute)> {
        self.traits.iter().map(|(name, value)| (name.split_once('/').unwrap_or((&self.name.driver, name)), value))
    }

    pub(crate) fn attribute(&self, qualified_name: &str) -> Option<&Attribute> {
        let wanted = qualified_name.split_once('/')?;
        let mut attributes = self.qualified_traits().filter(|(_, value)| !matches!(value, Attribute::Capacity(_)));
        attributes.find(|&(name, _)| name == wanted).map(|(_, value)| value)
    }
}

#[derive(Clone, Debug)]
pub struct ResourceSlice {
    pub meta: Meta,
    pub driver: Text,
    pub pool: Text,
    pub generation: i64,
    /// How many slices its pool has in this generation.
    pub slices_in_pool: usize,
    pub devices: Box<[Arc<Device>]>,
}

impl ResourceSlice {
    /// The devices of each pool's newest generation, each with its slice's position, and whether all slices are there.
    pub(crate) fn current_devices(slices: &[Self]) -> impl Iterator<Item = (&Arc<Device>, usize, bool)> {
        let mut pools: BTreeMap<_, Vec<&Self>> = BTreeMap::new();
        slices.iter().for_each(|slice| pools.entry((&slice.driver, &slice.pool)).or_default().push(slice));
        let current = pools.into_values().flat_map(|mut pool| {
            let newest = pool.iter().map(|slice| slice.generation).max();
            pool.retain(|slice| Some(slice.generation) == newest);
            let is_whole = pool.len() >= pool[0].slices_in_pool;
            pool.into_iter().map(move |slice| (slice, is_whole))
        });
        current
            .enumerate()
            .flat_map(|(place, (slice, is_whole))| slice.devices.iter().map(move |it| (it, place, is_whole)))
    }
}

#[derive(Clone, Debug)]
pub struct DeviceClass {
    pub meta: Meta,
    pub selectors: Box<[Expression]>,
}

#[derive(Clone, Debug)]
pub struct DeviceTaintRule {
    pub meta: Meta,
    /// `None` selects no device.
    pub selector: Option<DeviceSelector>,
    /// `None` for the effect `None`.
    pub taint: Option<NodeTaint>,
}

/// All that it has must match, so an empty one selects every device.
#[derive(Clone, Debug)]
pub struct DeviceSelector {
    pub driver: Option<Text>,
    pub pool: Option<Text>,
    pub device: Option<Text>,
    /// These two were removed in 1.35.
    pub class: Option<Text>,
    pub selectors: Box<[Expression]>,
}

impl DeviceSelector {
    pub(crate) fn names(&self, name: &DeviceName) -> bool {
        let parts = [(&self.driver, &name.driver), (&self.pool, &name.pool), (&self.device, &name.device)];
        parts.into_iter().all(|(wanted, part)| wanted.as_ref().is_none_or(|wanted| wanted == part))
    }
}

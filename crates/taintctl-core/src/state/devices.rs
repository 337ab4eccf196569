//! The devices that are published, with their taints, and which of them pods hold.

use std::sync::{Arc, Mutex, PoisonError};

use fixedbitset::FixedBitSet;
use hashbrown::HashMap;

use super::inventory::Inventory;
use super::lookup::find;
use crate::Text;
use crate::api::cel::Expression;
use crate::api::device_cel::select;
use crate::api::taint::{Effect, NodeTaint};
use crate::api::{Allocation, Device, DeviceClass, DeviceName, DeviceTaintRule, Node, Pod, Reach, ResourceSlice};

pub(crate) const INCOMPLETE_POOL: &str = "a pool of which some slices are missing";

/// Its sets go by the positions in `all`.
#[derive(Default)]
pub(crate) struct Devices {
    pub(crate) all: Vec<Arc<Device>>,
    by_name: HashMap<DeviceName, usize>,
    /// The position of each device's ResourceSlice.
    pub(crate) slices: Vec<usize>,
    local: HashMap<Text, Vec<usize>>,
    /// Those that several nodes can reach.
    pub(crate) networked: Vec<usize>,
    classes: Vec<DeviceClass>,
    rules: Vec<DeviceTaintRule>,
    /// From slices and from rules.
    pub(crate) taints: Vec<(usize, NodeTaint)>,
    /// Each with what is not modelled.
    pub(crate) unmodelled: Vec<(usize, &'static str)>,
    selections: Mutex<HashMap<String, Arc<Selection>>>,
}

/// What one selector says of every device.
#[derive(Default)]
struct Selection {
    passing: FixedBitSet,
    failing: FixedBitSet,
}

impl Devices {
    pub(super) fn new(objects: &Inventory) -> Self {
        let (classes, rules) = (objects.device_classes.clone(), objects.device_taint_rules.clone());
        let mut devices = Self { classes, rules, ..Self::default() };
        for (id, (device, slice, is_whole)) in ResourceSlice::current_devices(&objects.resource_slices).enumerate() {
            match &device.reach {
                Reach::Node(name) => devices.local.entry_ref(name).or_default().push(id),
                Reach::Selected(_) => devices.networked.push(id),
            }
            let unmodelled = device.unmodelled.into_iter().chain((!is_whole).then_some(INCOMPLETE_POOL));
            devices.unmodelled.extend(unmodelled.map(|what| (id, what)));
            devices.slices.push(slice);
            devices.taints.extend(device.taints.iter().map(|taint| (id, taint.clone())));
            devices.by_name.insert(device.name.clone(), id);
            devices.all.push(Arc::clone(device));
        }
        for rule in &objects.device_taint_rules {
            let Some((selector, taint)) = rule.selector.as_ref().zip(rule.taint.as_ref()) else { continue };
            let mut chosen = devices.every_one();
            match selector.class.as_ref().map(|name| devices.class(name)) {
                Some(None) => continue,
                class => {
                    let of_class = class.flatten().into_iter().flat_map(|class| &class.selectors);
                    // A selector that cannot be evaluated here may well select the device.
                    for selection in of_class.chain(&selector.selectors).map(|it| devices.selection(it)) {
                        chosen.intersect_with(&(&selection.passing | &selection.failing));
                    }
                }
            }
            let named = Vec::from_iter(chosen.ones().filter(|&id| selector.names(&devices.all[id].name)));
            devices.taints.extend(named.into_iter().map(|id| (id, taint.clone())));
        }
        devices
    }

    pub(crate) fn every_one(&self) -> FixedBitSet {
        let mut all = FixedBitSet::with_capacity(self.all.len());
        all.insert_range(..);
        all
    }

    pub(crate) fn class(&self, name: &str) -> Option<&DeviceClass> {
        find(&self.classes, |class| &class.meta, "", name)
    }

    pub(crate) fn find(&self, name: &DeviceName) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn can_evict(&self) -> bool {
        let mut taints =
            self.taints.iter().map(|(_, taint)| taint).chain(self.rules.iter().filter_map(|rule| rule.taint.as_ref()));
        taints.any(|it| it.taint.effect == Effect::NoExecute)
    }

    /// A rule also reaches a device that is held and no longer published.
    pub(crate) fn taints_of<'a>(&'a self, name: &'a DeviceName) -> impl Iterator<Item = &'a NodeTaint> {
        let id = self.find(name);
        let is_named =
            move |rule: &&DeviceTaintRule| id.is_none() && rule.selector.as_ref().is_some_and(|it| it.names(name));
        let published = self.taints.iter().filter(move |(device, _)| Some(*device) == id).map(|(_, taint)| taint);
        published.chain(self.rules.iter().filter(is_named).filter_map(|rule| rule.taint.as_ref()))
    }

    /// Those that no other node can reach.
    pub(crate) fn of_node(&self, name: &str) -> &[usize] {
        self.local.get(name).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn within_reach<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = usize> + 'a {
        let is_reached =
            |&id: &usize| matches!(&self.all[id].reach, Reach::Selected(it) if it.matches(node.name(), &node.labels));
        self.of_node(node.name()).iter().copied().chain(self.networked.iter().copied().filter(is_reached))
    }

    /// Keeps those that pass the selector. Returns false if it cannot be evaluated on one of them.
    pub(crate) fn narrow(&self, devices: &mut FixedBitSet, selector: &Expression) -> bool {
        let selection = self.selection(selector);
        let has_failed = !devices.is_disjoint(&selection.failing);
        devices.intersect_with(&selection.passing);
        !has_failed
    }

    fn selection(&self, selector: &Expression) -> Arc<Selection> {
        let mut selections = self.selections.lock().unwrap_or_else(PoisonError::into_inner);
        let selection = selections.entry_ref(selector.source()).or_insert_with(|| {
            let answers = select(selector, self.all.iter().map(Arc::as_ref));
            let with = |wanted| answers.iter().enumerate().filter(|(_, it)| **it == wanted).map(|(id, _)| id).collect();
            Arc::new(Selection { passing: with(Some(true)), failing: with(None) })
        });
        Arc::clone(selection)
    }
}

pub(crate) struct DevicesInUse {
    pub(crate) devices: Arc<Devices>,
    holders: Vec<i32>,
    /// The claims that are allocated, by namespace and name, each with the number of its holders.
    claims: HashMap<(Text, Text), (i32, Arc<Allocation>)>,
}

impl DevicesInUse {
    /// It has no pods yet, and so only the claims that something else holds.
    pub(super) fn new(devices: &Arc<Devices>, objects: &Inventory, held_by_others: &[usize]) -> Self {
        let mut in_use =
            Self { devices: Arc::clone(devices), holders: vec![0; devices.all.len()], claims: HashMap::new() };
        for claim in held_by_others.iter().map(|&index| &objects.resource_claims[index]) {
            claim.allocation.iter().for_each(|allocation| in_use.hold(&claim.meta.namespace, allocation, 1));
        }
        in_use
    }

    /// Counts a pod in, with `by` 1, or out again, with -1.
    pub(super) fn add(&mut self, pod: &Pod, by: i32) {
        pod.extras().allocations.iter().for_each(|allocation| self.hold(&pod.meta.namespace, allocation, by));
    }

    fn hold(&mut self, namespace: &Text, allocation: &Arc<Allocation>, by: i32) {
        for id in allocation.devices.iter().filter(|it| !it.is_admin).filter_map(|it| self.devices.find(&it.name)) {
            self.holders[id] += by;
        }
        if !allocation.claim.is_empty() {
            let entry = self.claims.entry((namespace.clone(), allocation.claim.clone()));
            let held = entry.or_insert_with(|| (0, Arc::clone(allocation)));
            *held = (held.0 + by, Arc::clone(allocation));
        }
    }

    pub(crate) fn is_free(&self, device: usize) -> bool {
        self.holders[device] == 0
    }

    /// `None` once its last pod is gone, as Kubernetes then takes the allocation back.
    pub(crate) fn allocation_of(&self, namespace: &str, claim: &str) -> Option<&Arc<Allocation>> {
        let (holders, allocation) = self.claims.get(&(Text::from(namespace), Text::from(claim)))?;
        (*holders > 0).then_some(allocation)
    }
}

/// Gives each pod the allocations that are reserved for it. Returns the positions of the claims that are allocated for
/// anything else, or for nothing.
pub(super) fn hand_out_allocations(objects: &mut Inventory) -> Vec<usize> {
    let mut held_by_others = Vec::new();
    if objects.resource_claims.is_empty() {
        return held_by_others;
    }
    objects.pods.iter_mut().filter_map(|pod| pod.extras.as_mut()).for_each(|extras| extras.allocations.clear());
    for (index, claim) in objects.resource_claims.iter().enumerate() {
        let Some(allocation) = &claim.allocation else { continue };
        let mut is_held_by_other = claim.reserved_for.is_empty();
        for name in &claim.reserved_for {
            let place = |name: &Text| {
                objects.pods.binary_search_by(|pod| pod.meta.key().cmp(&(&claim.meta.namespace, name))).ok()
            };
            match name.as_ref().and_then(place).map(|place| &mut objects.pods[place]).filter(|pod| pod.node.is_some()) {
                Some(pod) => pod.extras_mut().allocations.push(Arc::clone(allocation)),
                None => is_held_by_other = true,
            }
        }
        held_by_others.extend(is_held_by_other.then_some(index));
    }
    held_by_others
}

//! Pods that come back to the node from which they were evicted.

use std::collections::{BTreeMap, BinaryHeap};

use crate::Text;
use crate::api::Pod;
use crate::api::taint::{Effect, Taint, UNSCHEDULABLE};

/// How often a pod is evicted before it counts as one that always comes back.
pub(crate) const MOST_EVICTIONS: u32 = 3;

/// What a pod and its replacements have in common: the namespace, and the controller or else the name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lineage {
    namespace: Text,
    kind: Text,
    name: Text,
}

impl Lineage {
    fn of(pod: &Pod) -> Self {
        let (kind, name) = pod.owner.as_ref().map_or(("", &*pod.meta.name), |owner| (&owner.kind_name, &owner.name));
        Self { namespace: pod.meta.namespace.as_str().into(), kind: kind.into(), name: name.into() }
    }
}

pub(super) struct Returns {
    /// The generations of the evicted pods that have not come back yet.
    evicted: BTreeMap<Lineage, BinaryHeap<u32>>,
    /// Whether some evicted pod could well come back.
    pub(super) are_expected: bool,
}

impl Returns {
    pub(super) fn new(are_expected: bool) -> Self {
        Self { evicted: BTreeMap::new(), are_expected }
    }

    /// Returns the pod's generation: 1 for a pod that was there, 2 for one that came back in its place, and so on.
    pub(super) fn on_arrival(&mut self, pod: &Pod) -> u32 {
        self.evicted.get_mut(&Lineage::of(pod)).and_then(BinaryHeap::pop).unwrap_or(0) + 1
    }

    /// A pod that arrives once evictions have begun shows that the node still attracts pods.
    pub(super) fn on_admission(&mut self) {
        self.are_expected |= !self.evicted.is_empty();
    }

    pub(super) fn on_eviction(&mut self, pod: &Pod, generation: u32) {
        self.evicted.entry(Lineage::of(pod)).or_default().push(generation);
        self.are_expected |= pod.spec.tolerations.tolerate(&Taint::valueless(UNSCHEDULABLE, Effect::NoSchedule));
    }
}

//! Whether the pods that a roll has moved onto finished nodes get ready there.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::min_available::time_to_start;
use crate::Text;
use crate::api::Pod;
use crate::api::roll_marks::MovedOwners;
use crate::api::time::Time;
use crate::kube::Assumptions;
use crate::ops::keys::PodKey;
use crate::state::{Cluster, NodeId, PodId};

pub(super) const STATIC: &str = "static:";

/// `NAMESPACE/NAME` of the pod's owner. A static pod goes by its own name, without its node's.
pub(super) fn owner_of(pod: &Pod) -> Option<Text> {
    let namespace = &pod.meta.namespace;
    if pod.mirror {
        let name = pod.node_name().and_then(|node| pod.meta.name.strip_suffix(node)?.strip_suffix('-'));
        return Some(format!("{STATIC}{namespace}/{}", name.unwrap_or(&pod.meta.name)).into());
    }
    Some(format!("{namespace}/{}", pod.owner.as_ref()?.name).into())
}

/// For a node that starts. A pod that is still starting says nothing of its owner.
pub(super) fn moved_owners(cluster: &Cluster, node: NodeId, pinned: &[Pod], assumptions: &Assumptions) -> MovedOwners {
    let (mut ready, mut unready) = (BTreeSet::new(), BTreeSet::new());
    for &id in cluster.pods_on(node).iter().filter(|&&pod| cluster[pod].is_active() && cluster[pod].is_replica()) {
        let pod = &cluster[id];
        if pod.ready {
            ready.extend(owner_of(pod));
        } else if assumptions.now.since(pod.arrived) >= time_to_start(cluster, id, assumptions) {
            unready.extend(owner_of(pod));
        }
    }
    let pinned = BTreeSet::from_iter(pinned.iter().filter_map(owner_of));
    MovedOwners { ready: Vec::from_iter(ready), unready: Vec::from_iter(unready), pinned: Vec::from_iter(pinned) }
}

/// How long a pod on a finished node has been unready. The worst of its pods counts for the node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unready {
    /// The node still counts as unavailable.
    Starting,
    /// No node starts meanwhile.
    Late,
    /// The node has failed.
    Unhealthy,
}

#[derive(Default)]
pub(super) struct HealthCheck {
    /// Whether all the pods of each owner were ready when the roll moved them.
    was_ready: HashMap<Text, bool>,
    /// The owners whose pods wait for their own nodes.
    pinned: HashSet<Text>,
    /// Since when each pod has been seen unready, as of this look and of the last.
    unready: HashMap<PodKey, Time>,
    unready_before: HashMap<PodKey, Time>,
}

impl HealthCheck {
    /// For a node that starts, or that an earlier run has started.
    pub(super) fn remember(&mut self, moved: &MovedOwners) {
        moved.ready.iter().for_each(|owner| _ = self.was_ready.entry_ref(owner).or_insert(true));
        self.was_ready.extend(moved.unready.iter().map(|owner| (owner.clone(), false)));
        self.pinned.extend(moved.pinned.iter().cloned());
    }

    pub(super) fn begin_look(&mut self) {
        self.unready_before = std::mem::take(&mut self.unready);
    }

    /// For a pod that is not ready, on a finished node. `None` if it says nothing about that node.
    pub(super) fn judge(
        &mut self,
        cluster: &Cluster,
        id: PodId,
        ready_by: Time,
        limit: Duration,
        assumptions: &Assumptions,
    ) -> Option<Unready> {
        let (pod, now) = (&cluster[id], assumptions.now);
        let owner = owner_of(pod).filter(|owner| pod.is_active() && self.was_ready.get(owner) == Some(&true))?;
        let usual = time_to_start(cluster, id, assumptions);
        let key = PodKey::of(pod);
        // An old pod that has only now become unready did start on the node.
        let is_new = now.since(pod.arrived) < usual + limit;
        let since = self.unready_before.get(&key).copied().or(is_new.then_some(now))?;
        self.unready.insert(key, since);
        match now.since(since) {
            waited if waited >= limit => Some(Unready::Unhealthy),
            waited if waited >= usual => Some(Unready::Late),
            _ => (pod.arrived <= ready_by || self.pinned.contains(&owner)).then_some(Unready::Starting),
        }
    }

    /// Whether a pod that has no node yet is one that has waited for its own.
    pub(super) fn is_pinned(&self, pod: &Pod) -> bool {
        owner_of(pod).is_some_and(|owner| self.pinned.contains(&owner) && self.was_ready.get(&owner) == Some(&true))
    }
}

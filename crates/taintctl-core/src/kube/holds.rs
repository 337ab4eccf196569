//! What keeps a pod that has a node from starting.

use std::collections::BTreeMap;
use std::fmt;

use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::dependencies::{Unmet, unmet_to_start};
use crate::Text;
use crate::api::Volume;
use crate::api::taint::OUT_OF_SERVICE;
use crate::state::{Cluster, NodeId, PodId, find};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hold {
    /// A pod that it has preempted is still there.
    Victim(String),
    /// A pod on another node has the claim's volume, which attaches to one node at a time.
    MultiAttach {
        claim: Text,
        node: Text,
        is_terminating: bool,
    },
    Dependency(Unmet),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dependency(unmet) => unmet.fmt(f),
            Self::Victim(victim) => write!(f, "it preempts pod {victim}, which stays Terminating and keeps the room"),
            Self::MultiAttach { claim, node, is_terminating: true } => write!(
                f,
                "the volume of claim {claim} stays attached to {node} while a pod is Terminating there; if the machine \
                 is off, taint it {OUT_OF_SERVICE}"
            ),
            Self::MultiAttach { claim, node, is_terminating: false } => {
                write!(f, "the volume of claim {claim} attaches to one node only, and a pod on {node} keeps it")
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Holds {
    held: BTreeMap<PodId, Hold>,
    victims: HashMap<PodId, Vec<PodId>>,
    /// The simulated pods that have got their volumes.
    attached: HashSet<PodId>,
    /// The held pods that wait for each pod to go.
    waiting_for: HashMap<PodId, Vec<PodId>>,
    waiting_for_backends: Vec<PodId>,
}

impl Holds {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (PodId, &Hold)> {
        self.held.iter().map(|(&pod, hold)| (pod, hold))
    }

    pub(super) fn on_pod_nominated(&mut self, pod: PodId, victims: &[PodId]) {
        self.victims.insert(pod, victims.to_vec());
    }

    /// Returns whether the pod has to wait.
    pub(super) fn hold(&mut self, cluster: &Cluster, pod: PodId) -> bool {
        self.held.remove(&pod);
        let victim = self.victims.get(&pod).into_iter().flatten().copied().find(|&victim| cluster.has_pod(victim));
        let by_victim = victim.map(|victim| (victim, Hold::Victim(cluster[victim].meta.to_string())));
        let is_attached = |other| match cluster.is_simulated(other) {
            true => self.attached.contains(&other),
            false => !self.held.contains_key(&other),
        };
        let Some((other, hold)) = by_victim.or_else(|| multi_attach(cluster, pod, is_attached)) else {
            self.attached.extend((!cluster[pod].extras().claims.is_empty()).then_some(pod));
            let unmet = unmet_to_start(cluster, pod, &|backend| cluster[backend].is_healthy());
            self.waiting_for_backends.extend(matches!(unmet, Some(Unmet::Registry { .. })).then_some(pod));
            self.held.extend(unmet.map(|unmet| (pod, Hold::Dependency(unmet))));
            return self.held.contains_key(&pod);
        };
        self.waiting_for.entry(other).or_default().push(pod);
        self.held.insert(pod, hold);
        true
    }

    /// Returns the pods that may now try again.
    pub(super) fn on_pod_ready(&mut self) -> Vec<PodId> {
        let mut waiting = std::mem::take(&mut self.waiting_for_backends);
        waiting.retain(|pod| self.held.contains_key(pod));
        waiting
    }

    /// Returns the pods that may now try again.
    pub(super) fn on_pod_removed(&mut self, pod: PodId) -> Vec<PodId> {
        self.held.remove(&pod);
        let mut waiting = self.waiting_for.remove(&pod).unwrap_or_default();
        waiting.retain(|other| self.held.contains_key(other));
        waiting
    }
}

/// The attach/detach controller's refusal (`pkg/controller/volume/attachdetach/reconciler`), with the pod that has the
/// volume. `is_attached` says whether another pod has got its volumes yet.
pub(crate) fn multi_attach(cluster: &Cluster, id: PodId, is_attached: impl Fn(PodId) -> bool) -> Option<(PodId, Hold)> {
    let (pod, own_node) = (&cluster[id], cluster.node_of(id)?);
    pod.extras().claims.iter().find_map(|name| {
        cluster
            .volume_of(cluster.claim(&pod.meta.namespace, name)?)
            .filter(|it| !it.is_shareable && is_attached_at_all(cluster, it))?;
        let mut nodes = cluster.occupancy().volumes.users_of(cluster.objects(), &pod.meta.namespace, name).to_vec();
        nodes.sort_unstable();
        nodes.dedup();
        let has_volume = |&&other: &&PodId| {
            let user = &cluster[other];
            let uses = user.meta.namespace == pod.meta.namespace && user.extras().claims.contains(name);
            uses && other != id && user.takes_room() && is_attached(other)
        };
        let user_on = |&node: &NodeId| Some((node, *cluster.pods_on(node).iter().find(has_volume)?));
        // Users on several nodes show a driver that attaches nothing, as for a network file system.
        let [(node, user)] = nodes.iter().filter_map(user_on).take(2).collect::<Vec<_>>()[..] else { return None };
        let (claim, is_terminating) = (name.clone(), cluster[user].is_terminating());
        let hold = Hold::MultiAttach { claim, node: cluster.fleet[node].name().into(), is_terminating };
        (node != own_node).then_some((user, hold))
    })
}

fn is_attached_at_all(cluster: &Cluster, volume: &Volume) -> bool {
    let driver = volume.driver.as_ref().and_then(|name| find(&cluster.objects().csi_drivers, |it| &it.meta, "", name));
    driver.is_none_or(|driver| driver.attaches)
}

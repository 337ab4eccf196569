//! Watches the canaries for a while after they are back. Whatever goes wrong on one then fails it.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::decision::{Progress, RollNodeId, Unhealthy};
use super::look::Look;
use super::obstacles::{Ailment, Relapse};
use super::options::Goal;
use super::returning::new_troubles;
use super::workloads::owner_of;
use crate::Text;
use crate::api::time::Time;
use crate::api::{ContainersHash, Pod, Readiness};
use crate::ops::keys::PodKey;
use crate::state::{Cluster, NodeId};

pub(super) struct Soak {
    pub(super) until: Time,
    canaries: BTreeMap<usize, Canary>,
}

/// How a canary was when it was well. A crash between two looks shows as a change in it.
struct Canary {
    boot: Text,
    pods: HashMap<PodKey, Uptime>,
    /// With the owner of the pod that it is about.
    relapse: Option<(Relapse, Option<Text>)>,
}

#[derive(PartialEq)]
struct Uptime {
    ready_since: Time,
    has_restarted: bool,
    containers: Option<ContainersHash>,
}

impl Uptime {
    fn of(pod: &Pod) -> Option<Self> {
        let Pod { ready_since, has_restarted, containers, .. } = *pod;
        pod.is_healthy().then_some(Self { ready_since, has_restarted, containers })
    }
}

impl Soak {
    /// `None` if there is no node to wait for, or no soak.
    pub(super) fn begin(cluster: &Cluster, look: &Look<'_>, nodes: &[usize]) -> Option<Self> {
        let until = look.assumptions.now + look.options.steering.soak;
        // A retired node is meant to go, so only the time counts.
        let watched = nodes.iter().filter(|_| look.options.goal != Goal::Retire).filter_map(|&index| {
            let id = look.ids[index].filter(|&id| !cluster.fleet[id].is_being_removed())?;
            Some((index, Canary::of(cluster, id)))
        });
        (!nodes.is_empty() && look.assumptions.now < until).then(|| Self { until, canaries: watched.collect() })
    }

    /// A soak that was cut short begins anew, since nobody has watched meanwhile.
    pub(super) fn left_by_earlier_run(cluster: &Cluster, look: &Look<'_>) -> Option<Self> {
        let is_soaking = |node: NodeId| cluster.fleet[node].marks.roll.as_ref().is_some_and(|mark| mark.is_soaking);
        let nodes = look.present(&[Progress::Finished]).filter(|&(_, node)| is_soaking(node));
        Self::begin(cluster, look, &Vec::from_iter(nodes.map(|(index, _)| index)))
    }

    pub(super) fn lost_node(&self, cluster: &Cluster, look: &Look<'_>) -> Option<usize> {
        self.canaries
            .keys()
            .copied()
            .find(|&index| look.ids[index].is_none_or(|id| cluster.fleet[id].is_being_removed()))
    }

    pub(super) fn relapses(&mut self, cluster: &Cluster, look: &Look<'_>) -> Vec<Unhealthy> {
        let mut found = Vec::new();
        for (index, node) in look.present(&[Progress::Finished]) {
            let Some(canary) = self.canaries.get_mut(&index) else { continue };
            canary.relapse = canary.relapse.take().or_else(|| canary.examine(cluster, node));
            found.extend(canary.relapse.clone().map(|(relapse, owner)| Unhealthy {
                node: RollNodeId(index),
                ailment: Ailment::Relapse(relapse),
                owner,
                workload: None,
            }));
        }
        found
    }
}

impl Canary {
    fn of(cluster: &Cluster, id: NodeId) -> Self {
        let node = &cluster.fleet[id];
        let mut canary = Self { boot: node.marks.boot.clone(), pods: HashMap::new(), relapse: None };
        canary.relapse = canary.examine(cluster, id);
        canary
    }

    fn examine(&mut self, cluster: &Cluster, id: NodeId) -> Option<(Relapse, Option<Text>)> {
        let node = &cluster.fleet[id];
        if node.readiness != Readiness::Ready {
            return Some((Relapse::NotReady, None));
        } else if node.marks.boot != self.boot {
            return Some((Relapse::Rebooted, None));
        } else if let Some(new) = node.marks.roll.as_ref().and_then(|mark| new_troubles(node, mark).next()) {
            return Some((Relapse::Condition(new.into()), None));
        }
        let pods = cluster.pods_on(id).iter().map(|&pod| &cluster[pod]);
        for pod in pods.filter(|pod| !pod.is_terminating() && !pod.runs_to_completion()) {
            match (self.pods.get(&PodKey::of(pod)), Uptime::of(pod)) {
                (Some(before), now) if now.as_ref() != Some(before) => {
                    return Some((Relapse::Pod(PodKey::of(pod)), owner_of(pod)));
                }
                (None, Some(now)) => _ = self.pods.insert(PodKey::of(pod), now),
                _ => {}
            }
        }
        None
    }
}

//! What an operator does when its budget refuses an eviction. It is taken to act at once.

use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::managed::{ManagedBudget, NotLifted};
use super::table::Way;
use crate::api::intern::Shared;
use crate::api::taint::UNSCHEDULABLE;
use crate::api::time::Time;
use crate::api::{BudgetStatus, Pod};
use crate::state::{BudgetId, Cluster, NodeId, NodeSet, PodId};

/// For how long Zalando's operator tries to move a primary.
const TRIES_AFTER_CORDON: Duration = Duration::from_mins(20);

/// How a pod may go after all.
pub(in crate::kube) enum Lift {
    /// Its budget does not count it.
    Excused,
    /// These pods, the old primary and the new, change their labels first.
    Switchover(Vec<(PodId, Pod)>),
}

#[derive(Default)]
pub(in crate::kube) struct Operators {
    /// The pods that have been let go although their budget allowed none.
    pub(in crate::kube) excused: HashSet<PodId>,
    /// The budgets that their operators were asked to lift, and did not.
    pub(in crate::kube) not_lifted: BTreeSet<BudgetId>,
    /// The node of the last eviction under each budget whose operator spares the rest of that node.
    last_drained: HashMap<BudgetId, NodeId>,
    /// The nodes that they have seen being cordoned.
    pub(in crate::kube) cordoned: NodeSet,
}

impl Operators {
    pub(in crate::kube) fn on_eviction(&mut self, cluster: &Cluster, budget: BudgetId, pod: PodId) {
        if ManagedBudget::of(cluster, budget).is_some_and(|it| it.operator.way == Way::RestOfNode) {
            self.last_drained.extend(cluster.node_of(pod).map(|node| (budget, node)));
        }
    }

    /// `None` for a budget that no operator manages.
    pub(in crate::kube) fn lift(
        &self,
        cluster: &Cluster,
        id: BudgetId,
        status: BudgetStatus,
        pod: PodId,
        now: Time,
    ) -> Option<Result<Lift, NotLifted>> {
        let managed = ManagedBudget::of(cluster, id)?;
        if let Some(obstacle) =
            managed.lasting_obstacle(cluster).or_else(|| self.obstacle_at_node(cluster, managed, pod, now))
        {
            return Some(Err(obstacle));
        }
        let stays = |&other: &PodId| {
            let node = cluster.node_of(other).filter(|&node| Some(node) != cluster.node_of(pod));
            let is_standby = cluster[other].is_healthy() && !managed.budget.selects(&cluster[other].labels);
            is_standby && node.is_some_and(|node| !cluster.fleet[node].unschedulable)
        };
        let standby = match managed.instances(cluster).filter(|all| all.len() > 1) {
            Some(instances) => match instances.into_iter().find(stays) {
                None => return Some(Err(NotLifted::NoStandby)),
                found => found,
            },
            None => None,
        };
        Some(match (managed.operator.way, standby) {
            (Way::Switchover { role, .. }, Some(standby)) => Ok(Lift::Switchover(vec![
                (pod, with_role_of(&cluster[pod], &cluster[standby], role)),
                (standby, with_role_of(&cluster[standby], &cluster[pod], role)),
            ])),
            (Way::OneAtATime | Way::Surge, _) if status.healthy < status.expected => Err(NotLifted::OthersUnready),
            (Way::RestOfNode, _) if !self.is_only_node_down(cluster, id, pod) => Err(NotLifted::OtherNodeDown),
            _ => Ok(Lift::Excused),
        })
    }

    fn obstacle_at_node(
        &self,
        cluster: &Cluster,
        managed: ManagedBudget<'_>,
        pod: PodId,
        now: Time,
    ) -> Option<NotLifted> {
        let id = cluster.node_of(pod)?;
        let node = &cluster.fleet[id];
        if let Way::Switchover { moves_single_instance: true, .. } = managed.operator.way {
            let since = node.taints.iter().find(|it| it.taint.key == UNSCHEDULABLE).and_then(|it| it.added);
            let is_trying =
                self.cordoned.contains(id) || since.is_some_and(|since| now.since(since) < TRIES_AFTER_CORDON);
            return (node.unschedulable && !is_trying).then_some(NotLifted::MissedCordon);
        }
        let driver = managed.operator.detaches_first?;
        let mut pods = cluster.pods_on(id).iter().map(|&pod| &cluster[pod]).filter(|pod| pod.takes_room());
        let is_attached =
            pods.any(|pod| cluster.volumes_of(pod).any(|volume| volume.driver.as_deref() == Some(driver)));
        is_attached.then_some(NotLifted::VolumesAttached)
    }

    /// A pod that waits for a node is taken to be for the one that was drained last, or else for a cordoned one.
    fn is_only_node_down(&self, cluster: &Cluster, budget: BudgetId, pod: PodId) -> bool {
        let Some(own) = cluster.node_of(pod) else { return false };
        let is_from_here = |other: PodId| match cluster.node_of(other) {
            Some(node) if !cluster.is_simulated(other) => node == own,
            _ => match self.last_drained.get(&budget) {
                Some(&node) => node == own,
                None => cluster.fleet.selected_by(&cluster[other].spec).contains(own),
            },
        };
        cluster.pods_under(budget).into_iter().all(|other| cluster[other].is_healthy() || is_from_here(other))
    }
}

fn with_role_of(pod: &Pod, other: &Pod, role: &[&str]) -> Pod {
    let own = pod.labels.iter().filter(|(key, _)| !role.contains(key));
    let taken = other.labels.iter().filter(|(key, _)| role.contains(key));
    Pod { labels: Shared::new(own.chain(taken).collect()), ..pod.clone() }
}

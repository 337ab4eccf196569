//! Which nodes start now: as many as `--max-unavailable`, the budgets and the room allow, in a good order.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::conflicts::Conflicts;
use super::decision::{Decision, Progress, RollNodeId, RollState, Start, Unhealthy};
use super::health::{HealthCheck, Unready, moved_owners, owner_of};
use super::obstacles::{Hold, Obstacle};
use super::options::{Goal, Proof, RollOptions, has_version};
use super::trial::{Departure, Placement, Trial};
use crate::Text;
use crate::api::roll_marks::{MovedOwners, Setting};
use crate::api::{Node, Readiness};
use crate::kube::Assumptions;
use crate::kube::admission::QuotaUsage;
use crate::ops::drain::DrainOptions;
use crate::ops::keys::PodKey;
use crate::state::{Cluster, NodeId, PodId};

/// While other nodes are under way, so many refusals end one look. The next begins with other nodes.
const MOST_REFUSALS: usize = 32;

/// It keeps no ids, so each question can come with a cluster that has been read anew.
pub struct Chooser {
    options: RollOptions,
    drains: DrainOptions,
    order: Option<Order>,
    health: HealthCheck,
    refusals: u64,
}

/// What is worked out once, at the first question. Its lists and sets go by the index of a `RollNodeId`.
struct Order {
    conflicts: Conflicts,
    /// Each node's turn, and the number of its last refusal.
    turns: Vec<usize>,
    refused: Vec<u64>,
    /// Nodes go only once all those of lower groups are done.
    groups: Vec<(bool, Text)>,
}

/// One question, joined to one cluster.
struct Look<'a> {
    state: &'a RollState,
    ids: Vec<Option<NodeId>>,
    /// The finished nodes whose pods are not all ready yet, each with the worst of them.
    unsettled: BTreeMap<usize, (Unready, PodId)>,
}

impl Look<'_> {
    fn with(&self, wanted: &[Progress]) -> impl Iterator<Item = usize> {
        (0..self.ids.len()).filter(move |&index| wanted.contains(&self.state.nodes[index].1))
    }

    fn present(&self, wanted: &[Progress]) -> impl Iterator<Item = (usize, NodeId)> {
        self.with(wanted).filter_map(|index| Some((index, self.ids[index]?)))
    }
}

const UNDER_WAY: &[Progress] = &[Progress::Draining, Progress::Out];

impl Chooser {
    pub fn new(options: RollOptions) -> Self {
        Self { drains: options.for_drains(), options, order: None, health: HealthCheck::default(), refusals: 0 }
    }

    pub fn choose(&mut self, mut cluster: Cluster, state: &RollState, assumptions: Assumptions) -> Decision {
        self.choose_in(&mut cluster, &mut QuotaUsage::default(), state, assumptions)
    }

    /// The cluster is left as it was.
    pub(crate) fn choose_in(
        &mut self,
        cluster: &mut Cluster,
        quotas: &mut QuotaUsage,
        state: &RollState,
        assumptions: Assumptions,
    ) -> Decision {
        let ids = state.nodes.iter().map(|(name, _)| cluster.fleet.find(name)).collect();
        let mut look = Look { state, ids, unsettled: BTreeMap::new() };
        let mut order = self.order.take().unwrap_or_else(|| {
            self.recall_earlier_runs(cluster, &look);
            self.order_of(cluster, &look, &assumptions)
        });
        self.look_at_finished_nodes(cluster, &mut look, &assumptions);

        let mut decision = Decision::default();
        let (goal, drains) = (self.options.goal.clone(), self.drains.clone());
        let mut changed = cluster.checkpoint();
        // A node shows as Ready for a while after it has gone down, and so do the pods that have stayed on it.
        for (_, node) in look.present(&[Progress::Out]) {
            let stayed = changed.pods_on(node).iter().copied().filter(|&pod| changed[pod].ready);
            Vec::from_iter(stayed).into_iter().for_each(|pod| changed.set_pod_ready(pod, false));
        }
        let out = changed.fleet.set_of(look.present(UNDER_WAY).map(|(_, node)| node));
        let mut trial = Trial::new(&mut changed, out, (&goal, &drains), assumptions, quotas);
        let Placement { bound, stranded } = trial.place_pending(&mut changed);
        for name in stranded.into_iter().map(|family| changed.name_of(family)) {
            decision.stranded.insert((name.namespace.into(), name.name.into()));
        }
        for (pod, node) in bound {
            let finished = || look.present(&[Progress::Finished]).find(|&(_, id)| id == node);
            if let Some((index, _)) = self.health.is_pinned(&changed[pod]).then(finished).flatten() {
                look.unsettled.entry(index).or_insert((Unready::Starting, pod));
            }
        }
        for (index, node) in look.present(&[Progress::Draining]) {
            decision
                .obstacles
                .extend(trial.finish_drain(&mut changed, node).map(|obstacle| (RollNodeId(index), obstacle)));
        }
        if state.may_start {
            self.fill_slots(&mut changed, &look, &mut order, &mut trial, &mut decision);
        }
        drop(changed);

        for start in &mut decision.start {
            let node = look.ids[start.node.0].expect("only a node that is there starts");
            start.moved = moved_owners(cluster, node, &start.pinned, &assumptions);
            self.health.remember(&start.moved);
        }
        decision.is_settling = !look.unsettled.is_empty();
        for (&index, &(_, pod)) in look.unsettled.iter().filter(|(_, (worst, _))| *worst == Unready::Unhealthy) {
            let owner = owner_of(&cluster[pod]).unwrap_or_default();
            decision.unhealthy.push(Unhealthy { node: RollNodeId(index), pod: PodKey::of(&cluster[pod]), owner });
        }
        self.order = Some(order);
        decision
    }

    /// No order takes these nodes through in fewer rounds. Each is named by its position in the status.
    pub(crate) fn fewest_rounds(&self, nodes: impl Iterator<Item = usize>) -> usize {
        let Some(order) = &self.order else { return 0 };
        let mut groups: BTreeMap<_, FixedBitSet> = BTreeMap::new();
        nodes.for_each(|index| groups.entry(&order.groups[index]).or_default().grow_and_insert(index));
        let most = self.options.most_unavailable(order.turns.len());
        groups.values().map(|nodes| order.conflicts.fewest_rounds(nodes).max(nodes.count_ones(..).div_ceil(most))).sum()
    }

    /// Every node has this roll's mark before the first question.
    fn recall_earlier_runs(&mut self, cluster: &Cluster, look: &Look<'_>) {
        for mark in look.ids.iter().flatten().filter_map(|&node| cluster.fleet[node].marks.roll.as_ref()) {
            self.health.remember(&mark.moved);
        }
    }

    fn order_of(&self, cluster: &mut Cluster, look: &Look<'_>, assumptions: &Assumptions) -> Order {
        let count = look.ids.len();
        let rounds = count.div_ceil(self.options.most_unavailable(count));
        let conflicts = Conflicts::find(cluster, &look.ids, (&self.options.goal, &self.drains), assumptions, rounds);
        let node = |index: usize| look.ids[index].map(|id| &cluster.fleet[id]);

        // A kubelet must not be newer than the API server.
        let is_upgrade = matches!(self.options.goal, Goal::Maintain(Proof::Version(_)));
        let group = |node: &Node| {
            let value = self.options.by.as_ref().and_then(|label| node.labels.get(label));
            (is_upgrade && !node.is_control_plane(), value.unwrap_or_default().into())
        };
        let groups = (0..count).map(|index| node(index).map(group).unwrap_or_default()).collect();

        // An earlier run's drains come first. The pods of the first nodes move twice, so those are the emptiest.
        let mut indexes = Vec::from_iter(0..count);
        indexes.sort_by_cached_key(|&index| {
            let pods = look.ids[index].map_or(0, |id| cluster.pods_on(id).len());
            let is_fresh = !node(index).is_some_and(|it| it.is_set_by_roll(Setting::Cordon));
            (is_fresh, conflicts.colours[index], !node(index).is_some_and(Node::is_control_plane), pods)
        });
        let mut turns = vec![0; count];
        indexes.into_iter().enumerate().for_each(|(turn, index)| turns[index] = turn);
        Order { conflicts, turns, refused: vec![0; count], groups }
    }

    fn look_at_finished_nodes(&mut self, cluster: &Cluster, look: &mut Look<'_>, assumptions: &Assumptions) {
        self.health.begin_look();
        let (ready_by, limit) = (look.state.ready_by, self.options.return_timeout);
        let mut unsettled = BTreeMap::new();
        for (index, node) in look.present(&[Progress::Finished]) {
            let unready = cluster.pods_on(node).iter().filter(|&&pod| !cluster[pod].ready);
            let judged =
                unready.filter_map(|&pod| Some((self.health.judge(cluster, pod, ready_by, limit, assumptions)?, pod)));
            unsettled.extend(judged.max().map(|worst| (index, worst)));
        }
        look.unsettled = unsettled;
    }

    fn fill_slots(
        &mut self,
        cluster: &mut Cluster,
        look: &Look<'_>,
        order: &mut Order,
        trial: &mut Trial<'_>,
        decision: &mut Decision,
    ) {
        let name = |index: usize| look.state.nodes[index].0.clone();
        let worst = look.unsettled.iter().max_by_key(|(_, worst)| **worst);
        let starting =
            worst.map(|(&index, &(_, pod))| Hold::Starting { pod: PodKey::of(&cluster[pod]), node: name(index) });
        if worst.is_some_and(|(_, (worst, _))| *worst > Unready::Starting) {
            decision.hold = starting;
            return;
        }
        let mut busy = FixedBitSet::from_iter(look.with(UNDER_WAY).chain(look.unsettled.keys().copied()));
        let is_idle = busy.is_clear();
        let most = self.options.most_unavailable(look.ids.len());
        let down = self.nodes_down(cluster, look, &busy);
        let mut slots = most.saturating_sub(busy.count_ones(..) + down.len() + look.state.missing);

        // A node that is down may well not come back, which stops the roll. So it is left to the end, if there is a slot.
        let mut waiting: Vec<_> = look.present(&[Progress::Waiting]).collect();
        let (down_nodes, up_nodes): (Vec<_>, Vec<_>) = waiting.iter().partition(|(index, _)| down.contains(index));
        if most > down.len() + look.state.missing && !up_nodes.is_empty() {
            waiting = up_nodes;
        } else if !down_nodes.is_empty() {
            waiting = down_nodes;
        }
        let indexes = waiting.iter().map(|&(index, _)| index).chain(busy.ones());
        let Some(group) = indexes.map(|index| &order.groups[index]).min().cloned() else { return };
        let has_later_group = waiting.extract_if(.., |&mut (index, _)| order.groups[index] != group).count() > 0;
        waiting.sort_by_key(|&(index, _)| (order.refused[index], order.turns[index]));

        let not_upgraded = self.control_plane_not_upgraded(cluster, look);
        let mut refusals = 0;
        for (index, node) in waiting {
            // A node that is down already takes no slot of its own.
            let is_down = down.contains(&index);
            if slots == 0 && !is_down {
                if is_idle && decision.start.is_empty() {
                    let deleted = std::iter::repeat_n(None, look.state.missing);
                    let down = down.iter().map(|&index| Some(name(index))).chain(deleted).collect();
                    decision.obstacles.push((RollNodeId(index), Obstacle::NodesDown { down, most }));
                }
                decision.hold = starting.clone().or(Some(Hold::MaxUnavailable(most)));
                continue;
            }
            if order.conflicts.meets(index, &busy) {
                if decision.hold.is_none() {
                    decision.hold = order.conflicts.hold(index, &busy);
                }
                // Its own neighbours come after it, or they could keep it waiting round after round.
                busy.grow_and_insert(index);
                continue;
            }
            let obstacle = match cluster.fleet[node].is_control_plane() {
                true if look.state.missing > 0 => Some(Obstacle::ControlPlaneDown(None)),
                true => other_control_plane_down(cluster, node),
                false => not_upgraded.clone().map(Obstacle::ControlPlaneOlder),
            };
            match obstacle.map(Box::new).map_or_else(|| trial.try_node(cluster, node), Err) {
                Ok(Departure { surges, pinned, alone }) => {
                    let moved = MovedOwners::default();
                    decision.start.push(Start { node: RollNodeId(index), surges, pinned, alone, moved });
                    busy.grow_and_insert(index);
                    slots -= usize::from(!is_down);
                }
                Err(obstacle) => {
                    if !obstacle.is_lasting() {
                        decision.hold.get_or_insert_with(|| Hold::Obstacle((*obstacle).clone()));
                    }
                    decision.obstacles.push((RollNodeId(index), *obstacle));
                    self.refusals += 1;
                    order.refused[index] = self.refusals;
                    refusals += 1;
                    if refusals >= MOST_REFUSALS.max(slots) && !busy.is_clear() {
                        break;
                    }
                }
            }
        }
        if has_later_group && decision.hold.is_none() {
            decision.hold =
                Some(self.options.by.clone().map_or(Hold::ControlPlane, |label| Hold::Group { label, value: group.1 }));
        }
    }

    fn control_plane_not_upgraded(&self, cluster: &Cluster, look: &Look<'_>) -> Option<Text> {
        let Goal::Maintain(Proof::Version(version)) = &self.options.goal else { return None };
        let mut skipped = look.present(&[Progress::Dropped]).map(|(_, node)| &cluster.fleet[node]);
        skipped.find(|node| node.is_control_plane() && !has_version(node, version)).map(|node| node.name().into())
    }

    /// The roll's nodes that are down although it has not taken them out. Retired ones are meant to go.
    fn nodes_down(&self, cluster: &Cluster, look: &Look<'_>, busy: &FixedBitSet) -> Vec<usize> {
        let wanted: &[_] = match self.options.goal {
            Goal::Retire => &[Progress::Waiting, Progress::Dropped],
            _ => &[Progress::Waiting, Progress::Dropped, Progress::Finished],
        };
        let down = look.present(wanted).filter(|&(_, node)| cluster.fleet[node].readiness != Readiness::Ready);
        down.map(|(index, _)| index).filter(|&index| !busy.contains(index)).collect()
    }
}

/// No budget guards etcd's quorum. Another roll's node counts as down too.
fn other_control_plane_down(cluster: &Cluster, id: NodeId) -> Option<Obstacle> {
    let has_lost_etcd = |node: NodeId| {
        let mut pods = cluster.pods_on(node).iter().map(|&pod| &cluster[pod]);
        pods.any(|pod| pod.mirror && pod.meta.name.starts_with("etcd") && !pod.ready)
    };
    let is_down = |id: NodeId, node: &Node| {
        let is_out = node.marks.roll.as_ref().is_some_and(|it| it.stage.is_out());
        node.readiness != Readiness::Ready || is_out || has_lost_etcd(id)
    };
    let mut others = cluster.fleet.iter().filter(|&(other, node)| other != id && node.is_control_plane());
    others
        .find(|&(other, node)| is_down(other, node))
        .map(|(_, node)| Obstacle::ControlPlaneDown(Some(node.name().into())))
}

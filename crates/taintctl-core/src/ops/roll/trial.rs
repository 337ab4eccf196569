//! Takes nodes out of a cluster that will be rolled back, and tells whether each can be spared.
//!
//! It asks how things stand once the moved pods are ready, and leaves the timing to the drains. So a budget that only
//! makes a drain wait keeps no node from starting. What becomes of each pod is decided by the simulator's own rules, in
//! `kube`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::min_available::{Allowance, DisruptionsAllowed, MinAvailable};
use super::obstacles::{Hindrance, NoReturn, Obstacle};
use super::options::{Goal, Proof};
use crate::api::caveats::Caveats;
use crate::api::roll_marks::Setting;
use crate::api::{Kind, Node, Pod, Replacing};
use crate::kube::admission::QuotaUsage;
use crate::kube::apiserver::grace_period;
use crate::kube::autoscaler::Pools;
use crate::kube::disruption::{Requirement, is_guarded, requirement, status_of};
use crate::kube::scheduler::{Placer, is_pinned, open_to};
use crate::kube::{Assumptions, Hold, Kubelets, Loss, loss_of, multi_attach, successor, unready_replicas};
use crate::ops::drain::{DrainOptions, Surge, Treatment, plan_surges};
use crate::ops::keys::PodKey;
use crate::state::{Cluster, FamilyId, NodeId, NodeSet, PodId};

/// What becomes of one pod of a node that goes out.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It is an agent, or counts for nothing.
    Unconcerned,
    Moves,
    /// It is down until the node is back.
    Waits,
    Ends,
}

/// What taking one node out involves.
#[derive(Default)]
pub(super) struct Departure {
    pub(super) surges: Vec<Surge>,
    pub(super) pinned: Vec<Pod>,
    pub(super) alone: Vec<PodKey>,
}

/// What becomes of the pods that were pending already.
#[derive(Default)]
pub(super) struct Placement {
    pub(super) bound: Vec<(PodId, NodeId)>,
    /// Those with a pod that fits nowhere.
    pub(super) stranded: Vec<FamilyId>,
}

/// One node's changes to the minimums, which count only if it goes.
#[derive(Default)]
struct Entries(BTreeMap<MinAvailable, Entry>);

struct Entry {
    before: Allowance,
    after: Allowance,
    /// A pod whose eviction the minimum would have to allow.
    asking: Option<PodId>,
    /// For each replacement that cannot start until another pod has left the node. The drain cannot wait for those
    /// before it evicts the next pod, so they take their share of the minimum all at once.
    held: Vec<Hold>,
}

/// A pod, and the one that has taken its place.
type Replaced = (PodId, PodId);

pub(super) struct Trial<'a> {
    goal: &'a Goal,
    options: &'a DrainOptions,
    assumptions: Assumptions,
    quotas: &'a mut QuotaUsage,
    allowed: DisruptionsAllowed,
    /// The nodes that are out of service and will be back.
    returning: NodeSet,
    placer: Placer,
    pools: Option<Pools>,
    /// Of the node that is being taken out.
    replaced: Vec<Replaced>,
}

/// Whether the roll puts the node back into service. One that somebody else has cordoned stays so.
pub(super) fn returns(goal: &Goal, node: &Node) -> bool {
    *goal != Goal::Retire && (!node.unschedulable || node.is_set_by_roll(Setting::Cordon))
}

impl<'a> Trial<'a> {
    /// `out` are the nodes that are under way. They are cordoned now, in case that has not been written yet.
    pub(super) fn new(
        cluster: &mut Cluster,
        out: NodeSet,
        (goal, options): (&'a Goal, &'a DrainOptions),
        assumptions: Assumptions,
        quotas: &'a mut QuotaUsage,
    ) -> Self {
        let closed = out.iter().chain(cluster.fleet.cordoned().iter());
        let returning = cluster.fleet.set_of(closed.filter(|&node| returns(goal, &cluster.fleet[node])));
        out.iter().for_each(|node| cordon(cluster, node));
        let allowed = DisruptionsAllowed::new(out, assumptions);
        let placer = Placer::default();
        Self { goal, options, assumptions, quotas, allowed, returning, placer, pools: None, replaced: Vec::new() }
    }

    /// Binds the pods that wait for a node and fit on one. Those for which a node is on its way count as ready.
    pub(super) fn place_pending(&mut self, cluster: &mut Cluster) -> Placement {
        let is_pending = |pod: &Pod| pod.node.is_none() && pod.is_active() && !pod.is_expendable();
        let mut pending: Vec<_> = cluster.pods().filter(|(_, pod)| is_pending(pod)).map(|(id, _)| id).collect();
        pending.sort_by_key(|&pod| (Reverse(cluster[pod].spec.priority), cluster.family_id(pod)));
        let mut placement = Placement::default();
        for pod in pending {
            let family = cluster.family_id(pod);
            // A StatefulSet's pods have volumes of their own, and other replicas are all alike.
            if placement.stranded.last() == Some(&family) && cluster[pod].extras().claims.is_empty() {
                continue;
            }
            let is_overdue = self.assumptions.now.since(cluster[pod].arrived) > self.assumptions.node_start * 3;
            match self.bind(cluster, pod) {
                Some(node) => placement.bound.push((pod, node)),
                None if !is_overdue && self.gets_new_node(cluster, pod) => cluster.set_pod_ready(pod, true),
                None => placement.stranded.push(family),
            }
        }
        placement
    }

    fn gets_new_node(&mut self, cluster: &mut Cluster, pod: PodId) -> bool {
        let now = self.assumptions.now;
        self.assumptions.relies_on_others
            && self.pools.get_or_insert_with(|| Pools::of(cluster, now)).bringing_node_for(cluster, pod).is_some()
    }

    /// Moves what is left on a node that is draining, and says what would keep that drain from ending.
    pub(super) fn finish_drain(&mut self, cluster: &mut Cluster, node: NodeId) -> Option<Obstacle> {
        let mut entries = Entries::default();
        let mut obstacle = None;
        for pod in in_order(cluster, node) {
            if let Err(hindrance) = self.take_off(cluster, pod, node, &mut entries) {
                obstacle.get_or_insert(Obstacle::Pod(PodKey::of(&cluster[pod]), hindrance));
            }
        }
        // Its operator has let it begin, and its surges are in the counts by now.
        entries
            .0
            .iter_mut()
            .filter(|(minimum, _)| matches!(minimum, MinAvailable::Lifted(_)))
            .for_each(|it| it.1.asking = None);
        let shortfall = self.shortfall(cluster, &entries).filter(|_| !self.options.may_surge());
        self.store(entries);
        obstacle.or(shortfall)
    }

    /// Takes the node out if it can be spared, and otherwise changes nothing.
    pub(super) fn try_node(&mut self, cluster: &mut Cluster, node: NodeId) -> Result<Departure, Box<Obstacle>> {
        let was_returning = self.returning.contains(node);
        self.returning.set(node, returns(self.goal, &cluster.fleet[node]));
        let mut changed = cluster.checkpoint();
        let departure = self.take_out(&mut changed, node);
        if departure.is_ok() {
            changed.keep();
            self.allowed.out.insert(node);
        } else {
            self.returning.set(node, was_returning);
        }
        departure
    }

    fn take_out(&mut self, cluster: &mut Cluster, node: NodeId) -> Result<Departure, Box<Obstacle>> {
        let surges = plan_surges(cluster, &cluster.fleet.set_of([node]), self.options, self.assumptions.now);
        let mut departure = Departure { surges, ..Departure::default() };
        let mut entries = Entries::default();
        self.replaced.clear();
        cordon(cluster, node);
        for id in in_order(cluster, node) {
            let refuse = |cluster: &Cluster, hindrance| Obstacle::Pod(PodKey::of(&cluster[id]), hindrance);
            let surge = departure.surges.iter().find(|surge| surge.covers(&cluster[id]));
            if let Some(refusal) = surge.and_then(|surge| surge.refusal.clone()) {
                return Err(refuse(cluster, Hindrance::Surge(refusal)).into());
            }
            let fate = self.take_off(cluster, id, node, &mut entries).map_err(|it| refuse(cluster, it))?;
            let minimums = || MinAvailable::all_of(cluster, id, self.options, &self.assumptions);
            if fate == Fate::Waits {
                let is_alone = cluster[id].ready && cluster[id].is_replica() && minimums().is_empty();
                departure.alone.extend(is_alone.then(|| PodKey::of(&cluster[id])));
                departure.pinned.push(cluster[id].clone());
            } else if surge.is_some() {
                // The extra replica is what its move takes.
                minimums()
                    .iter()
                    .for_each(|minimum| entries.0.get_mut(minimum).into_iter().for_each(|it| it.after.needed = 0));
            }
        }
        if let Some(obstacle) = self.shortfall(cluster, &entries).or_else(|| self.held_replacement(cluster, node)) {
            return Err(Box::new(obstacle));
        }
        self.store(entries);
        Ok(departure)
    }

    fn shortfall(&self, cluster: &Cluster, entries: &Entries) -> Option<Obstacle> {
        let is_short = |entry: &Entry| entry.after.spare - (entry.held.len() as i64) < entry.after.needed;
        entries.0.iter().filter(|(_, entry)| is_short(entry)).find_map(|(&minimum, entry)| {
            let hindrance = match entry.held.first() {
                Some(hold) => Hindrance::Held(hold.clone()),
                None => self.allowed.hindrance(cluster, minimum, entry.before),
            };
            Some(Obstacle::Pod(PodKey::of(&cluster[entry.asking?]), hindrance))
        })
    }

    /// A replacement that would not start although it has room. That shows only once all the node's pods have left.
    fn held_replacement(&self, cluster: &Cluster, node: NodeId) -> Option<Obstacle> {
        let mut replaced = self.replaced.iter().filter(|&&(old, _)| !cluster[old].is_expendable());
        replaced.find_map(|&(old, new)| {
            // The replacements get their volumes in the order in which they were made.
            let hold = multi_attach(cluster, new, |other| other < new).map(|(_, hold)| Hindrance::Held(hold));
            let waits =
                || self.waits_for_earlier_replica(cluster, new, node).then_some(Hindrance::EarlierReplicasUnready);
            Some(Obstacle::Pod(PodKey::of(&cluster[old]), hold.or_else(waits)?))
        })
    }

    fn waits_for_earlier_replica(&self, cluster: &Cluster, new: PodId, leaving: NodeId) -> bool {
        if cluster.maker(new).is_none_or(|set| cluster[set].replacing != Replacing::InOrder) {
            return false;
        }
        // A pod that waits for its own node loses nothing by also waiting for replicas that do the same.
        let is_pinned = cluster.node_of(new).is_none();
        let waits_for_its_node =
            |pod| cluster.node_of(pod).is_none_or(|node| node == leaving || self.allowed.out.contains(node));
        unready_replicas(cluster, cluster.family_id(new)).any(|pod| {
            cluster[pod].ordinal() < cluster[new].ordinal()
                && !self.allowed.is_up(cluster, pod)
                && !(is_pinned && waits_for_its_node(pod))
        })
    }

    fn store(&mut self, entries: Entries) {
        entries.0.into_iter().for_each(|(minimum, entry)| self.allowed.store(minimum, entry.after));
    }

    /// Removes one pod, places its replacement, and enters that under its minimums.
    fn take_off(
        &mut self,
        cluster: &mut Cluster,
        id: PodId,
        node: NodeId,
        entries: &mut Entries,
    ) -> Result<Fate, Hindrance> {
        let is_evicted = match self.treatment(cluster, id)? {
            Treatment::Evict => true,
            // `--pod-selector` leaves it there, and it goes down with the node.
            Treatment::Leave if cluster[id].is_active() && cluster[id].is_replica() && *self.goal != Goal::Retire => {
                false
            }
            _ => return Ok(Fate::Unconcerned),
        };
        let minimums = MinAvailable::all_of(cluster, id, self.options, &self.assumptions);
        for &minimum in &minimums {
            let before = self.allowed.allowance(cluster, minimum);
            entries.0.entry(minimum).or_insert(Entry { before, after: before, asking: None, held: Vec::new() });
        }
        let was_up = self.allowed.is_up(cluster, id);
        let fate = if is_evicted { self.evict(cluster, id, node)? } else { Fate::Waits };

        let replacement = self.replaced.last().filter(|&&(old, _)| old == id);
        let hold =
            replacement.and_then(|&(_, new)| multi_attach(cluster, new, |other| cluster.node_of(other) == Some(node)));

        let pod = &cluster[id];
        for (minimum, entry) in entries.0.iter_mut().filter(|(minimum, _)| minimums.contains(minimum)) {
            match minimum {
                _ if fate == Fate::Unconcerned => {}
                _ if pod.is_terminating() => {
                    entry.after.spare += i64::from(fate == Fate::Moves && !matches!(minimum, MinAvailable::Lifted(_)))
                }
                MinAvailable::Lifted(_) => {
                    entry.after.spare = entry.before.spare - 1;
                    entry.asking = Some(id);
                }
                _ if was_up && let Some((_, hold)) = &hold => {
                    entry.held.push(hold.clone());
                    entry.asking = Some(id);
                }
                _ if was_up => {
                    entry.after.spare -= i64::from(fate != Fate::Moves);
                    entry.after.needed = entry.after.needed.max(i64::from(fate == Fate::Moves));
                    entry.asking = Some(id);
                }
                &MinAvailable::Budget(budget) => {
                    let status = status_of(cluster, budget, &mut Caveats::default());
                    let needed = requirement(pod, &cluster[budget], status);
                    if needed != Requirement::Nothing {
                        entry.after.needed = entry.after.needed.max(i64::from(needed == Requirement::OneToSpare));
                        entry.asking = Some(id);
                    }
                }
                MinAvailable::Replica(_) => {}
            }
        }
        Ok(fate)
    }

    /// What a drain would do with the pod, unless it would stop at it.
    fn treatment(&self, cluster: &Cluster, id: PodId) -> Result<Treatment, Hindrance> {
        let pod = &cluster[id];
        let owner_exists = cluster.maker(id).is_some()
            || pod.owner_kind() != Some(Kind::DaemonSet)
            || !cluster.has_all(Kind::DaemonSet);
        match self.options.treat(pod, owner_exists, self.assumptions.now) {
            Treatment::Object(objections) => return Err(Hindrance::Objection(objections[0])),
            Treatment::Evict => {}
            other => return Ok(other),
        }
        let lingering = Kubelets::default().lingering(cluster, id, grace_period(pod, self.options.grace_seconds));
        if let Some(lingering) = lingering.filter(|_| self.options.skip_wait_after.is_none()) {
            return Err(Hindrance::Lingering(lingering));
        }
        let asks_budgets = is_guarded(pod) && !self.options.disable_eviction;
        match cluster.budgets_of(id) {
            budgets if asks_budgets && budgets.len() > 1 => Err(Hindrance::OverlappingBudgets(
                budgets.iter().map(|&it| cluster[it].meta.name.as_ref().into()).collect(),
            )),
            _ => Ok(Treatment::Evict),
        }
    }

    fn evict(&mut self, cluster: &mut Cluster, id: PodId, node: NodeId) -> Result<Fate, Hindrance> {
        // Any other owner has made its new pod already.
        let is_replaced = cluster[id].is_terminating() && !cluster[id].is_stateful();
        let fate = match loss_of(cluster, id, !self.options.disable_eviction) {
            _ if is_replaced => Fate::Unconcerned,
            None => return self.replace(cluster, id, node),
            Some(Loss::Finished | Loss::ServedOneNode) => Fate::Unconcerned,
            Some(_) if self.options.force || cluster[id].is_expendable() => Fate::Ends,
            Some(loss) => return Err(Hindrance::Lost(loss)),
        };
        cluster.set_pod_presence(id, false);
        Ok(fate)
    }

    fn replace(&mut self, cluster: &mut Cluster, old: PodId, node: NodeId) -> Result<Fate, Hindrance> {
        let maker = cluster.maker(old);
        let admitted = cluster.admit_replacement(old, cluster.template_source(old, maker), &mut Caveats::default());
        let over_quota = || Some(self.quotas.check_replacement(cluster, old, &admitted.spec).err()?.to_string());
        let is_expendable = cluster[old].is_expendable();
        if let Some(why) = admitted.refusal.clone().or_else(over_quota).filter(|_| !is_expendable) {
            return Err(Hindrance::Refused(why));
        }
        if open_to(&cluster.fleet, &admitted.spec).contains(node) {
            return if self.options.ignore_returning { Ok(Fate::Waits) } else { Err(Hindrance::Returns) };
        }
        if let Some(scheduler) = self.assumptions.absent_scheduler(&admitted.spec).filter(|_| !is_expendable) {
            return Err(Hindrance::OtherScheduler(scheduler.clone()));
        }
        let new = successor(&cluster[old], admitted.spec);
        cluster.set_pod_presence(old, false);
        let new = cluster.create_pod(new, cluster.family_id(old), maker);
        self.replaced.push((old, new));
        if self.bind(cluster, new).is_some() {
            return Ok(Fate::Moves);
        }

        let mut with_home = self.returning.clone();
        with_home.insert(node);
        let is_pinned = is_pinned(cluster, new, node, &with_home);
        let no_return = match self.goal {
            Goal::Retire => Some(NoReturn::Retired),
            _ if !self.returning.contains(node) => Some(NoReturn::CordonedByOthers),
            Goal::Maintain(Proof::Replaced) if !cluster[new].extras().claims.is_empty() => Some(NoReturn::Replaced),
            _ => None,
        };
        if is_pinned && no_return.is_none() {
            Ok(Fate::Waits)
        } else if is_expendable {
            Ok(Fate::Ends)
        } else if self.gets_new_node(cluster, new) {
            Ok(Fate::Moves)
        } else if let Some(why) = no_return.filter(|_| is_pinned) {
            Err(Hindrance::NoReturn(why))
        } else {
            Placer::diagnose(cluster, new).map_or(Ok(Fate::Moves), |why| Err(Hindrance::Unschedulable(why)))
        }
    }

    fn bind(&mut self, cluster: &mut Cluster, pod: PodId) -> Option<NodeId> {
        let (node, victims) = self.placer.place(cluster, pod)?;
        victims.into_iter().for_each(|victim| cluster.set_pod_presence(victim, false));
        cluster.bind_pod(pod, node);
        cluster.set_pod_ready(pod, true);
        Some(node)
    }
}

fn cordon(cluster: &mut Cluster, id: NodeId) {
    if !cluster.fleet[id].unschedulable {
        let mut node = cluster.fleet[id].clone();
        node.set_unschedulable(true);
        cluster.put_node(node);
    }
}

/// As the scheduler takes their replacements.
fn in_order(cluster: &Cluster, node: NodeId) -> Vec<PodId> {
    let mut pods = cluster.pods_on(node).to_vec();
    pods.sort_by_key(|&pod| Reverse(cluster[pod].spec.priority));
    pods
}

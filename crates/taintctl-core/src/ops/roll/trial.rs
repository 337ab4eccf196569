//! Takes nodes out of a cluster that will be rolled back, and tells whether each can be spared.
//!
//! It asks how things stand once the moved pods are ready, and leaves the timing to the drains. So a budget that only
//! makes a drain wait keeps no node from starting. What becomes of each pod is decided by the simulator's own rules, in
//! `kube`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::backends::last_backend;
use super::decision::Departure;
use super::look::Look;
use super::min_available::{Allowance, Counting, DisruptionsAllowed, MinAvailable};
use super::obstacles::{Hindrance, NoReturn, Obstacle};
use super::options::{Goal, Proof};
use super::room::left_without_room;
use crate::api::caveats::Caveats;
use crate::api::roll_marks::Setting;
use crate::api::{Kind, Node, Pod, Replacing};
use crate::kube::admission::QuotaUsage;
use crate::kube::apiserver::grace_period;
use crate::kube::autoscaler::{Pools, Refusals};
use crate::kube::dependencies::{Unmet, depends_on_itself, unmet_to_create, unmet_to_start};
use crate::kube::disruption::{Requirement, is_guarded, requirement, status_of};
use crate::kube::owners::{ends_by_itself, taken_along};
use crate::kube::scheduler::{Contest, Placed, Placer, is_pinned, lot_of, open_to};
use crate::kube::{Assumptions, Hold, Kubelets, Loss, loss_of, multi_attach, successor, unready_replicas};
use crate::ops::drain::Route;
use crate::ops::drain::{DrainOptions, Treatment, plan_surges};
use crate::ops::keys::PodKey;
use crate::ops::moves::{bulk_of, has_circle, order_on};
use crate::ops::outage::KeepUp;
use crate::state::BudgetId;
use crate::state::{Cluster, FamilyId, NodeId, NodeSet, PodId};

/// After so many nodes that no order has helped, the cluster is taken to be full until the next question.
const MOST_ORDERS_IN_VAIN: usize = 2;

/// What becomes of one pod of a node that goes out.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It is an agent, or counts for nothing.
    Unconcerned,
    Moves,
    /// It is down until the node is back.
    Waits,
    /// The same, only because no other node has room.
    WaitsForRoom,
    Ends,
}

/// What is made of the pods that would end by themselves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Jobs {
    GetNoTime,
    WillEnd,
    HaveHad(Duration),
}

impl Jobs {
    pub(super) fn before_cordon(look: &Look<'_>) -> Self {
        let will_end = look.options.steering.wait_for_jobs.is_some() && look.assumptions.relies_on_others;
        if will_end { Self::WillEnd } else { Self::GetNoTime }
    }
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
    /// Whether some of its pods wait for the node.
    has_pinned: bool,
}

impl Entry {
    fn keeps_minimum(&self) -> bool {
        self.after.spare - self.held.len() as i64 >= self.after.needed
    }

    /// Whether pinned pods make a workload's pace impossible, so that the node goes in spite of it.
    fn is_unpaced(&self) -> bool {
        let has_reserve = self.before.reserve > 0 && self.after.spare + self.before.reserve >= self.after.needed;
        !self.keeps_minimum() && self.has_pinned && self.held.is_empty() && has_reserve
    }
}

/// A pod, and the one that has taken its place.
type Replaced = (PodId, PodId);

pub(super) struct Trial<'a> {
    goal: &'a Goal,
    options: &'a DrainOptions,
    assumptions: Assumptions,
    quotas: &'a mut QuotaUsage,
    allowed: DisruptionsAllowed<'a>,
    /// Whether to find all that is in a node's way, and not only the first thing.
    pub(super) is_thorough: bool,
    pub(super) allows_pending: bool,
    pub(super) jobs: Jobs,
    /// The nodes that are out of service and will be back.
    returning: NodeSet,
    placer: Placer,
    /// Of the pods that are on their way to a node, in drains that have begun.
    under_way: Contest,
    /// The pods from this place on are of the trial's own making.
    first_made: usize,
    orders_in_vain: usize,
    backlogs: BTreeSet<BudgetId>,
    pools: Option<Pools>,
    /// Of the node that is being taken out.
    replaced: Vec<Replaced>,
    /// Its pods that wait for room, each with why that is an obstacle if the node has none for them either.
    crowded_out: Vec<(Replaced, Hindrance)>,
    obstacles: Vec<Obstacle>,
}

/// Whether the roll puts the node back into service. One that somebody else has cordoned stays so.
pub(super) fn returns(goal: &Goal, node: &Node) -> bool {
    *goal != Goal::Retire && (!node.unschedulable || node.is_set_by_roll(Setting::Cordon))
}

impl<'a> Trial<'a> {
    /// The nodes that are out are cordoned now, in case that has not been written yet.
    pub(super) fn new(
        cluster: &mut Cluster,
        counting: Counting<'a>,
        (goal, options): (&'a Goal, &'a DrainOptions),
        assumptions: Assumptions,
        quotas: &'a mut QuotaUsage,
    ) -> Self {
        let closed = counting.out.iter().chain(cluster.fleet.cordoned().iter());
        let returning = cluster.fleet.set_of(closed.filter(|&node| returns(goal, &cluster.fleet[node])));
        counting.out.iter().for_each(|node| cordon(cluster, node));
        Self {
            goal,
            options,
            assumptions,
            quotas,
            allowed: DisruptionsAllowed::new(counting, options, assumptions),
            is_thorough: false,
            allows_pending: false,
            jobs: Jobs::GetNoTime,
            returning,
            placer: Placer::default(),
            under_way: Contest::default(),
            first_made: cluster.objects().pods.len(),
            orders_in_vain: 0,
            backlogs: BTreeSet::new(),
            pools: None,
            replaced: Vec::new(),
            crowded_out: Vec::new(),
            obstacles: Vec::new(),
        }
    }

    /// Binds the pods that wait for a node and fit on one. Those for which a node is on its way count as ready. Returns
    /// the workloads with a pod that fits nowhere.
    pub(super) fn place_pending(&mut self, cluster: &mut Cluster) -> Vec<FamilyId> {
        let mut pending =
            Vec::from_iter(cluster.unbound_pods().filter(|(_, pod)| !pod.is_expendable()).map(|(id, _)| id));
        pending.sort_by_key(|&pod| (Reverse(cluster[pod].spec.priority), cluster.family_id(pod)));
        let mut stranded = Vec::new();
        for pod in pending {
            let family = cluster.family_id(pod);
            // A StatefulSet's pods have volumes of their own, and other replicas are all alike.
            if stranded.last() == Some(&family) && cluster[pod].extras().claims.is_empty() {
                continue;
            }
            let is_overdue = self.assumptions.now.since(cluster[pod].arrived) > self.assumptions.node_start * 3;
            match self.placer.bind(cluster, pod) {
                Placed::On(..) => {}
                _ if !is_overdue && self.new_node_for(cluster, pod).is_ok() => cluster.set_pod_ready(pod, true),
                _ => stranded.push(family),
            }
        }
        self.under_way.merge(self.placer.take_contest());
        stranded
    }

    /// The minimum that the workload is below, if it has lost more replicas than the `waiting` ones.
    pub(super) fn broken_by_loss(&mut self, cluster: &Cluster, family: FamilyId, waiting: usize) -> Option<Obstacle> {
        let members =
            cluster[family].pods.iter().copied().filter(|&pod| cluster.has_pod(pod) && cluster[pod].is_active());
        let (unbound, bound): (Vec<_>, Vec<_>) = members.partition(|&pod| cluster[pod].node.is_none());
        let pod = *unbound.first().or(bound.first())?;
        // A replacement that is about to be bound is no loss.
        let accounted = self.allowed.replicas_up(cluster, family) as usize + waiting.max(unbound.len());
        if accounted >= self.allowed.counting.before.of(cluster, family) as usize {
            return None;
        }
        MinAvailable::all_of(cluster, pod, self.options, &self.assumptions).into_iter().find_map(|minimum| {
            let allowance = self.allowed.allowance(cluster, minimum);
            let hindrance = || self.allowed.hindrance(cluster, minimum, allowance);
            (allowance.spare < 0).then(|| Obstacle::Pod(PodKey::of(&cluster[pod]), hindrance()))
        })
    }

    /// The error says why the pools bring none, if there are any that could be relied on.
    fn new_node_for(&mut self, cluster: &mut Cluster, pod: PodId) -> Result<Node, Option<Refusals>> {
        if !self.assumptions.relies_on_others {
            return Err(None);
        }
        let pools = self.pools.get_or_insert_with(|| Pools::of(cluster, self.assumptions.now));
        match pools.bringing_node_for(cluster, pod) {
            Ok((_, node)) => Ok(node),
            Err(refusals) => Err(Some(refusals).filter(|it| !it.is_empty())),
        }
    }

    /// Has `take` move the node's pods. Where they compete for room, it does so again, in the order that the drain will use.
    fn in_order_of_drain<T>(
        &mut self,
        cluster: &mut Cluster,
        node: NodeId,
        mut take: impl FnMut(&mut Self, &mut Cluster, Vec<PodId>) -> T,
    ) -> (T, Contest) {
        let mut pods = cluster.pods_on(node).to_vec();
        pods.sort_by_cached_key(|&pod| {
            Reverse((cluster[pod].spec.priority, bulk_of(&cluster[pod]), lot_of(cluster, pod, 0)))
        });
        let mut changed = cluster.checkpoint();
        let (result, contest) = (take(self, &mut changed, pods), self.placer.take_contest());
        let is_worth_another_order =
            self.obstacles.iter().any(Obstacle::is_about_room) && self.orders_in_vain < MOST_ORDERS_IN_VAIN;
        let is_ruled_out = !self.is_thorough && !self.obstacles.is_empty() && !is_worth_another_order;
        if !contest.is_contested() || is_ruled_out {
            changed.keep();
            return (result, contest);
        }
        drop(changed);
        self.obstacles.clear();
        let pods = order_on(cluster, node);
        let result = take(self, cluster, pods);
        self.orders_in_vain += usize::from(!self.obstacles.is_empty());
        (result, self.placer.take_contest().in_turn())
    }

    /// Moves what is left on a node that is draining, and says what would keep that drain from ending.
    pub(super) fn finish_drain(&mut self, cluster: &mut Cluster, node: NodeId) -> Vec<Obstacle> {
        let (mut entries, contest) = self.in_order_of_drain(cluster, node, |trial, cluster, pods| {
            let mut entries = Entries::default();
            trial.replaced.clear();
            pods.into_iter().for_each(|pod| _ = trial.take_off(cluster, pod, node, &mut entries));
            entries
        });
        self.under_way.merge(contest);
        self.crowded_out.clear();
        for (minimum, entry) in &mut entries.0 {
            // Its operator has let it begin, and some of its pinned pods have gone already.
            entry.asking.take_if(|_| matches!(minimum, MinAvailable::Lifted(_)));
            entry.before = entry.before.with_whole_reserve();
        }
        // Its surges are in the counts by now.
        if !self.options.may_surge() {
            self.note_shortfalls(cluster, &entries);
        }
        self.store(entries);
        std::mem::take(&mut self.obstacles)
    }

    /// A budget behind whose long queue some pod of the node would wait.
    pub(super) fn backlog_for(&self, cluster: &Cluster, node: NodeId) -> Option<MinAvailable> {
        let pods =
            cluster.pods_on(node).iter().filter(|&&pod| !self.backlogs.is_empty() && cluster[pod].own_node().is_none());
        pods.flat_map(|&pod| cluster.budgets_of(pod))
            .find(|budget| self.backlogs.contains(budget))
            .map(MinAvailable::Budget)
    }

    /// Takes the node out if it can be spared, and otherwise changes nothing.
    pub(super) fn try_node(&mut self, cluster: &mut Cluster, node: NodeId) -> Result<Departure, Vec<Obstacle>> {
        let was_returning = self.returning.contains(node);
        self.returning.set(node, returns(self.goal, &cluster.fleet[node]));
        let moves_in_turn = has_circle(cluster, node);
        let last_backend = last_backend(cluster, node, &self.allowed.counting.out, self.deletes_agents());
        let mut changed = cluster.checkpoint();
        cordon(&mut changed, node);
        let ((mut departure, entries), contest) =
            self.in_order_of_drain(&mut changed, node, |trial, cluster, pods| trial.take_out(cluster, node, pods));
        self.obstacles.extend(last_backend);
        if self.obstacles.is_empty() && contest.competes_with(&self.under_way) {
            self.obstacles.push(Obstacle::RoomContested);
        }
        if !self.obstacles.is_empty() {
            self.returning.set(node, was_returning);
            return Err(std::mem::take(&mut self.obstacles));
        }
        changed.keep();
        self.store(entries);
        self.allowed.counting.out.insert(node);
        departure.route.is_contested = contest.is_contested() || moves_in_turn;
        self.under_way.merge(contest);
        Ok(departure)
    }

    fn deletes_agents(&self) -> bool {
        self.options.evict_daemonsets || *self.goal == Goal::Maintain(Proof::Replaced)
    }

    fn take_out(&mut self, cluster: &mut Cluster, node: NodeId, pods: Vec<PodId>) -> (Departure, Entries) {
        let surges = plan_surges(cluster, &cluster.fleet.set_of([node]), self.options, self.assumptions.now);
        let mut departure = Departure { surges, ..Departure::default() };
        let mut entries = Entries::default();
        self.replaced.clear();
        self.crowded_out.clear();
        for id in pods {
            let surge = departure.surges.iter().find(|surge| surge.covers(&cluster[id]));
            if let Some(refusal) = surge.and_then(|surge| surge.refusal.clone()) {
                self.note(cluster, id, Hindrance::Surge(refusal));
            }
            let pod = cluster[id].clone();
            let fate = self.take_off(cluster, id, node, &mut entries);
            if !self.obstacles.is_empty() && !self.is_thorough {
                return (departure, entries);
            }
            let minimums = || MinAvailable::all_of(cluster, id, self.options, &self.assumptions);
            if matches!(fate, Fate::Waits | Fate::WaitsForRoom) {
                let is_alone = pod.ready && pod.is_replica() && minimums().is_empty();
                departure.alone.extend(is_alone.then(|| PodKey::of(&pod)));
                let Route { pinned, pending, .. } = &mut departure.route;
                if fate == Fate::Waits { pinned } else { pending }.push(pod);
            } else if surge.is_some() {
                // The extra replica is what its move takes.
                minimums()
                    .iter()
                    .for_each(|minimum| entries.0.get_mut(minimum).into_iter().for_each(|it| it.after.needed = 0));
            }
        }
        self.note_shortfalls(cluster, &entries);
        if self.obstacles.is_empty() {
            self.obstacles.extend(self.held_replacement(cluster, node));
        }
        let (waiting, why): (Vec<_>, Vec<_>) = self.crowded_out.drain(..).unzip();
        let new_pods = Vec::from_iter(waiting.iter().map(|&(_, new)| new));
        if let Some(index) = left_without_room(cluster, &self.returning, &new_pods) {
            self.note(cluster, waiting[index].0, why[index].clone());
        }
        let unpaced = entries.0.iter().filter(|(_, entry)| entry.is_unpaced());
        departure.unpaced = unpaced.map(|(minimum, _)| minimum.name(cluster)).collect();
        (departure, entries)
    }

    fn note(&mut self, cluster: &Cluster, pod: PodId, hindrance: Hindrance) {
        let hindrance = match self.jobs {
            _ if !ends_by_itself(&cluster[pod]) => hindrance,
            Jobs::HaveHad(time) => Hindrance::Unfinished(Box::new(hindrance), Some(time)),
            _ => Hindrance::Unfinished(Box::new(hindrance), None),
        };
        self.obstacles.push(Obstacle::Pod(PodKey::of(&cluster[pod]), hindrance));
    }

    fn note_shortfalls(&mut self, cluster: &Cluster, entries: &Entries) {
        let mut refused = Vec::new();
        for (&minimum, entry) in entries.0.iter().filter(|(_, entry)| !entry.keeps_minimum() && !entry.is_unpaced()) {
            // A PDB that refuses a pod says all that its workload's pace would.
            let Some(pod) = entry.asking.filter(|pod| !refused.contains(pod)) else { continue };
            let hindrance = match entry.held.first() {
                Some(hold) => Hindrance::Held(hold.clone()),
                None => self.allowed.hindrance(cluster, minimum, entry.before),
            };
            refused.push(pod);
            self.note(cluster, pod, hindrance);
        }
    }

    /// A replacement that would not start although it has room. That shows only once all the node's pods have left.
    fn held_replacement(&self, cluster: &Cluster, node: NodeId) -> Option<Obstacle> {
        let mut replaced = self.replaced.iter().filter(|&&(old, _)| !cluster[old].is_expendable());
        replaced.find_map(|&(old, new)| {
            // The replacements get their volumes in the order in which they were made.
            let hold = multi_attach(cluster, new, |other| other < new).map(|(_, hold)| Hindrance::Held(hold));
            // A pod that waits for its node is made once its webhook's backend is back too.
            let serves = |backend: PodId| {
                cluster[backend].is_healthy() || (cluster.node_of(new).is_none() && backend.index() >= self.first_made)
            };
            let hold = hold.or_else(|| unmet(cluster, new, &serves).map(|it| Hindrance::Held(Hold::Dependency(it))));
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
            |pod| cluster.node_of(pod).is_none_or(|node| node == leaving || self.allowed.counting.out.contains(node));
        unready_replicas(cluster, cluster.family_id(new)).any(|pod| {
            cluster[pod].ordinal() < cluster[new].ordinal()
                && !self.allowed.is_up(cluster, pod)
                && !(is_pinned && waits_for_its_node(pod))
        })
    }

    fn store(&mut self, entries: Entries) {
        for (minimum, mut entry) in entries.0 {
            entry.after.reserve = if entry.has_pinned { 0 } else { entry.after.reserve };
            self.allowed.store(minimum, entry.after);
            if let (MinAvailable::Budget(budget), true) = (minimum, entry.after.has_backlog()) {
                self.backlogs.insert(budget);
            }
        }
    }

    /// Removes one pod, places its replacement, and enters that under its minimums. It goes on past any hindrance as if
    /// that were lifted.
    fn take_off(&mut self, cluster: &mut Cluster, id: PodId, node: NodeId, entries: &mut Entries) -> Fate {
        if self.jobs == Jobs::WillEnd && ends_by_itself(&cluster[id]) && self.options.concerns(&cluster[id]) {
            cluster.set_pod_presence(id, false);
            return Fate::Unconcerned;
        }
        let is_evicted = match self.treatment(cluster, id) {
            Treatment::Evict | Treatment::Object(_) => true,
            // `--pod-selector` leaves it there, and it goes down with the node.
            Treatment::Leave if cluster[id].is_active() && cluster[id].is_replica() && *self.goal != Goal::Retire => {
                false
            }
            _ => return Fate::Unconcerned,
        };
        let minimums = MinAvailable::all_of(cluster, id, self.options, &self.assumptions);
        minimums.iter().for_each(|&minimum| _ = self.entry(cluster, entries, minimum));
        if is_evicted && self.allowed.is_up(cluster, id) {
            self.restart_group(cluster, id, entries);
        }
        let was_up = self.allowed.is_up(cluster, id);
        let fate = if is_evicted { self.evict(cluster, id, node) } else { Ok(Fate::Waits) };
        let fate = fate.unwrap_or_else(|hindrance| {
            self.note(cluster, id, hindrance);
            Fate::Moves
        });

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
                    entry.after.queued += 1;
                    entry.has_pinned |= fate == Fate::Waits;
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
        fate
    }

    fn entry<'e>(&mut self, cluster: &Cluster, entries: &'e mut Entries, minimum: MinAvailable) -> &'e mut Entry {
        let before = self.allowed.allowance(cluster, minimum);
        entries.0.entry(minimum).or_insert(Entry {
            before,
            after: before,
            asking: None,
            held: Vec::new(),
            has_pinned: false,
        })
    }

    /// The rest of the pod's group goes down with it, without asking any PDB.
    fn restart_group(&mut self, cluster: &mut Cluster, id: PodId, entries: &mut Entries) {
        for member in
            taken_along(cluster, id).into_iter().filter(|&it| self.allowed.is_up(cluster, it)).collect::<Vec<_>>()
        {
            for minimum in MinAvailable::all_of(cluster, member, self.options, &self.assumptions) {
                let entry = self.entry(cluster, entries, minimum);
                entry.after.spare -= 1;
                entry.asking = Some(id);
            }
            cluster.set_pod_ready(member, false);
        }
    }

    /// What a drain would do with the pod. It notes whatever would stop the drain at it.
    fn treatment(&mut self, cluster: &Cluster, id: PodId) -> Treatment {
        let pod = &cluster[id];
        let owner_exists = cluster.maker(id).is_some()
            || pod.owner_kind() != Some(Kind::DaemonSet)
            || !cluster.has_all(Kind::DaemonSet);
        let treatment = self.options.treat(pod, owner_exists, self.assumptions.now);
        let mut hindrances = match &treatment {
            Treatment::Object(objections) => objections.iter().copied().map(Hindrance::Objection).collect(),
            Treatment::Evict => Vec::new(),
            Treatment::Leave | Treatment::LeaveDaemon => return treatment,
        };
        let lingering = Kubelets::default().lingering(cluster, id, grace_period(pod, self.options.grace_seconds));
        hindrances.extend(lingering.filter(|_| self.options.skip_wait_after.is_none()).map(Hindrance::Lingering));
        let budgets = cluster.budgets_of(id);
        if is_guarded(pod) && !self.options.disable_eviction && budgets.len() > 1 {
            let names = budgets.iter().map(|&budget| cluster[budget].meta.name.as_ref().into());
            hindrances.push(Hindrance::OverlappingBudgets(names.collect()));
        }
        let keep_mark = pod.keep_mark.filter(|_| pod.is_active() && pod.runs_to_completion() && !self.options.force);
        hindrances.extend(keep_mark.map(|mark| Hindrance::AsksToStay(mark.annotation().into())));
        hindrances.into_iter().for_each(|hindrance| self.note(cluster, id, hindrance));
        treatment
    }

    fn evict(&mut self, cluster: &mut Cluster, id: PodId, node: NodeId) -> Result<Fate, Hindrance> {
        // Any other owner has made its new pod already.
        let is_replaced = cluster[id].is_terminating() && !cluster[id].is_stateful();
        let fate = match loss_of(cluster, id, !self.options.disable_eviction) {
            _ if is_replaced => Fate::Unconcerned,
            None => return self.replace(cluster, id, node),
            Some(Loss::Finished | Loss::ServedOneNode) => Fate::Unconcerned,
            // A pod without a controller has been objected to already.
            Some(Loss::NoController) => Fate::Ends,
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
        self.placer.take_trap();
        let placed = self.placer.bind(cluster, new);
        if let Some(unmet) = self.placer.take_trap().or_else(|| self.unmet_by_itself(cluster, old, new)) {
            return Err(Hindrance::Held(Hold::Dependency(unmet)));
        }
        match placed {
            Placed::On(host, _) => return self.move_to(&cluster.fleet[host], &cluster[new]),
            Placed::AtCostOf(victim) => return Err(Hindrance::Preempts(PodKey::of(&cluster[victim]))),
            Placed::Nowhere => {}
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
            return Ok(Fate::Waits);
        } else if is_expendable {
            return Ok(Fate::Ends);
        }
        let refusals = match self.new_node_for(cluster, new) {
            Ok(host) => return self.move_to(&host, &cluster[new]),
            Err(refusals) => refusals,
        };
        let no_room = || Placer::diagnose(cluster, new).map(Hindrance::Unschedulable);
        let why = match (no_return.filter(|_| is_pinned).map(Hindrance::NoReturn).or_else(no_room), refusals) {
            (None, _) => return Ok(Fate::Moves),
            (Some(why), None) => why,
            (Some(why), Some(refusals)) => Hindrance::NoNewNode(Box::new(why), refusals.to_string()),
        };
        // A Job's pod that waits would lose its work, with nothing to show that it has come back.
        if !self.allows_pending || no_return.is_some() || cluster[old].runs_to_completion() {
            return Err(why);
        }
        self.crowded_out.push(((old, new), why));
        Ok(Fate::WaitsForRoom)
    }

    fn move_to(&self, host: &Node, new: &Pod) -> Result<Fate, Hindrance> {
        match new.spec.tolerations.evicted_by(host.taints()) {
            Some(taint) if !self.options.ignore_returning => Err(Hindrance::EvictedAgain(taint.to_string())),
            _ => Ok(Fate::Moves),
        }
    }

    /// What a pod that depends on its own workload would lack, if no drain keeps another replica up for it.
    fn unmet_by_itself(&self, cluster: &Cluster, old: PodId, new: PodId) -> Option<Unmet> {
        let family = cluster.family_id(old);
        let is_surged =
            self.options.may_surge() && cluster[family].head.is_some_and(|it| cluster[it].kind == Kind::Deployment);
        if !depends_on_itself(cluster, &cluster[old]) || is_surged || KeepUp::Replicated.covers(cluster, family) {
            return None;
        }
        let stays = |backend: PodId| {
            let is_settled = backend.index() < self.first_made && cluster[backend].is_healthy();
            is_settled && cluster.node_of(backend).is_some_and(|node| !cluster.fleet[node].unschedulable)
        };
        unmet(cluster, new, &stays)
    }
}

fn cordon(cluster: &mut Cluster, id: NodeId) {
    if !cluster.fleet[id].unschedulable {
        let mut node = cluster.fleet[id].clone();
        node.set_unschedulable(true);
        cluster.put_node(node);
    }
}

fn unmet(cluster: &Cluster, new: PodId, serves: &dyn Fn(PodId) -> bool) -> Option<Unmet> {
    unmet_to_create(cluster, &cluster[new].meta.namespace, &cluster[new].labels, serves)
        .or_else(|| unmet_to_start(cluster, new, serves))
}

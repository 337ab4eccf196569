//! The record of a simulation. It outlives the rollback, so it keeps nothing of a simulated pod but its id.

use std::collections::BTreeMap;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::replacement::{NotStarted, Replacement};
use crate::Text;
use crate::api::caveats::Caveats;
use crate::api::time::Time;
use crate::api::{Phase, Unmodelled};
use crate::kube::Loss;
use crate::kube::autoscaler::PoolName;
use crate::kube::operators::Lifter;
use crate::kube::{Cause, ControlPlane, Event, Lingering};
use crate::state::{BudgetId, Cluster, FamilyId, NodeId, NodeSet, PodId};

/// What became of one pod, and of the pods that took its place one after another.
pub(crate) struct History {
    pub(crate) family: FamilyId,
    /// When the first pod's deletion began, and why.
    pub(crate) deletion: Option<(Time, Rc<Cause>)>,
    /// The last of these pods.
    pub(crate) latest: PodId,
    /// `None` for a pod that stayed where it was, and while the simulation has not settled it.
    pub(crate) replacement: Option<Replacement>,
    may_return: bool,
    has_been_elsewhere: bool,
    /// Whether the last of these pods went as a surge was taken back, so that the extra replica stays in its place.
    is_surplus: bool,
    pub(crate) last_event: Time,
}

/// A pod begins, or ceases, to be a ready replica.
pub(crate) struct HealthChange {
    pub(crate) at: Time,
    pub(crate) family: FamilyId,
    pub(crate) pod: PodId,
    pub(crate) is_healthy: bool,
}

/// The loss of a pod leaves a budget fewer healthy pods than it asks for.
pub(crate) struct Breach {
    pub(crate) at: Time,
    pub(crate) budget: BudgetId,
    pub(crate) pod: PodId,
    pub(crate) desired: u32,
    pub(crate) healthy: u32,
}

#[derive(Default)]
pub(crate) struct Trace {
    /// By the first pod: one of the input, or a simulated one that replaces none.
    pub(crate) histories: BTreeMap<PodId, History>,
    pub(crate) health: Vec<HealthChange>,
    pub(crate) breaches: Vec<Breach>,
    /// The healthy pods that each budget with a breach ends with.
    pub(crate) healthy_at_end: HashMap<BudgetId, u32>,
    /// An entry for each new pod that is wanted and never made.
    pub(crate) not_made: Vec<(FamilyId, Rc<NotStarted>)>,
    /// The other schedulers that new pods name, each with the families of those pods.
    pub(crate) schedulers: BTreeMap<Text, Vec<FamilyId>>,
    /// The pods for which each operator has lifted a budget.
    pub(crate) lifted: BTreeMap<Lifter, Vec<PodId>>,
    /// When a node last changed, or an operation ended.
    pub(crate) last_step: Option<Time>,
    /// The nodes that an autoscaler has added.
    pub(crate) provisioned: HashMap<NodeId, Rc<PoolName>>,
    pub(crate) caveats: Caveats,
    /// How often a drain has evicted a pod that was running or about to, its replacements included.
    pub(crate) moves: usize,
    /// How many pods have looked for a node.
    pub(crate) placements: usize,
    /// Whether their order could decide which of them fit, and whether that or a tie could decide which start.
    pub(crate) is_contested: bool,
    pub(crate) is_left_to_chance: bool,
    /// The nodes that have been uncordoned. A pod may come back to one of those.
    reopened: NodeSet,
    /// For each simulated pod, in order: its id, and the first pod of its history.
    first_pods: Vec<(PodId, PodId)>,
    causes: HashSet<Rc<Cause>>,
}

impl Trace {
    pub(crate) fn first_pod(&self, pod: PodId) -> PodId {
        self.first_pods.binary_search_by_key(&pod, |&(id, _)| id).map_or(pod, |place| self.first_pods[place].1)
    }

    fn history(&mut self, cluster: &Cluster, pod: PodId, now: Time) -> &mut History {
        let first = self.first_pod(pod);
        self.histories.entry(first).or_insert_with(|| History {
            family: cluster.family_id(first),
            deletion: None,
            latest: first,
            replacement: None,
            may_return: false,
            has_been_elsewhere: false,
            is_surplus: false,
            last_event: now,
        })
    }

    fn touch(&mut self, cluster: &Cluster, pod: PodId, now: Time) -> &mut History {
        let history = self.history(cluster, pod, now);
        history.last_event = now;
        history
    }

    pub(super) fn record(&mut self, cluster: &Cluster, now: Time, event: &Event) {
        match *event {
            Event::PodCreated { pod, replaces } => {
                self.first_pods.push((pod, replaces.map_or(pod, |old| self.first_pod(old))));
                self.touch(cluster, pod, now).latest = pod;
                for doubt in &cluster[pod].spec.unmodelled {
                    if let Unmodelled::Scheduler(name) = doubt {
                        self.schedulers.entry(name.clone()).or_default().push(cluster.family_id(pod));
                    }
                }
            }
            Event::PodRefused { family, replaces, ref why } => {
                replaces.inspect(|&old| _ = self.touch(cluster, old, now));
                self.refuse(cluster, now, family, replaces, why.clone());
            }
            Event::PodScheduled { pod, may_return } => {
                let first = self.first_pod(pod);
                let is_back = first != pod && cluster.node_of(first) == cluster.node_of(pod);
                let is_reopened = cluster.node_of(pod).is_some_and(|node| self.reopened.contains(node));
                let pool = cluster.node_of(pod).and_then(|node| self.provisioned.get(&node)).cloned();
                let history = self.touch(cluster, pod, now);
                history.has_been_elsewhere |= first != pod && !is_back;
                let has_waited_for_its_node = is_back && is_reopened && !history.has_been_elsewhere;
                let on_old_node = if has_waited_for_its_node { Replacement::Back } else { Replacement::Placed };
                let placed = pool.map_or(on_old_node, Replacement::NewNode);
                let was_sent_away = history.deletion.as_ref().is_some_and(|it| {
                    !matches!(*it.1, Cause::Rollout { .. } | Cause::Group | Cause::DeviceTaint { .. })
                });
                history.may_return |= may_return || (is_back && was_sent_away && !is_reopened);
                history.replacement = Some(if history.may_return { Replacement::Returns } else { placed });
            }
            Event::PodHealth { pod, is_healthy } => {
                self.touch(cluster, pod, now);
                self.health.push(HealthChange { at: now, family: cluster.family_id(pod), pod, is_healthy });
            }
            Event::PodDeleted { pod, ref cause } => {
                let is_first = self.first_pod(pod) == pod;
                let is_by_drain = matches!(cause, Cause::Drain | Cause::DrainByDeletion);
                self.moves += usize::from(is_by_drain && cluster[pod].phase != Phase::Finished);
                let cause = Rc::clone(self.causes.get_or_insert_with(cause, |cause| Rc::new(cause.clone())));
                let history = self.touch(cluster, pod, now);
                if history.latest == pod {
                    history.is_surplus = *cause == Cause::ScaleDown;
                    let stays = if history.may_return { Replacement::Returns } else { Replacement::Placed };
                    history.replacement = history.is_surplus.then_some(stays);
                }
                if is_first {
                    history.deletion = Some((now, cause));
                }
            }
            Event::PodRemoved(pod) => _ = self.touch(cluster, pod, now),
            Event::PodWrittenOff(pod) => {
                let history = self.touch(cluster, pod, now);
                if history.deletion.is_none() {
                    history.deletion = Some((now, Rc::new(Cause::OutOfService)));
                    history.replacement =
                        (!cluster[pod].is_stateful()).then_some(Replacement::None(Loss::ReplacedBefore));
                }
            }
            Event::PodNotReplaced { pod, loss } => {
                self.touch(cluster, pod, now).replacement = Some(Replacement::None(loss))
            }
            Event::BudgetLifted { pod, ref lifter } => {
                let first = self.first_pod(pod);
                self.lifted.entry(lifter.clone()).or_default().extend((!cluster.is_simulated(first)).then_some(first));
            }
            Event::BudgetBreached { budget, pod, desired, healthy } => {
                self.breaches.push(Breach { at: now, budget, pod, desired, healthy });
            }
            Event::NodeProvisioned { node, ref pool } => _ = self.provisioned.insert(node, Rc::clone(pool)),
            Event::NodeChanged { node, ref before } => {
                if before.as_ref().is_some_and(|it| it.unschedulable != cluster.fleet[node].unschedulable) {
                    self.reopened.set(node, !cluster.fleet[node].unschedulable);
                }
                self.last_step = Some(now);
            }
            Event::NodeRemoved(_) => self.last_step = Some(now),
            Event::WorkloadChanged { .. }
            | Event::PodNominated { .. }
            | Event::PodAvailable(_)
            | Event::RetryHeldPods
            | Event::PodChanged { .. }
            | Event::BudgetChanged(_)
            | Event::QuotaExpired(_) => {}
        }
    }

    fn refuse(&mut self, cluster: &Cluster, now: Time, family: FamilyId, replaces: Option<PodId>, why: String) {
        let why = Rc::new(NotStarted::Refused(why));
        match replaces {
            Some(old) => self.history(cluster, old, now).replacement = Some(Replacement::Pending(why)),
            None => self.not_made.push((family, why)),
        }
    }

    /// Says of each pod that has not started by the end why it never will.
    pub(super) fn close(&mut self, plane: &ControlPlane<'_>) {
        let cluster = &*plane.api.cluster;
        for (pods, diagnosis) in plane.queue.unschedulable(cluster) {
            let why = Rc::new(match pods.iter().find_map(|&pod| plane.scale_up.refusals_of(pod)) {
                Some(refusals) => NotStarted::NoNewNode(diagnosis.without_more_nodes(), refusals),
                None => NotStarted::Unschedulable(diagnosis),
            });
            for &pod in pods.iter().filter(|&&pod| cluster[pod].is_active()) {
                self.history(cluster, pod, plane.api.assumptions.now).replacement =
                    Some(Replacement::Pending(Rc::clone(&why)));
            }
        }
        for (pod, hold) in plane.kubelets.holds.iter().filter(|&(pod, _)| cluster[pod].is_active()) {
            let why = Rc::new(NotStarted::Held(hold.clone()));
            self.history(cluster, pod, plane.api.assumptions.now).replacement = Some(Replacement::Pending(why));
        }
        for held in plane.held_pods() {
            self.refuse(cluster, plane.api.assumptions.now, held.new.family, held.new.replaces, held.why.to_string());
        }
        self.leave_to_other_schedulers(plane);
        self.pass_on_pending_extra_replicas(cluster);
        let in_order = Rc::new(NotStarted::EarlierReplicasUnready);
        let unreachable = Rc::new(NotStarted::OldPodLingers(Lingering::Unreachable));
        for history in self.histories.values_mut().filter(|it| it.replacement.is_none() && it.deletion.is_some()) {
            let why = match cluster[history.latest].blocking_finalizer() {
                _ if !cluster.has_pod(history.latest) => Rc::clone(&in_order),
                Some(name) => Rc::new(NotStarted::OldPodLingers(Lingering::Finalizer(name.clone()))),
                None => Rc::clone(&unreachable),
            };
            history.replacement = Some(Replacement::Pending(why));
        }
        self.not_made.extend(plane.replicas_not_made().map(|family| (family, Rc::clone(&in_order))));
        let at_end = |breach: &Breach| Some((breach.budget, plane.api.healthy_under(breach.budget)?));
        self.healthy_at_end = self.breaches.iter().filter_map(at_end).collect();
        self.caveats.merge(&plane.api.caveats);
        let contest = plane.queue.contest();
        (self.placements, self.is_contested, self.is_left_to_chance) =
            (contest.pods, contest.is_contested(), contest.is_left_to_chance());
    }

    fn leave_to_other_schedulers(&mut self, plane: &ControlPlane<'_>) {
        let cluster = &*plane.api.cluster;
        for &pod in plane.left_to_others.iter().filter(|&&pod| cluster[pod].is_active()) {
            let why = cluster[pod].spec.other_scheduler().cloned().map(NotStarted::OtherScheduler);
            self.history(cluster, pod, plane.api.assumptions.now).replacement =
                why.map(Rc::new).map(Replacement::Pending);
        }
        if !plane.api.assumptions.relies_on_others {
            self.schedulers.clear();
        }
    }

    /// An extra replica that stays in place of an evicted pod, and waits for a node, is that pod's replacement.
    fn pass_on_pending_extra_replicas(&mut self, cluster: &Cluster) {
        let mut replaced_by_extra: HashMap<FamilyId, Vec<PodId>> = HashMap::new();
        let mut pending_extras = Vec::new();
        for (&first, history) in &self.histories {
            if !cluster.is_simulated(first) && history.is_surplus {
                replaced_by_extra.entry(history.family).or_default().push(first);
            } else if cluster.is_simulated(first)
                && matches!(history.replacement, Some(Replacement::Pending(_) | Replacement::NewNode(_)))
            {
                pending_extras.push((history.family, first));
            }
        }
        for (family, extra) in pending_extras {
            if let Some(evicted) = replaced_by_extra.get_mut(&family).and_then(Vec::pop) {
                let fate = self.histories.remove(&extra).and_then(|history| history.replacement);
                self.histories.entry(evicted).and_modify(|history| history.replacement = fate);
            }
        }
    }
}

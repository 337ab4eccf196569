//! Plays a change, and tells what it does from what would have happened anyway.
//!
//! The cluster is simulated twice, without the change and with it. Countdowns that are already running, and pods that
//! are starting or stopping, go on in both.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hashbrown::HashSet;

use super::dips::{Dip, Origins, dips};
use super::doubts::doubts;
use super::expendable::is_expendable;
use super::forecast::{Arrival, Eviction, Plan, Violation};
use super::left_behind::note_what_stays_behind;
use super::new_nodes::{self, PoolsReliedOn};
use super::verdict::Verdict;
use crate::Text;
use crate::api::caveats::Caveats;
use crate::api::time::Time;
use crate::kube::operators::Lifter;
use crate::kube::scheduler::open_to;
use crate::kube::{Assumptions, Cause, UnderWay};
use crate::ops::KeepUp;
use crate::sim::{History, Inspector, Replacement, Simulator, Step, Trace};
use crate::state::{BudgetId, Cluster, FamilyId, NodeSet, PodId};

/// What a change does. It borrows nothing, so the cluster can be rolled back.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) evictions: Vec<Eviction>,
    pub(super) violations: Vec<Violation>,
    pub(super) dips: Vec<Dip>,
    arrivals: BTreeMap<FamilyId, Arrival>,
    spared: Vec<PodId>,
    renewed: Vec<PodId>,
    /// Pods whose countdowns the change leaves as they are.
    pub(super) unmoved: Vec<PodId>,
    schedulers: BTreeMap<Text, Vec<FamilyId>>,
    pub(super) pools: PoolsReliedOn,
    lifted: BTreeMap<Lifter, Vec<PodId>>,
    relies_on_others: bool,
    total: Duration,
    moves: usize,
    pub(super) caveats: Caveats,
    /// As in the trace.
    pub(super) placements: usize,
    pub(super) is_contested: bool,
    pub(super) is_left_to_chance: bool,
    /// How much goes wrong, to compare it with other orders.
    pub(super) harm: usize,
    /// Whether a pod that matters finds no room.
    pub(super) lacks_room: bool,
    /// The workloads with a pod that never starts, and those of them whose pods all do in some other order.
    pub(super) stuck: BTreeSet<FamilyId>,
    pub(super) stuck_by_chance: BTreeSet<FamilyId>,
}

/// Takes all the steps now, and shows `look` the cluster at the end. It is then as it was.
pub(super) fn play<T>(
    cluster: &mut Cluster,
    assumptions: Assumptions,
    steps: Vec<Step>,
    inspect: &mut Inspector<'_>,
    look: impl FnOnce(&Cluster) -> T,
) -> (Outcome, T) {
    Background::of(cluster, assumptions).play(cluster, assumptions.draw, steps, inspect, look)
}

/// What happens anyway. Many changes to one cluster can share it.
pub(super) struct Background {
    assumptions: Assumptions,
    under_way: UnderWay,
    trace: Trace,
    origins: Origins,
    /// How many nodes are open to each waiting pod.
    choices: BTreeMap<PodId, usize>,
}

fn choices(cluster: &Cluster, pod: PodId) -> usize {
    open_to(&cluster.fleet, &cluster[pod].spec).len()
}

impl Background {
    pub(super) fn of(cluster: &mut Cluster, assumptions: Assumptions) -> Self {
        let under_way = UnderWay::in_cluster(cluster);
        let trace = Simulator::new(&mut cluster.checkpoint(), assumptions).run(&mut |_, _| ());
        let waiting = cluster.unbound_pods().filter(|(_, pod)| !pod.is_daemon());
        let choices = waiting.map(|(pod, _)| (pod, choices(cluster, pod))).collect();
        Self { assumptions, under_way, trace, origins: Origins::new(assumptions), choices }
    }

    pub(super) fn play<T>(
        &self,
        cluster: &mut Cluster,
        draw: u64,
        steps: Vec<Step>,
        inspect: &mut Inspector<'_>,
        look: impl FnOnce(&Cluster) -> T,
    ) -> (Outcome, T) {
        let mut changed = cluster.checkpoint();
        let mut simulator =
            Simulator::taking_over(&mut changed, &self.under_way, Assumptions { draw, ..self.assumptions });
        steps.into_iter().for_each(|step| simulator.add_step(Duration::ZERO, step));
        let with = simulator.run(inspect);
        // An autoscaler's nodes are not of the change's making, and do not outlive the rollback.
        with.provisioned.keys().for_each(|&node| changed.remove_node(node));
        let has_more = |&(&pod, &before): &(&PodId, &usize)| choices(&changed, pod) > before;
        let new_chances = self.choices.iter().filter(has_more).map(|(&pod, _)| pod).collect();
        let seen = look(&changed);
        drop(changed);
        (
            Comparison {
                cluster,
                assumptions: self.assumptions,
                origins: &self.origins,
                without: &self.trace,
                with,
                new_chances,
            }
            .outcome(),
            seen,
        )
    }
}

struct Comparison<'a> {
    cluster: &'a Cluster,
    assumptions: Assumptions,
    origins: &'a Origins,
    without: &'a Trace,
    with: Trace,
    /// The waiting pods to which the change opens more nodes.
    new_chances: BTreeSet<PodId>,
}

impl Comparison<'_> {
    fn outcome(self) -> Outcome {
        let mut outcome = Outcome::default();
        let mut end = self.with.last_step.unwrap_or(self.assumptions.now);
        for (&pod, history) in &self.with.histories {
            let anyway = self.without.histories.get(&pod).filter(|_| !self.cluster.is_simulated(pod));
            self.sort_out(&mut outcome, pod, history, anyway);
            if anyway.is_none_or(|anyway| anyway.last_event != history.last_event) {
                end = end.max(history.last_event);
            }
        }
        for (workload, why) in &self.with.not_made {
            outcome.add_arrival(*workload, &Replacement::Pending(Rc::clone(why)), true);
        }
        let is_deleted = |trace: &Trace, pod| trace.histories.get(pod).is_some_and(|it| it.deletion.is_some());
        outcome.spared = self
            .without
            .histories
            .keys()
            .filter(|pod| is_deleted(self.without, pod) && !is_deleted(&self.with, pod))
            .copied()
            .collect();

        let losses = self.without.health.iter().filter(|change| !change.is_healthy);
        let lost_anyway: HashSet<_> = losses.map(|change| (change.pod, change.at)).collect();
        let is_by_change = |pod, at| !lost_anyway.contains(&(pod, at));
        outcome.violations = self.violations(is_by_change);
        // A workload's replicas cannot be counted from the pods of some nodes.
        if !self.cluster.objects().is_partial {
            outcome.dips = dips(self.cluster, self.origins, [self.without, &self.with], is_by_change);
            let migrated = self.with.lifted.iter().filter(|(operator, _)| operator.migrates).flat_map(|(_, pods)| pods);
            let migrated: HashSet<_> = migrated.map(|&pod| self.cluster.family_id(pod)).collect();
            outcome.dips.retain(|dip| dip.after < dip.before || !migrated.contains(&dip.workload));
        }
        outcome.total = end.since(self.assumptions.now);
        outcome.moves = self.with.moves;
        outcome.placements = self.with.placements;
        outcome.is_contested = self.with.is_contested;
        outcome.is_left_to_chance = self.with.is_left_to_chance;
        outcome.count_harm(self.cluster);
        outcome.pools = new_nodes::relied_on(self.cluster, [self.without, &self.with], &outcome.evictions);
        outcome.schedulers = self.with.schedulers;
        outcome.schedulers.retain(|name, workloads| self.without.schedulers.get(name) != Some(workloads));
        outcome.relies_on_others = self.assumptions.relies_on_others;
        outcome.lifted = self.with.lifted;
        outcome.caveats = self.with.caveats;
        outcome
    }

    fn sort_out(&self, outcome: &mut Outcome, pod: PodId, history: &History, anyway: Option<&History>) {
        let Some(replacement) = &history.replacement else { return };
        let is_new = self.cluster.is_simulated(pod) || !self.cluster.has_pod(pod);
        let is_pending = |it: &History| matches!(it.replacement, Some(Replacement::Pending(_)));
        let is_set_back = is_pending(history) && !anyway.is_some_and(is_pending);
        match &history.deletion {
            Some(_) if self.cluster.is_simulated(pod) => {}
            Some((_, cause)) if **cause == (Cause::Rollout { could_stay: true }) && !is_pending(history) => {
                outcome.renewed.push(pod)
            }
            Some((at, cause)) => {
                let at_anyway = anyway.and_then(|it| it.deletion.as_ref()).map(|&(at, _)| at);
                if at_anyway != Some(*at) || matches!(**cause, Cause::Drain | Cause::DrainByDeletion) {
                    let (after, cause) = (at.since(self.assumptions.now), Rc::clone(cause));
                    return outcome.evictions.push(Eviction { pod, after, cause, replacement: replacement.clone() });
                }
                outcome.unmoved.push(pod);
                if is_set_back {
                    outcome.add_arrival(history.family, replacement, true);
                }
            }
            None if is_new => outcome.add_arrival(history.family, replacement, true),
            None if self.cluster[pod].node.is_none() && matches!(replacement, Replacement::NewNode(_)) => {}
            None if self.new_chances.contains(&pod) => outcome.add_arrival(history.family, replacement, false),
            // It was terminating already, or a rollout makes its successor first.
            None if self.cluster[pod].node.is_some() => {
                let was_stuck = history.latest != pod && anyway.is_none_or(|it| it.latest == pod);
                // A replacement that was stuck behind its old pod is no worse off.
                let was_wanted = anyway.is_some() || self.cluster[pod].is_active();
                if was_stuck || is_set_back {
                    outcome.add_arrival(history.family, replacement, is_set_back && was_wanted);
                }
            }
            None => {}
        }
    }

    fn violations(&self, is_by_change: impl Fn(PodId, Time) -> bool) -> Vec<Violation> {
        let lowest = |trace: &Trace| {
            let mut found: BTreeMap<BudgetId, Violation> = BTreeMap::new();
            for breach in &trace.breaches {
                // Before its first breach it had one more.
                let ends_at = trace.healthy_at_end.get(&breach.budget).copied().filter(|&end| end <= breach.healthy);
                let violation =
                    Violation { budget: breach.budget, desired: breach.desired, least: breach.healthy, ends_at };
                let known = found.entry(breach.budget).or_insert(violation);
                known.least = known.least.min(breach.healthy);
            }
            found
        };
        let anyway = lowest(self.without);
        let by_change: HashSet<_> =
            self.with.breaches.iter().filter(|it| is_by_change(it.pod, it.at)).map(|it| it.budget).collect();
        let is_worse = |it: &Violation| anyway.get(&it.budget).is_none_or(|anyway| it.least < anyway.least);
        lowest(&self.with).into_values().filter(|it| by_change.contains(&it.budget) || is_worse(it)).collect()
    }
}

impl Outcome {
    fn count_harm(&mut self, cluster: &Cluster) {
        let pending = self.evictions.iter().filter(|it| matches!(it.replacement, Replacement::Pending(_)));
        let set_back = self.arrivals.values().filter(|it| it.is_set_back).map(|it| it.workload);
        let mut stuck = Vec::from_iter(pending.map(|it| cluster.family_id(it.pod)).chain(set_back));
        let mut down = Vec::from_iter(
            self.dips.iter().filter(|it| it.is_outage(cluster, KeepUp::Replicated)).map(|it| it.workload),
        );
        self.stuck = BTreeSet::from_iter(stuck.iter().copied());
        self.stuck.retain(|&workload| !is_expendable(cluster, workload));
        stuck.retain(|workload| self.stuck.contains(workload));
        down.retain(|&workload| !is_expendable(cluster, workload));
        self.lacks_room =
            self.evictions.iter().any(|it| it.is_crowded_out(cluster) && !cluster[it.pod].is_expendable());
        self.harm = stuck.len() + down.len() + self.violations.len();
    }

    fn add_arrival(&mut self, workload: FamilyId, fate: &Replacement, is_due_to_change: bool) {
        if matches!(fate, Replacement::None(_)) {
            return;
        }
        let arrival = self.arrivals.entry(workload).or_insert(Arrival {
            workload,
            placed: 0,
            pending: 0,
            why: None,
            is_set_back: false,
        });
        if let Replacement::Pending(why) = fate {
            arrival.pending += 1;
            arrival.why.get_or_insert_with(|| Rc::clone(why));
            arrival.is_set_back |= is_due_to_change;
        } else {
            arrival.placed += 1;
        }
    }

    /// The plan, without its verdict.
    pub(super) fn into_plan(self, cluster: &Cluster, targets: NodeSet) -> Plan<'_> {
        let mut arrivals = Vec::from_iter(self.arrivals.into_values());
        arrivals.sort_by_key(|arrival| cluster.name_of(arrival.workload));
        let mut plan = Plan {
            cluster,
            targets,
            verdict: Verdict::default(),
            evictions: self.evictions,
            blocked: Vec::new(),
            violations: self.violations,
            gaps: Vec::new(),
            dips: self.dips,
            arrivals,
            spared: self.spared,
            renewed: self.renewed,
            stranded: Vec::new(),
            never_evicted: Vec::new(),
            paced: Vec::new(),
            surges: Vec::new(),
            surged: Vec::new(),
            waits_for: Vec::new(),
            total: self.total,
            caveats: self.caveats,
            schedule: None,
            moves: self.moves,
            endings: Vec::new(),
            schedulers: Vec::from_iter(self.schedulers),
            pools: self.pools,
            lifted: self.lifted,
            leaving: cluster.fleet.none(),
            stuck_by_chance: self.stuck_by_chance,
            moves_in_turn: false,
            is_contested: false,
            evicted_elsewhere: 0,
            blocked_elsewhere: 0,
            quorum: None,
            left_on_host: Vec::new(),
            undrifted: 0,
            device_taints: Vec::new(),
            relies_on_others: self.relies_on_others,
        };
        let doubts = doubts(&plan, &self.unmoved);
        plan.caveats.merge(&doubts);
        note_what_stays_behind(&mut plan);
        plan
    }
}

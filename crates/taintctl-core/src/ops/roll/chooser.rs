//! The answer to a roll's question: which nodes start now, which commands may begin, and what is unwell.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::canary::Canaries;
use super::clearance::{NotNow, may_be_out};
use super::decision::{Clearance, Decision, OtherRolls, Progress, RollNodeId, RollState, Start, Unhealthy};
use super::drivers::count_by_driver;
use super::health::{Finding, HealthCheck, Recovery, Severity};
use super::look::{BEFORE_COMMAND, EMPTYING_OR_OUT, Look, NOT_DRAINING_YET, UNDER_WAY};
use super::min_available::Counting;
use super::obstacles::{Hold, Obstacle};
use super::options::RollOptions;
use super::order::Order;
use super::trial::{Jobs, Trial};
use super::workloads::moved_from;
use crate::api::Node;
use crate::api::roll_marks::{RollMark, RollStage, Setting};
use crate::kube::Assumptions;
use crate::kube::admission::QuotaUsage;
use crate::ops::drain::{DrainOptions, Mode};
use crate::state::{Cluster, NodeId};

/// While other nodes are under way, so many refusals end one look.
const MOST_REFUSALS: usize = 32;

/// It keeps no ids, so each question can come with a cluster that has been read anew.
pub struct Chooser {
    options: RollOptions,
    drains: DrainOptions,
    order: Option<Order>,
    health: HealthCheck,
    canaries: Canaries,
}

/// What is known when the nodes are judged.
struct Judge<'a> {
    look: &'a Look<'a>,
    drains: &'a DrainOptions,
    health: &'a HealthCheck,
    canaries: &'a Canaries,
    /// The finished nodes that are not well.
    findings: &'a BTreeMap<usize, Finding>,
    soak: Option<Hold>,
}

impl Chooser {
    pub fn new(options: RollOptions) -> Self {
        Self {
            drains: options.for_drains(),
            options,
            order: None,
            health: HealthCheck::default(),
            canaries: Canaries::default(),
        }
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
        let Self { options, drains, order, health, canaries } = self;
        let look = Look::new(cluster, options, state, assumptions);
        let order = order.get_or_insert_with(|| {
            // Every node has this roll's mark before the first question.
            look.marks(cluster).for_each(|mark| health.before.remember(&mark.moved));
            health.before.infer_from_first_format(cluster, look.marks(cluster), assumptions.now);
            Order::of(cluster, &look, drains)
        });
        let findings = health.examine(cluster, &look);
        // A forecast need not look again for pods that hold nothing up.
        let is_watched =
            |finding: &Finding| state.mode == Mode::Live || look.is_idle() || finding.severity > Severity::Arriving;
        let mut decision = Decision {
            is_settling: findings.values().any(is_watched),
            other_rolls: other_rolls(cluster, &look),
            ..Decision::default()
        };
        for (&index, finding) in findings.iter().filter(|(_, finding)| finding.severity == Severity::Unhealthy) {
            let Finding { ailment, owner, workload, .. } = finding.clone();
            decision.unhealthy.push(Unhealthy { node: RollNodeId(index), ailment, owner, workload });
        }
        let relapses = canaries.examine(cluster, &look);
        let are_well = findings.is_empty() && relapses.is_empty();
        decision.unhealthy.retain(|known| relapses.iter().all(|relapse| relapse.node != known.node));
        decision.unhealthy.extend(relapses);
        if are_well && (canaries.are_back(&look) || (look.is_idle() && !state.may_start)) {
            match health.recovery(cluster, &look) {
                Recovery::Whole => canaries.pass(cluster, &look),
                Recovery::Pending(shortfall) => {
                    (decision.is_settling, decision.hold) = (true, shortfall.map(Hold::Unrecovered))
                }
                Recovery::Overdue(shortfall) => decision.unrecovered = Some(shortfall),
            }
        }

        decision.has_soak_ended = canaries.end_soak_if_due(&look, are_well);
        if decision.has_soak_ended {
            // That is written down before anything else is decided.
            return decision;
        }
        let soak = canaries.soak_hold(&look);
        decision.is_settling |= soak.is_some();

        let judge = Judge { look: &look, drains, health, canaries, findings: &findings, soak };
        judge.clear_commands(&mut cluster.checkpoint(), quotas, &mut decision);
        judge.start_nodes(&mut cluster.checkpoint(), quotas, order, &mut decision);

        for start in decision.start.iter_mut().chain(&mut decision.confirmed) {
            let node = look.ids[start.node.0].expect("only a node that is there starts");
            start.moved = moved_from(cluster, node, &start.departure.route, assumptions.now);
            health.before.remember(&start.moved);
            let devices =
                cluster.devices.of_node(cluster.fleet[node].name()).iter().map(|&id| &cluster.devices.all[id]);
            start.devices = count_by_driver(devices);
            start.will_soak = canaries.will_soak(&look);
            canaries.note_start(start.node.0);
        }
        decision
    }

    /// No order takes these nodes through in fewer rounds. Each is named by its position in the status.
    pub(crate) fn fewest_rounds(&self, nodes: impl Iterator<Item = usize>) -> usize {
        self.order.as_ref().map_or(0, |order| order.fewest_rounds(nodes, &self.options))
    }
}

/// A forecast plays the pods of one Job as one run.
fn hands_over(look: &Look<'_>, node: &Node) -> bool {
    look.state.mode == Mode::Live && look.options.own_pod.as_ref().is_some_and(|own| own.hands_over_before(node))
}

/// A forecast takes kured to hand its lock back.
fn kured_hold(cluster: &Cluster, look: &Look<'_>) -> Option<Hold> {
    let rebooters = (look.state.mode == Mode::Live).then(|| cluster.rebooters())?;
    rebooters.filter_map(|(_, rebooter)| rebooter.lock_holder(look.assumptions.now)).next().cloned().map(Hold::Kured)
}

fn other_rolls(cluster: &Cluster, look: &Look<'_>) -> OtherRolls {
    let is_others = |mark: &&RollMark| mark.roll != look.state.roll && !mark.is_void;
    // A node that no pod of this roll's could use frees nothing when it is back. An emptied node no longer shows its pods.
    let could_help = |node: &Node| {
        let mut own = look.present(&[Progress::Waiting]).chain(look.present(BEFORE_COMMAND)).map(|(_, own)| own);
        let could_use = |own: NodeId| {
            let mut pods =
                cluster.pods_on(own).iter().map(|&pod| &cluster[pod]).filter(|pod| pod.own_node().is_none()).peekable();
            pods.peek().is_none() || pods.any(|pod| pod.spec.choice.matches(node.name(), &node.labels))
        };
        node.is_control_plane() || own.any(could_use)
    };
    let nodes = look.leaving.iter().map(|node| &cluster.fleet[node]);
    let others =
        Vec::from_iter(nodes.filter_map(|node| node.roll_under_way().filter(is_others).filter(|_| could_help(node))));
    OtherRolls {
        back_by: others.iter().filter_map(|mark| mark.at).max().map(|at| at + look.options.return_timeout),
        have_right_of_way: others.iter().any(|mark| mark.stage == RollStage::Draining && mark.roll < look.state.roll),
    }
}

impl Judge<'_> {
    fn trial<'t>(&'t self, cluster: &mut Cluster, quotas: &'t mut QuotaUsage, counts_starting: bool) -> Trial<'t> {
        let look = self.look;
        let out = cluster.fleet.set_of(look.present(EMPTYING_OR_OUT).map(|(_, node)| node));
        let counting = Counting { out, leaving: &look.leaving, counts_starting, before: &self.health.before };
        let mut trial = Trial::new(cluster, counting, (&look.options.goal, self.drains), look.assumptions, quotas);
        trial.allows_pending = look.options.allows_pending;
        trial
    }

    /// For the worst of the finished nodes that are at least so unwell.
    fn unsettled(&self, least: Severity) -> Option<Hold> {
        let (&index, worst) = self.findings.iter().max_by_key(|(_, finding)| finding.severity)?;
        (worst.severity >= least)
            .then(|| Hold::Unsettled { node: self.look.name(index), ailment: worst.ailment.clone() })
    }

    /// What on the finished nodes keeps any drain from beginning.
    fn bar_to_drains(&self) -> Option<Hold> {
        self.unsettled(Severity::Late).or_else(|| self.health.pinned_pod_due(self.look))
    }

    /// A command takes the pods that stay on its node down at once, so only replicas that are available count here.
    fn clear_commands(&self, cluster: &mut Cluster, quotas: &mut QuotaUsage, decision: &mut Decision) {
        let look = self.look;
        let emptied = Vec::from_iter(look.present(&[Progress::Emptied]));
        if emptied.is_empty() {
            return;
        }
        // A patch that breaks only pods shows once some have moved onto a finished node.
        let hold = match self.canaries.are_unproven(look, self.health) {
            true => {
                self.unsettled(Severity::Arriving).or_else(|| self.health.unbound_pod(cluster, look).map(Hold::Unbound))
            }
            false => self.unsettled(Severity::Late),
        };
        decision.is_settling |= hold.is_some();

        let needed = Vec::from_iter(emptied.iter().map(|&(_, node)| self.pinned_pod_needed(cluster, quotas, node)));
        let mut trial = self.trial(cluster, quotas, false);
        let mut out = look.with(&[Progress::Out]).count();
        for ((index, node), needed) in emptied.into_iter().zip(needed) {
            let clearance = match needed.map(Clearance::Needed).or_else(|| hold.clone().map(Clearance::Held)) {
                Some(clearance) => clearance,
                None => match may_be_out(cluster, look, &mut trial, (index, node), out) {
                    Ok(_) => Clearance::Granted,
                    Err(NotNow::NoSlot) => Clearance::Held(Hold::MaxUnavailable(look.most_unavailable())),
                    Err(NotNow::Obstacles(obstacles)) => Clearance::Obstructed(obstacles),
                },
            };
            out += usize::from(matches!(clearance, Clearance::Granted) && !look.down.contains(&index));
            decision.clearances.push((RollNodeId(index), clearance));
        }
    }

    /// A pod that waits for the node, and whose workload has lost another replica since the node started.
    fn pinned_pod_needed(&self, cluster: &mut Cluster, quotas: &mut QuotaUsage, node: NodeId) -> Option<Obstacle> {
        let look = self.look;
        let pinned = cluster.fleet[node].marks.roll.as_ref()?.moved.clone();
        pinned.pinned.iter().find_map(|key| {
            let family = look.workloads.find(cluster, key)?;
            let out = look.marks(cluster).filter(|mark| mark.set.contains(&Setting::Cordon));
            let waiting = out.flat_map(|mark| &mark.moved.pinned).filter(|other| *other == key).count();
            self.trial(cluster, quotas, true).broken_by_loss(cluster, family, waiting)
        })
    }

    /// The finished nodes that still count as unavailable.
    fn starting(&self) -> impl Iterator<Item = usize> {
        self.findings.iter().filter(|(_, finding)| finding.severity >= Severity::Starting).map(|(&index, _)| index)
    }

    /// With no slot free, a trial only tells whether drains are stuck, and a forecast sees that when it stalls.
    fn hold_without_trial(&self) -> Option<Hold> {
        let (look, most) = (self.look, self.look.most_unavailable());
        let is_plain = look.state.mode == Mode::Forecast
            && look.state.may_start
            && look.down.is_empty()
            && look.with(NOT_DRAINING_YET).next().is_none();
        let starting = if self.soak.is_none() && !look.state.is_held { self.starting().count() } else { 0 };
        (is_plain && look.under_way + starting >= most)
            .then(|| self.unsettled(Severity::Starting).unwrap_or(Hold::MaxUnavailable(most)))
    }

    fn start_nodes(&self, cluster: &mut Cluster, quotas: &mut QuotaUsage, order: &mut Order, decision: &mut Decision) {
        let look = self.look;
        if let Some(hold) = self.hold_without_trial() {
            decision.hold = Some(hold);
            return;
        }
        let mut trial = self.trial(cluster, quotas, true);
        for name in trial.place_pending(cluster).into_iter().map(|family| cluster.name_of(family)) {
            decision.stranded.insert((name.namespace.into(), name.name.into()));
        }
        for (index, node) in look.present(&[Progress::Draining, Progress::Emptied]) {
            let obstacles = trial.finish_drain(cluster, node);
            decision.obstacles.extend((!obstacles.is_empty()).then_some((RollNodeId(index), obstacles)));
        }
        self.confirm_starts(cluster, &mut trial, decision);
        if let Some(hold) = self.bar_to_drains().or(self.soak.clone()) {
            decision.hold = Some(hold);
        } else if look.state.is_held {
            decision.hold = None;
        } else if let Some(hold) = kured_hold(cluster, look).filter(|_| look.state.may_start) {
            decision.hold = Some(hold);
        } else if look.state.may_start {
            trial.jobs = Jobs::before_cordon(look);
            self.fill_slots(cluster, order, &mut trial, decision);
        } else if look.state.mode == Mode::Live && look.is_idle() {
            decision.hold = decision.hold.take().or(self.unsettled(Severity::Arriving));
        }
    }

    /// Judges the nodes anew that have their slots and still all their pods, which also keeps the room for those pods.
    fn confirm_starts(&self, cluster: &mut Cluster, trial: &mut Trial<'_>, decision: &mut Decision) {
        let look = self.look;
        let mut out = look.with(EMPTYING_OR_OUT).filter(|index| !look.down.contains(index)).count();
        let hold = self.bar_to_drains().or_else(|| kured_hold(cluster, look));
        for &progress in NOT_DRAINING_YET {
            trial.jobs = match look.options.steering.wait_for_jobs {
                Some(limit) if progress == Progress::JobsOver => Jobs::HaveHad(limit),
                _ => Jobs::before_cordon(look),
            };
            for (index, node) in Vec::from_iter(look.present(&[progress])) {
                let id = RollNodeId(index);
                let clearance = match (may_be_out(cluster, look, trial, (index, node), out), hold.clone()) {
                    (_, Some(hold)) => Clearance::Held(hold),
                    (Ok(departure), None) => {
                        decision.confirmed.push(Start::new(id, departure));
                        out += usize::from(!look.down.contains(&index));
                        continue;
                    }
                    (Err(NotNow::NoSlot), None) => Clearance::Held(Hold::MaxUnavailable(look.most_unavailable())),
                    (Err(NotNow::Obstacles(obstacles)), None) => Clearance::Obstructed(obstacles),
                };
                decision.clearances.push((id, clearance));
            }
        }
    }

    /// The waiting nodes whose turn it may be, and what keeps the others.
    fn candidates(&self, order: &Order, busy: &FixedBitSet) -> (Vec<(usize, NodeId)>, Option<Hold>) {
        let look = self.look;
        let mut waiting = Vec::from_iter(look.present(&[Progress::Waiting]));
        // A node that is down may well not come back, which stops the roll. So it is left to the end, if there is a slot,
        // unless this roll's command may be why it is down.
        let is_left_to_end =
            |&(index, _): &(usize, NodeId)| look.down.contains(&index) && order.groups[index].is_untouched;
        let (down, others): (Vec<_>, Vec<_>) = waiting.iter().copied().partition(is_left_to_end);
        let has_touched = others.iter().any(|&(index, _)| !order.groups[index].is_untouched);
        if has_touched || (look.most_unavailable() > look.down.len() + look.state.missing && !others.is_empty()) {
            waiting = others;
        } else if !down.is_empty() {
            waiting = down;
        }
        let indexes = waiting.iter().map(|&(index, _)| index).chain(busy.ones());
        let Some(group) = indexes.map(|index| &order.groups[index]).min() else { return (Vec::new(), None) };
        let later = waiting.extract_if(.., |&mut (index, _)| order.groups[index] != *group);
        let next_group = later.map(|(index, _)| &order.groups[index]).min();
        (waiting, next_group.map(|later| group.hold(later, look.options)))
    }

    fn fill_slots(&self, cluster: &mut Cluster, order: &mut Order, trial: &mut Trial<'_>, decision: &mut Decision) {
        let look = self.look;
        let mut busy = FixedBitSet::from_iter(look.with(UNDER_WAY).chain(self.starting()));
        let mut out = busy.ones().filter(|index| !look.down.contains(index)).count();
        let most = look.most_unavailable();
        let (is_idle, now) = (busy.is_clear(), look.assumptions.now);
        trial.is_thorough = is_idle;

        let (mut candidates, later_group) = self.candidates(order, &busy);
        let can_test = candidates.iter().any(|&(index, _)| order.can_test_canary(index));
        let (wanted, canary_room) = self.canaries.next(look, self.health, can_test);
        order.sort(&mut candidates, wanted);
        let mut refusals = 0;
        for (index, node) in candidates {
            let is_full = out >= most && !look.down.contains(&index);
            if is_full || canary_room == Some(decision.start.len()) {
                let limit = if is_full { Hold::MaxUnavailable(most) } else { Hold::Canary(look.options.canary) };
                let unrecovered = decision.hold.take().filter(|hold| matches!(hold, Hold::Unrecovered(_)));
                decision.hold = self.unsettled(Severity::Starting).or(unrecovered).or(Some(limit));
                break;
            }
            if order.conflicts.meets(index, &busy) {
                decision.hold = decision.hold.take().or_else(|| order.conflicts.hold(index, &busy));
                // Its own neighbours come after it, or they could keep it waiting round after round.
                busy.grow_and_insert(index);
                continue;
            }
            let is_refused = if let Some(budget) = trial.backlog_for(cluster, node) {
                decision.hold.get_or_insert_with(|| Hold::Backlog(budget.name(cluster)));
                true
            } else if !is_idle && order.is_obstructed(index, now) {
                order.note_refusal(index);
                true
            } else {
                match may_be_out(cluster, look, trial, (index, node), out) {
                    Ok(_) if hands_over(look, &cluster.fleet[node]) => {
                        decision.handover = Some(RollNodeId(index));
                        false
                    }
                    Ok(departure) => {
                        decision.start.push(Start::new(RollNodeId(index), departure));
                        busy.grow_and_insert(index);
                        out += usize::from(!look.down.contains(&index));
                        trial.is_thorough = false;
                        false
                    }
                    Err(NotNow::NoSlot) => {
                        decision.hold = self.unsettled(Severity::Starting).or(Some(Hold::MaxUnavailable(most)));
                        false
                    }
                    Err(NotNow::Obstacles(obstacles)) => {
                        self.refuse(order, decision, index, obstacles);
                        true
                    }
                }
            };
            refusals += usize::from(is_refused);
            if is_refused && refusals >= MOST_REFUSALS.max(most.saturating_sub(out)) && !busy.is_clear() {
                break;
            }
        }
        decision.hold = decision.hold.take().or(later_group);
    }

    fn refuse(&self, order: &mut Order, decision: &mut Decision, index: usize, obstacles: Vec<Obstacle>) {
        if !obstacles.iter().any(Obstacle::is_lasting) {
            decision.hold.get_or_insert_with(|| Hold::Obstacle(obstacles[0].clone()));
        } else if self.look.state.mode == Mode::Forecast {
            // On a real cluster, somebody may remove the obstacle at any moment.
            order.note_lasting_obstacle(index, self.look.assumptions.now);
        }
        decision.obstacles.push((RollNodeId(index), obstacles));
        order.note_refusal(index);
    }
}

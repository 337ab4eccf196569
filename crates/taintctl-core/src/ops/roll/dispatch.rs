//! Asks which nodes may start, starts them, and gives up on what cannot go.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use super::context::RollContext;
use super::decision::{Clearance, Decision, OtherRolls, Progress, RollNodeId, RollState, Start, Unhealthy};
use super::gates::pass_gates;
use super::hooks::{is_owed, run_after};
use super::membership::missing_nodes;
use super::obstacles::{Hold, Obstacle};
use super::reasons::{Fault, Skip, Stop};
use super::status::NodePhase;
use super::turn::{ClearanceRequest, NodeRoll};
use crate::api::roll_marks::{MovedWorkloads, RollStage};
use crate::api::roll_record::RollPhase;
use crate::api::time::Time;
use crate::ops::drain::{Mode, Wait};
use crate::ops::failure::Failure;
use crate::ops::runtime::{Tasks, or};

/// How long an obstacle that could pass is waited out, once nothing else is left to do. `--timeout` replaces it.
const PATIENCE: Duration = Duration::from_secs(30);
/// A StatefulSet makes its new pod only just after the node is empty.
const TIME_TO_RECREATE: Duration = Duration::from_secs(2);
/// Between two questions while no node ends: a tenth of the time since one did, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A node that is not Ready for a moment leaves no trace, so a soak looks often.
const SOAK_PAUSE: Duration = Duration::from_secs(2);
/// While no node ends, the host spends at most a fifth of its time on answers.
const PAUSE_PER_ANSWER: u32 = 4;
/// Each question takes a pass over the cluster, so the forecast of a large roll leaves whole seconds between two.
const NODES_PER_SECOND: usize = 1000;

type Turns<'a> = Tasks<'a, RollNodeId, Infallible>;

/// Returns once no node is under way, and none will start.
pub(super) async fn roll_nodes(cx: &RollContext, nodes: &[NodeRoll<'_>]) {
    let dispatcher = Dispatcher {
        cx,
        nodes,
        last_end: Cell::new(cx.runtime().now()),
        ready_by: Cell::default(),
        idle_since: Cell::default(),
        stuck_since: RefCell::default(),
        has_stalled: Cell::new(false),
    };
    let turns = Tasks::new(cx.runtime());
    let owed = Vec::from_iter(cx.status.borrow().owed_hooks.iter().map(|owed| owed.node.clone()));
    cx.awaited_hooks.borrow_mut().extend(owed.iter().cloned());
    nodes.iter().for_each(|node| dispatcher.take_over(&turns, node));
    // Nodes that have been deleted since, or that were another roll's.
    let strays = Vec::from_iter(owed.iter().filter(|name| nodes.iter().all(|node| node.writer.name() != **name)));
    let supervise = async {
        for name in strays {
            _ = run_after(cx, name, RollPhase::NotNeeded).await;
        }
        let halted = cx.runtime().wait_for(|| cx.is_halted().then_some(Ok(())));
        if let Err(failure) = or(halted, dispatcher.run(&turns)).await {
            cx.stop(Stop::Api(failure));
        }
        cx.runtime().until(|| turns.is_empty()).await;
        Ok(())
    };
    let Ok(()) = turns.run_under(supervise).await;
}

struct Dispatcher<'a> {
    cx: &'a RollContext,
    nodes: &'a [NodeRoll<'a>],
    /// When a node last ended.
    last_end: Cell<Time>,
    ready_by: Cell<Time>,
    /// Since when nothing has been under way, though nodes wait.
    idle_since: Cell<Option<Time>>,
    /// Since when the drain of each node has had no way to end.
    stuck_since: RefCell<BTreeMap<RollNodeId, Time>>,
    /// Only in a forecast: nothing will change by itself any more, so waiting is of no use.
    has_stalled: Cell<bool>,
}

impl<'a> Dispatcher<'a> {
    async fn run(&'a self, turns: &Turns<'a>) -> Result<(), Failure> {
        let runtime = self.cx.runtime();
        let (mut is_settling, mut has_passed_last_gates) = (false, false);
        loop {
            if !is_settling {
                self.sit_out_pause(turns).await;
            }
            self.cx.nodes.fresh().await?;
            let asked_at = runtime.now();
            let decision = self.cx.client.choose(|| self.question(turns)).await?;
            if decision.has_soak_ended {
                self.end_soak().await?;
                continue;
            }
            is_settling = decision.is_settling;
            let soak_end = if let Some(Hold::Soak { until, .. }) = decision.hold { Some(until) } else { None };
            self.follow(turns, decision);
            if turns.is_empty() && !self.has_more() && !is_settling && !self.cx.has_news.get() {
                // The gates may have held for long, so the cluster gets another look.
                if !std::mem::replace(&mut has_passed_last_gates, true) && self.pass_last_gates().await {
                    continue;
                }
                return Ok(());
            }

            let pause = (runtime.now().since(self.last_end.get()) / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            let pause = if soak_end.is_some() && self.is_live() { pause.min(SOAK_PAUSE) } else { pause };
            let next_look = runtime.now() + pause.max(runtime.now().since(asked_at) * PAUSE_PER_ANSWER);
            let next_look = soak_end.filter(|&end| end > runtime.now()).map_or(next_look, |end| end.min(next_look));
            // The simulator must be able to tell when nothing is left to wait for.
            let keeps_looking = self.is_live() || is_settling || self.nodes.iter().any(is_obstructed);
            if !self.is_live() {
                runtime.sleep(Duration::from_secs((self.nodes.len() / NODES_PER_SECOND) as u64)).await;
            }
            let is_due = || self.cx.has_news.get() || (keeps_looking && runtime.has_reached(next_look));
            or(runtime.until(is_due), self.until_stalled()).await;
        }
    }

    /// Deals with what an earlier run has left of the node's turn.
    fn take_over(&'a self, turns: &Turns<'a>, node: &'a NodeRoll<'a>) {
        let (cx, stage) = (self.cx, node.writer.mark().stage);
        let is_owed_hook = is_owed(cx, &node.writer.name());
        // Its own cordon may keep a gate closed, and the node that the roll runs on comes last.
        let may_wait_long =
            cx.options.steering.has_prelude() || cx.is_paused() || cx.options.runs_on(&node.writer.name());
        if stage.is_out() {
            let has_proof = stage != RollStage::Started;
            node.set_phase(if has_proof { NodePhase::Returning(Vec::new()) } else { NodePhase::AwaitingProof });
            node.past_gates.replace(Some(cx.past_gates.permit()));
            self.spawn(turns, node, node.resume());
        } else if stage == RollStage::Draining && may_wait_long {
            node.set_phase(NodePhase::Uncordoning);
            self.spawn(turns, node, node.put_back());
        } else if is_owed_hook {
            self.spawn(turns, node, async {});
        }
    }

    async fn end_soak(&self) -> Result<(), Failure> {
        let is_soaked = |node: &&NodeRoll<'_>| {
            let mark = node.writer.mark.borrow();
            mark.is_soaking && mark.stage == RollStage::Done
        };
        for node in self.nodes.iter().filter(is_soaked) {
            node.end_soak().await?;
        }
        Ok(())
    }

    /// With no node out, a paused roll neither looks at the cluster nor writes to it.
    async fn sit_out_pause(&self, turns: &Turns<'a>) {
        let cx = self.cx;
        let is_over = || {
            cx.set_hold(None);
            !cx.is_paused() || cx.next_would_outlast_window()
        };
        if cx.is_paused() && turns.is_empty() && self.has_more() {
            cx.runtime().until(is_over).await;
            self.idle_since.take();
        }
    }

    /// Returns whether there were any to ask, and they have opened. They are asked about the node that was done last.
    async fn pass_last_gates(&self) -> bool {
        let cx = self.cx;
        let last = {
            let status = cx.status.borrow();
            let is_through = status.nodes_in(NodePhase::is_left).next().is_none();
            let may_end_well = is_through && status.stop.as_ref().is_none_or(|stop| *stop == Stop::Window);
            let done = status.nodes_in(|phase| matches!(phase, NodePhase::Done | NodePhase::DoneBefore));
            done.max_by_key(|node| node.times().done).map(|node| node.name.clone()).filter(|_| may_end_well)
        };
        match last {
            Some(node) if !cx.options.steering.gates.is_empty() => pass_gates(cx, &node, |_| ()).await,
            _ => false,
        }
    }

    /// A forecast that has stalled gives up on its drains one by one, and then on the nodes that wait.
    async fn until_stalled(&self) {
        if self.is_live() {
            return pending().await;
        }
        loop {
            self.cx.runtime().stalled().await;
            if !self.give_up_newest_drain() {
                self.has_stalled.set(true);
                return self.note_end();
            }
        }
    }

    fn question(&self, turns: &Turns<'a>) -> RollState {
        self.cx.has_news.set(false);
        let has_more = self.has_more();
        let missing = self.nodes.first().map_or(0, |any| {
            missing_nodes(&self.cx.nodes.store(), &self.cx.options.selection, &any.writer.mark(), self.nodes.len())
        });
        for node in self.nodes.iter().filter(|node| *node.clearance.borrow() == ClearanceRequest::Wanted) {
            node.clearance.replace(ClearanceRequest::Asked(None));
            // Its pods are starting, so the looks come often again.
            self.last_end.set(self.cx.runtime().now());
        }
        RollState {
            roll: self.cx.id().clone(),
            mode: self.cx.mode,
            nodes: self.cx.status.borrow().nodes.iter().map(|it| (it.name.clone(), progress_of(&it.phase))).collect(),
            ready_by: if has_more || !turns.is_empty() { self.ready_by.get() } else { self.cx.runtime().now() },
            may_start: has_more,
            is_held: self.cx.bar_to_starts().is_some(),
            missing,
        }
    }

    fn follow(&'a self, turns: &Turns<'a>, mut decision: Decision) {
        let cx = self.cx;
        let limit = cx.options.return_timeout;
        // A node whose `--after` is still running fails at a later look.
        decision.is_settling |=
            decision.unhealthy.extract_if(.., |unhealthy| turns.contains(&unhealthy.node)).count() > 0;
        for Unhealthy { node, ailment, owner, workload } in std::mem::take(&mut decision.unhealthy) {
            let node = &self.nodes[node.0];
            node.fail(Fault::Unhealthy { ailment, limit });
            node.remember(MovedWorkloads { available: Vec::from_iter(workload), pinned: Vec::new() });
            self.spawn(turns, node, node.cordon_again(owner));
        }
        if let Some(shortfall) = decision.unrecovered.take() {
            cx.stop(Stop::Unrecovered { shortfall, limit });
        }
        let has_gone = |node: &&NodeRoll<'_>| cx.nodes.store().has_gone(&node.writer.name.borrow());
        for node in self.waiting().filter(has_gone).filter(|node| !turns.contains(&node.id)) {
            node.end_as(NodePhase::Gone);
            self.note_end();
        }
        if self.has_more() && cx.next_would_outlast_window() {
            cx.stop(Stop::Window);
        }
        if cx.is_halted() {
            return;
        }
        for (node, clearance) in std::mem::take(&mut decision.clearances) {
            self.answer(&self.nodes[node.0], clearance, decision.other_rolls);
        }
        for start in std::mem::take(&mut decision.confirmed) {
            self.confirm(start);
        }
        let is_held = cx.bar_to_starts().is_some();
        for start in std::mem::take(&mut decision.start).into_iter().filter(|_| !cx.is_stopping() && !is_held) {
            self.start(turns, start);
        }
        if let Some(own) = decision.handover.filter(|_| !cx.is_stopping() && !is_held && turns.is_empty()) {
            self.spawn(turns, &self.nodes[own.0], self.nodes[own.0].hand_over());
        }
        cx.set_hold(decision.hold.clone());
        self.stop_if_kured_holds_too_long();
        if self.is_live() {
            self.give_up_if_all_are_stuck(turns, &decision);
        }
        let is_idle =
            self.has_more() && turns.is_empty() && !is_held && !decision.is_settling && !self.cx.has_news.get();
        self.idle_since.update(|since| is_idle.then(|| since.unwrap_or(cx.runtime().now())));
        if let Some(since) = self.idle_since.get() {
            self.skip_what_cannot_go(turns, decision, since);
        }
    }

    fn stop_if_kured_holds_too_long(&self) {
        let (cx, limit) = (self.cx, self.cx.options.steering.gate_timeout);
        let hold = cx.status.borrow().hold.clone();
        if let Some((Hold::Kured(holder), since)) = hold
            && cx.runtime().now().since(since) >= limit
        {
            cx.stop(Stop::Kured { holder, limit });
        }
    }

    /// For a node that has asked whether it may take its next step.
    fn answer(&self, node: &NodeRoll<'_>, clearance: Clearance, other_rolls: OtherRolls) {
        let ClearanceRequest::Asked(obstructed_since) = *node.clearance.borrow() else { return };
        let now = self.cx.runtime().now();
        let held_by = |hold| {
            node.has_been_held.set(true);
            match self.cx.status.borrow().nodes[node.id.0].phase {
                NodePhase::AwaitingStart(_) => NodePhase::AwaitingStart(Some(hold)),
                NodePhase::AwaitingDrain(_) => NodePhase::AwaitingDrain(Some(hold)),
                _ => NodePhase::AwaitingClearance(Some(hold)),
            }
        };
        let (phase, request) = match clearance {
            Clearance::Granted => (NodePhase::RunningCommand, ClearanceRequest::Granted),
            Clearance::Held(hold) => (held_by(hold), ClearanceRequest::Asked(None)),
            Clearance::Needed(obstacle) => (NodePhase::Uncordoning, ClearanceRequest::Refused(vec![obstacle])),
            Clearance::Obstructed(obstacles) => {
                let since = obstructed_since.unwrap_or(now);
                let has_waited = match obstacles[0] {
                    // Another replica may be starting.
                    Obstacle::Pod(..) => {
                        now.since(since) >= self.cx.options.drain.timeout.unwrap_or(self.cx.options.return_timeout)
                    }
                    _ => self.gives_way(node, other_rolls) || self.has_waited(since, other_rolls),
                };
                if has_waited || obstacles.iter().any(Obstacle::is_lasting) {
                    (NodePhase::Uncordoning, ClearanceRequest::Refused(obstacles))
                } else {
                    let hold = Hold::Obstacle(obstacles[0].clone());
                    (held_by(hold), ClearanceRequest::Asked(Some(since)))
                }
            }
        };
        node.set_phase(phase);
        node.clearance.replace(request);
    }

    /// Giving way to another roll is no setback of the node's own, so it does not use up its second try.
    fn gives_way(&self, node: &NodeRoll<'_>, other_rolls: OtherRolls) -> bool {
        node.has_been_put_back.update(|before| before && !other_rolls.have_right_of_way);
        other_rolls.have_right_of_way
    }

    /// Without `--timeout`, the nodes of another roll are waited for as this roll's own would be.
    fn has_waited(&self, since: Time, other_rolls: OtherRolls) -> bool {
        let now = self.cx.runtime().now();
        let back_by = other_rolls.back_by.filter(|_| self.cx.options.drain.timeout.is_none());
        now.since(since) >= self.patience() && back_by.is_none_or(|time| now >= time)
    }

    fn start(&'a self, turns: &Turns<'a>, start: Start) {
        let (cx, node) = (self.cx, &self.nodes[start.node.0]);
        if !self.is_waiting(node) {
            return;
        }
        if cx.options.steering.has_prelude() {
            node.set_phase(NodePhase::AwaitingGates(None));
        } else {
            self.adopt(start);
        }
        self.stuck_since.borrow_mut().remove(&node.id);
        self.has_stalled.set(false);
        self.spawn(turns, node, node.run(cx.cordoning.permit()));
    }

    /// For a node that was chosen earlier, if it has asked whether it may go on.
    fn confirm(&self, start: Start) {
        let node = &self.nodes[start.node.0];
        if matches!(*node.clearance.borrow(), ClearanceRequest::Asked(_)) {
            self.adopt(start);
            node.clearance.replace(ClearanceRequest::Granted);
        }
    }

    /// Gives the node what the chooser has worked out for its drain.
    fn adopt(&self, Start { node, departure, moved, will_soak, devices }: Start) {
        let (cx, node) = (self.cx, &self.nodes[node.0]);
        departure.surges.into_iter().for_each(|surge| cx.drains.add_surge(surge));
        node.remember(moved);
        node.writer.mark.borrow_mut().is_soaking = will_soak;
        // After an earlier run's command, its driver may be down.
        if !node.is_in_maintenance.get() {
            node.writer.mark.borrow_mut().devices = devices;
        }
        node.route.replace(departure.route);
        node.set_phase(NodePhase::Cordoning);
        let status = &mut cx.status.borrow_mut().nodes[node.id.0];
        status.alone.retain(|pod| !departure.alone.contains(pod));
        status.alone.extend(departure.alone);
        status.unpaced = departure.unpaced;
    }

    fn spawn(&'a self, turns: &Turns<'a>, node: &'a NodeRoll<'a>, turn: impl Future<Output = ()> + 'a) {
        // A successor has another name, and the hooks go by the first.
        let (turn, name) = (Box::pin(turn), node.writer.name());
        turns.spawn(node.id, async move {
            turn.await;
            self.measure(node);
            // To a hook, `not-needed` says that the node is gone.
            let result = match &self.cx.status.borrow().nodes[node.id.0].phase {
                NodePhase::NotNeeded => RollPhase::Waiting,
                phase => phase.public(),
            };
            if let Err(failure) = Box::pin(run_after(self.cx, &name, result)).await {
                self.cx.status.borrow_mut().nodes[node.id.0].after_hook = Some(failure);
            }
            node.past_gates.take();
            self.note_end();
            Ok(())
        });
    }

    fn note_end(&self) {
        self.cx.has_news.set(true);
        self.last_end.set(self.cx.runtime().now());
    }

    fn measure(&self, node: &NodeRoll<'_>) {
        let status = &mut *self.cx.status.borrow_mut();
        let node = &status.nodes[node.id.0];
        if let (NodePhase::Done, Some(started), Some(emptied)) = (&node.phase, node.started, node.emptied) {
            self.ready_by.update(|time| time.max(emptied + TIME_TO_RECREATE));
            status.slowest_turn = status.slowest_turn.max(Some(node.since.since(started)));
            status.slowest_maintenance = status.slowest_maintenance.max(Some(node.since.since(emptied)));
        }
    }

    /// Any node that is not stuck may bring room when it is back, or pods that a budget waits for.
    fn give_up_if_all_are_stuck(&self, turns: &Turns<'a>, decision: &Decision) {
        let now = self.cx.runtime().now();
        let awaits_stranded_pod = |wait| match wait {
            Wait::Replacements { namespace, name, .. } | Wait::Binding { namespace, name, .. } => {
                decision.stranded.contains(&(namespace, name))
            }
            _ => false,
        };
        let is_stuck = |id: &RollNodeId| {
            let waits = self.cx.draining.borrow().get(id).map(|drain| drain.waits()).unwrap_or_default();
            decision.obstacles.iter().any(|(other, _)| other == id) || waits.into_iter().any(awaits_stranded_pod)
        };
        let before = self.stuck_since.take();
        let stuck = turns.keys().into_iter().filter(is_stuck).map(|id| (id, before.get(&id).copied().unwrap_or(now)));
        self.stuck_since.replace(stuck.collect());
        for id in self.stuck_since.borrow().keys().filter(|id| self.gives_way(&self.nodes[id.0], decision.other_rolls))
        {
            self.cx.draining.borrow().get(id).inspect(|drain| _ = drain.give_up());
        }
        let overdue = self.stuck_since.borrow().values().filter(|&&since| now.since(since) >= self.patience()).count();
        // A gate may be closed because of a stuck drain.
        let not_cordoned = self.cx.status.borrow().nodes_in(NodePhase::is_in_prelude).count();
        if overdue + not_cordoned == turns.len() && !decision.is_settling {
            self.give_up_newest_drain();
        }
    }

    /// Returns whether there was one.
    fn give_up_newest_drain(&self) -> bool {
        let mut drains = Vec::from_iter(self.cx.draining.borrow().clone());
        drains.sort_by_key(|(id, _)| self.cx.status.borrow().nodes[id.0].started);
        drains.iter().rev().any(|(_, drain)| drain.give_up())
    }

    fn skip_what_cannot_go(&'a self, turns: &Turns<'a>, decision: Decision, idle_since: Time) {
        let has_waited = match self.is_live() {
            true => self.has_waited(idle_since, decision.other_rolls),
            false => self.has_stalled.take(),
        };
        for (id, obstacles) in decision.obstacles {
            let node = &self.nodes[id.0];
            if self.is_waiting(node) && (has_waited || obstacles.iter().any(Obstacle::is_lasting)) {
                node.set_phase(NodePhase::Uncordoning);
                self.spawn(turns, node, node.skip(Skip::Obstacles(obstacles)));
            }
        }
    }

    fn waiting(&self) -> impl Iterator<Item = &NodeRoll<'a>> {
        self.nodes.iter().filter(|node| self.is_waiting(node))
    }

    fn is_waiting(&self, node: &NodeRoll<'_>) -> bool {
        matches!(self.cx.status.borrow().nodes[node.id.0].phase, NodePhase::Waiting)
    }

    fn has_more(&self) -> bool {
        !self.cx.is_stopping() && self.waiting().next().is_some()
    }

    fn is_live(&self) -> bool {
        self.cx.mode == Mode::Live
    }

    fn patience(&self) -> Duration {
        self.cx.options.drain.timeout.unwrap_or(PATIENCE)
    }
}

fn is_obstructed(node: &NodeRoll<'_>) -> bool {
    matches!(*node.clearance.borrow(), ClearanceRequest::Asked(Some(_)))
}

fn progress_of(phase: &NodePhase) -> Progress {
    match phase {
        NodePhase::Waiting => Progress::Waiting,
        NodePhase::AwaitingGates(_) | NodePhase::RunningBefore => Progress::Chosen,
        NodePhase::AwaitingStart(_) | NodePhase::AwaitingJobs(_) => Progress::Prepared,
        NodePhase::AwaitingDrain(_) => Progress::JobsOver,
        NodePhase::Failed(fault) if fault.leaves_in_service() => Progress::Dropped,
        NodePhase::Cordoning | NodePhase::LeavingBalancers | NodePhase::Draining(_) | NodePhase::Detaching => {
            Progress::Draining
        }
        NodePhase::AwaitingClearance(_) => Progress::Emptied,
        NodePhase::RunningCommand
        | NodePhase::AwaitingEarlierCommand
        | NodePhase::AwaitingProof
        | NodePhase::AwaitingKubelet
        | NodePhase::Returning(_)
        | NodePhase::Uncordoning
        | NodePhase::Failed(_)
        | NodePhase::LeftInMaintenance => Progress::Out,
        NodePhase::Done | NodePhase::DoneBefore => Progress::Finished,
        NodePhase::NotNeeded | NodePhase::Skipped(_) | NodePhase::Gone | NodePhase::Undone => Progress::Dropped,
    }
}

//! Asks which nodes may start, starts them, and gives up on what cannot go.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use super::context::RollContext;
use super::decision::{Clearance, Decision, OtherRolls, Progress, RollNodeId, RollState, Start, Unhealthy};
use super::membership::missing_nodes;
use super::obstacles::{Hold, Obstacle};
use super::reasons::{Fault, Skip, Stop};
use super::report::RollReport;
use super::status::NodePhase;
use super::turn::{ClearanceRequest, NodeRoll};
use crate::api::roll_marks::{MovedWorkloads, RollStage};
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
    for node in nodes.iter().filter(|node| node.writer.mark().stage.is_out()) {
        let has_proof = node.writer.mark().stage != RollStage::Started;
        node.set_phase(if has_proof { NodePhase::Returning(Vec::new()) } else { NodePhase::AwaitingProof });
        dispatcher.spawn(&turns, node, node.resume());
    }
    let supervise = async {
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
        loop {
            self.cx.nodes.fresh().await?;
            let asked_at = runtime.now();
            let decision = self.cx.client.choose(|| self.question(turns)).await?;
            let is_settling = decision.is_settling;
            self.follow(turns, decision);
            if turns.is_empty() && !self.has_more() && !is_settling && !self.cx.has_news.get() {
                return Ok(());
            }

            let pause = (runtime.now().since(self.last_end.get()) / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            let next_look = runtime.now() + pause.max(runtime.now().since(asked_at) * PAUSE_PER_ANSWER);
            // The simulator must be able to tell when nothing is left to wait for.
            let keeps_looking = self.is_live() || is_settling || self.nodes.iter().any(is_obstructed);
            if !self.is_live() {
                runtime.sleep(Duration::from_secs((self.nodes.len() / NODES_PER_SECOND) as u64)).await;
            }
            let is_due = || self.cx.has_news.get() || (keeps_looking && runtime.has_reached(next_look));
            or(runtime.until(is_due), self.until_stalled()).await;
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
            missing,
        }
    }

    fn follow(&'a self, turns: &Turns<'a>, mut decision: Decision) {
        let cx = self.cx;
        let limit = cx.options.return_timeout;
        for Unhealthy { node, ailment, owner, workload } in std::mem::take(&mut decision.unhealthy) {
            let node = &self.nodes[node.0];
            node.fail(Fault::Unhealthy { ailment, limit });
            node.remember(MovedWorkloads { available: Vec::from_iter(workload), pinned: Vec::new() });
            self.spawn(turns, node, node.cordon_again(owner));
        }
        if let Some(shortfall) = decision.unrecovered.take() {
            cx.stop(Stop::Unrecovered { shortfall, limit });
        }
        for node in self.waiting().filter(|node| cx.nodes.store().get(&*node.writer.name.borrow()).is_none()) {
            node.end_as(NodePhase::Gone);
            self.note_end();
        }
        if self.has_more() && self.next_would_outlast_window() {
            cx.stop(Stop::Window);
        }
        if cx.is_halted() {
            return;
        }
        for (node, clearance) in std::mem::take(&mut decision.clearances) {
            self.answer(&self.nodes[node.0], clearance, decision.other_rolls);
        }
        for start in std::mem::take(&mut decision.start).into_iter().filter(|_| !cx.is_stopping()) {
            self.start(turns, start);
        }
        if cx.status.borrow().hold.as_ref().map(|(hold, _)| hold) != decision.hold.as_ref() {
            cx.status.borrow_mut().set_hold(decision.hold.clone(), cx.runtime().now());
            cx.report(RollReport::Held(decision.hold.clone()));
        }
        if self.is_live() {
            self.give_up_if_all_are_stuck(turns, &decision);
        }
        let is_idle = self.has_more() && turns.is_empty() && !decision.is_settling && !self.cx.has_news.get();
        self.idle_since.update(|since| is_idle.then(|| since.unwrap_or(cx.runtime().now())));
        if let Some(since) = self.idle_since.get() {
            self.skip_what_cannot_go(turns, decision, since);
        }
    }

    /// For a node that has asked whether its command may begin.
    fn answer(&self, node: &NodeRoll<'_>, clearance: Clearance, other_rolls: OtherRolls) {
        let ClearanceRequest::Asked(obstructed_since) = *node.clearance.borrow() else { return };
        let now = self.cx.runtime().now();
        let (phase, request) = match clearance {
            Clearance::Granted => (NodePhase::RunningCommand, ClearanceRequest::Granted),
            Clearance::Held(hold) => (NodePhase::AwaitingClearance(Some(hold)), ClearanceRequest::Asked(None)),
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
                    (NodePhase::AwaitingClearance(Some(hold)), ClearanceRequest::Asked(Some(since)))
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

    fn start(&'a self, turns: &Turns<'a>, Start { node, departure, moved }: Start) {
        let (cx, node) = (self.cx, &self.nodes[node.0]);
        if !self.is_waiting(node) {
            return;
        }
        departure.surges.into_iter().for_each(|surge| cx.drains.add_surge(surge));
        node.remember(moved);
        node.is_contested.set(departure.is_contested);
        node.set_phase(NodePhase::Cordoning);
        let status = &mut cx.status.borrow_mut().nodes[node.id.0];
        status.started = Some(cx.runtime().now());
        status.alone.extend(departure.alone);
        status.unpaced = departure.unpaced;
        cx.report(RollReport::Started(node.writer.name()));
        self.stuck_since.borrow_mut().remove(&node.id);
        self.has_stalled.set(false);
        self.spawn(turns, node, node.run(cx.cordoning.permit(), departure.pinned));
    }

    fn spawn(&'a self, turns: &Turns<'a>, node: &'a NodeRoll<'a>, turn: impl Future<Output = ()> + 'a) {
        let turn = Box::pin(turn);
        turns.spawn(node.id, async move {
            turn.await;
            self.measure(node);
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

    /// By the slowest node so far, or before any has ended by what maintenance is taken to need.
    fn next_would_outlast_window(&self) -> bool {
        let assumed = self.cx.expected_maintenance() + self.cx.options.leave_balancers.unwrap_or_default();
        let slowest = self.cx.status.borrow().slowest_turn;
        self.cx.would_outlast_window(slowest.unwrap_or(assumed))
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
        if overdue == turns.len() && !decision.is_settling {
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

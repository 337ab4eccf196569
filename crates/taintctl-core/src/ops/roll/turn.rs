//! What the steps of one node's turn share, and how a turn can end.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::pending;

use super::context::RollContext;
use super::decision::RollNodeId;
use super::node_writer::{NodeWriter, Written};
use super::obstacles::Obstacle;
use super::options::{Goal, Proof};
use super::patch::Wanted;
use super::reasons::{Fault, Skip, Stop};
use super::report::RollReport;
use super::status::NodePhase;
use crate::Text;
use crate::api::Node;
use crate::api::intern::Shared;
use crate::api::roll_marks::{MovedWorkloads, RollMark, RollStage, Setting, TurnTimes};
use crate::api::time::Time;
use crate::ops::drain::{DrainError, Route};
use crate::ops::failure::Failure;
use crate::ops::runtime::{Permit, or};

pub(super) struct NodeRoll<'a> {
    pub(super) cx: &'a RollContext,
    pub(super) id: RollNodeId,
    pub(super) writer: NodeWriter<'a>,
    /// As the run has found it.
    pub(super) original: Node,
    /// Whether a command has begun on it, in any run, and it has not come back since. It must not go back into service.
    pub(super) is_in_maintenance: Cell<bool>,
    /// Whether an earlier run has done all its work but the reboot.
    pub(super) lacks_only_reboot: Cell<bool>,
    /// A node is put back once, since it may only have been in another's way.
    pub(super) has_been_put_back: Cell<bool>,
    /// Where its pods go in this turn.
    pub(super) route: RefCell<Route>,
    pub(super) clearance: RefCell<ClearanceRequest>,
    /// Whether anything has been in the way since it last asked.
    pub(super) has_been_held: Cell<bool>,
    pub(super) past_gates: RefCell<Option<Permit>>,
}

/// Where the node's question stands, whether it may take its next step.
#[derive(Default, PartialEq)]
pub(super) enum ClearanceRequest {
    #[default]
    None,
    Wanted,
    /// With since when there have been obstacles.
    Asked(Option<Time>),
    Granted,
    Refused(Vec<Obstacle>),
}

/// Why a node's turn ends before the node is done.
pub(super) enum Setback {
    /// It goes back into service and waits again, as the run is stopping.
    Halt,
    /// It waits again, as it may not start now. Nothing has been written to it in this turn.
    Defer,
    /// It goes back into service. The first time it then waits again, and the second time it is skipped.
    PutBack(Box<Skip>),
    Skip(Box<Skip>),
    /// An earlier run's command has not done the work, so it waits for another turn.
    Repeat,
    /// It has been asked again before its cordon, and has said no.
    NotNeeded,
    Fail(Box<Fault>),
    Gone,
}

impl From<Skip> for Setback {
    fn from(why: Skip) -> Self {
        Self::Skip(Box::new(why))
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self::Fail(Box::new(fault))
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Fault::Api(failure).into()
    }
}

impl<'a> NodeRoll<'a> {
    pub(super) fn new(cx: &'a RollContext, id: RollNodeId, node: &Node, mark: RollMark) -> Self {
        Self {
            cx,
            id,
            original: node.clone(),
            is_in_maintenance: Cell::new(mark.stage == RollStage::Started),
            lacks_only_reboot: Cell::new(false),
            has_been_put_back: Cell::new(false),
            route: RefCell::default(),
            clearance: RefCell::default(),
            has_been_held: Cell::new(false),
            past_gates: RefCell::default(),
            writer: NodeWriter::new(cx, node, mark),
        }
    }

    /// Deals with a setback, and with any further one that comes of that.
    pub(super) async fn conclude(&self, mut outcome: Result<(), Setback>) {
        self.clearance.take();
        while let Err(setback) = outcome {
            let is_in_maintenance = self.is_in_maintenance.get();
            let is_left_draining = self.writer.mark().stage == RollStage::Draining;
            let put_back = |why| {
                self.cx.report(RollReport::PutBack { node: self.writer.name(), why });
                NodePhase::Waiting
            };
            let end = match setback {
                Setback::Gone => return self.end_as(NodePhase::Gone),
                Setback::Fail(fault) if matches!(*fault, Fault::NotBegun(_) | Fault::StillNeeded(_)) => {
                    self.cx.stop(Stop::Failure(self.writer.name()));
                    NodePhase::Failed(*fault)
                }
                Setback::Fail(fault) => return self.fail(*fault),
                Setback::Defer if !is_left_draining => {
                    self.forget_start();
                    return self.end_as(NodePhase::Waiting);
                }
                Setback::Halt if is_in_maintenance => return self.end_as(NodePhase::LeftInMaintenance),
                Setback::Repeat if is_in_maintenance => return self.end_as(NodePhase::Waiting),
                Setback::PutBack(why) | Setback::Skip(why) if is_in_maintenance => {
                    return self.fail(Fault::CannotRepeat(why));
                }
                Setback::NotNeeded => NodePhase::NotNeeded,
                Setback::Halt | Setback::Defer | Setback::Repeat => put_back(None),
                Setback::PutBack(why) if !self.has_been_put_back.replace(true) => put_back(Some(*why)),
                Setback::PutBack(why) | Setback::Skip(why) => NodePhase::Skipped(*why),
            };
            outcome = self.release(end).await;
        }
    }

    /// Lets the node go, and gives it the phase `end`. Only a retired node stays cordoned.
    pub(super) async fn release(&self, end: NodePhase) -> Result<(), Setback> {
        self.set_phase(NodePhase::Uncordoning);
        let is_retired = end == NodePhase::Done && self.cx.options.goal == Goal::Retire;
        let old = self.writer.mark();
        if !is_retired && old.stage != RollStage::Waiting {
            self.writer.undo_drain().await;
        }
        let mark = match end {
            NodePhase::Done | NodePhase::Failed(Fault::StillNeeded(_)) => {
                let times = TurnTimes { done: Some(RollMark::rounded(self.now())), ..self.times() };
                let is_still_needed = end != NodePhase::Done;
                RollMark { stage: RollStage::Done, containers: Vec::new(), is_still_needed, times, ..old }
            }
            NodePhase::NotNeeded => RollMark { stage: RollStage::Done, is_unneeded: true, is_soaking: false, ..old },
            _ => {
                let stage = if end == NodePhase::Waiting { RollStage::Waiting } else { RollStage::Skipped };
                let moved = Shared::new(MovedWorkloads { available: old.moved.available.clone(), pinned: Vec::new() });
                let RollMark { roll, began, of, until, nodes, forecast, has_handed_over, .. } = old;
                RollMark {
                    roll,
                    began,
                    of,
                    until,
                    nodes,
                    forecast,
                    has_handed_over,
                    stage,
                    moved,
                    ..RollMark::default()
                }
            }
        };
        let wanted = Wanted {
            is_steered: mark.stage == RollStage::Waiting && !self.cx.is_stopping(),
            mark: Some(mark),
            unset: if is_retired { Vec::new() } else { Setting::ALL.into() },
            set: Vec::new(),
        };
        match self.writer.write(|_| Some(wanted.clone())).await? {
            Written::Done(node) => {
                self.cx.status.borrow_mut().nodes[self.id.0].stays_cordoned = node.unschedulable && !is_retired
            }
            _ if end == NodePhase::Done => {}
            _ => return Err(Setback::Gone),
        }
        self.is_in_maintenance.set(false);
        if matches!(end, NodePhase::Waiting | NodePhase::NotNeeded) {
            self.forget_start();
        }
        self.end_as(end);
        Ok(())
    }

    /// A finished node has turned out unwell, so it is cordoned again. `owner` is that of the pod which ails.
    pub(super) async fn cordon_again(&self, owner: Option<Text>) {
        let mut mark = RollMark { stage: RollStage::Failed, ..self.writer.mark() };
        mark.awaited.extend(owner.filter(|owner| !self.writer.mark.borrow().awaited.contains(owner)));
        let set = match self.cx.options.goal {
            // Somebody wants it back.
            Goal::Retire => Vec::new(),
            _ => vec![Setting::Cordon, Setting::ScaleDownDisabled, Setting::DoNotDisrupt],
        };
        let wanted = Wanted { mark: Some(mark), set, ..Wanted::default() };
        if let Err(failure) = self.writer.write(|_| Some(wanted.clone())).await {
            self.fail(Fault::Api(failure));
        }
    }

    /// Adds to what the node's next mark says, as an earlier run may have drained some of its pods already.
    pub(super) fn remember(&self, mut moved: MovedWorkloads) {
        let earlier = self.writer.mark().moved;
        let mut available = BTreeMap::from_iter(earlier.available.iter().cloned());
        for (workload, count) in moved.available {
            available.entry(workload).and_modify(|most| *most = count.max(*most)).or_insert(count);
        }
        moved.pinned.retain(|workload| !earlier.pinned.contains(workload));
        let pinned = [earlier.pinned.clone(), moved.pinned].concat();
        self.writer.mark.borrow_mut().moved =
            Shared::new(MovedWorkloads { available: Vec::from_iter(available), pinned });
    }

    pub(super) fn fail(&self, fault: Fault) {
        // A hook that fails has stopped the roll in its own way.
        let is_by_hook = matches!(fault, Fault::Before(_));
        self.end_as(NodePhase::Failed(fault));
        if !is_by_hook {
            self.cx.stop(Stop::Failure(self.writer.name()));
        }
    }

    fn forget_start(&self) {
        let status = &mut self.cx.status.borrow_mut().nodes[self.id.0];
        (status.started, status.emptied, status.earlier) = Default::default();
    }

    /// As a mark keeps them.
    pub(super) fn times(&self) -> TurnTimes {
        self.cx.status.borrow().nodes[self.id.0].times().rounded()
    }

    /// Waits in `phase` for the chooser's word that the node may take its next step. Returns whether that was withheld at first.
    pub(super) async fn await_clearance(&self, phase: NodePhase) -> Result<bool, Setback> {
        self.set_phase(phase);
        self.clearance.replace(ClearanceRequest::Wanted);
        self.has_been_held.set(false);
        self.cx.has_news.set(true);
        let is_answered =
            || matches!(*self.clearance.borrow(), ClearanceRequest::Granted | ClearanceRequest::Refused(_));
        self.cx.runtime().until(is_answered).await;
        match self.clearance.take() {
            ClearanceRequest::Refused(obstacles) => Err(Setback::PutBack(Box::new(Skip::Obstacles(obstacles)))),
            _ => Ok(self.has_been_held.get()),
        }
    }

    pub(super) fn check_window(&self) -> Result<(), Setback> {
        if self.cx.would_outlast_window(self.cx.expected_maintenance()) {
            self.cx.stop(Stop::Window);
            return Err(Setback::Halt);
        }
        Ok(())
    }

    /// For the time from the cordon to the command, in which the run may stop, or somebody may take the node back.
    pub(super) async fn unless_called_off<T>(&self, wait: impl Future<Output = T>) -> Result<T, Setback> {
        let halt = self.cx.runtime().wait_for(|| self.cx.is_halted().then_some(Err(Setback::Halt)));
        let taken_back = async {
            let change = self.writer.wait_for(|node| match node {
                None => Some(Setback::Gone),
                Some(node) => (!node.unschedulable).then(|| Skip::Drain(vec![DrainError::Uncordoned]).into()),
            });
            match change.await {
                Ok(setback) => Err(setback),
                // The node is read afresh before its command.
                Err(_) => pending().await,
            }
        };
        or(or(halt, taken_back), async { Ok(wait.await) }).await
    }

    pub(super) fn end_as(&self, phase: NodePhase) {
        self.set_phase(phase.clone());
        let node = self.writer.name();
        let done = || self.cx.status.borrow().nodes_in(NodePhase::is_done).count();
        match phase {
            NodePhase::Done => self.cx.report(RollReport::Done { node, done: done() }),
            NodePhase::Skipped(why) => self.cx.report(RollReport::Skipped { node, why }),
            NodePhase::Failed(why) => self.cx.report(RollReport::Failed { node, why }),
            NodePhase::NotNeeded => self.cx.report(RollReport::NotNeeded(node)),
            NodePhase::Gone => self.cx.report(RollReport::Gone(node)),
            NodePhase::Undone => self.cx.report(RollReport::Undone(node)),
            _ => {}
        }
    }

    pub(super) fn set_phase(&self, phase: NodePhase) {
        self.cx.set_phase(self.id, phase);
    }

    pub(super) fn proof(&self) -> &Proof {
        self.cx.options.proof().expect("only a roll with a command waits for a proof")
    }

    pub(super) fn shows_proof(&self, node: &Node) -> bool {
        let mark = self.writer.mark.borrow();
        !mark.is_void && self.proof().is_shown_by(node, &mark)
    }

    pub(super) fn now(&self) -> Time {
        self.cx.runtime().now()
    }
}

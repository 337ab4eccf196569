//! One node's turn in a roll. Each stage that a rerun must know of is written to the node before it begins.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::context::RollContext;
use super::decision::RollNodeId;
use super::health::owner_of;
use super::newcomers::Nodes;
use super::node_writer::{NodeWriter, Written};
use super::options::{Goal, Proof, Selection, has_version};
use super::patch::Wanted;
use super::reasons::{Fault, Skip, Stop};
use super::report::RollReport;
use super::returning::until_usable;
use super::status::NodePhase;
use crate::Text;
use crate::api::roll_marks::{RollMark, RollStage, Setting};
use crate::api::time::Time;
use crate::api::{Node, Pod};
use crate::ops::drain::{DrainError, Mode, NodeDrain};
use crate::ops::failure::Failure;
use crate::ops::host::Exit;
use crate::ops::request::Query;
use crate::ops::runtime::{Permit, alongside, or};
use crate::ops::watch::Watch;

/// How long a rerun waits for the proof of a command that an earlier run has begun.
const TIME_TO_PROVE: Duration = Duration::from_secs(15);
/// A command that goes on for longer after the proof may not have been its cause.
const TIME_TO_EXIT: Duration = Duration::from_secs(3);
/// By then the control plane takes a silent node for unreachable.
const TIME_TO_SHOW_DOWN: Duration = Duration::from_secs(60);
/// Without `--timeout`. It is as long as Kubernetes waits before it detaches a volume by force.
const TIME_TO_DETACH: Duration = Duration::from_secs(6 * 60);
/// What ssh exits with when the machine closes the connection.
const CONNECTION_LOST: i32 = 255;

pub(super) struct NodeRoll<'a> {
    cx: &'a RollContext,
    pub(super) id: RollNodeId,
    pub(super) writer: NodeWriter<'a>,
    pool: Option<Text>,
    has_been_put_back: Cell<bool>,
}

/// Why a node's turn ends before the node is done.
enum Setback {
    /// It goes back into service and waits again, after these errors of its drain.
    PutBack(Vec<DrainError>),
    /// Somebody else has put it back into service.
    Uncordoned,
    Skip(Box<Skip>),
    Fail(Fault),
    /// The run is stopping, and its command has begun.
    Leave,
    Gone,
}

impl From<Skip> for Setback {
    fn from(why: Skip) -> Self {
        Self::Skip(Box::new(why))
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Fail(Fault::Api(failure))
    }
}

impl<'a> NodeRoll<'a> {
    pub(super) fn new(cx: &'a RollContext, id: RollNodeId, node: &Node, mark: RollMark) -> Self {
        let writer = NodeWriter::new(cx, node.name(), mark);
        Self { cx, id, writer, pool: node.pool().map(Text::from), has_been_put_back: Cell::new(false) }
    }

    /// Takes the node through its maintenance. `chosen` keeps other nodes from draining until this one is cordoned.
    pub(super) async fn run(&self, chosen: Permit) {
        self.conclude(self.maintain(chosen).await).await;
    }

    async fn maintain(&self, chosen: Permit) -> Result<(), Setback> {
        let staying_claims = self.survey().await?;
        let node = self.cordon(chosen).await?;
        self.leave_balancers().await?;
        self.drain(&node).await?;
        self.await_detachment(staying_claims).await?;
        self.check_window()?;
        self.note_empty();
        if self.cx.options.goal == Goal::Retire {
            return self.release(NodePhase::Done).await;
        }
        let exit = self.run_command().await?;
        let deadline = self.now() + self.cx.options.return_timeout;
        let successor = match exit {
            Some(exit) => self.await_proof(deadline).await?.ok_or_else(|| self.no_proof(exit))?,
            None => None,
        };
        self.bring_back(successor, deadline).await
    }

    /// Carries on with a node that an earlier run has left out of service.
    pub(super) async fn resume(&self) {
        let outcome = match self.writer.mark().stage {
            RollStage::Started => Box::pin(self.resume_command()).await,
            _ => self.uncordon_once_usable(self.now() + self.cx.options.return_timeout).await,
        };
        self.conclude(outcome).await;
    }

    async fn resume_command(&self) -> Result<(), Setback> {
        let limit = self.cx.options.return_timeout;
        let wait = TIME_TO_PROVE.min(limit);
        self.cx.report(RollReport::Resumed { node: self.writer.name(), wait });
        if let Some(successor) = self.await_proof(self.now() + wait).await? {
            return self.bring_back(successor, self.now() + limit).await;
        }
        match self.writer.read().await? {
            _ if self.cx.is_halted() => Err(Setback::Leave),
            Some(node) if node.unschedulable => self.maintain(self.cx.cordoning.permit()).await,
            Some(_) => Err(Setback::Uncordoned),
            None => Err(Setback::Gone),
        }
    }

    /// For a node that has not started in this run.
    pub(super) async fn skip(&self, why: Skip) {
        self.conclude(Err(why.into())).await;
    }

    /// A finished node has turned out not to run `owner`'s pods, so it is cordoned again.
    pub(super) async fn cordon_again(&self, owner: Text) {
        let mark = RollMark { stage: RollStage::Failed, awaited: vec![owner], ..self.writer.mark() };
        let set = vec![Setting::Cordon, Setting::ScaleDownDisabled, Setting::DoNotDisrupt];
        let wanted = Wanted { mark: Some(mark), set, ..Wanted::default() };
        if let Err(failure) = self.writer.write(|_| Some(wanted.clone())).await {
            self.fail(Fault::Api(failure));
        }
    }

    /// Notes which agents must be back: one that is not ready now is not waited for later. Returns the number of claims
    /// of the pods that stay, whose volumes stay attached.
    async fn survey(&self) -> Result<usize, Setback> {
        self.set_phase(NodePhase::Cordoning);
        let watch = Watch::<Pod>::start(&self.cx.client, Query::pods_on(&self.writer.name()));
        watch.fresh().await?;
        let pods = watch.store();
        let active = || pods.objects().filter(|pod| pod.is_active());
        let is_agent = |pod: &Pod| pod.own_node().is_some();

        let awaited = &mut self.writer.mark.borrow_mut().awaited;
        awaited.extend(active().filter(|pod| is_agent(pod) && pod.ready).filter_map(owner_of));
        awaited.sort();
        awaited.dedup();
        let staying = active().filter(|pod| is_agent(pod) || !self.cx.options.drain.pod_selector.matches(&pod.labels));
        Ok(staying.map(|pod| pod.extras().claims.len()).sum())
    }

    async fn cordon(&self, _chosen: Permit) -> Result<Box<Node>, Setback> {
        // A node whose command an earlier run has begun keeps that stage, and what its proof is measured against.
        let stage = if self.has_command_begun() { RollStage::Started } else { RollStage::Draining };
        let mark = Some(RollMark { stage, ..self.writer.mark() });
        let wanted = Wanted { mark, set: self.cx.options.settings_while_out(), ..Wanted::default() };
        match self.writer.write(|_| Some(wanted.clone())).await? {
            Written::Done(node) => Ok(node),
            Written::Declined | Written::Gone => Err(Setback::Gone),
        }
    }

    /// Also waits until every node that was chosen with this one is cordoned.
    async fn leave_balancers(&self) -> Result<(), Setback> {
        let (runtime, time) = (self.cx.runtime(), self.cx.options.leave_balancers);
        self.set_phase(time.map_or(NodePhase::Cordoning, |_| NodePhase::LeavingBalancers));
        let end = self.now() + time.unwrap_or_default();
        self.unless_halted(runtime.until(|| runtime.has_reached(end) && self.cx.cordoning.is_idle())).await
    }

    async fn drain(&self, node: &Node) -> Result<(), Setback> {
        self.set_phase(NodePhase::Draining(Vec::new()));
        let drain = Rc::new(NodeDrain::new(&self.cx.drains, node));
        self.cx.draining.borrow_mut().insert(self.id, Rc::clone(&drain));
        let errors = Box::pin(drain.run(&|| self.cx.is_halted())).await.errors;
        self.cx.draining.borrow_mut().remove(&self.id);

        if self.cx.nodes.store().get(node.name()).is_none() {
            Err(Setback::Gone)
        } else if errors.is_empty() {
            Ok(())
        } else if self.cx.is_halted() {
            Err(Setback::PutBack(Vec::new()))
        } else if matches!(errors[..], [DrainError::Stalled(_)]) && !self.has_been_put_back.replace(true) {
            // It may only have been in the way of another drain.
            Err(Setback::PutBack(errors))
        } else {
            Err(Skip::Drain(errors).into())
        }
    }

    /// A machine that stops first keeps its disks from their new pods for minutes.
    async fn await_detachment(&self, staying_claims: usize) -> Result<(), Setback> {
        self.set_phase(NodePhase::Detaching);
        let attached = |node: Option<&Node>| node.map(|it| it.marks.volumes_attached.to_vec()).unwrap_or_default();
        // A forecast does not know which pod has which volume.
        let is_detached =
            |node: Option<&Node>| attached(node).len() <= staying_claims || self.cx.mode == Mode::Forecast;
        let detached = self.writer.wait_for(|node| is_detached(node).then_some(()));
        let limit = self.cx.options.drain.timeout.unwrap_or(TIME_TO_DETACH);
        if self.unless_halted(self.cx.runtime().timeout(limit, detached)).await?.transpose()?.is_some() {
            return Ok(());
        }
        let node = self.writer.read().await?;
        if is_detached(node.as_ref()) { Ok(()) } else { Err(Skip::Volumes(attached(node.as_ref())).into()) }
    }

    fn check_window(&self) -> Result<(), Setback> {
        if self.cx.options.goal != Goal::Retire && self.cx.would_outlast_window(self.cx.expected_maintenance()) {
            self.cx.stop(Stop::Window);
            return Err(Setback::PutBack(Vec::new()));
        }
        Ok(())
    }

    fn note_empty(&self) {
        self.cx.status.borrow_mut().nodes[self.id.0].emptied = Some(self.now());
        self.cx.report(RollReport::Emptied(self.writer.name()));
    }

    /// Returns how the command has ended, if its proof is still to come.
    async fn run_command(&self) -> Result<Option<Exit>, Setback> {
        self.set_phase(NodePhase::RunningCommand);
        let is_repeat = self.has_command_begun();
        let node = self.record_start(is_repeat).await?;
        if self.shows_proof(&node) {
            return Ok(None);
        }
        self.cx.report(RollReport::Running { node: self.writer.name(), is_repeat });
        let proved_at = Cell::new(None);
        let watch_for_proof = async {
            if is_repeat {
                self.cx
                    .nodes
                    .seen(|nodes| self.writer.seen_in(nodes)?.filter(|it| self.shows_proof(it)).map(drop))
                    .await;
                proved_at.set(Some(self.now()));
            }
        };
        let exit = alongside(self.cx.client.run_command(self.writer.name()), watch_for_proof).await?;
        // The proof may be the first command's, and the second may just be taking the node down again.
        if proved_at.get().is_some_and(|then| self.now().since(then) > TIME_TO_EXIT) {
            self.set_phase(NodePhase::AwaitingProof);
            self.unless_interrupted(self.cx.runtime().sleep(TIME_TO_SHOW_DOWN)).await?;
        }
        match (exit, self.proof()) {
            (Exit::Code(0), Proof::Exited) => Ok(None),
            (Exit::Code(0), _) => Ok(Some(exit)),
            (Exit::Code(CONNECTION_LOST) | Exit::Killed, proof) if *proof != Proof::Exited => {
                self.cx.report(RollReport::CutOff { node: self.writer.name(), exit });
                Ok(Some(exit))
            }
            _ => Err(Setback::Fail(Fault::Command(exit))),
        }
    }

    /// Writes down that the command may have begun, with what the node has before it. It returns only while the roll's
    /// Lease is held.
    async fn record_start(&self, is_repeat: bool) -> Result<Box<Node>, Setback> {
        let wanted = |node: &Node| {
            let mut mark = RollMark { stage: RollStage::Started, ..self.writer.mark() };
            if !is_repeat {
                mark.boot = node.marks.boot.clone();
                mark.machine = node.marks.machine.clone();
            }
            node.unschedulable.then(|| Wanted { mark: Some(mark), ..Wanted::default() })
        };
        loop {
            match self.writer.write(wanted).await? {
                Written::Done(node) if self.cx.client.may_write() => return Ok(node),
                Written::Done(_) => self.cx.runtime().until(|| self.cx.client.may_write()).await,
                Written::Declined => return Err(Skip::Drain(vec![DrainError::Uncordoned]).into()),
                Written::Gone => return Err(Setback::Gone),
            }
        }
    }

    /// `None` if no proof has come by the deadline. Otherwise the node's successor, if it has one of another name.
    async fn await_proof(&self, deadline: Time) -> Result<Option<Option<Text>>, Setback> {
        self.set_phase(NodePhase::AwaitingProof);
        let proved = self.cx.nodes.seen(|nodes| match self.writer.seen_in(nodes)? {
            Some(node) => self.shows_proof(node).then_some(None),
            None => self.claim_successor(nodes).map(Some),
        });
        self.unless_interrupted(self.cx.runtime().timeout_at(deadline, proved)).await
    }

    fn claim_successor(&self, nodes: &Nodes) -> Option<Text> {
        nodes.claim_newcomer(|node| {
            let is_selected = match &self.cx.options.selection {
                Selection::Selected(selector) => !selector.is_empty() && selector.matches(&node.labels),
                Selection::Named(_) => false,
            };
            let is_outdated = matches!(self.proof(), Proof::Version(version) if !has_version(node, version));
            (node.pool() == self.pool.as_deref() || is_selected) && !is_outdated
        })
    }

    async fn bring_back(&self, mut successor: Option<Text>, mut deadline: Time) -> Result<(), Setback> {
        loop {
            self.set_phase(NodePhase::AwaitingProof);
            self.cx.report(RollReport::Back { node: self.writer.name(), successor: successor.clone() });
            if let Some(name) = successor {
                self.cx.status.borrow_mut().nodes[self.id.0].name = name.clone();
                self.writer.name.replace(name);
            }
            self.cx.nodes.store().disown_newcomer(&self.writer.name());

            let mark = Some(RollMark { stage: RollStage::Back, ..self.writer.mark() });
            let wanted = Wanted { mark, unset: vec![Setting::DrainedTaint], ..Wanted::default() };
            if let Written::Done(_) = self.writer.write(|_| Some(wanted.clone())).await? {
                return self.uncordon_once_usable(deadline).await;
            } else if *self.proof() == Proof::Exited {
                return Err(Setback::Gone);
            }
            // The node has been deleted after its proof, so a successor is due.
            deadline = self.now() + self.cx.options.return_timeout;
            successor = self.await_proof(deadline).await?.ok_or_else(|| self.no_proof(Exit::Code(0)))?;
        }
    }

    async fn uncordon_once_usable(&self, deadline: Time) -> Result<(), Setback> {
        self.set_phase(NodePhase::Returning(Vec::new()));
        let usable =
            until_usable(self.cx, &self.writer, deadline, |lacks| self.set_phase(NodePhase::Returning(lacks.into())));
        self.unless_interrupted(usable).await?.map_err(Setback::Fail)?;
        self.release(NodePhase::Done).await
    }

    /// Lets the node go, and gives it the phase `end`. Only a retired node stays cordoned.
    async fn release(&self, end: NodePhase) -> Result<(), Setback> {
        self.set_phase(NodePhase::Uncordoning);
        let is_retired = end == NodePhase::Done && self.cx.options.goal == Goal::Retire;
        let RollMark { roll, began, nodes, moved, stage: stage_before, .. } = self.writer.mark();
        if !is_retired && stage_before != RollStage::Waiting {
            self.writer.undo_drain().await;
        }
        let stage = match end {
            NodePhase::Done => RollStage::Done,
            NodePhase::Skipped(_) => RollStage::Skipped,
            _ => RollStage::Waiting,
        };
        let wanted = Wanted {
            mark: Some(RollMark { roll, began, nodes, moved, stage, ..RollMark::default() }),
            is_steered: stage == RollStage::Waiting && !self.cx.is_stopping(),
            unset: if is_retired { Vec::new() } else { Setting::ALL.into() },
            set: Vec::new(),
        };
        let is_there = matches!(self.writer.write(|_| Some(wanted.clone())).await?, Written::Done(_));
        if !is_there && end != NodePhase::Done {
            return Err(Setback::Gone);
        }
        self.end_as(end);
        Ok(())
    }

    /// Deals with a setback, and with any further one that comes of that.
    async fn conclude(&self, mut outcome: Result<(), Setback>) {
        while let Err(setback) = outcome {
            let end = match setback {
                Setback::Leave => return self.end_as(NodePhase::LeftInMaintenance),
                Setback::PutBack(_) if self.has_command_begun() => return self.end_as(NodePhase::LeftInMaintenance),
                Setback::Gone => return self.end_as(NodePhase::Gone),
                Setback::Fail(fault) => return self.fail(fault),
                Setback::PutBack(errors) => {
                    self.cx.report(RollReport::PutBack { node: self.writer.name(), errors });
                    NodePhase::Waiting
                }
                Setback::Uncordoned => NodePhase::Waiting,
                Setback::Skip(why) => NodePhase::Skipped(*why),
            };
            outcome = self.release(end).await;
        }
    }

    pub(super) fn fail(&self, fault: Fault) {
        self.end_as(NodePhase::Failed(fault));
        self.cx.stop(Stop::Failure(self.writer.name()));
    }

    pub(super) fn end_as(&self, phase: NodePhase) {
        self.set_phase(phase.clone());
        let node = self.writer.name();
        let done = || self.cx.status.borrow().nodes_in(NodePhase::is_done).count();
        match phase {
            NodePhase::Done => self.cx.report(RollReport::Done { node, done: done() }),
            NodePhase::Skipped(why) => self.cx.report(RollReport::Skipped { node, why }),
            NodePhase::Failed(why) => self.cx.report(RollReport::Failed { node, why }),
            NodePhase::Gone => self.cx.report(RollReport::Gone(node)),
            NodePhase::Undone => self.cx.report(RollReport::Undone(node)),
            _ => {}
        }
    }

    async fn unless_halted<T>(&self, wait: impl Future<Output = T>) -> Result<T, Setback> {
        let halt = self.cx.runtime().wait_for(|| self.cx.is_halted().then(|| Err(Setback::PutBack(Vec::new()))));
        or(halt, async { Ok(wait.await) }).await
    }

    async fn unless_interrupted<T>(&self, wait: impl Future<Output = T>) -> Result<T, Setback> {
        let runtime = self.cx.runtime();
        or(runtime.wait_for(|| runtime.is_interrupted().then_some(Err(Setback::Leave))), async { Ok(wait.await) }).await
    }

    pub(super) fn set_phase(&self, phase: NodePhase) {
        self.cx.set_phase(self.id, phase);
    }

    fn has_command_begun(&self) -> bool {
        self.writer.mark.borrow().stage == RollStage::Started
    }

    fn proof(&self) -> &Proof {
        self.cx.options.proof().expect("only a roll with a command waits for a proof")
    }

    fn shows_proof(&self, node: &Node) -> bool {
        self.proof().is_shown_by(node, &self.writer.mark.borrow())
    }

    fn no_proof(&self, exit: Exit) -> Setback {
        Setback::Fail(Fault::NoProof { proof: self.proof().clone(), limit: self.cx.options.return_timeout, exit })
    }

    fn now(&self) -> Time {
        self.cx.runtime().now()
    }
}

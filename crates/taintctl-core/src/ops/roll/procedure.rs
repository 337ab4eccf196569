//! The whole roll: take the Lease, mark every node, start nodes as the chooser allows, and take the marks off again.

use std::cell::{Ref, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use super::command::{earlier_command, suspect_unrecorded_command};
use super::context::RollContext;
use super::decision::RollNodeId;
use super::dispatch::roll_nodes;
use super::lease::RollLease;
use super::membership::{Member, Membership, check_names, id_of, other_rolls};
use super::node_writer::Written;
use super::options::{Goal, RollOptions};
use super::patch::Wanted;
use super::reasons::{Fault, Refused, Stop};
use super::report::RollReport;
use super::status::{NodePhase, NodeStatus, RollStatus};
use super::turn::NodeRoll;
use crate::Text;
use crate::api::names::short_hash;
use crate::api::roll_marks::{RollMark, RollStage, Setting};
use crate::api::time::Time;
use crate::api::{Node, Readiness};
use crate::ops::client::Client;
use crate::ops::drain::Mode;
use crate::ops::failure::Failure;
use crate::ops::fence::Fence;
use crate::ops::host::CommandNews;
use crate::ops::operation::{Observation, Operation, Turn};
use crate::ops::runtime::{Procedure, Reports, Runtime, alongside, buffered, or};

const CONCURRENT_WRITES: usize = 16;

pub struct Roll {
    procedure: Procedure<RollReport>,
    cx: Rc<RollContext>,
}

impl Roll {
    /// `identity` tells this process from any other.
    pub fn new(options: RollOptions, mode: Mode, identity: &str) -> Self {
        let (runtime, reports) = (Runtime::default(), Reports::new());
        let (plain, fence) = (Client::new(&runtime), Fence::default());
        // The API server may be away for as long as any node.
        let client = plain.clone().with_patience(options.return_timeout);
        let client = if mode == Mode::Live { client.fenced_by(fence.clone()) } else { client };
        let cx = Rc::new(RollContext::new(client, options, mode, Self::process_of(identity), reports.clone()));
        let (shared, identity, sink) = (Rc::clone(&cx), Text::from(identity), reports.clone());
        let lease_of = move |id: &str| (mode == Mode::Live).then(|| RollLease::new(&plain, fence, id, &identity, sink));
        Self { procedure: Procedure::new(runtime, reports, async move { run(&shared, lease_of).await }), cx }
    }

    /// The name by which a rerun asks its host for the commands of the process with this identity.
    pub fn process_of(identity: &str) -> Text {
        short_hash(identity).into()
    }

    pub fn status(&self) -> Ref<'_, RollStatus> {
        self.cx.current_status()
    }

    pub fn draining_nodes(&self) -> Vec<Text> {
        self.cx.draining.borrow().keys().map(|id| self.cx.status.borrow().nodes[id.0].name.clone()).collect()
    }
}

impl Operation for Roll {
    type Report = RollReport;

    fn observe(&mut self, observation: Observation) {
        self.procedure.observe(observation);
    }

    fn poll(&mut self, now: Time) -> Turn<RollReport> {
        self.procedure.poll(now)
    }
}

/// A forecast has no Lease.
async fn run(cx: &RollContext, lease_of: impl FnOnce(&str) -> Option<RollLease>) {
    let runtime = cx.runtime();
    let stop_on_interrupt = async {
        runtime.until(|| runtime.is_interrupted()).await;
        cx.stop(Stop::Interrupt);
    };
    let outcome = alongside(alongside(run_locked(cx, lease_of), cx.drains.upkeep()), stop_on_interrupt).await;
    cx.status.borrow_mut().set_hold(None, runtime.now());
    for node in &mut cx.status.borrow_mut().nodes {
        node.is_down = cx.nodes.store().get(&node.name).is_some_and(|stored| stored.readiness != Readiness::Ready);
    }
    cx.report(match outcome {
        Ok(()) => RollReport::Ended(Box::new(cx.current_status().clone())),
        Err(refusal) => RollReport::Refused(refusal),
    });
}

async fn run_locked(cx: &RollContext, lease_of: impl FnOnce(&str) -> Option<RollLease>) -> Result<(), Refused> {
    let lock = async {
        cx.nodes.fresh().await.map_err(Refused::Api)?;
        cx.nodes.store().forget_newcomers();
        cx.set_id(id_of(&cx.nodes.store(), &cx.options));
        check_names(&cx.nodes.store(), &cx.options.selection, cx.id())?;
        cx.status.borrow_mut().began = cx.runtime().now();
        Ok(Some(other_rolls(&cx.nodes.store(), &cx.options.selection, cx.id())))
    };
    let Some(others) = or(cx.runtime().wait_for(|| cx.is_stopping().then_some(Ok(None))), lock).await? else {
        return Ok(());
    };
    let Some(lease) = lease_of(cx.id()) else { return roll(cx, &others, None).await };
    let interrupted = cx.runtime().wait_for(|| cx.is_stopping().then_some(Ok(false)));
    let is_locked = or(interrupted, async { lease.acquire(&others).await.map(|()| true) }).await?;
    let work = async { if is_locked { roll(cx, &others, lease.last_death.get()).await } else { Ok(()) } };
    // A roll that has lost its Lease leaves everything as it is, for the one that has taken over.
    let outcome = or(async { Ok(work.await) }, async { Err(lease.keep(cx.client.patience).await) }).await?;
    lease.release().await;
    outcome
}

/// `dead` are the rolls whose marks may be written over.
async fn roll(cx: &RollContext, dead: &BTreeSet<Text>, last_death: Option<Time>) -> Result<(), Refused> {
    let nodes = gather_nodes(cx).await?;
    if let Some(death) = last_death {
        nodes.iter().for_each(|node| suspect_unrecorded_command(node, death));
    }
    if cx.options.goal == Goal::Undo {
        buffered(CONCURRENT_WRITES, nodes.iter().map(undo), drop).await;
        return Ok(());
    }
    cx.report(RollReport::Began(Box::new(cx.status.borrow().clone())));
    let outcome = mark_all(cx, &nodes, dead).await;
    if outcome.is_ok() {
        roll_nodes(cx, &nodes).await;
    }
    tidy_up(cx, &nodes).await;
    outcome
}

/// Enters the roll's nodes into its status.
async fn gather_nodes(cx: &RollContext) -> Result<Vec<NodeRoll<'_>>, Refused> {
    cx.nodes.fresh().await.map_err(Refused::Api)?;
    let (store, now) = (cx.nodes.store(), cx.runtime().now());
    let Membership { members, origin, left_alone, contradicted } = Membership::of(&store, &cx.options, cx.id(), now);
    let status = &mut *cx.status.borrow_mut();
    (status.origin, status.left_alone, status.contradicted) = (origin, left_alone, contradicted);
    let mut nodes = Vec::new();
    for Member { node, mark, phase } in members {
        status.nodes.push(NodeStatus {
            name: node.name().into(),
            phase,
            since: now,
            started: None,
            emptied: None,
            alone: Vec::new(),
            unpaced: Vec::new(),
            stays_cordoned: false,
            is_down: false,
        });
        nodes.push(NodeRoll::new(cx, RollNodeId(nodes.len()), node, mark));
    }
    Ok(nodes)
}

async fn mark_all(cx: &RollContext, nodes: &[NodeRoll<'_>], dead: &BTreeSet<Text>) -> Result<(), Refused> {
    let id = cx.id();
    let refusal = RefCell::new(None);
    let mark = async |node: &NodeRoll<'_>| {
        let mark = node.writer.mark();
        let wanted = Wanted { is_steered: mark.stage == RollStage::Waiting, mark: Some(mark), ..Wanted::default() };
        let is_free =
            |stored: &Node| stored.marks.roll.as_ref().is_none_or(|it| it.roll == *id || dead.contains(&it.roll));
        match node.writer.write(|stored| is_free(stored).then(|| wanted.clone())).await {
            Ok(Written::Done(_) | Written::Gone) => None,
            Ok(Written::Declined) => Some(Refused::Raced(node.writer.name())),
            Err(failure) => Some(Refused::Api(failure)),
        }
    };
    // The waiting nodes go first, as any other stage tells a rerun that all nodes have their marks.
    let (waiting, others): (Vec<_>, Vec<_>) = nodes.iter().partition(|it| it.writer.mark().stage == RollStage::Waiting);
    for batch in [waiting, others] {
        let writes = batch.into_iter().take_while(|_| refusal.borrow().is_none()).map(&mark);
        buffered(CONCURRENT_WRITES, writes, |new| _ = refusal.replace_with(|first| first.take().or(new))).await;
    }
    refusal.take().map_or(Ok(()), Err)
}

/// A roll that is not a success keeps its marks for a rerun, but stops steering: the finished nodes may be what is wrong.
async fn tidy_up(cx: &RollContext, nodes: &[NodeRoll<'_>]) {
    let phase_of = |node: &NodeRoll<'_>| cx.status.borrow().nodes[node.id.0].phase.clone();
    for node in nodes.iter().filter(|node| phase_of(node) == NodePhase::Waiting && node.is_in_maintenance.get()) {
        node.set_phase(NodePhase::LeftInMaintenance);
    }
    let has_begun = |node: &NodeRoll<'_>| {
        !matches!(node.writer.mark().stage, RollStage::Waiting | RollStage::Skipped)
            && phase_of(node) != NodePhase::NotNeeded
    };
    let is_success = cx.status.borrow().is_success();
    let keeps_progress = !is_success && nodes.iter().any(has_begun);
    let is_to_clear = |node: &&NodeRoll<'_>| match phase_of(node) {
        NodePhase::Gone => false,
        NodePhase::Waiting if !node.writer.mark().stage.is_out() => true,
        _ => !keeps_progress,
    };
    let mut to_clear = Vec::from_iter(nodes.iter().filter(is_to_clear));
    let clear = async |node: &NodeRoll<'_>| _ = note_if_untidy(node, clear_mark(node, keeps_progress).await);

    // One mark outlasts the others, and tells a rerun after a kill that the unmarked nodes are done.
    let is_there = |node: &&NodeRoll<'_>| cx.nodes.store().get(&node.writer.name()).is_some();
    let last =
        to_clear.iter().rposition(is_there).filter(|_| is_success && to_clear.len() > 1).map(|at| to_clear.remove(at));
    if let Some(last) = last {
        let wanted = Wanted { mark: Some(RollMark { is_closing: true, ..last.writer.mark() }), ..Wanted::default() };
        if note_if_untidy(last, last.writer.write(|_| Some(wanted.clone())).await).is_none() {
            return;
        }
    }
    buffered(CONCURRENT_WRITES, to_clear.into_iter().map(&clear), drop).await;
    if let Some(last) = last.filter(|_| cx.status.borrow().untidy.is_empty()) {
        clear(last).await;
    }
}

/// A node whose command may still be running stays as it is.
async fn undo(node: &NodeRoll<'_>) {
    let undone = async {
        match earlier_command(node, Some(&node.original)).await? {
            None | Some(CommandNews::Ended(_)) => Ok(match clear_mark(node, false).await? {
                Written::Done(_) => NodePhase::Undone,
                Written::Declined | Written::Gone => NodePhase::NotNeeded,
            }),
            Some(news) => {
                // The mark may not have told of that command yet.
                let wanted = Wanted { mark: Some(node.writer.mark()), ..Wanted::default() };
                node.writer.write(|_| Some(wanted.clone())).await?;
                Ok(NodePhase::Failed(Fault::CommandMayRun { is_known_to_run: news == CommandNews::Running }))
            }
        }
    };
    note_if_untidy(node, undone.await).into_iter().for_each(|phase| node.end_as(phase));
}

/// With `keeps_progress` the node only goes back into service, and stays marked as waiting.
async fn clear_mark(node: &NodeRoll<'_>, keeps_progress: bool) -> Result<Written, Failure> {
    let goal = &node.cx.options.goal;
    let RollMark { roll, stage, set, .. } = node.writer.mark();
    let is_retired = *goal == Goal::Retire && stage == RollStage::Done;
    if !set.is_empty() && (*goal == Goal::Undo || stage != RollStage::Done) {
        node.writer.undo_drain().await;
    }
    let wanted = |stored: &Node| {
        let old = stored.marks.roll.as_ref().filter(|mark| mark.roll == roll)?;
        let mark = keeps_progress.then(|| RollMark { stage: RollStage::Waiting, ..RollMark::clone(old) });
        Some(Wanted { mark, unset: if is_retired { Vec::new() } else { Setting::ALL.into() }, ..Wanted::default() })
    };
    node.writer.write(wanted).await
}

fn note_if_untidy<T>(node: &NodeRoll<'_>, outcome: Result<T, Failure>) -> Option<T> {
    let note = |failure: Failure| {
        node.cx.status.borrow_mut().untidy.push((node.writer.name(), failure.clone()));
        node.cx.report(RollReport::NotTidied { node: node.writer.name(), failure });
    };
    outcome.map_err(note).ok()
}

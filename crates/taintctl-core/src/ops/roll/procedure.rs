//! The whole roll: take the Lease, mark every node, start nodes as the chooser allows, and take the marks off again.

use std::cell::{Ref, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use super::context::RollContext;
use super::decision::RollNodeId;
use super::dispatch::roll_nodes;
use super::lease::RollLease;
use super::membership::{Membership, check_names, other_rolls};
use super::node::NodeRoll;
use super::node_writer::Written;
use super::options::{Goal, RollOptions};
use super::patch::Wanted;
use super::reasons::{Refused, Skip, Stop};
use super::report::RollReport;
use super::status::{NodePhase, NodeStatus, RollStatus};
use crate::Text;
use crate::api::Node;
use crate::api::roll_marks::{RollMark, RollStage, Setting};
use crate::api::time::Time;
use crate::ops::client::Client;
use crate::ops::drain::Mode;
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
        let client = Client::new(&runtime);
        let lease = (mode == Mode::Live).then(|| RollLease::new(&client, &options.id(), identity, reports.clone()));
        // The API server may be away for as long as any node.
        let client = client.with_patience(options.return_timeout);
        let client = lease.as_ref().map_or(client.clone(), |lease| lease.fence(client));
        let cx = Rc::new(RollContext::new(client, options, mode, reports.clone()));
        let shared = Rc::clone(&cx);
        Self { procedure: Procedure::new(runtime, reports, async move { run(&shared, lease.as_ref()).await }), cx }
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
async fn run(cx: &RollContext, lease: Option<&RollLease>) {
    let runtime = cx.runtime();
    let stop_on_interrupt = async {
        runtime.until(|| runtime.is_interrupted()).await;
        cx.stop(Stop::Interrupt);
    };
    let outcome = alongside(alongside(run_locked(cx, lease), cx.drains.upkeep()), stop_on_interrupt).await;
    cx.status.borrow_mut().set_hold(None, runtime.now());
    cx.report(match outcome {
        Ok(()) => RollReport::Ended(Box::new(cx.status.borrow().clone())),
        Err(refusal) => RollReport::Refused(refusal),
    });
}

async fn run_locked(cx: &RollContext, lease: Option<&RollLease>) -> Result<(), Refused> {
    let lock = async {
        cx.nodes.fresh().await.map_err(Refused::Api)?;
        cx.nodes.store().forget_newcomers();
        check_names(&cx.nodes.store(), &cx.options)?;
        cx.status.borrow_mut().began = cx.runtime().now();
        let others = other_rolls(&cx.nodes.store(), &cx.options);
        if let Some(lease) = lease {
            lease.acquire(&others).await?;
        }
        Ok(Some(others))
    };
    let interrupted = cx.runtime().wait_for(|| cx.is_stopping().then_some(Ok(None)));
    let locked = or(interrupted, lock).await?;
    let work = async {
        match &locked {
            Some(dead) => roll(cx, dead).await,
            None => Ok(()),
        }
    };
    let Some(lease) = lease else { return work.await };
    // A roll that has lost its Lease leaves everything as it is, for the one that has taken over.
    let outcome = or(async { Ok(work.await) }, async { Err(lease.keep(cx.client.patience).await) }).await?;
    lease.release().await;
    outcome
}

/// `dead` are the rolls whose marks may be written over.
async fn roll(cx: &RollContext, dead: &BTreeSet<Text>) -> Result<(), Refused> {
    let nodes = gather_nodes(cx).await?;
    let mut outcome = Ok(());
    if cx.options.goal != Goal::Undo {
        cx.report(RollReport::Began(Box::new(cx.status.borrow().clone())));
        outcome = mark_all(cx, &nodes, dead).await;
        if outcome.is_ok() {
            roll_nodes(cx, &nodes).await;
        }
    }
    clear_marks(cx, &nodes).await;
    outcome
}

/// Enters the roll's nodes into its status.
async fn gather_nodes(cx: &RollContext) -> Result<Vec<NodeRoll<'_>>, Refused> {
    cx.nodes.fresh().await.map_err(Refused::Api)?;
    let (store, now) = (cx.nodes.store(), cx.runtime().now());
    let Membership { members, left_alone, is_resumed } = Membership::of(&store, &cx.options, now);
    let status = &mut *cx.status.borrow_mut();
    status.left_alone = left_alone;
    status.is_resumed = is_resumed;
    let mut nodes = Vec::new();
    for (node, mark) in members {
        let phase = if mark.stage == RollStage::Done { NodePhase::DoneBefore } else { NodePhase::Waiting };
        let name = node.name().into();
        status.nodes.push(NodeStatus { name, phase, since: now, started: None, emptied: None, alone: Vec::new() });
        nodes.push(NodeRoll::new(cx, RollNodeId(nodes.len()), node, mark));
    }
    Ok(nodes)
}

async fn mark_all(cx: &RollContext, nodes: &[NodeRoll<'_>], dead: &BTreeSet<Text>) -> Result<(), Refused> {
    let id = cx.options.id();
    let refusal = RefCell::new(None);
    let mark = async |node: &NodeRoll<'_>| {
        let mark = node.writer.mark();
        let wanted = Wanted { is_steered: mark.stage == RollStage::Waiting, mark: Some(mark), ..Wanted::default() };
        let is_free =
            |stored: &Node| stored.marks.roll.as_ref().is_none_or(|it| it.roll == id || dead.contains(&it.roll));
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

/// An unfinished roll keeps its marks for a rerun, but stops steering: the finished nodes may be what is wrong.
async fn clear_marks(cx: &RollContext, nodes: &[NodeRoll<'_>]) {
    let phase_of = |node: &NodeRoll<'_>| cx.status.borrow().nodes[node.id.0].phase.clone();
    let is_unfinished = |node| match phase_of(node) {
        NodePhase::Skipped(Skip::Obstacle(obstacle)) => obstacle.is_on_other_nodes(),
        NodePhase::Skipped(_) | NodePhase::Gone | NodePhase::Done | NodePhase::DoneBefore => false,
        _ => true,
    };
    let has_begun = |node: &NodeRoll<'_>| !matches!(node.writer.mark().stage, RollStage::Waiting | RollStage::Skipped);
    let keeps_progress =
        cx.options.goal != Goal::Undo && nodes.iter().any(is_unfinished) && nodes.iter().any(has_begun);

    let is_to_clear = |node: &&NodeRoll<'_>| match phase_of(node) {
        NodePhase::Gone => false,
        NodePhase::Waiting if !node.writer.mark().stage.is_out() => true,
        _ => !keeps_progress,
    };
    // Skipped nodes go last, so that a rerun after a kill still reports them.
    let (skipped, others): (Vec<_>, Vec<_>) =
        nodes.iter().filter(is_to_clear).partition(|node| matches!(phase_of(node), NodePhase::Skipped(_)));
    for batch in [others, skipped] {
        buffered(CONCURRENT_WRITES, batch.into_iter().map(|node| clear_mark(cx, node, keeps_progress)), drop).await;
    }
}

async fn clear_mark(cx: &RollContext, node: &NodeRoll<'_>, keeps_progress: bool) {
    let is_undo = cx.options.goal == Goal::Undo;
    let RollMark { roll, stage, set, .. } = node.writer.mark();
    let is_retired = cx.options.goal == Goal::Retire && stage == RollStage::Done;
    if !set.is_empty() && (is_undo || stage != RollStage::Done) {
        node.writer.undo_drain().await;
    }
    let wanted = |stored: &Node| {
        let old = stored.marks.roll.as_ref().filter(|mark| mark.roll == roll || is_undo)?;
        let mark = keeps_progress.then(|| RollMark { stage: RollStage::Waiting, ..RollMark::clone(old) });
        Some(Wanted { mark, unset: if is_retired { Vec::new() } else { Setting::ALL.into() }, ..Wanted::default() })
    };
    match node.writer.write(wanted).await {
        Ok(Written::Done(_)) if is_undo => node.end_as(NodePhase::Undone),
        Ok(Written::Declined | Written::Gone) if is_undo => node.set_phase(NodePhase::DoneBefore),
        Ok(_) => {}
        Err(failure) => {
            cx.status.borrow_mut().untidy.push((node.writer.name(), failure.clone()));
            cx.report(RollReport::NotTidied { node: node.writer.name(), failure });
        }
    }
}

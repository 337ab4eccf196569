//! The whole roll: take the Lease, mark every node, start nodes as the chooser allows, and take the marks off again.

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use super::command::suspect_unrecorded_command;
use super::context::{RollContext, Summarize};
use super::decision::RollNodeId;
use super::dispatch::roll_nodes;
use super::lease::RollLease;
use super::membership::{Member, Membership, Overlaps, check_names, id_of, other_rolls};
use super::node_writer::{CONCURRENT_WRITES, Written};
use super::options::{Goal, RollOptions};
use super::patch::Wanted;
use super::reasons::{Refused, Stop};
use super::report::RollReport;
use super::status::{NodeStatus, RollStatus};
use super::tidy::{tidy_up, undo_all};
use super::turn::NodeRoll;
use crate::Text;
use crate::api::names::short_hash;
use crate::api::roll_marks::RollStage;
use crate::api::roll_record::{Pause, RollRecord};
use crate::api::time::Time;
use crate::api::{Node, Readiness};
use crate::ops::client::Client;
use crate::ops::drain::Mode;
use crate::ops::fence::Fence;
use crate::ops::operation::{Observation, Operation, Turn};
use crate::ops::runtime::{Procedure, Reports, Runtime, alongside, buffered, or};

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
        let cx = Rc::new(RollContext::new(client, options, mode, identity, reports.clone()));
        let shared = Rc::clone(&cx);
        Self { procedure: Procedure::new(runtime, reports, async move { run(&shared, &plain, fence).await }), cx }
    }

    /// Has its Lease carry a summary for `--status`. That has sentences, which no operation makes.
    pub fn summarized_by(self, summarize: Summarize) -> Self {
        self.cx.summarize.set(Some(summarize));
        self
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

/// `plain` is a client that the `fence` does not hold back.
async fn run(cx: &RollContext, plain: &Client, fence: Fence) {
    let runtime = cx.runtime();
    let stop_on_interrupt = async {
        runtime.until(|| runtime.is_interrupted()).await;
        cx.stop(Stop::Interrupt);
    };
    let outcome = alongside(alongside(run_locked(cx, plain, fence), cx.drains.upkeep()), stop_on_interrupt).await;
    note_end(cx);
    cx.report(match outcome {
        Ok(()) => RollReport::Ended(Box::new(cx.current_status().clone())),
        Err(refusal) => RollReport::Refused(refusal),
    });
}

fn note_end(cx: &RollContext) {
    let status = &mut *cx.status.borrow_mut();
    status.set_hold(None, cx.runtime().now());
    status.has_ended = true;
    for node in &mut status.nodes {
        node.is_down = cx.nodes.store().get(&node.name).is_some_and(|stored| stored.readiness != Readiness::Ready);
    }
}

async fn run_locked(cx: &RollContext, plain: &Client, fence: Fence) -> Result<(), Refused> {
    let find_roll = async {
        cx.nodes.fresh().await.map_err(Refused::Api)?;
        cx.nodes.store().forget_newcomers();
        cx.begin(id_of(&cx.nodes.store(), &cx.options));
        check_names(&cx.nodes.store(), &cx.options, cx.id())?;
        Ok(Some(other_rolls(&cx.nodes.store(), &cx.options.selection, cx.id())))
    };
    let Some(others) = or(cx.runtime().wait_for(|| cx.is_stopping().then_some(Ok(None))), find_roll).await? else {
        return Ok(());
    };
    if cx.mode == Mode::Forecast {
        return roll(cx, &others, None).await.map(drop);
    }
    let lease = RollLease::new(cx, plain, fence);
    if cx.options.steering.only_winds_down && !has_leftovers(cx, &lease.record().await?) {
        return Ok(());
    }
    let interrupted = cx.runtime().wait_for(|| cx.is_stopping().then_some(Ok(false)));
    let is_locked = or(interrupted, async { lease.acquire(&others).await.map(|()| true) }).await?;
    let work = async { if is_locked { roll(cx, &others, lease.last_death.get()).await } else { Ok(has_marks(cx)) } };
    // A roll that has lost its Lease leaves everything as it is, for the one that has taken over.
    let outcome = or(async { Ok(work.await) }, async { Err(lease.keep(cx.client.patience).await) }).await?;
    let keeps_marks = outcome.clone().unwrap_or_else(|_| has_marks(cx));
    outcome.iter().for_each(|_| note_end(cx));
    let owes_hooks = !cx.status.borrow().owed_hooks.is_empty();
    lease.release(keeps_marks || owes_hooks).await;
    outcome.map(drop)
}

/// Nobody is there to bring back the nodes that a scheduled roll has out, unless it has failed and waits for somebody.
fn has_leftovers(cx: &RollContext, record: &RollRecord) -> bool {
    let is_out = |node: &Node| node.roll_under_way().is_some_and(|mark| mark.roll == *cx.id());
    let is_on_its_own = cx.options.steering.scheduled.is_some() && !record.pauses.iter().any(Pause::is_for_failure);
    !record.hooks.is_empty() || (is_on_its_own && cx.nodes.store().objects().any(is_out))
}

fn has_marks(cx: &RollContext) -> bool {
    cx.nodes.store().objects().any(|node| node.marks.roll.as_ref().is_some_and(|mark| mark.roll == *cx.id()))
}

/// `dead` are the rolls whose marks may be written over. Returns whether this one keeps marks on its nodes.
async fn roll(cx: &RollContext, dead: &Overlaps, last_death: Option<Time>) -> Result<bool, Refused> {
    let nodes = gather_nodes(cx).await?;
    if let Some(death) = last_death {
        nodes.iter().for_each(|node| suspect_unrecorded_command(node, death));
    }
    if cx.options.goal == Goal::Undo {
        return Ok(undo_all(cx, &nodes).await);
    }
    cx.report(RollReport::Began(Box::new(cx.status.borrow().clone())));
    // With nothing to do, or no time to do it in, nothing is written.
    let is_unmarked = nodes.iter().all(|node| node.original.marks.roll.is_none());
    if is_unmarked && cx.status.borrow().is_success() {
        return Ok(has_marks(cx));
    }
    if is_unmarked && cx.status.borrow().owed_hooks.is_empty() && cx.next_would_outlast_window() {
        cx.stop(Stop::Window);
        return Ok(has_marks(cx));
    }
    if cx.options.steering.only_winds_down {
        cx.stop(Stop::Refused);
    }
    // Whoever finds the marks must find the summary too, or would take the run for an older release's.
    or(cx.record(), cx.runtime().until(|| cx.is_halted())).await;
    let outcome = mark_all(cx, &nodes, dead).await;
    if outcome.is_ok() {
        roll_nodes(cx, &nodes).await;
    }
    let keeps_marks = tidy_up(cx, &nodes).await;
    outcome.map(|()| keeps_marks)
}

/// Enters the roll's nodes into its status.
async fn gather_nodes(cx: &RollContext) -> Result<Vec<NodeRoll<'_>>, Refused> {
    cx.nodes.fresh().await.map_err(Refused::Api)?;
    let (store, now) = (cx.nodes.store(), cx.runtime().now());
    let Membership { members, origin, left_alone, contradicted } = Membership::of(&store, &cx.options, cx.id(), now);
    let status = &mut *cx.status.borrow_mut();
    (status.origin, status.left_alone, status.contradicted) = (origin, left_alone, contradicted);
    let mut nodes = Vec::new();
    for Member { node, mut mark, phase } in members {
        let entry = NodeStatus {
            name: node.name().into(),
            phase,
            since: now,
            started: None,
            emptied: None,
            earlier: mark.times,
            earlier_forecast: mark.forecast,
            forecast: cx.options.forecast.get(node.name()).cloned(),
            after_hook: None,
            alone: Vec::new(),
            unpaced: Vec::new(),
            stays_cordoned: false,
            is_down: false,
        };
        mark.forecast = status.forecast_times(&entry).rounded();
        status.nodes.push(entry);
        nodes.push(NodeRoll::new(cx, RollNodeId(nodes.len()), node, mark));
    }
    Ok(nodes)
}

async fn mark_all(cx: &RollContext, nodes: &[NodeRoll<'_>], dead: &Overlaps) -> Result<(), Refused> {
    let id = cx.id();
    let refusal = RefCell::new(None);
    let mark = async |node: &NodeRoll<'_>| {
        let mark = node.writer.mark();
        let wanted = Wanted { is_steered: mark.stage == RollStage::Waiting, mark: Some(mark), ..Wanted::default() };
        let is_free =
            |stored: &Node| stored.marks.roll.as_ref().is_none_or(|it| it.roll == *id || dead.contains_key(&it.roll));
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

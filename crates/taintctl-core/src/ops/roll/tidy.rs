//! Takes a roll's marks off, as it ends or is undone.

use super::command::earlier_command;
use super::context::RollContext;
use super::hooks::run_after;
use super::node_writer::{CONCURRENT_WRITES, Written};
use super::options::Goal;
use super::patch::Wanted;
use super::reasons::{Fault, Stop};
use super::report::RollReport;
use super::status::NodePhase;
use super::turn::NodeRoll;
use crate::api::Node;
use crate::api::roll_marks::{RollMark, RollStage, Setting};
use crate::api::roll_record::RollPhase;
use crate::ops::failure::Failure;
use crate::ops::host::CommandNews;
use crate::ops::runtime::buffered;

/// A roll that is not a success keeps its marks for a rerun, but stops steering: the finished nodes may be what is wrong.
/// Returns whether marks stay.
pub(super) async fn tidy_up(cx: &RollContext, nodes: &[NodeRoll<'_>]) -> bool {
    let phase_of = |node: &NodeRoll<'_>| cx.status.borrow().nodes[node.id.0].phase.clone();
    for node in nodes.iter().filter(|node| phase_of(node) == NodePhase::Waiting && node.is_in_maintenance.get()) {
        node.set_phase(NodePhase::LeftInMaintenance);
    }
    let has_begun = |node: &NodeRoll<'_>| {
        !matches!(node.writer.mark().stage, RollStage::Waiting | RollStage::Skipped)
            && phase_of(node) != NodePhase::NotNeeded
    };
    let is_success = cx.status.borrow().is_success();
    // A roll is found by its marks, so they also stay where its Lease has something to tell.
    let has_news = {
        let status = cx.status.borrow();
        let has_stopped =
            matches!(status.stop, Some(Stop::Gate { .. } | Stop::Kured { .. } | Stop::Hook { .. } | Stop::Handover(_)));
        has_stopped || status.needs_a_look() || !status.pauses.is_empty() || !status.owed_hooks.is_empty()
    };
    let keeps_progress = !is_success && (has_news || nodes.iter().any(has_begun));
    let is_to_clear = |node: &&NodeRoll<'_>| match phase_of(node) {
        NodePhase::Gone => false,
        // Its taint steers the Job's next pod away.
        _ if cx.status.borrow().stop == Some(Stop::Handover(node.writer.name())) => false,
        NodePhase::Waiting | NodePhase::Failed(Fault::Before(_)) if !node.writer.mark().stage.is_out() => true,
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
            return true;
        }
    }
    buffered(CONCURRENT_WRITES, to_clear.into_iter().map(&clear), drop).await;
    if let Some(last) = last.filter(|_| cx.status.borrow().untidy.is_empty()) {
        clear(last).await;
    }
    keeps_progress || !cx.status.borrow().untidy.is_empty()
}

/// Returns whether marks of this roll stay.
pub(super) async fn undo_all(cx: &RollContext, nodes: &[NodeRoll<'_>]) -> bool {
    buffered(CONCURRENT_WRITES, nodes.iter().map(undo), drop).await;
    let is_still_out = |name| {
        let status = cx.status.borrow();
        status.nodes_in(|phase| *phase != NodePhase::Undone && *phase != NodePhase::NotNeeded).any(|it| it.name == name)
    };
    let owed = cx.status.borrow().owed_hooks.clone();
    for owed in owed.into_iter().filter(|owed| !is_still_out(owed.node.clone())) {
        let node = nodes.iter().find(|node| node.original.name() == owed.node);
        _ = run_after(cx, &owed.node, node.map_or(RollPhase::Waiting, |node| result_before_undo(&node.original))).await;
    }
    let status = cx.status.borrow();
    nodes.iter().any(|node| node.writer.mark().roll == *cx.id() && status.nodes[node.id.0].phase != NodePhase::Undone)
}

fn result_before_undo(node: &Node) -> RollPhase {
    match node.marks.roll.as_deref() {
        Some(mark) if mark.stage.is_out() => RollPhase::Failed,
        Some(mark) if mark.stage == RollStage::Done && !mark.is_unneeded => RollPhase::Done,
        _ => RollPhase::Waiting,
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
    if !keeps_progress {
        node.writer.clear_conditions().await;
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

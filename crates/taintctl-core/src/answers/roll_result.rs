//! Where a roll stands, for `roll -o json` and `--status`: from a run's own status, or from what is stored of it.

use std::collections::BTreeMap;

use super::plan::{Schedule, describe_hold};
use super::wording::describe_phase;
use crate::Text;
use crate::api::roll_marks::{RollMark, RollStage, TurnTimes};
use crate::api::roll_record::{NodeNote, Pause, RollPhase, RollResult, Summary, Why};
use crate::api::time::Time;
use crate::ops::roll::{Goal, Hold, NodePhase, NodeStatus, OpenRoll, RollStatus, Selection, Stop};

/// These keep a summary well below what a Lease's annotations may hold.
const MOST_NOTES: usize = 150;
const LONGEST_MESSAGE: usize = 400;

pub struct RollAnswer {
    /// `None` for a roll that was refused before it had one.
    pub id: Option<Text>,
    pub result: RollResult,
    /// Why it has stopped.
    pub message: Option<String>,
    /// The arguments that select its nodes, where they are known.
    pub selection: Option<String>,
    /// That of a scheduled roll.
    pub name: Option<Text>,
    /// The flags that its last run had commands for.
    pub command_flags: Vec<Text>,
    pub run_by: Option<Text>,
    pub is_alive: bool,
    pub began: Option<Time>,
    pub updated: Option<Time>,
    pub waiting_for: Option<Why>,
    pub seconds_left: Option<u64>,
    pub pauses: Vec<Pause>,
    /// The nodes whose `--after` has yet to succeed.
    pub owed_hooks: Vec<Text>,
    /// By name.
    pub nodes: Vec<NodeAnswer>,
}

pub struct NodeAnswer {
    pub node: Text,
    pub phase: RollPhase,
    pub why: Option<Why>,
    pub times: TurnTimes,
    pub forecast: TurnTimes,
}

impl RollAnswer {
    pub fn of_run(status: &RollStatus, now: Time) -> Self {
        let result = result_of(status);
        let waiting_for = match (&status.hold, &status.stop) {
            _ if !status.pauses.is_empty() => Some(why_held(&Hold::Paused(status.pauses.clone()))),
            (_, Some(Stop::Gate { gate, .. })) => Some(why_held(&Hold::Gate(gate.clone()))),
            (_, Some(Stop::Kured { holder, .. })) => Some(why_held(&Hold::Kured(holder.clone()))),
            (hold, _) => hold.as_ref().map(|(hold, _)| why_held(hold)),
        };
        let node = |node: &NodeStatus| NodeAnswer {
            node: node.name.clone(),
            phase: node.phase.public(),
            why: why_of(node, &status.goal),
            times: node.times(),
            forecast: status.forecast_times(node),
        };
        let mut nodes = Vec::from_iter(status.nodes.iter().map(node));
        nodes.sort_by(|a, b| a.node.cmp(&b.node));
        let is_done = result == RollResult::Done;
        let untidy = || status.untidy.first().map(|(node, failure)| format!("node {node} keeps its marks: {failure}"));
        Self {
            id: Some(status.id.clone()).filter(|id| !id.is_empty()),
            result,
            message: status.stop.as_ref().filter(|_| !is_done).map(Stop::to_string).or_else(untidy),
            selection: Some(status.selection.clone()),
            name: status.name.clone(),
            command_flags: status.commands.by_flag().into_keys().collect(),
            run_by: Some(status.run_by.clone()),
            is_alive: !status.has_ended,
            began: Some(status.began),
            updated: Some(now),
            waiting_for: waiting_for.filter(|_| !is_done),
            seconds_left: if is_done { Some(0) } else { status.time_left(now).map(|time| time.as_secs()) },
            pauses: status.pauses.iter().filter(|_| !is_done).cloned().collect(),
            owed_hooks: sorted(status.owed_hooks.iter().map(|owed| owed.node.clone())),
            nodes,
        }
    }

    /// For a roll that has no node to do, or has been refused. The nodes are as its forecast has found them.
    pub fn without_run(
        result: RollResult,
        message: String,
        selection: &Selection,
        schedule: Option<&Schedule>,
    ) -> Self {
        let node = |node: &Text, phase, why| NodeAnswer {
            node: node.clone(),
            phase,
            why,
            times: TurnTimes::default(),
            forecast: TurnTimes::default(),
        };
        let mut nodes = Vec::new();
        if let Some(Schedule { steps, skipped, done_before, unneeded, .. }) = schedule {
            nodes.extend(steps.iter().map(|step| node(&step.node, RollPhase::Waiting, None)));
            nodes.extend(
                skipped.iter().map(|it| node(&it.node, RollPhase::Skipped, Some(Why::new(it.reason, &it.message)))),
            );
            nodes.extend(done_before.iter().map(|name| node(name, RollPhase::Done, None)));
            nodes.extend(unneeded.iter().map(|name| node(name, RollPhase::NotNeeded, None)));
        }
        nodes.sort_by(|a, b| a.node.cmp(&b.node));
        Self { message: Some(message), selection: Some(selection.to_string()), nodes, ..Self::bare(result) }
    }

    fn bare(result: RollResult) -> Self {
        Self {
            id: None,
            result,
            message: None,
            selection: None,
            name: None,
            command_flags: Vec::new(),
            run_by: None,
            is_alive: false,
            began: None,
            updated: None,
            waiting_for: None,
            seconds_left: None,
            pauses: Vec::new(),
            owed_hooks: Vec::new(),
            nodes: Vec::new(),
        }
    }

    /// The marks say how far each node has got. The summary adds why, unless its run has died and left it out of date.
    pub fn of_stored(OpenRoll { id, marks, record, holder, .. }: &OpenRoll) -> Self {
        let summary = record.summary.as_ref();
        let has_ended = summary.is_some_and(|it| !matches!(it.result, RollResult::Running | RollResult::Paused));
        let (is_alive, is_paused) = (holder.is_some(), !record.pauses.is_empty());
        let has_died = !is_alive && !has_ended;
        let notes = BTreeMap::from_iter(summary.iter().flat_map(|it| &it.nodes).map(|note| (&note.node, note)));
        let node = |(name, mark): &(Text, RollMark)| {
            let marked = phase_of(mark);
            let note = notes
                .get(name)
                .filter(|note| note.phase == marked || (!has_died && mark.at <= summary.map(|it| it.updated)));
            // What a dead run was waiting for is no longer so.
            let why = note.filter(|_| !has_died || matches!(marked, RollPhase::Skipped | RollPhase::Failed));
            NodeAnswer {
                node: name.clone(),
                phase: note.map_or(marked, |note| note.phase),
                why: why.map(|note| note.why.clone()),
                times: mark.times,
                forecast: mark.forecast,
            }
        };
        let nodes = Vec::from_iter(marks.iter().map(node));

        let last = summary.map(|summary| summary.result).filter(|_| has_ended);
        let has_failed = last == Some(RollResult::Failed)
            || record.pauses.iter().any(Pause::is_for_failure)
            || nodes.iter().any(|node| node.phase == RollPhase::Failed);
        let result = match last {
            _ if has_failed && !is_alive => RollResult::Failed,
            _ if is_paused => RollResult::Paused,
            _ if is_alive => RollResult::Running,
            Some(result) => result,
            None => RollResult::Interrupted,
        };
        let unexplained = match summary {
            _ if !has_died => None,
            Some(_) => Some("its process has died".to_owned()),
            None => Some("no process runs it".to_owned()),
        };
        let waiting_for = summary.and_then(|it| it.waiting_for.clone()).filter(|why| !has_died && why.reason != PAUSED);
        Self {
            id: Some(id.clone()),
            message: unexplained.or_else(|| summary?.message.clone()),
            selection: summary.map(|summary| summary.selection.clone()).filter(|selection| !selection.is_empty()),
            name: summary.and_then(|summary| summary.name.clone()),
            command_flags: summary.iter().flat_map(|summary| summary.commands.keys().cloned()).collect(),
            run_by: holder.clone().or_else(|| Some(summary?.run_by.clone())),
            is_alive,
            began: summary.map(|summary| summary.began).or(marks.first().map(|(_, mark)| mark.began)),
            updated: summary.map(|summary| summary.updated).or(marks.iter().filter_map(|(_, mark)| mark.at).max()),
            waiting_for: is_paused.then(|| why_held(&Hold::Paused(record.pauses.clone()))).or(waiting_for),
            seconds_left: summary.and_then(|summary| summary.seconds_left),
            pauses: record.pauses.clone(),
            owed_hooks: sorted(record.hooks.iter().map(|owed| owed.node.clone())),
            nodes,
            ..Self::bare(result)
        }
    }
}

/// What a run stores of itself.
pub fn summary_of(status: &RollStatus, now: Time) -> Summary {
    const LONGEST_SELECTION: usize = 2000;
    let cut = |message: &str| message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
    let shortened = |why: Why| Why { message: cut(&why.message), ..why };
    let answer = RollAnswer::of_run(status, now);
    let notes = answer
        .nodes
        .into_iter()
        .filter_map(|it| Some(NodeNote { why: shortened(it.why?), node: it.node, phase: it.phase }));
    let mut nodes = Vec::from_iter(notes);
    nodes.sort_by_key(|note| {
        (note.phase != RollPhase::Failed, matches!(note.phase, RollPhase::Skipped | RollPhase::NotNeeded))
    });
    nodes.truncate(MOST_NOTES);
    Summary {
        result: answer.result,
        message: answer.message.as_deref().map(cut),
        selection: answer.selection.filter(|selection| selection.len() <= LONGEST_SELECTION).unwrap_or_default(),
        name: answer.name,
        run_by: status.run_by.clone(),
        began: status.began,
        updated: now,
        waiting_for: answer.waiting_for.map(shortened),
        seconds_left: answer.seconds_left,
        commands: status.commands.by_flag(),
        nodes,
    }
}

fn sorted(names: impl Iterator<Item = Text>) -> Vec<Text> {
    let mut names = Vec::from_iter(names);
    names.sort();
    names
}

fn result_of(status: &RollStatus) -> RollResult {
    let has_failed = |node: &NodeStatus| matches!(node.phase, NodePhase::Failed(_)) || node.after_hook.is_some();
    match &status.stop {
        _ if !status.has_ended && status.pauses.is_empty() => RollResult::Running,
        _ if !status.has_ended => RollResult::Paused,
        _ if status.is_success() => RollResult::Done,
        _ if status.nodes.iter().any(has_failed) || !status.untidy.is_empty() => RollResult::Failed,
        Some(Stop::Failure(_) | Stop::Unrecovered { .. } | Stop::Api(_) | Stop::Hook { .. }) => RollResult::Failed,
        Some(Stop::Interrupt | Stop::Handover(_)) => RollResult::Interrupted,
        Some(Stop::Gate { .. } | Stop::Kured { .. }) => RollResult::Gate,
        Some(Stop::Refused) => RollResult::Refused,
        Some(Stop::Window) if status.nodes_in(NodePhase::is_left).next().is_some() => RollResult::Window,
        Some(Stop::Window) | None => RollResult::Skipped,
    }
}

fn why_of(node: &NodeStatus, goal: &Goal) -> Option<Why> {
    let after_hook = node.after_hook.as_ref().map(|failure| Why::new("hook", format!("its --after {failure}")));
    describe_phase(&node.phase, goal).or(after_hook)
}

const PAUSED: &str = "paused";

fn why_held(hold: &Hold) -> Why {
    let reason = match hold {
        Hold::Paused(_) => PAUSED,
        Hold::Gate(_) => "gate",
        Hold::Kured(_) => "kured",
        Hold::AfterHook(_) => "hook",
        Hold::Soak { .. } => "soak",
        Hold::Canary(_) => "canary",
        Hold::MaxUnavailable(_) => "max-unavailable",
        Hold::EarlierRun
        | Hold::ControlPlane
        | Hold::OwnNode
        | Hold::OneAtATime(_)
        | Hold::Backlog(_)
        | Hold::Group { .. } => "order",
        Hold::Unsettled { .. } | Hold::Unbound(_) | Hold::Unrecovered(_) => "unready",
        Hold::Obstacle(_) => "obstacle",
    };
    Why::new(reason, describe_hold(hold))
}

fn phase_of(mark: &RollMark) -> RollPhase {
    match mark.stage {
        RollStage::Waiting => RollPhase::Waiting,
        RollStage::Draining => RollPhase::Draining,
        RollStage::Started => RollPhase::Maintaining,
        RollStage::Back => RollPhase::Returning,
        RollStage::Failed => RollPhase::Failed,
        RollStage::Skipped => RollPhase::Skipped,
        RollStage::Done if mark.is_still_needed => RollPhase::Failed,
        RollStage::Done if mark.is_unneeded => RollPhase::NotNeeded,
        RollStage::Done => RollPhase::Done,
    }
}
